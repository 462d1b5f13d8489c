"""Whatever way a reply says that there is more, all its rows are read or the run stops."""

import json
import re

import pytest

from headrace.model.errors import HeadraceError, PipelineError
from tests.api.conftest import ids, items, read
from tests.api.shapes import SHAPES, TOTAL, WHOLE, Shape
from tests.api.web import Reply

ALL = list(range(TOTAL))


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.service)
def test_all_rows_are_read_or_the_stop_says_how(web, shape):
    web.answer = shape.answer

    def attempt(paginate):
        try:
            return ids(f"{web.url}/list", records=shape.records, paginate=paginate, **shape.options)
        except HeadraceError as error:
            return error

    if (outcome := attempt(None)) == ALL:
        return
    assert isinstance(outcome, PipelineError)
    assert "paginate=False" in outcome.fix
    outcome = attempt(json.loads(re.search(r"paginate=(\{.*\})", outcome.fix)[1]))
    if shape.paginate:
        # A wrong guess at the parameter's name must stop too.
        assert outcome == ALL or isinstance(outcome, HeadraceError)
        outcome = attempt(shape.paginate)
    assert outcome == ALL


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_reply_needs_no_option(web, name):
    records, around, headers = WHOLE[name]
    web.answer = Shape(name, records, "", "offset", lambda _: around, lambda _: headers).answer
    assert ids(f"{web.url}/list", records=records) == [0, 1, 2]
    assert len(web.asked) == 1


@pytest.mark.parametrize(
    "record",
    [
        {"name": "Ann", "days_remaining": 12, "pets": [{"kind": "cat"}]},
        {"sku": "A1", "stock": 500, "next_delivery": "Monday", "tags": ["a"]},
        {"sku": "A1", "page": 12, "size": {"width": 3}},
    ],
)
def test_the_fields_of_a_lone_record_are_data(web, record):
    web.answer = record
    assert len(read(web.url)) == 1


@pytest.mark.parametrize(
    "reply", [{"data": {"users": items(0)}, "bookmark": "b3"}, {"users": items(0), "gesamt": 25}]
)
def test_a_page_that_is_read_as_one_row_is_not_taken_for_the_whole(web, reply):
    web.answer = reply
    with pytest.raises(PipelineError, match="may not be the last page"):
        read(web.url)


def test_an_inner_list_that_is_cut_short_stops_the_run(web):
    def repos(more):
        issues = {"nodes": items(0, 2), "pageInfo": {"endCursor": "Y3", "hasNextPage": more}}
        return {"edges": [{"cursor": "Y1", "node": {"issues": issues}}]}

    web.in_turn(repos(False), repos(True))
    assert ids(web.url, records="edges.*.node.issues.nodes") == [0, 1]
    with pytest.raises(PipelineError, match=r"edges\.0\.node\.issues\.pageInfo\.hasNextPage"):
        read(web.url, records="edges.*.node.issues.nodes")


def test_a_partial_status_stops_the_run(web):
    web.answer = Reply(items(0), status=206)
    with pytest.raises(PipelineError, match="status 206"):
        read(web.url)


def test_a_declared_flag_may_be_any_value(web):
    web.answer = lambda asked: (
        {"data": items(0, 1), "x": "Y"} if asked.query["n"] == "1" else {"data": items(1, 2), "x": ""}
    )
    assert ids(web.url, records="data", paginate={"page": "n", "start": 1, "more": "x"}) == [0, 1]


def test_a_declared_style_outweighs_an_unexplained_field(web):
    web.answer = {"data": items(0, 2), "altitude": 1200}
    with pytest.raises(PipelineError, match="altitude"):
        read(web.url, records="data")
    assert ids(web.url, records="data", paginate="link") == [0, 1]
    assert ids(web.url, records="data", paginate={"cursor": "next", "param": "c"}) == [0, 1]
