import shutil
from datetime import UTC, date, datetime

import pytest

from headrace import DataError, Pipeline, PipelineError
from tests.project import counts
from tests.stores.driving import load, pairs, pipeline
from tests.stores.matrix import on


def test_keyed_replace_writes_only_the_differences(target):
    assert load(pairs((1, "a"), (2, "b"), (3, None), (4, "d")), "replace", key="id") == (4, 0, 0)
    assert load(pairs((1, "a"), (2, "B"), (3, ""), (5, None)), "replace", key="id") == (1, 2, 1)
    assert target.rows("t", "id", "v") == [(1, "a"), (2, "B"), (3, ""), (5, None)]
    assert load(pairs((5, None), (3, ""), (2, "B"), (1, "a")), "replace", key="id") == (0, 0, 0)


def test_keyless_replace_keeps_repeated_rows(atomic):
    load(pairs((1, "a")), "replace")
    assert load(pairs((2, "b"), (2, "b")), "replace") == (2, 0, 1)
    assert load(pairs((2, "b"), (2, "b")), "replace") == (0, 0, 0)
    assert atomic.rows("t", "id", "v") == [(2, "b"), (2, "b")]


def test_a_replace_that_gains_a_key_clears_repeated_rows(atomic):
    load(pairs((1, "a"), (1, "a"), (2, "b")), "replace")
    load(pairs((1, "a"), (2, "b")), "replace", key="id")
    assert atomic.rows("t", "id", "v") == [(1, "a"), (2, "b")]


def test_upsert_never_deletes_and_keeps_the_latest(target):
    def rows(*values):
        return [dict(zip(("id", "v", "seen"), row, strict=True)) for row in values]

    load(rows((1, "a", 5), (2, "b", 5), (3, "c", 5)), "upsert", key="id", latest="seen")
    new = rows((1, "older", 4), (2, "b ", 6), (4, "loses", 1), (4, "wins", 2))
    assert load(new, "upsert", key="id", latest="seen") == (1, 1, 0)
    assert target.rows("t", "id", "v") == [(1, "a"), (2, "b "), (3, "c"), (4, "wins")]


def test_keyed_append_leaves_old_rows_alone(target):
    load(pairs((1, "a")), "append", key=["id"])
    assert load(pairs((1, "changed"), (2, "b"), (2, "b")), "append", key=["id"]) == (1, 0, 0)
    assert target.rows("t", "id", "v") == [(1, "a"), (2, "b")]


def test_keyless_append_adds_each_window_once(atomic):
    for start, inserted in (("2025-01-01", 1), ("2025-01-02", 1), ("2025-01-01", 0)):
        assert load(pairs((1, "a")), "append", schedule="@daily", start=start) == (inserted, 0, 0)
    assert atomic.rows("t", "id", "v") == [(1, "a"), (1, "a")]


def test_keyless_append_adds_each_file_once(atomic, project):
    p = Pipeline("job")
    p.file("rows", "in/*.csv")
    p.load("rows", "target", "t", mode="append", name="load")
    project.write("in/a.csv", "id,v\n1,x\n1,x\n")
    p.run()
    project.write("in/a.csv", "id,v\n1,x\n1,x\n2,y\n")
    project.write("in/b.csv", "id,v\n1,x\n")
    assert counts(p.run(), "load") == (2, 0, 0)
    assert counts(p.run(full=True), "load") == (0, 0, 0)
    assert atomic.rows("t", "id", "v") == [(1, "x"), (1, "x"), (1, "x"), (2, "y")]


def test_an_edited_keyless_append_finds_its_rows_in_the_target(atomic, project):
    row = '{"id": %d, "price": 1.50, "at": "2025-01-01T10:00:00Z", "doc": {"b": 1, "a": [2]}, "no": null}\n'
    project.write("a.jsonl", row % 1 + row % 2)
    for most in (1, 2):
        p = Pipeline("job")
        p.file("rows", "a.jsonl")
        query = f"select *, date_trunc('millisecond', $now) as seen from rows where id <= {most}"
        p.load(p.sql("t", query), "target", mode="append")
        p.run()
    assert atomic.rows("t", "id") == [(1,), (2,)]


def test_an_earlier_window_does_not_undo_a_later_one(target, project):
    def day(number):
        p = Pipeline("job", "@daily")
        p.load(p.sql("t", "select 1 as id, day($start) as v"), "target", mode="upsert", key="id")
        p.run(start=f"2025-01-0{number}")

    day(3)
    day(2)
    assert target.rows("t", "id", "v") == [(1, 3)]
    shutil.rmtree(project.lake)  # It held each window's keys.
    with pytest.raises(DataError, match="a later window"):
        day(1)
    assert target.rows("t", "id", "v") == [(1, 3)]


def test_history_keeps_every_version(target):
    load(pairs((1, "a"), (2, "b"), (3, "c")), "history", key="id")
    assert load(pairs((1, "a"), (2, "B")), "history", key="id") == (1, 2, 0)
    assert load(pairs((1, "a"), (2, "b"), (3, "c")), "history", key="id") == (2, 1, 0)
    versions = target.rows("t", "id", "valid_from", "valid_to", "v")
    first, second, third = sorted({row[1] for row in versions})
    assert versions == [
        (1, first, None, "a"),
        (2, first, second, "b"),
        (2, second, third, "B"),
        (2, third, None, "b"),
        (3, first, second, "c"),
        (3, third, None, "c"),
    ]


def test_replace_within_a_window_of_instants(target):
    def day(number, *ids):
        rows = [{"id": id_, "at": datetime(2025, 1, number - 1, 16, tzinfo=UTC)} for id_ in ids]
        options = {"schedule": "@daily", "timezone": "Asia/Taipei", "start": f"2025-01-0{number}"}
        return load(rows, "replace", window="at", key="id", **options)

    day(2, 1, 2)
    day(3, 3)
    assert day(2, 2, 4) == (1, 0, 1)
    assert target.rows("t", "id") == [(2,), (3,), (4,)]


def test_keyless_replace_within_a_window_of_days(atomic):
    for number, id_, expected in ((1, 1, (1, 0, 0)), (2, 2, (1, 0, 0)), (1, 3, (1, 0, 1))):
        rows = [{"id": id_, "day": date(2025, 1, number)}]
        assert load(rows, "replace", window="day", schedule="@daily", start=f"2025-01-0{number}") == expected
    assert atomic.rows("t", "id") == [(2,), (3,)]


def test_replace_within_a_scope(target):
    load(pairs((1, "ab"), (2, "ab"), (3, "AB")), "replace", scope="v", key="id")
    assert load(pairs((2, "ab"), (4, "c")), "replace", scope="v", key="id") == (1, 0, 1)
    assert target.rows("t", "id", "v") == [(2, "ab"), (3, "AB"), (4, "c")]


def test_a_limited_replace_never_overwrites_a_key_outside_its_limits(target):
    def on(day, **limit):
        rows = [{"id": 1, "day": date(2025, 1, day)}]
        load(rows, "replace", key="id", schedule="@daily", start=f"2025-01-0{day}", **limit)

    on(1, window="day")
    for limit in ({"window": "day"}, {"scope": "day"}):
        with pytest.raises(DataError, match="Add day to key="):
            on(2, **limit)
    assert [str(day)[:10] for (day,) in target.rows("t", "day")] == ["2025-01-01"]


def test_replace_does_not_empty_a_table_unasked(target):
    load(pairs((1, "a")), "replace", key="id")
    with pytest.raises(DataError, match="allow_empty=True"):
        load([], "replace", key="id")
    assert target.rows("t", "id") == [(1,)]
    assert load([], "replace", key="id", allow_empty=True) == (0, 0, 1)
    assert target.rows("t", "id") == []


def test_replace_does_not_take_over_unasked(target):
    load(pairs((1, "a")), "upsert", key="id", name="other")
    with pytest.raises(DataError, match="takeover=True"):
        load(pairs((2, "b")), "replace", key="id")
    assert load(pairs((2, "b")), "replace", key="id", takeover=True) == (1, 0, 1)


def test_the_ledger_does_not_vouch_for_a_damaged_target(target):
    p = pipeline(pairs((1, "a"), (2, "b")), "replace", key="id")
    p.run()
    for damage, restored in ((lambda: target.delete("t", id=1), 1), (lambda: target.drop("t"), 2)):
        damage()
        assert counts(p.run(), "load") == (restored, 0, 0)
    assert target.rows("t", "id", "v") == [(1, "a"), (2, "b")]


def test_noise_in_sums_of_floats_is_no_change(target):
    def total(*values):
        p = Pipeline("job")
        p.python(lambda: [{"x": value} for value in values], name="rows")
        p.sql("sums", "select 1 as id, sum(x) as total from rows")
        p.load("sums", "target", "t", mode="history", key="id", name="load")
        return counts(p.run(), "load")

    assert 0.1 + 0.2 + 0.3 != 0.3 + 0.2 + 0.1
    total(0.1, 0.2, 0.3)
    assert total(0.3, 0.2, 0.1) == (0, 0, 0)
    assert total(0.3, 0.2, 0.1000001) == (1, 1, 0)


def test_without_transactions(target):
    if target.transactions:
        pytest.skip("this store has transactions")
    with pytest.raises(PipelineError, match="no transactions"):
        load(pairs((1, "a")), "replace")
    assert "t" not in target.tables()


@pytest.mark.parametrize("target", on("duckdb", "postgres", "mariadb", "redshift"), indirect=True)
@pytest.mark.parametrize("removal", ["DROP COLUMN v", "RENAME COLUMN v TO old"])
def test_a_column_that_is_removed_and_added_again_is_refilled(target, removal):
    load(pairs((1, 7), (2, 8)), "upsert", key="id")
    target.sql(f"ALTER TABLE t {removal}")
    target.sql("ALTER TABLE t ADD COLUMN v BIGINT")
    assert load(pairs((1, 7), (2, 8)), "upsert", key="id") == (0, 2, 0)
    assert target.rows("t", "id", "v") == [(1, 7), (2, 8)]
