"""The loads in `with p.transaction():` commit together or not at all."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from headrace import DataError, HeadraceError, Pipeline, PipelineError
from headrace.model.graph import Graph
from headrace.runtime.context import RunContext, run_values
from headrace.runtime.tasks import run_task
from tests.project import counts
from tests.stores.driving import pairs, race, read, together
from tests.stores.kill_switch import kill_at, write_job
from tests.stores.matrix import on

with_foreign_keys = pytest.mark.parametrize("target", on("postgres", "mariadb", "mysql"), indirect=True)


def ids(*numbers, v="a"):
    return pairs(*((number, v) for number in numbers))


def stored(target, *tables):
    existing = target.tables()
    return [[id_ for (id_,) in target.rows(name, "id")] if name in existing else [] for name in tables]


def failure(run):
    """Return the error of a run, and the statuses of its loads."""
    with pytest.raises(HeadraceError) as caught:
        run()
    loads = {name[5:]: step for name, step in caught.value.result.steps.items() if name.startswith("load_")}
    assert all(step.error is (caught.value if step.status == "failed" else None) for step in loads.values())
    return caught.value, {name: step.status for name, step in loads.items()}


def test_all_four_modes_together(atomic, project):
    loads = {mode: {"mode": mode, "key": "id"} for mode in ("replace", "upsert", "append", "history")}
    loads |= {"scope": {"mode": "replace", "scope": "id"}, "keyless": {"mode": "append"}}
    p = Pipeline("job")
    p.file("files", "in/*.csv")
    p.file("rows", "rows.csv")
    with p.transaction():
        for name, options in loads.items():
            # Each has a column of its own, so that no load can pass with another's rows.
            p.sql(name, f"select *, '{name}' as of_{name} from {'files' if name == 'keyless' else 'rows'}")
            p.load(name, "target", f"t_{name}", **options)
    for number, text in enumerate(["id,v\n1,a\n2,a\n", "id,v,extra\n2,b,1\n3,b,1\n"]):
        project.write("rows.csv", text)
        project.write(f"in/{number}.csv", text)
        planned, result = p.plan(), p.run()
        assert [counts(planned, f"load_{name}") for name in loads] == [
            counts(result, f"load_{name}") for name in loads
        ]
    every = [(1, "a"), (2, "a"), (2, "b"), (3, "b")]
    expected = {
        "replace": (every[2:], (1, 1, 1)),
        "upsert": ([every[0], *every[2:]], (1, 1, 0)),
        "append": ([*every[:2], every[3]], (1, 0, 0)),
        "history": (every, (2, 2, 0)),
        "scope": ([every[0], *every[2:]], (2, 0, 1)),
        "keyless": (every, (2, 0, 0)),
    }
    for name, (rows, changes) in expected.items():
        assert atomic.rows(f"t_{name}", "id", "v", f"of_{name}") == [(*row, name) for row in rows]
        assert counts(result, f"load_{name}") == changes, name
    again = p.run()
    assert {again[f"load_{name}"].status for name in loads} == {"unchanged"}
    assert not [name for name in atomic.tables() if not name.startswith(("t_", "_headrace_l"))]


def test_tables_whose_ledgers_differ(atomic):
    if atomic.name.startswith(("mysql", "mariadb", "mongodb", "bigquery")):
        pytest.skip("a schema is a whole database here, which the test's cleanup would not drop")
    p = Pipeline("job")
    p.python(lambda: ids(1), name="rows")
    with p.transaction():
        for table in ("t", "other.t", "other.u"):
            p.load("rows", "target", table, mode="replace", name=table.replace(".", "_"))
    p.run()
    assert [read(table) for table in ("t", "other.t", "other.u")] == [ids(1)] * 3
    assert p.run()["other_u"].status == "unchanged"


@pytest.mark.parametrize("order", [("orders", "items"), ("items", "orders")], ids=["second", "first"])
def test_a_failed_load_holds_back_the_other_and_has_the_error(atomic, order):
    def job(**tables):
        return together(**{name: tables[name] for name in order})

    job(orders=ids(1), items=ids(1)).run()
    # The first is refused under the lock, and the second before it.
    for bad, message in (([], "has no rows"), (ids(2) + ids(2, v="b"), "twice")):
        error, statuses = failure(job(orders=ids(2), items=bad).run)
        assert message in str(error)
        assert statuses == {"orders": "blocked", "items": "failed"}
        assert stored(atomic, "orders", "items") == [[1], [1]]
    job(orders=ids(2), items=ids(2)).run()
    assert stored(atomic, "orders", "items") == [[2], [2]]


def test_a_plan_blames_the_same_load_as_the_run(atomic, project):
    p = Pipeline("job")
    with p.transaction():
        for name in ("orders", "items"):
            project.write(f"{name}.csv", "id,v\n1,a\n")
            p.load(p.file(name, f"{name}.csv"), "target", name, mode="replace", key="id")
    p.run()
    project.write("orders.csv", "id,v\n2,a\n")
    project.write("items.csv", "id,v\n")
    assert failure(p.plan)[1] == failure(p.run)[1] == {"orders": "blocked", "items": "failed"}
    assert stored(atomic, "orders", "items") == [[1], [1]]


def test_a_row_that_the_server_refuses_holds_back_all(atomic):
    if atomic.declares_columns:
        atomic.create("items", id="BIGINT", v="VARCHAR(9)", needed="BIGINT NOT NULL")
    else:
        atomic.db.create_collection("items", validator={"needed": {"$exists": True}})
    _, statuses = failure(together("upsert", orders=ids(1), items=ids(1), notes=ids(1)).run)
    if atomic.name != "bigquery":  # The emulator does not say which line of a script failed.
        assert statuses == {"orders": "blocked", "items": "failed", "notes": "blocked"}
    assert stored(atomic, "orders", "items", "notes") == [[], [], []]
    together("upsert", orders=ids(1), items=[{"id": 1, "needed": 1}], notes=ids(1)).run()
    assert stored(atomic, "orders", "items", "notes") == [[1], [1], [1]]


@pytest.mark.parametrize("checked", ["orders", "items"])
def test_a_failed_check_holds_back_all(atomic, checked):
    p = together(orders=ids(1), items=ids(1))
    p.check(checked, holds={"good": "v = 'b'"})
    error, statuses = failure(p.run)
    assert isinstance(error, DataError)
    assert statuses == {"orders": "blocked", "items": "blocked"}
    assert stored(atomic, "orders", "items") == [[], []]


def test_only_one_load_has_news(atomic):
    together(orders=ids(1), items=ids(1)).run()
    for orders, items, statuses in ((1, 2, ["unchanged", "done"]), (2, 2, ["done", "unchanged"])):
        result = together(orders=ids(orders), items=ids(items)).run()
        assert [result[name].status for name in ("load_orders", "load_items")] == statuses
        assert stored(atomic, "orders", "items") == [[orders], [items]]


def test_a_reader_never_sees_items_without_their_order(atomic):
    def load(number):
        together("upsert", items=ids(number), orders=ids(number)).run()

    def seen(table):
        # DuckDB's own client would not wait for a file that this process has open.
        rows = read(table) if atomic.name == "duckdb" else atomic.records(table)
        return {row["id"] for row in rows}

    load(0)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(list, map(load, range(1, 4)))
        while not loading.done():
            assert seen("items") <= seen("orders")
        loading.result()
    assert seen("items") == {0, 1, 2, 3}


@pytest.mark.parametrize("target", on("postgres"), indirect=True)
def test_an_older_snapshot_sees_no_rows_in_a_new_table(target):
    together(orders=ids(1)).run()
    target.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    together(orders=ids(1, 2), items=ids(2)).run()
    assert [target.rows(name, "id") for name in ("orders", "items")] == [[(1,)], []]


def _family(orders, items):
    """`orders` maps ids to unique codes, and `items` maps ids to orders."""
    return together(orders=pairs(*orders.items()), items=pairs(*items.items()))


def _create_family(target, action="RESTRICT", unique=""):
    target.create("orders", id="BIGINT PRIMARY KEY", v=f"VARCHAR(9) {unique}")
    refers = f"FOREIGN KEY (v) REFERENCES orders (id) ON DELETE {action}"
    target.sql(f"CREATE TABLE items (id BIGINT PRIMARY KEY, v BIGINT, {refers})")
    _family({1: "a", 2: "b", 3: "c"}, {10: 1, 20: 2, 30: 3}).run()


@with_foreign_keys
@pytest.mark.parametrize("action", ["RESTRICT", "CASCADE"])
def test_parents_and_children_are_added_moved_and_deleted(target, action):
    _create_family(target, action, "UNIQUE")
    # Order 4 takes the code of order 1, and item 20 leaves an order that goes.
    result = _family({3: "c", 4: "a"}, {20: 4, 30: 3, 40: 4}).run()
    assert (counts(result, "load_orders"), counts(result, "load_items")) == ((1, 0, 2), (1, 1, 1))
    assert target.rows("orders", "id", "v") == [(3, "c"), (4, "a")]
    assert target.rows("items", "id", "v") == [(20, 4), (30, 3), (40, 4)]


@pytest.mark.parametrize("target", on("duckdb", "postgres", "mariadb", "mysql"), indirect=True)
def test_a_child_without_its_parent_holds_back_all(target):
    _create_family(target)
    orders, items = {1: "a", 2: "b", 3: "c", 4: "d"}, {10: 1, 20: 2, 30: 3}
    assert failure(_family(orders, items | {50: 5}).run)[1] == {"orders": "blocked", "items": "failed"}
    assert stored(target, "orders", "items") == [[1, 2, 3], [10, 20, 30]]
    _family(orders, items | {40: 4}).run()
    assert stored(target, "orders", "items") == [[1, 2, 3, 4], [10, 20, 30, 40]]


@pytest.mark.parametrize("target", on("postgres"), indirect=True)
def test_a_deferred_constraint_fails_the_load_of_its_table(target):
    _create_family(target, "NO ACTION DEFERRABLE INITIALLY DEFERRED")
    assert failure(_family({4: "d"}, {50: 5}).run)[1] == {"orders": "blocked", "items": "failed"}
    assert stored(target, "orders", "items") == [[1, 2, 3], [10, 20, 30]]


@pytest.mark.parametrize("target", on("duckdb"), indirect=True)
def test_duckdb_cannot_delete_a_parent_with_its_children_and_says_so(target):
    _create_family(target)
    error, statuses = failure(_family({3: "c"}, {30: 3}).run)
    assert "outside p.transaction()" in error.fix
    assert statuses == {"orders": "failed", "items": "blocked"}
    assert stored(target, "orders", "items") == [[1, 2, 3], [10, 20, 30]]


def test_killed_at_each_stage(atomic, project):
    write_job(
        project,
        """
        p.file("rows", "in/*.csv")
        with p.transaction():
            p.load("rows", "target", "t", mode="replace", key="id")
            p.load("rows", "target", "u", mode="append")
        """,
    )
    project.write("in/1.csv", "id\n1\n")
    # "before commit" comes once the first load's receipt is written, and the second's is not.
    for stage in ("altered", "before commit", "after commit"):
        process, output = kill_at(project, stage)
        assert process.returncode == -signal.SIGKILL, output
        assert stored(atomic, "t", "u") == [[1] if stage == "after commit" else []] * 2, stage
    project.write("in/2.csv", "id\n2\n")
    project.cli("run", "job")
    assert stored(atomic, "t", "u") == [[1, 2], [1, 2]]


def test_two_runs_at_once_with_their_loads_in_opposite_orders(atomic, caplog):
    for one, other in ((1, 2), (3, 4)):
        race(
            together("upsert", orders=ids(one), items=ids(one)),
            together("upsert", items=ids(other), orders=ids(other)),
        )
    assert stored(atomic, "orders", "items") == [[1, 2, 3, 4]] * 2
    assert "deadlock" not in caplog.text.lower()


def test_as_one_task(atomic):
    def run(p, run_id):
        graph = Graph(p.spec)
        for step in graph.order[:3]:
            with RunContext(p.spec, run_values(p.spec, run_id=run_id)) as context:
                results = run_task(graph, step, context)
        return [(result.name, result.inserted) for result in results]

    assert run(together(orders=ids(1), items=ids(1, 2)), "1") == [("load_orders", 1), ("load_items", 2)]
    with pytest.raises(DataError, match="load_items"):
        run(together(orders=ids(2), items=[]), "2")
    assert stored(atomic, "orders", "items") == [[1], [1, 2]]


@pytest.mark.parametrize("target", on("mongodb_standalone"), indirect=True)
def test_a_server_without_transactions_refuses(target):
    with pytest.raises(PipelineError, match="cannot commit several loads together"):
        together(orders=ids(1), items=ids(1)).run()
    assert target.tables() == []
