"""Nothing sees rows before their checks pass, and nothing is checked twice."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from headrace import DataError, Pipeline, PipelineError
from headrace.model.graph import Graph
from tests.checks.driving import POSITIVE, REJECTING, checked, csv, failure, run_tasks


def every_kind_of_reader(seen, **rules):
    p = Pipeline("job")
    p.sql("total", "select sum(qty) as qty from ORDERS")
    p.load("total", mode="replace")
    p.python(lambda orders: seen.append(orders.to_pylist()), name="function")
    p.python(lambda: seen.append("later"), name="later", after="orders")
    p.load("orders", mode="append")
    p.export("orders", "out.csv")
    p.file("orders", "in/*.csv")
    p.check("orders", **rules)
    return p


def test_a_failed_check_stops_every_reader_whatever_the_order(project):
    project.write("in/a.csv", csv("1,5"))
    p = every_kind_of_reader(seen := [], **POSITIVE)
    p.run()
    project.write("in/b.csv", csv("2,-1", "3,1"))
    for _ in range(2):
        statuses = {name: step.status for name, step in failure(p).result.steps.items()}
        assert (statuses.pop("orders"), statuses.pop("check_orders")) == ("done", "failed")
        assert set(statuses.values()) == {"blocked"}
    for step in Graph(p.spec).order[1:]:  # Even a task that is started by force.
        with pytest.raises(DataError, match="positive: 1 row"):
            run_tasks(p, "forced", ["orders", step.name]) if step.reads() else run_tasks(p, "all")
    assert seen == [[{"id": 1, "qty": 5}], "later"]
    assert (project.rows("orders"), project.rows("total")) == ([(1, 5)], [(5,)])
    assert (project.path / "out.csv").read_text() == csv("1,5")


@pytest.mark.parametrize("run", [Pipeline.run, lambda p: run_tasks(p, "1")])
def test_no_reader_sees_a_rejected_row(project, run):
    project.write("in/a.csv", csv("1,5", "2,-1"))
    run(every_kind_of_reader(seen := [], **REJECTING))
    assert seen == [[{"id": 1, "qty": 5}], "later"]
    assert (project.rows("orders"), project.rows("total")) == ([(1, 5)], [(5,)])
    assert (project.path / "out.csv").read_text() == csv("1,5")


def test_checks_of_one_step_run_in_turn_and_look_up_checked_rows(project):
    project.write("a.csv", csv("1,5", "1,-1", "2,3"))
    project.write("known.csv", csv("1,1", "2,0"))
    p = checked(mode="append", references={"id": "known.id"}, **REJECTING)
    p.check("orders", unique="id")
    p.file("known", "known.csv")
    p.check("known", **REJECTING)
    p.run()
    assert project.rows("orders") == [(1, 5)]
    project.write("known.csv", csv("1,1", "2,1"))
    run_tasks(p, "2")
    assert project.rows("orders") == [(1, 5), (2, 3)]


def test_a_check_is_not_a_table_and_cannot_wait_for_its_readers(project):
    p = checked(**POSITIVE)
    p.sql("t", 'from "check"')
    with pytest.raises(PipelineError, match='Read "orders"'):
        p.run()
    p = checked(references={"id": "t.id"})
    p.sql("t", "from orders")
    with pytest.raises(PipelineError, match="wait for each other"):
        p.run()


@pytest.mark.parametrize("run", [lambda p, _: p.run().steps, run_tasks])
def test_nothing_new_reads_nothing_and_a_changed_rule_is_noticed(project, run):
    project.write("a.csv", csv("1,5", "2,-1"))
    run(checked(**REJECTING), "1")
    again = run(checked(**REJECTING), "2")
    assert {(step.status, step.read) for step in again.values()} == {("unchanged", None)}
    assert (again["check"].checks, again["check"].rejected) == ({"positive": 1}, 1)
    for changed in ({**REJECTING, "max_rejected": 0}, POSITIVE, {"min_rows": 3}):
        with pytest.raises(DataError):
            run(checked(**changed), str(changed))
    assert run(checked(unique="id"), "3")["load"].inserted == 2
    passing = run(checked(unique="qty"), "4")
    assert (passing["check"].status, passing["load"].status) == ("done", "unchanged")


def test_fresh_goes_stale_with_no_new_data(project):
    now = datetime.now(UTC)
    project.write("a.csv", f"seen\n{now.isoformat()}\n")
    p = checked(fresh={"seen": timedelta(hours=1)})
    run_tasks(p, "1")
    assert run_tasks(p, "2", ["orders"])["orders"].read is None
    with pytest.raises(DataError, match=r"fresh\(seen\).* 2:00:00 old"):
        run_tasks(p, "2", ["check"], now=now + timedelta(hours=2))


@pytest.mark.parametrize("clock", ["$now", "now()"])
def test_a_rule_that_reads_the_clock_always_runs(project, clock):
    project.write("a.csv", csv("1,5"))
    p = checked(holds={"r": f"year({clock}) > qty"})
    assert [p.run()["check"].status for _ in range(2)] == ["done", "done"]


def test_a_file_that_arrives_between_tasks_is_checked_before_it_is_appended(project):
    project.write("in/a.csv", csv("1,5"))
    p = checked(mode="append", url="in/*.csv", **POSITIVE)
    run_tasks(p, "1", ["orders", "check"])
    project.write("in/b.csv", csv("2,-1"))
    with pytest.raises(DataError, match=r"in/b\.csv line 2"):
        run_tasks(p, "1", ["load"])
    assert not project.warehouse.exists() or not project.sql(
        "from duckdb_tables() where table_name = 'orders'"
    )
    project.write("in/b.csv", csv("2,1"))
    run_tasks(p, "1", ["load"])
    assert project.rows("orders") == [(1, 5), (2, 1)]


def test_given_and_plan_run_checks_and_write_nothing(project):
    project.write("a.csv", csv("1,5", "2,-1"))
    assert checked(**REJECTING).plan()["load"].inserted == 1
    assert checked(mode="append", **REJECTING).plan()["load"].inserted == 1
    assert checked(**REJECTING).run(given={}).rows("check") == [{"id": 1, "qty": 5}]
    assert checked(**REJECTING).run(given={"orders": [{"qty": 0}]})["check"].rejected == 1
    failure(checked(**POSITIVE), given={"orders": [{"qty": 0}]})
    with pytest.raises(DataError, match="positive"):
        checked(**POSITIVE).plan()
    assert not (project.path / ".headrace").exists()


def test_the_history_has_each_rules_count(project):
    project.write("a.csv", csv("1,5", "2,-1"))
    checked(not_null="id", **REJECTING).run()
    failure(checked(**POSITIVE))
    runs = [json.loads(line)["steps"][1] for line in project.cli("runs", "--json").stdout.splitlines()]
    assert [(step["checks"], step["rejected"]) for step in runs] == [
        ({"positive": 1}, None),
        ({"not_null(id)": 0, "positive": 1}, 1),
    ]


def test_rows_that_change_after_a_remembered_pass_are_not_let_through(project):
    project.write("a.csv", csv("1,5"))
    checked(**POSITIVE).run()
    p = Pipeline("job")
    p.file("orders", "a.csv")
    p.check("orders", name="check", **POSITIVE)
    p.python(lambda: project.write("a.csv", csv("1,-5")) and None, name="upload")
    p.export("orders", "out.csv", after="upload")
    assert "a.csv line 2: qty=-5" in failure(p).problem
    assert not (project.path / "out.csv").exists()


@pytest.mark.parametrize("awaited", [False, True])
def test_a_check_that_passed_these_rows_before_reads_none(project, awaited):
    project.write("a.csv", csv("1,5"))
    p = Pipeline("job")
    p.check(p.file("orders", "a.csv"), name="check", **POSITIVE)
    if awaited:
        p.load("orders", mode="replace", after="check")
    assert [p.run()["orders"].read for _ in range(2)] == [1, None]
