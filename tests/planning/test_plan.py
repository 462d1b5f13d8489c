import json
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from headrace import Pipeline
from headrace.model.errors import DataError
from headrace.sinks.table.scratch_table import ScratchTable
from tests.project import counts
from tests.stores.matrix import on

ORDERS = 'p.file("orders", "orders.csv")\np.load("orders", mode="replace", key="id")\n'
LOADS = {
    "replace": {"mode": "replace"},
    "keyed": {"mode": "replace", "key": "id"},
    "scoped": {"mode": "replace", "scope": "shop"},
    "upserted": {"mode": "upsert", "key": "id", "latest": "qty"},
    "appended": {"mode": "append", "key": "id"},
    "logged": {"mode": "append"},
    "versions": {"mode": "history", "key": "id"},
}


def snapshot(project):
    return {path: path.read_bytes() for path in project.path.rglob("*") if path.is_file()}


def outcome(result):
    return {name: (step.status, *counts(result, name)) for name, step in result.steps.items()}


def planned_then_run(p, **options):
    plan = p.plan(**options)
    assert outcome(plan) == outcome(p.run(**options))
    return plan


def giving(rows, *loads):
    p = Pipeline("job")
    p.python(name="rows")(lambda: rows)
    for options in loads:
        p.load("rows", **options)
    return p


@pytest.mark.parametrize("target", on("duckdb", "postgres", "mariadb"), indirect=True)
def test_counts_are_those_of_the_run_that_follows(target):
    chance, seen = random.Random(5), set()
    loads = [{"conn": "target", "table": name, "name": name, **load} for name, load in LOADS.items()]
    for turn in range(2):
        rows = [
            {
                "id": id_,
                "shop": id_ % 3,
                "qty": chance.choice([1, 2]),
                "note": chance.choice(["a", "a", "A", "a ", None]),
                "price": Decimal("1.25") if turn and not id_ % 5 else Decimal("1.5"),
                "doc": {"b": 1, "a": [id_]},
            }
            | ({"extra": 1 if id_ < 4 else None} if turn else {})
            for id_ in chance.sample(range(20), 15)
        ]
        p = giving(rows, *loads)
        plan = planned_then_run(p) if turn else p.run()
        seen |= {
            kind for name in LOADS for kind in ("inserted", "updated", "deleted") if getattr(plan[name], kind)
        }
    assert len(seen) == 3


@pytest.mark.parametrize("target", on("duckdb", "postgres"), indirect=True)
def test_only_the_rows_that_a_load_can_touch_are_copied(target, monkeypatch):
    def days(first, last, value):
        p = Pipeline("job", "@daily")
        p.sql("t", f"select range as id, $start::date as day, {value} as v from range({first}, {last})")
        p.load("t", "target", "by_day", mode="replace", key="id", window="day", name="by_day")
        p.load("t", "target", "by_key", mode="upsert", key="id", name="by_key")
        p.load(
            p.sql("far", "from t union all select 5, $start::date, 9"),
            "target",
            "by_key",
            mode="upsert",
            key="id",
        )
        return p

    days(10, 1000, 0).run(start="2025-01-01")
    days(1000, 1003, 0).run(start="2025-01-02")
    copied, start = [], ScratchTable.start

    def counting(self, held, rows):
        held = list(held)
        copied.append(sum(part.count for part in held))
        return start(self, held, rows)

    monkeypatch.setattr(ScratchTable, "start", counting)
    plan = planned_then_run(days(1001, 1004, 1), start="2025-01-02")
    assert (counts(plan, "by_day"), counts(plan, "load_far"), copied) == ((1, 2, 1), (0, 0, 0), [3, 2, 995])
    with pytest.raises(DataError, match="Add day to key="):
        days(999, 1001, 1).plan(start="2025-01-02")


def test_shows_samples_and_changes_nothing(project):
    project.pipeline(ORDERS + 'p.export("orders", "out/orders.csv")')
    project.write("orders.csv", "id,qty,note\n1,5,a\n2,6,b\n3,7,c\n")
    project.cli("run", "job")
    project.write("orders.csv", "id,qty,note,tag\n1,5,a,\n2,6.5,b,x\n4,8,d,\n")
    before = snapshot(project)

    _, load, export = json.loads(project.cli("plan", "job", "--json").stdout)["steps"]
    assert (load["inserted"], load["updated"], load["deleted"]) == (1, 1, 1)
    assert load["samples"] == {
        "inserted": [{"id": "4", "qty": "8.0", "note": "d", "tag": None}],
        "updated": [
            {"key": {"id": "2"}, "old": {"qty": "6.0", "tag": None}, "new": {"qty": "6.5", "tag": "x"}}
        ],
        "deleted": [{"id": "3", "qty": "7.0", "note": "c", "tag": None}],
    }
    assert [(one["change"], one["column"], one["old"]) for one in load["schema"]] == [
        ("add", "tag", None),
        ("widen", "qty", "BIGINT"),
    ]
    assert export["files"] == {"written": ["out/orders.csv"], "removed": []}
    lines = [line.split() for line in project.cli("plan", "job").output.splitlines()]
    assert ["2", "qty", "6.0", "6.5"] in lines
    assert snapshot(project) == before


def test_first_plan_makes_no_warehouse_and_runs_no_command(project):
    project.pipeline(
        ORDERS
        + 'p.command("made", ["touch", "ran"], outputs="extra")\np.load("extra", mode="replace")\n'
        + '@p.python\ndef notify(orders):\n    open("called", "w")\n'
    )
    project.write("orders.csv", "id\n1\n")
    before = snapshot(project)
    output = project.cli("plan", "job").output
    assert "new table" in output
    assert 'load_extra is not planned: it needs the rows of command "made"' in output
    assert snapshot(project) == before


@pytest.mark.parametrize(
    ("second", "problem"),
    [("id,qty\n", "has no rows"), ("id,qty\n1,2\n1,3\n", "comes twice"), ("id,qty\n1,x\n", "does not fit")],
)
def test_stops_with_the_runs_error(project, second, problem):
    project.pipeline(ORDERS)
    project.write("orders.csv", "id,qty\n1,2\n")
    project.cli("run", "job")
    project.write("orders.csv", second)
    error = project.cli("plan", "job", status=1).stderr
    assert problem in error
    assert error == project.cli("run", "job", status=1).stderr


def test_sees_that_a_lost_file_would_shrink_the_target(project):
    p = Pipeline("job")
    p.load(p.file("rows", "in/*.csv"), mode="replace", key="id")
    first = project.write("in/1.csv", "id\n1\n")
    project.write("in/2.csv", "id\n2\n")
    p.run()
    assert p.plan().status == "unchanged"
    first.unlink()
    with pytest.raises(DataError, match="no longer has in/1"):
        p.plan()


def test_later_loads_of_a_table_see_the_earlier_ones(project):
    project.sql("create table t as select 1 as id, 'old' as note")
    p = Pipeline("job")
    p.load(p.sql("a", "select 2 as id, 'a' as note"), table="t", mode="append")
    p.load(p.sql("b", "select 3 as id, 'b' as note"), table="t", mode="append")
    p.load(
        p.sql("c", "select range::int as id, 'b' as note from range(1, 5)"),
        table="t",
        mode="upsert",
        key="id",
    )
    assert counts(planned_then_run(p), "load_c") == (1, 2, 0)


def test_windows_and_appends_by_file(project):
    p = Pipeline("job", "@daily")
    p.load(p.file("rows", "in/*.csv"), mode="append")
    p.load(p.sql("day", "from rows where d >= $start and d < $end"), mode="replace", window="d")
    project.write("in/1.csv", "d,n\n2025-01-01,1\n2025-01-02,2\n")
    p.run(start="2025-01-01")
    p.run(start="2025-01-02")
    project.write("in/2.csv", "d,n\n2025-01-01,3\n")
    plan = planned_then_run(p, start="2025-01-01")
    assert (counts(plan, "load_rows"), counts(plan, "load_day")) == ((1, 0, 0), (2, 0, 1))


def test_does_not_guess_at_what_is_read_after_a_write(project):
    p = Pipeline("job")
    load = p.load(p.sql("a", "select 1 as id"), mode="replace")
    p.load(p.table("again", "warehouse", "a", after=load), mode="replace")
    assert list(p.plan().unplanned) == ["again", "load_again"]
    p.run()
    assert not planned_then_run(p).unplanned


def test_many_tables(project):
    project.sql("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)")
    project.connection("copy", f"duckdb:///{project.path}/copy.duckdb")
    p = Pipeline("job")
    p.tables("warehouse", to="copy")
    p.run()
    project.sql("update t set n = 5 where id = 2")
    assert planned_then_run(p).changes["tables.t"].updated[0]["new"] == {"n": "5"}


@pytest.mark.parametrize("target", on("postgres", "mariadb", "mysql", "mongodb"), indirect=True)
def test_values_are_compared_as_the_target_compares_them(target):
    if target.declares_columns:
        target.create("t", id="INTEGER", code="CHAR(3)", doc={"postgres": "JSONB"}.get(target.name, "JSON"))
    first = '{"b":1.50,"a":1e2}'
    others = ['{"a":1e2, "b":1.50}', '{"b":1.50,"a":100}', '{"b":1.5,"a":100.0}', "2"]
    for docs in ([first] * 5, [first, *others]):
        rows = pa.table({"id": range(5), "code": ["a"] * 5, "doc": pa.array(docs, pa.json_())})
        plan = planned_then_run(giving(rows, {"conn": "target", "table": "t", "mode": "upsert", "key": "id"}))
    assert plan["load_rows"].updated


@pytest.mark.parametrize("target", on("postgres"), indirect=True)
def test_decimals_beyond_duckdb_are_told_apart(target):
    for last, updated in ((1, 0), (2, 1)):
        rows = pa.table({"id": [1, 2], "n": pa.array([10**50 + 1, 10**50 + last], pa.decimal256(60, 0))})
        plan = planned_then_run(giving(rows, {"conn": "target", "mode": "upsert", "key": "id"}))
        assert plan["load_rows"].updated == updated


@pytest.mark.parametrize("target", on("postgres", "mariadb"), indirect=True)
def test_meets_what_the_server_would_refuse_and_leaves_no_table(target):
    target.create("t", code="VARCHAR(3)")
    giving([{"code": "abc"}], {"conn": "target", "table": "t", "mode": "append"}).plan()
    giving([{"code": "abc"}], {"conn": "target", "table": "elsewhere.t", "mode": "append"}).plan()
    with pytest.raises(DataError, match="code"):
        giving([{"code": "abcdef"}], {"conn": "target", "table": "t", "mode": "append"}).plan()
    assert (target.tables(), target.records("t")) == (["t"], [])


@pytest.mark.parametrize("mirror", [True, False])
def test_moves_no_cursor(project, mirror):
    project.sql("create table events as select range as id, range as n from range(5)")
    p = Pipeline("job")
    p.table("seen", "warehouse", "events", cursor="n", key="id", mirror=mirror)
    p.load("seen", mode="upsert", key="id")
    p.run()
    project.sql("insert into events values (7, 7); update events set n = 9 where id = 1")
    before = snapshot(project)
    assert counts(p.plan(), "load_seen") == (1, 1, 0)
    assert snapshot(project) == before
    assert counts(p.run(), "load_seen") == (1, 1, 0)


def test_a_rejected_row_keeps_its_old_one_and_is_not_stored(project):
    p = Pipeline("job")
    p.file("rows", "rows.csv")
    p.check("rows", not_null="qty", on_fail="reject", max_rejected=5)
    p.load("rows", mode="replace", key="id")
    project.write("rows.csv", "id,qty\n1,1\n2,2\n3,3\n")
    p.run()
    project.write("rows.csv", "id,qty\n1,\n2,5\n")
    before = snapshot(project)
    assert counts(p.plan(), "load_rows") == (0, 1, 1)
    assert snapshot(project) == before
    assert counts(p.run(), "load_rows") == (0, 1, 1)
