"""Steps run as separate tasks, as under Airflow, with nothing shared but the lake."""

import pytest

from headrace import DataError, Pipeline
from headrace.model.graph import Graph
from headrace.runtime.context import RunContext, run_values
from headrace.runtime.tasks import run_task


def run_tasks(p, run_id, names=None):
    graph, statuses = Graph(p.spec), {}
    for step in graph.order:
        if names is None or step.name in names:
            with RunContext(p.spec, run_values(p.spec, run_id=run_id)) as context:
                statuses[step.name] = run_task(graph, step, context)[0].status
    return statuses


@pytest.fixture
def p(project):
    project.write("a.csv", "n\n1\n")
    p = Pipeline("job")
    p.file("rows", "a.csv")
    p.sql(
        "rich", "select n, interval 1 month as i, uuid '00000000-0000-0000-0000-000000000001' as u from rows"
    )
    p.sql("t", "select n, i::varchar as i, typeof(u) as u from rich")
    p.load("t", mode="replace", name="load")
    return p


def test_tasks_load_then_skip_and_leave_the_lake_tidy(project, p):
    assert set(run_tasks(p, "1").values()) == {"done"}
    assert project.rows("t") == [(1, "1 month", "UUID")]
    assert set(run_tasks(p, "2").values()) == {"unchanged"}
    assert list(project.lake.glob("_headrace/runs/job/*")) == []


def test_a_late_task_uses_its_runs_read_and_overwrites_nothing_newer(project, p):
    run_tasks(p, "old", ["rows", "rich", "t"])
    project.write("a.csv", "n\n2\n")
    run_tasks(p, "new")
    assert run_tasks(p, "old", ["load"]) == {"load": "stale"}
    assert run_tasks(p, "old", ["load"]) == {"load": "unchanged"}
    assert project.sql("select n from t") == [(2,)]


def test_rows_that_seemed_unneeded_are_made_late(project, p):
    run_tasks(p, "1")
    for run_id in "23":
        run_tasks(p, run_id, ["rows", "rich", "t"])
    project.sql("drop table t")
    assert run_tasks(p, "2", ["load"]) == {"load": "done"}
    project.sql("drop table t")
    project.write("a.csv", "n\n2\n")
    with pytest.raises(DataError, match="Clear the whole run"):
        run_tasks(p, "3", ["load"])
