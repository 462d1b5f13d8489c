"""DAGs as Airflow builds them, and `headrace validate`. Each test imports Airflow in a process of its own."""

import subprocess
import sys
import textwrap

from tests.airflow.conftest import clean_environment, headrace

PRELUDE = """
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
import airflow.sdk, pendulum
from headrace import Pipeline

def built(*args, dag_args={}, **options):
    p = Pipeline("job", *args, **options)
    p.sql("one", "select 1 as n", airflow={"queue": "big"})
    p.load("one", mode="replace")
    return p, p.airflow_dag(**dag_args)
"""


def in_airflow(tmp_path, code):
    environment = clean_environment() | {"AIRFLOW_HOME": str(tmp_path)}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_defaults_and_options_and_nothing_heavy_is_imported(tmp_path):
    in_airflow(
        tmp_path,
        """
        _, dag = built("@daily", start="2020-01-01", retries=3, retry_delay=7, deadline=60, alert="a@example.com")
        assert (dag.catchup, dag.max_active_runs, dag.is_paused_upon_creation) == (False, 1, None)
        first, load = dag.tasks
        assert (first.queue, load.retries, load.retry_delay) == ("big", 3, timedelta(seconds=7))
        assert [asset.name for asset in load.outlets] == ["job.load_one"] and not first.outlets
        assert not {"duckdb", "pyarrow"} & set(sys.modules)

        own = {"max_active_runs": 2, "default_args": {"retries": 5, "on_failure_callback": print}}
        _, dag = built(alert="a@example.com", dag_args=own | {"single_task": True})
        [task] = dag.tasks
        assert (dag.max_active_runs, task.retries, task.queue, len(task.on_failure_callback)) == (2, 5, "big", 2)
        """,
    )


def test_airflows_runs_have_the_schedules_windows_across_clock_changes(tmp_path):
    in_airflow(
        tmp_path,
        """
        from airflow.serialization.decoders import decode_timetable
        from airflow.serialization.encoders import encode_timetable
        from airflow.timetables.base import TimeRestriction
        from headrace.airflow.run_values import values_of

        def window(p, interval=(None, None), **fields):
            fields = {"logical_date": None, "consumed_asset_events": [], "dag_id": "job", "run_id": "r"} | fields
            run = SimpleNamespace(data_interval_start=interval[0], data_interval_end=interval[1], **fields)
            values = values_of(p.spec, run)
            assert values.now.timestamp() == run.run_after.timestamp()
            return values.start.astimezone(UTC), values.end.astimezone(UTC)

        for every in ["@daily", "30 2 * * *", "*/30 * * * *", "0 */2 * * *", timedelta(days=1), timedelta(hours=5)]:
            for day in ["2025-03-28", "2025-10-24"]:
                p, dag = built(every, timezone="Europe/Berlin", start=day)
                timetable, interval = decode_timetable(encode_timetable(dag.timetable)), None
                for expected in p.spec.schedule.windows(p.spec.start, p.spec.start + timedelta(days=4)):
                    limits = TimeRestriction(pendulum.instance(dag.start_date), None, catchup=True)
                    interval = timetable.next_dagrun_info(
                        last_automated_data_interval=interval, restriction=limits
                    ).data_interval
                    assert window(p, interval, run_after=interval.end) == expected, (every, expected, interval)
                    assert window(p, run_after=pendulum.instance(expected.end)) == expected

        p, _ = built(timezone="Asia/Taipei")
        noon = datetime(2025, 3, 1, 4, tzinfo=UTC)
        day = (noon - timedelta(hours=12), noon + timedelta(hours=12))
        assert window(p, run_after=noon) == day
        assert window(p, (noon, noon), logical_date=noon, run_after=datetime.now(UTC)) == day
        """,
    )


def test_lineage_names_the_sources_and_targets_of_each_kind_of_step(tmp_path):
    in_airflow(
        tmp_path,
        """
        from headrace.airflow.lineage import lineage
        from headrace.model.graph import Graph
        from headrace.runtime.context import RunContext

        p = Pipeline("job")
        p.table("users", "mysql://me:s3cret@db.invalid/crm", "users")
        p.export("users", "/out/users.csv")
        p.copy("archive", "/in/*.gz", to=["/a", "/b"])
        p.tables("postgresql://db.invalid/shop", "public.*", to="duckdb:////w.duckdb")
        graph = Graph(p.spec)
        found = lineage(graph, graph.order, [], RunContext(p.spec, dry=True))
        inputs, outputs = ([f"{one.namespace} {one.name}" for one in side] for side in (found.inputs, found.outputs))
        assert inputs[:2] == ["mysql://db.invalid:3306 crm.users", "file /in/*.gz"]
        assert inputs[2:] == ["postgres://db.invalid:5432 shop.public.*"]
        assert outputs == ["file /out/users.csv", "file /a", "file /b", "duckdb:///w.duckdb main.*"], outputs
        """,
    )


def test_validate_reports_what_airflow_would_not_run(project):
    project.pipeline('p.sql("one", "select 1")', "unseen", '"@daily"')
    project.pipeline('p.sql("one", "select 1", airflow={"pol": "a"})\np.airflow_dag()', "typo")
    rule = 'p.command("a", "false")\np.command("b", "true", after="a", airflow={"trigger_rule": "all_done"})'
    project.pipeline(f"{rule}\np.airflow_dag()", "green")
    project.pipeline('p.sql("one", "select 1")\np.airflow_dag()', "good")
    project.write("dags/old.py", "from airflow import DAG\nDAG('old', schedule_interval='@daily')\n")
    output = headrace(project.path, "validate", status=2)
    assert "unseen: it has a schedule, but Airflow will not see it" in output
    assert "dags/old.py: Airflow cannot import it" in output
    assert "schedule_interval" in output
    assert "Airflow refused its options" in output
    assert "could turn a failed run green" in output
    assert [line for line in output.splitlines() if line.endswith(": ok")] == ["dags/good.py, good: ok"]
    assert not (project.path / ".headrace").exists()


def test_a_transaction_is_one_task_with_an_asset_for_each_load(tmp_path):
    in_airflow(
        tmp_path,
        """
        p = Pipeline("job")
        p.sql("orders", "select 1 as id")
        p.sql("items", "select 1 as id")
        p.check("items", unique="id")
        with p.transaction():
            p.load("orders", mode="replace")
            p.load("items", mode="replace")
        dag = p.airflow_dag()
        assert set(dag.task_ids) == {"orders", "items", "check_items", "load_orders"}
        task = dag.get_task("load_orders")
        assert task.upstream_task_ids >= {"orders", "check_items"}
        assert [asset.name for asset in task.outlets] == ["job.load_orders", "job.load_items"]
        """,
    )
