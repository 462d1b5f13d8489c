from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from headrace import Pipeline, PipelineError
from headrace.runtime.context import RunContext
from headrace.stores.registry import open_store
from tests.stores.driving import column, load, pairs, read


def test_columns_and_where_take_values_as_values(typed, project):
    tricky = "x' or '1'='1\\"
    rows = [
        {"id": n, "v": tricky if n % 2 else "x", "at_": datetime(2025, 1, n, 16, tzinfo=UTC)}
        for n in range(1, 6)
    ]
    load(rows, "replace")
    project.variable("wanted", tricky)
    p = Pipeline("job", "@daily", timezone="Asia/Taipei")
    p.table("a", "target", "t", columns="ID", where="v = '{{ var.value.wanted }}' -- a note")
    p.table("b", "target", query="select id from t where at_ >= $start and at_ < $end;")
    p.table("c", "target", "t", where="id > 99")
    result = p.run(given={}, start="2025-01-03")
    assert sorted(row["id"] for row in result.rows("a")) == [1, 3, 5]
    assert result.rows("b") == [{"id": 2}]
    assert (result.tables["c"].num_rows, result.tables["c"].column_names) == (0, ["id", "v", "at_"])


def test_the_window_meets_dates_and_zoneless_times_in_their_own_zone(typed):
    rows = [{"id": n, "d": date(2025, 1, n), "ts": datetime(2025, 1, n, 5, 30)} for n in range(1, 6)]
    load(rows, "replace")
    p = Pipeline("job", "@daily", timezone="America/New_York")
    p.table("days", "target", "t", where="d >= $start and $end > d")
    p.table("utc", "target", "t", where="ts between $start and $end", timezone="UTC")
    p.table(
        "berlin",
        "target",
        query="select id from t where ts >= $start and ts < $end",
        timezone="Europe/Berlin",
    )
    result = p.run(given={}, start="2025-01-03")
    assert [[row["id"] for row in result.rows(name)] for name in ("days", "utc", "berlin")] == [[3], [3], [4]]
    p.table("unknown", "target", "t", where="ts >= $start")
    with pytest.raises(PipelineError, match="no time zone"):
        p.run(given={})


def test_a_late_fraction_is_exact(target):
    values = [Decimal(n) for n in range(2000)] + [Decimal("0.000000000123")]
    load(column(values, pa.decimal128(30, 12)), "replace", key="id")
    assert sorted(row["v"] for row in read()) == sorted(values)


def test_an_unknown_table_suggests_the_right_one(target):
    load(pairs((1, "a")), "upsert", key="id", table="orders")
    with pytest.raises(PipelineError, match='Did you mean "orders"'):
        read("order")


def test_a_query_cannot_write(typed, project):
    load(pairs((1, "a")), "upsert", key="id")
    with pytest.raises(AssertionError, match="Error"):
        project.cli("query", "--conn", "target", "delete from t where true")
    assert typed.rows("t", "id") == [(1,)]


def test_many_tables_are_copied_with_their_keys(target, project):
    load(pairs((1, "a"), (2, "b")), "upsert", key="id", table="shop_a")
    load(pairs((3, "c")), "upsert", key="id", table="shop_b")
    load(pairs((4, "d")), "upsert", key="id", table="other")
    p = Pipeline("copy")
    p.tables("target", "shop_*")
    p.run()
    load(pairs((2, "B")), "upsert", key="id", table="shop_a")
    result = p.run()
    assert (result["tables.shop_a"].updated, result["tables.shop_b"].status) == (1, "unchanged")
    assert project.sql("select id, v from shop_a union all select id, v from shop_b order by 1") == [
        (1, "a"),
        (2, "B"),
        (3, "c"),
    ]
    assert "other" not in project.cli("query").output


def test_doctor_reports_on_the_connection(target, project):
    project.pipeline('p.table("t", "target", "t")')
    assert "target: ok" in project.cli("doctor").output


def test_a_store_counts_its_rows(target):
    with RunContext(Pipeline("job").spec) as context:
        for size in (3, 1, 0):
            load(column(["a"] * size, pa.string()), "replace", key="id", allow_empty=True)
            with open_store("target", context) as store:
                assert store.count(store.describe(store.table_name("t"))) == size
