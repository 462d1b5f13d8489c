"""Paging is followed or refused: never cut short, and never endless."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from headrace import Pipeline
from headrace.model.errors import DataError, PipelineError, StepError
from tests.api.conftest import ids, items, read
from tests.api.web import Reply
from tests.project import real_input

ALL = list(range(25))


def at(asked, name="at", default=0):
    return int(asked.query.get(name, default))


def nested(path, value):
    head, _, rest = path.partition("/")
    return {head: nested(rest, value) if rest else value}


def test_githubs_recorded_pages_load_with_no_option(project, web):
    recorded = json.loads(real_input("everyday/github_issues_5pages.json").read_text())
    pages = {
        page["path"]: Reply(
            page["response"],
            headers={"Link": page["headers"]["link"].replace("https://api.github.com", web.url)},
        )
        for page in recorded
    }
    web.answer = lambda asked: pages[asked.target]
    project.pipeline(f"""
        p.api("issues", "{web.url}{recorded[0]["path"]}")
        p.load("issues", mode="upsert", key="number")
    """)
    project.cli("run", "job")
    assert project.sql("select number, title, user.login from issues order by number desc") == [
        (issue["number"], issue["title"], issue["user"]["login"])
        for page in recorded
        for issue in page["response"]
    ]
    assert {asked.target for asked in web.asked} == set(pages)


@pytest.mark.parametrize(
    "path",
    [
        "next",
        "links/next",
        "_links/next/href",
        "paging/next",
        "@odata.nextLink",
        "next_page",
        "nextRecordsUrl",
    ],
)
def test_a_next_link_is_followed_unasked(web, path):
    web.answer = lambda asked: (
        {"data": items(at(asked))} | nested(path, f"/?at={at(asked) + 10}" if at(asked) < 20 else None)
    )
    assert ids(web.url, records="data") == ALL


@pytest.mark.parametrize(
    ("around", "headers"),
    [
        ({"has_more": True}, {}),
        ({"isLast": False}, {}),
        ({"nextPageToken": "abc"}, {}),
        ({"response_metadata": {"next_cursor": "abc"}}, {}),
        ({"pageInfo": {"hasNextPage": True}}, {}),
        ({"meta": {"pagination": {"total_pages": 3}}}, {}),
        ({"next_page": 2}, {}),
        ({"total": 25}, {}),
        ({"count": 25}, {}),
        ({"total": 10, "cursor": "abc"}, {}),
        ({"limit": 10, "count": 10}, {}),
        ({}, {"X-Total-Count": 25}),
        ({}, {"X-Next-Page": 2}),
        ({}, {"X-WP-TotalPages": 3}),
        ({}, {"Content-Range": "0-9/25"}),
    ],
)
def test_other_signs_of_more_are_refused(web, around, headers):
    web.answer = Reply({"data": items(0)} | around, headers=headers)
    with pytest.raises(PipelineError, match="paginate=False"):
        ids(web.url, records="data")
    assert ids(web.url, records="data", paginate=False) == ALL[:10]


def test_a_page_as_full_as_was_asked_for_is_refused(web):
    web.answer = items(0)
    with pytest.raises(PipelineError, match="full page of 10"):
        ids(web.url, params={"per_page": 10})
    assert ids(web.url, params={"per_page": 11}) == ALL[:10]


def test_an_answer_that_is_whole_is_not_refused(web):
    web.answer = {"data": items(0), "total": 10, "limit": 10, "next": None, "invoice": {"total": 99}}
    assert ids(web.url, records="data") == ALL[:10]
    web.answer = {"id": 7, "total": 99, "next_id": 8, "tags": ["a"], "error": "a record may tell of one"}
    assert ids(web.url) == [7]


def test_pages_are_not_read_as_one_row_each(web):
    web.answer = {"results": items(0), "next": "/?at=10"}
    with pytest.raises(PipelineError, match='records="results"'):
        read(web.url)


def by_cursor(asked, total, size):
    start = at(asked, "after")
    return {"data": items(start, total, size), "x": {"y": str(start + size) if start + size < total else ""}}


def by_header(asked, total, size):
    page = by_cursor(asked, total, size)
    return Reply({"data": page["data"]}, headers={"X-After": page["x"]["y"] or None})


def by_last(asked, total, size):
    start = at(asked, "after", -1) + 1
    return {"data": items(start, total, size), "has_more": start + size < total}


def by_page(asked, total, size):
    return {"data": items((at(asked, "page") - 1) * size, total, size) if at(asked, "page") else []}


def by_page_until_404(asked, total, size):
    page = by_page(asked, total, size)
    return page | {"total": total} if page["data"] or at(asked, "page") == 1 else Reply(status=404)


def by_page_repeating_the_last(asked, total, size):
    number = min(max(at(asked, "page") - 1, 0), max(total - 1, 0) // size)
    return {"data": items(number * size, total, size), "total": total}


def by_offset(asked, total, size):
    data = items(at(asked, "offset"), total, size)
    return {"data": data, "total": len(data)}


STYLES = [
    (by_cursor, {"cursor": "x.y", "param": "after"}),
    (by_header, {"cursor": "header:X-After", "param": "after"}),
    (by_last, {"last": "id", "param": "after"}),
    (by_page, "page"),
    (by_page_until_404, "page"),
    (by_page_repeating_the_last, "page"),
    (by_offset, "offset"),
]


@pytest.mark.parametrize(("api", "paginate"), STYLES)
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(total=st.integers(0, 7), size=st.integers(1, 4))
def test_each_style_reads_every_record_once(web, api, paginate, total, size):
    web.answer = lambda asked: api(asked, total, size)
    # The server caps the size, so every page is shorter than was asked for.
    assert ids(web.url, records="data", paginate=paginate, params={"limit": 100}) == list(range(total))


def test_graphql_pages_through_its_body(web):
    def answer(asked):
        start = int(json.loads(asked.body)["variables"].get("after", 0))
        info = {"endCursor": str(start + 10), "hasNextPage": start < 20}
        return {"data": {"users": {"edges": [{"node": item} for item in items(start)], "pageInfo": info}}}

    web.answer = answer
    paginate = {"cursor": "data.users.pageInfo.endCursor", "param": "variables.after"}
    body = {"query": "{ users { edges { node {id} } } }", "variables": {}}
    assert ids(web.url, body=body, records="data.users.edges.*.node", paginate=paginate) == ALL
    assert [asked.method for asked in web.asked] == ["POST"] * 3


@pytest.mark.parametrize("around", [{}, {"total": 25}])
def test_pages_that_count_from_zero_do_not_lose_the_first(web, around):
    web.answer = lambda asked: {"data": items(at(asked, "page") * 10)} | around
    with pytest.raises((PipelineError, StepError), match='"start": 0'):
        ids(web.url, records="data", paginate="page")
    assert ids(web.url, records="data", paginate={"page": "page", "start": 0}) == ALL


def test_a_misspelt_cursor_path_does_not_end_the_paging(web):
    web.answer = {"data": items(0), "next_cursor": "abc"}
    with pytest.raises(PipelineError, match='"cursor": "next_cursor"'):
        ids(web.url, records="data", paginate={"cursor": "nxt_cursor", "param": "c"})


def test_an_empty_page_with_a_cursor_is_not_the_end(web):
    web.in_turn({"data": [], "c": "a"}, {"data": items(0), "c": None})
    assert ids(web.url, records="data", paginate={"cursor": "c", "param": "c"}) == ALL[:10]


def test_an_error_past_the_last_page_ends_it_only_if_declared(web):
    web.answer = lambda asked: by_page(asked, 25, 10)["data"] or Reply(status=404)
    with pytest.raises(StepError, match="404"):
        ids(web.url, paginate="page")
    assert ids(web.url, paginate={"page": "page", "end_status": 404}) == ALL


def test_endless_paging_is_an_error_soon(web):
    cursor = {"records": "data", "paginate": {"cursor": "c", "param": "c"}}
    web.answer = lambda _: {"data": [{"id": len(web.asked)}], "c": "same"}
    with pytest.raises(DataError, match="already read"):
        read(web.url, **cursor)
    assert len(web.asked) == 2
    web.answer = {"data": items(0), "total": 20}
    with pytest.raises(DataError, match="same records"):
        read(web.url, records="data", paginate="offset")
    web.answer = lambda _: {"data": [{"id": len(web.asked)}], "c": len(web.asked)}
    with pytest.raises(DataError, match="more than 5 pages"):
        read(web.url, max_pages=5, **cursor)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paginate": "cursor"}, "not a way to page"),
        ({"paginate": {"cursor": "next"}}, "which parameter"),
        ({"paginate": {"page": "p", "strat": 0}}, 'Did you mean "start"'),
        ({"rate": 0}, "above 0"),
        ({"params": "a=1"}, "must be a dict"),
        ({"cursor": "updated"}, "needs a key"),
        ({"params": {"since": "$cursor"}}, "has no cursor"),
        ({"each": "users"}, "same request"),
        ({"url": "http://127.0.0.1/{id}"}, "each="),
        ({"url": "http://{host}/a", "each": "users"}, "choose the host"),
        ({"url": "/a"}, "has no host"),
    ],
)
def test_a_wrong_declaration_is_refused(options, message):
    with pytest.raises(PipelineError, match=message):
        Pipeline("job").api("items", **{"url": "http://127.0.0.1/"} | options)


@pytest.mark.parametrize(
    "link",
    [
        '</?fields=a;b&at=10>; rel="next"',
        '</?at=10>; title="at=10, <more>"; rel="next"',
        "</?at=0>; rel=prev, </?ids=1,2&at=10>; REL = next",
        '</?at=10>; rel="last next"',
    ],
)
def test_any_valid_link_header_is_followed(web, link):
    web.answer = lambda asked: Reply(items(at(asked)), headers={"Link": None if at(asked) else link})
    assert ids(web.url) == ALL[:20]


@pytest.mark.parametrize("busy", [Reply(status=429), Reply(status=503), None])
def test_a_busy_server_is_not_taken_for_one_without_a_page_zero(web, busy):
    web.answer = lambda asked: items(at(asked, "page") * 10) if at(asked, "page") else busy
    with pytest.raises(StepError, match=r"429|503|failed"):
        ids(web.url, paginate="page")


@pytest.mark.parametrize("zero", [Reply(status=400), Reply(status=500), {"error": "no such page"}, items(0)])
def test_pages_may_count_from_one(web, zero):
    web.answer = lambda asked: items(at(asked, "page") * 10 - 10) if at(asked, "page") else zero
    assert ids(web.url, paginate="page") == ALL
