"""The examples give the rows that they give on DuckDB: locally, on a cluster, through Connect and on Airflow."""

import csv
import json
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import duckdb
import psutil
import pytest

from tests.airflow.conftest import headrace
from tests.examples import test_embedded
from tests.examples.expected import by_day, county_diffs, county_files
from tests.project import real_input
from tests.servers.process import wait_until
from tests.spark import servers
from tests.spark.conftest import LOCAL, SMALL

pytestmark = pytest.mark.xdist_group("spark")


def require_county_cases(project):
    lines = project.cli("query", "from county_cases", "--format", "jsonl").stdout.splitlines()
    assert by_day(map(json.loads, lines)) == county_diffs(county_files()[-1])
    assert len(lines) == 556


def tally(file):
    with file.open(encoding="utf-8", newline="") as text:
        return sorted(list(csv.reader(text))[1:])


def test_bet_errors(examples):
    test_embedded.test_bet_errors_agrees_with_a_plain_count(examples)


def test_county_cases_as_an_airflow_dag(examples):
    for file in (examples.path / "dags").glob("*.py"):
        if file.stem != "county_cases":
            file.unlink()
    settings = {"AIRFLOW_CONN_SPARK": LOCAL, "AIRFLOW_VAR_COUNTY_CASES_URL": str(county_files()[-1])}
    headrace(examples.path, "airflow", "dags", "test", "county_cases", **settings)
    require_county_cases(examples)
    assert not list(examples.lake.glob("_headrace/[rs][up]*/**/*.parquet"))


def test_web_analytics_through_spark_connect(examples):
    with duckdb.connect(examples.path / "samples/bigquery.duckdb") as db:
        sample = real_input("web_analytics/ga_sample.parquet")
        db.execute("create schema analytics")
        db.execute(
            f"create table analytics.\"ga_sessions_*\" as select *, date as _TABLE_SUFFIX from '{sample}'"
        )
    with servers.connect_server() as port:
        examples.connection("spark", f"sc://127.0.0.1:{port}?spark.sql.shuffle.partitions=3")
        run = examples.start("run", "web_analytics", "--start", "2017-08-01")
        output = run.communicate()[0]
    assert run.returncode == 0, output
    assert "Warning" not in output
    assert tally(examples.lake / "web/pages/2017-08-01.csv") == tally(
        real_input("web_analytics/ga_page_tally.csv")
    )


@pytest.fixture(scope="module")
def cluster():
    with servers.standalone() as (port, workers):
        extra = SMALL | {
            "spark.driver.host": "127.0.0.1",
            "spark.executor.memory": "600m",
            "spark.executor.extraJavaOptions": servers.QUICK_START,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.cores.max": 2,
        }
        yield {"conn_type": "spark", "host": "spark://127.0.0.1", "port": port, "extra": extra}, workers


@pytest.fixture
def on_cluster(examples, cluster, monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    examples.connection("spark", cluster[0])
    return examples


def test_county_cases_on_two_workers(on_cluster, monkeypatch):
    from pyspark.sql import DataFrameWriter

    plans, write = [], DataFrameWriter.parquet

    def noting(self, path):
        plans.append(self._df._jdf.queryExecution().executedPlan().toString())
        write(self, path)

    monkeypatch.setattr(DataFrameWriter, "parquet", noting)
    on_cluster.variable("county_cases_url", county_files()[-1])
    on_cluster.cli("run", "county_cases")
    require_county_cases(on_cluster)
    [plan] = plans  # Both steps were one job.
    assert "Window" in plan
    assert "SinglePartition" not in plan


def test_a_lake_that_the_workers_cannot_see(on_cluster):
    # Each process has its own folder at this path, as each machine would.
    on_cluster.connection("lake", "file:///proc/self/cwd/lake")
    on_cluster.write("a.csv", "id\n1\n")
    for query in ("select id from a", "select 1 as id"):
        body = f'p.file("a", "a.csv")\np.load(p.sql("b", "{query}"), mode="replace")'
        on_cluster.pipeline(body, options='engine="spark"')
        assert "every worker have at the same path" in on_cluster.cli("run", "job", status=1).output


def test_a_worker_is_killed_in_the_middle_of_a_job(on_cluster, cluster):
    marker = on_cluster.path / "stalled"
    body = f"""
        @p.python(engine="spark")
        def totals(run):
            def stall_once(batches):
                import os, time
                yield from batches
                try:
                    os.symlink(str(os.getpid()), "{marker}")
                except FileExistsError:
                    return
                time.sleep(60)

            sums = run.spark.range(0, 100_000, 1, 4).selectExpr("id % 100 as k", "id").groupBy("k").sum("id")
            return sums.toDF("k", "total").repartition(4).mapInArrow(stall_once, "k long, total long")

        p.load("totals", mode="replace")
        """
    on_cluster.pipeline(textwrap.dedent(body))

    def kill_the_stalled_worker():
        wait_until(marker.is_symlink, "a task to be under way")
        above = psutil.Process(int(marker.readlink().name)).parents()
        [folder] = [folder for folder in cluster[1] if servers.worker_in(folder) in above]
        servers.kill_worker(folder)

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_the_stalled_worker)
        on_cluster.cli("run", "job")
        killing.result()
    assert on_cluster.rows("totals") == [(k, sum(range(k, 100_000, 100))) for k in range(100)]
