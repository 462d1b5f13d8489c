"""A list that is paged by position gives each record once, though others come and go during the walk."""

import random
from collections import Counter
from itertools import count

import pytest

from headrace.model.errors import StepError
from tests.api.conftest import ids, items, read
from tests.api.web import Reply

STYLES = {
    "offset": "offset",
    "offset from 1": "offset",
    "page": "page",
    "offset link": None,
    "page link": None,
    "page as cursor": {"cursor": "following", "param": "page"},
}


class ListApi:
    """Serves `rows`, after calling `before` with the number of the request."""

    def __init__(self, web, style, rows, size, total=False, before=lambda _: None):
        self.style, self.rows, self.size, self.total, self.before = style, rows, size, total, before
        self.web = web
        web.asked.clear()
        web.answer = self.answer

    def answer(self, asked):
        self.before(len(self.web.asked))
        name = self.style.split()[0]
        number = int(asked.query.get(name, 0))
        number = max(number, 1) if name == "page" or self.style == "offset from 1" else number
        start = (number - 1) * self.size if name == "page" else number - (self.style == "offset from 1")
        reply = {"data": self.rows[start : start + self.size]} | (
            {"total": len(self.rows)} if self.total else {}
        )
        following = (
            number + (1 if name == "page" else self.size) if start + self.size < len(self.rows) else None
        )
        if self.style.endswith("link"):
            reply["next"] = following and f"/?{name}={following}"
        return reply | ({"following": following} if self.style.endswith("cursor") else {})

    def read(self, **options):
        return read(self.web.url, **{"records": "data", "paginate": STYLES[self.style]} | options)


def walk_a_changing_list(web, style, seed):
    """Return the ids that were read, those that were there throughout, and all that ever were."""
    chance, fresh = random.Random(seed), count(100)
    rows = [{"id": number, "edits": 0} for number in range(chance.randint(0, 24))]
    lasting, ever, size = {row["id"] for row in rows}, {row["id"] for row in rows}, chance.randint(1, 6)
    # Pages that cannot overlap are checked by reading one twice, which misses a change that is undone in between.
    gap = 1 if STYLES[style] == "offset" and size > 1 else 3
    moments = chance.sample(range(2, 20, gap), chance.randint(1, 5))

    def change(number):
        for _ in range(chance.choice([1, 1, 2, 7]) if number in moments else 0):
            kind = chance.choice(["insert", "delete", "edit"]) if rows else "insert"
            index = chance.randrange(len(rows) + (kind == "insert"))
            if kind == "insert":
                rows.insert(index, {"id": next(fresh), "edits": 0})
                ever.add(rows[index]["id"])
            elif kind == "delete":
                lasting.discard(rows.pop(index)["id"])
            else:
                rows[index] = rows[index] | {"edits": number}

    api = ListApi(web, style, rows, size, total=chance.random() < 0.5, before=change)
    return [row["id"] for row in api.read(key="id")], lasting, ever


@pytest.mark.parametrize("style", STYLES)
def test_every_lasting_record_is_read_once(web, style):
    for seed in range(20):
        found, lasting, ever = walk_a_changing_list(web, style, seed)
        assert lasting <= set(found) <= ever, seed
        assert len(found) == len(set(found)), seed


def test_a_delete_during_the_walk_costs_the_target_no_other_row(project, web):
    rows = items(0, 30, 30)
    ListApi(web, "offset", rows, 10, total=True, before=lambda number: number == 2 and rows.pop(3))
    project.pipeline(f"""
        p.api("items", "{web.url}", records="data", paginate="offset")
        p.load("items", mode="replace", key="id")
    """)
    project.cli("run", "job")
    assert project.rows("items") == [(number,) for number in range(30)]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("moved", "to"), [(7, 0), (1, 8), (2, 8)])
def test_a_record_that_an_edit_moves_to_an_end_is_read_once(web, style, moved, to):
    rows = items(0, 9)

    def edit(number):
        if number == 3:
            rows.insert(to, rows.pop(moved) | {"edited": True})

    assert sorted(row["id"] for row in ListApi(web, style, rows, 3, before=edit).read(key="id")) == list(
        range(9)
    )


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", ["id", "value"])
def test_records_that_are_alike_are_all_kept(web, style, name):
    rows = [{name: value} for value in (1, 1, 2, 2, 3, 1, 1, 4, 2, 5)]
    assert ListApi(web, style, rows, 3).read() == rows


@pytest.mark.parametrize("size", [1, 2, 3])
def test_offsets_may_count_from_one(web, size):
    assert ListApi(web, "offset from 1", items(0, 7), size).read() == items(0, 7)


def test_a_delete_may_hide_that_offsets_count_from_one(web):
    rows = items(0, 6)
    api = ListApi(
        web, "offset from 1", rows, 3, total=True, before=lambda number: number == 2 and rows.pop(0)
    )
    assert api.read() == items(0, 6)


@pytest.mark.parametrize("style", ["offset", "page"])
def test_a_shift_among_records_without_an_id_needs_a_key(web, style):
    def api():
        rows = [{"SKU": f"a{number}"} for number in range(9)]
        return ListApi(web, style, rows, 3, total=True, before=lambda number: number == 2 and rows.pop(0))

    with pytest.raises(StepError, match='key="id"'):
        api().read()
    assert Counter(row["SKU"] for row in api().read(key="sku")) == {f"a{number}": 1 for number in range(9)}


@pytest.mark.parametrize("style", STYLES)
def test_a_field_that_differs_in_every_reply_is_no_shift(web, style):
    rows = items(0, 8)
    api = ListApi(web, style, rows, 3, before=lambda number: [row.update(signed=number) for row in rows])
    assert [row["id"] for row in api.read()] == list(range(8))


def test_a_list_in_no_fixed_order_stops_the_run(web):
    rows, chance = items(0, 5000, 5000), random.Random(0)
    with pytest.raises(StepError, match="fixed order"):
        ListApi(web, "page", rows, 3, before=lambda _: chance.shuffle(rows)).read(
            paginate={"page": "page", "start": 1}
        )


@pytest.mark.parametrize(
    ("style", "paginate", "requests"),
    [
        ("offset", "offset", 5),
        ("offset", {"offset": "offset", "stable": True}, 3),
        ("page link", None, 6),
        ("page link", {"stable": True}, 3),
    ],
)
def test_what_the_checks_cost(web, style, paginate, requests):
    assert ListApi(web, style, items(0, 25, 25), 10, total=True).read(paginate=paginate) == items(0, 25, 25)
    assert len(web.asked) == requests


@pytest.mark.parametrize("refuses", [True, False])
def test_an_offset_may_have_to_be_a_multiple_of_the_page_size(web, refuses):
    def answer(asked):
        page, rest = divmod(int(asked.query["offset"]), 10)
        return Reply(status=400) if rest and refuses and page < 2 else items(page * 10, 30)

    web.answer = answer
    assert ids(web.url, paginate="offset") == list(range(30))


@pytest.mark.parametrize(
    ("records", "wrap"),
    [
        ("a.edges.*.node", lambda rows: {"a": {"edges": [{"node": row} for row in rows]}}),
        ("a.*", lambda rows: {"a": {str(row["id"]): row for row in rows}}),
    ],
)
def test_the_overlap_is_dropped_from_every_shape_of_records(web, records, wrap):
    web.answer = lambda asked: wrap(items(int(asked.query["offset"])))
    assert ids(web.url, records=records, paginate="offset") == list(range(25))
