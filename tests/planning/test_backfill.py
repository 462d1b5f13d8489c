import json
from datetime import UTC, datetime, timedelta

import pytest

from headrace.model.graph import Graph
from headrace.runtime.context import RunContext, run_values
from headrace.runtime.project import find_pipelines
from headrace.runtime.tasks import run_task
from tests.stores.matrix import on

DAILY = 'schedule="@daily"'
APPEND = 'p.load(p.sql("days", "select $start as at_"), "{}", mode="append")\n'
DATED = 'p.load(p.file("days", "in/{{ ds }}.csv"), mode="upsert", key="id")\n'


def backfill(project, *options, start="2025-01-01", end="2025-01-04", status=0):
    """The day of the month of each window that ran."""
    result = project.cli("backfill", "job", "--start", start, "--end", end, "--json", *options, status=status)
    return [datetime.fromisoformat(json.loads(line)["start"]).day for line in result.stdout.splitlines()]


def run_as_tasks(start):
    """As Airflow's workers do."""
    [pipeline] = find_pipelines("job")
    graph, values = Graph(pipeline), run_values(pipeline, start)
    for step in graph.order:
        with RunContext(pipeline, values) as context:
            run_task(graph, step, context)


@pytest.mark.parametrize("target", on("duckdb", "postgres", "mariadb"), indirect=True)
def test_the_ledger_says_which_windows_are_done(project, target):
    project.pipeline(APPEND.format("target"), options=DAILY)
    run_as_tasks("2025-01-02")
    assert backfill(project) == [1, 3]
    assert backfill(project) == []
    run_as_tasks("2025-01-03")
    assert [at.day for (at,) in target.rows("days", "at_")] == [1, 2, 3]
    target.drop("days")
    assert backfill(project, end="2025-01-03") == [1, 2]


def test_goes_on_after_a_failure(project):
    project.pipeline(DATED, options=DAILY)
    for day in (1, 3):
        project.write(f"in/2025-01-0{day}.csv", f"id\n{day}\n")
    assert backfill(project, status=1) == [1, 2]
    assert backfill(project, "--keep-going", status=1) == [2, 3]
    project.write("in/2025-01-02.csv", "id\n2\n")
    assert backfill(project) == [2]
    project.write("in/2025-01-01.csv", "id\n1\n4\n")
    assert backfill(project, "--again") == [1, 2, 3]
    assert project.rows("days") == [(1,), (2,), (3,), (4,)]


def test_goes_on_after_a_kill(project):
    project.pipeline(APPEND.format("warehouse"), options=DAILY)
    with project.start("backfill", "job", "--start", "2025-01-01", "--end", "2025-01-07") as process:
        assert any("[2/6]" in line for line in process.stdout)
        process.kill()
    assert not {1, 2} & set(backfill(project, end="2025-01-07"))
    assert [at.day for (at,) in project.rows("days")] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("day", "hours"), [("2025-03-30", 2), ("2025-10-26", 4)])
def test_windows_meet_across_a_clock_change(project, day, hours):
    body = 'p.load(p.sql("spans", "select $start as a, $end as b"), mode="append")'
    project.pipeline(body, options='schedule="@hourly", timezone="Europe/Berlin"')
    assert len(backfill(project, start=f"{day}T01:00", end=f"{day}T04:00")) == hours
    assert backfill(project, start=f"{day}T01:00", end=f"{day}T04:00") == []
    starts, ends = zip(*project.rows("spans"), strict=True)
    assert len(starts) == hours
    assert starts[1:] == ends[:-1]


def test_exports_are_done_while_their_files_are_there(project):
    project.pipeline('p.export(p.sql("day", "select $start as at_"), "out/{{ ds }}.csv")', options=DAILY)
    run_as_tasks("2025-01-01")
    assert backfill(project) == [2, 3]
    (project.path / "out/2025-01-02.csv").unlink()
    assert backfill(project) == [2]


def test_a_window_whose_command_failed_is_not_done(project):
    command = 'p.command("tell", ["test", "-e", "{{ ds }}.ok"], after="load_days")'
    project.pipeline(APPEND.format("warehouse") + command, options=DAILY)
    project.write("2025-01-01.ok", "")
    assert backfill(project, end="2025-01-03", status=1) == [1, 2]
    project.write("2025-01-02.ok", "")
    assert backfill(project, end="2025-01-03") == [2]
    assert len(project.rows("days")) == 2


def test_a_table_that_is_replaced_whole_stays_at_its_newest_window(project):
    project.pipeline('p.load(p.file("days", "in/{{ ds }}.csv"), mode="replace")', options=DAILY)
    for day in (1, 2, 3):
        project.write(f"in/2025-01-0{day}.csv", f"id\n{day}\n")
    project.cli("run", "job", "--start", "2025-01-02")
    assert backfill(project) == [3]
    backfill(project, "--again", end="2025-01-02")
    assert project.rows("days") == [(3,)]


def test_a_window_that_was_run_before_it_ended_is_not_done(project, monkeypatch):
    project.pipeline('p.load(p.sql("days", "select $start as at_"), mode="upsert", key="at_")', options=DAILY)
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: datetime(2025, 1, 1, 12, tzinfo=UTC).timestamp())
        project.cli("run", "job", "--start", "2025-01-01")
    assert backfill(project, end="2025-01-02") == [1]


@pytest.mark.parametrize(
    ("body", "period", "problem"),
    [
        ('p.load(p.sql("a", "select 1 as n"), mode="replace")', "2025-01-01", "nothing to backfill"),
        (
            APPEND.format("warehouse") + 'p.load(p.sql("a", "select 1"), mode="append")',
            "2025-01-01",
            "once for each",
        ),
        (APPEND.format("warehouse"), "2999-01-01", "has no window"),
        (APPEND.format("warehouse"), "yesterday", "is not a date"),
    ],
)
def test_refuses_what_makes_no_sense(project, body, period, problem):
    project.pipeline(body, options=DAILY)
    assert problem in project.cli("backfill", "job", "--start", period, status=2).output
    assert not project.warehouse.exists()


@pytest.mark.parametrize(("value", "ran", "status"), [("run.start.day", [1, 2, 3], 0), ("7", [1], 2)])
def test_a_python_step_shows_whether_it_uses_the_window(project, value, ran, status):
    project.pipeline(
        f'p.load(p.python(name="a")(lambda run: {{"n": {value}}}), mode="append")', options=DAILY
    )
    assert backfill(project, status=status) == ran
    assert len(project.rows("a")) == len(ran)


def test_a_file_that_all_windows_read_is_parsed_once(project, parsed):
    project.write("all.csv", "d\n2025-01-01\n2025-01-02\n2025-01-03\n")
    project.pipeline(
        'p.file("rows", "all.csv")\n'
        'p.load(p.sql("day", "from rows where d >= $start and d < $end"), mode="replace", window="d")',
        options=DAILY,
    )
    assert backfill(project) == [1, 2, 3]
    assert (parsed, len(project.rows("day"))) == (["all.csv"], 3)


def test_runs_shows_gaps(project):
    # Weekly from a start of its own, so that no window ends while the test runs.
    first = (datetime.now(UTC) - timedelta(days=31)).date()
    week = [f"{first + timedelta(weeks=n)}T00:00:00+00:00" for n in range(5)]
    options = f'schedule=__import__("datetime").timedelta(weeks=1), start="{first}"'
    project.pipeline(APPEND.format("warehouse"), options=options)
    project.cli("run", "job", "--start", week[2])
    gaps = map(json.loads, project.cli("runs", "--gaps", "--json").stdout.splitlines())
    assert [(gap["start"], gap["end"], gap["windows"]) for gap in gaps] == [
        (week[0], week[2], 2),
        (week[3], week[4], 1),
    ]
    project.cli(*project.cli("runs", "job").output.rpartition("To fill them: headrace ")[2].split())
    assert project.cli("runs", "--gaps").output == "There are no gaps.\n"

    project.pipeline(APPEND.format("nowhere"), options=options)
    assert "Gaps are not known" in project.cli("runs", "job").output
