"""Steps on a local Spark: their inputs, checks, errors and what they leave behind."""

import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace import Pipeline
from headrace.model.errors import DataError
from headrace.sources.files import FileSource
from tests.servers import ports

pytestmark = pytest.mark.xdist_group("spark")


def write_parquet(project, name, **columns):
    pq.write_table(pa.table(columns), project.write(name, b""))


def test_parquet_is_read_where_it_lies_and_steps_are_one_job(project, monkeypatch):
    write_parquet(project, "in/day=1/a [1].parquet", Id=[1, 2], day=[1, 1])
    write_parquet(project, "in/day=2/b.parquet", Id=[3], day=[2])
    monkeypatch.setattr(FileSource, "rows", lambda _: pytest.fail("The rows passed through this process."))
    p = Pipeline("job", engine="spark")
    p.file("numbers", "in/*/*.parquet")
    p.sql("doubled", "select *, ID * 2 as twice from numbers")
    p.load(p.sql("large", "from doubled where twice > 2"), mode="replace")
    result = p.run()
    assert project.rows("large") == [(2, 1, 4), (3, 2, 6)]
    assert list(project.types("large")) == ["Id", "day", "twice"]
    assert [(result[name].status, result[name].read) for name in ("numbers", "doubled", "large")] == [
        ("done", 3),
        ("done", None),
        ("done", 2),
    ]
    assert not list(project.lake.glob("_headrace/spark/*"))


@pytest.mark.parametrize("own", [{}, {"day": pa.nulls(1, pa.int64())}])
def test_spark_gets_the_columns_of_partition_folders(project, own):
    write_parquet(project, "in/day=7/a.parquet", id=[1], **own)
    p = Pipeline("job", engine="spark")
    p.file("numbers", "in/*/*.parquet")
    p.load(p.sql("days", "select id, day from numbers"), mode="replace")
    p.run()
    assert project.rows("days") == [(1, 7)]


@pytest.mark.parametrize("second", [{"name": "_b", "id": [2]}, {"name": "b", "id": [2.0], "more": ["x"]}])
def test_files_that_spark_would_skip_or_misread_count(project, second):
    write_parquet(project, "in/a.parquet", id=[1])
    write_parquet(project, f"in/{second['name']}.parquet", **{k: v for k, v in second.items() if k != "name"})
    p = Pipeline("job", engine="spark")
    p.file("numbers", "in/*b.parquet" if second["name"] == "_b" else "in/*.parquet")
    p.load(p.sql("top", "select max(id) from numbers"), mode="replace")
    p.run()
    assert project.rows("top") == [(2,)]


def test_append_takes_each_file_once(project):
    p = Pipeline("job", engine="spark")
    p.file("events", "in/*.csv")
    p.load(p.sql("kept", "select id, _file from events where id > 0"), mode="append")
    for name, text in [("a", "id\n0\n1\n"), ("b", "id\n2\n")]:
        project.write(f"in/{name}.csv", text)
        p.run()
    assert project.rows("kept") == [(1, "in/a.csv"), (2, "in/b.csv")]


def test_checks_run_on_spark_and_reject_the_same_rows(project):
    write_parquet(project, "in/a.parquet", id=[1, 2, None], qty=[1, -1, 1], shop=[1, 1, 1])
    write_parquet(project, "in/b.parquet", id=[4, 4, 5, 6], qty=[1, 1, 1, 1], shop=[1, 1, 9, None])
    project.write("shops.csv", "id\n1\n")
    found = {}
    for engine in ("duckdb", "spark"):
        p = Pipeline(engine, engine=engine)
        p.file("raw", "in/*.parquet")
        p.file("shops", "shops.csv")
        p.sql("orders", "from raw")
        rules = {"holds": {"positive": "qty > 0"}, "references": {"shop": "shops.id"}}
        check = p.check("orders", not_null="id", unique="id", **rules, on_fail="reject", max_rejected=9)
        p.load("orders", table=f"on_{engine}", mode="replace")
        found[engine] = p.run()[check.name].checks, project.rows(f"on_{engine}")
    assert found["spark"] == found["duckdb"]
    assert found["spark"][1] == [(1, 1, 1), (6, 1, None)]

    # Only Spark would refuse this rule.
    body = """
        p.sql("one", "select 1.5::double as x")
        p.check("one", holds={"short": "length(x::varchar) < 9"})
        """
    project.pipeline(body, options='engine="spark"')
    assert "a cast from DOUBLE to VARCHAR" in project.cli("run", "job", status=2).output


def test_native_sql_and_python_steps(project):
    from pyspark.sql import DataFrame

    project.variable("word", "it's a \\' ${x}")
    p = Pipeline("job", timezone="Asia/Taipei")
    p.python(lambda: [{"id": 1}, {"id": 2}], name="ids")
    query = "select id, {{ var.value.word }} as word, to_date($start) as day from `ids` where id <=> 2"
    p.sql("native", query, dialect="spark")

    @p.python
    def more(native: DataFrame):
        return native.selectExpr("id + 1 as id", "word", "string(day) as day")

    p.load("more", mode="upsert", key="id")
    p.run(start="2025-03-01")
    assert project.rows("more") == [(3, "it's a \\' ${x}", "2025-03-01")]


def test_a_dry_run_writes_nothing(project):
    project.write("a.csv", "id\n1\n")
    project.pipeline('p.file("a", "a.csv")\np.load(p.sql("b", "from a", engine="spark"), mode="replace")')
    project.cli("plan", "job")
    assert not list(project.lake.rglob("*"))


def test_bad_data_names_the_steps_of_the_job(project):
    p = Pipeline("job", engine="spark")
    p.python(lambda: [{"qty": "7B"}], name="raw")
    p.sql("typed", "select qty::int as qty from raw")
    p.load(p.sql("total", "select sum(qty) from typed"), mode="replace")
    with pytest.raises(DataError, match=r'(?s)"7B" is not a plainly written integer.*ran sql "typed"'):
        p.run()
    assert not list(project.lake.glob("_headrace/spark/*"))


@pytest.mark.parametrize(("scheme", "named"), [("spark", "Spark master"), ("sc", "Spark Connect server")])
def test_a_server_that_is_down(project, scheme, named):
    project.pipeline('p.load(p.sql("one", "select 1 as x", engine="spark"), mode="replace")')
    with ports.reserve() as port:
        project.connection("spark", f"{scheme}://127.0.0.1:{port}")
        assert (
            f"The {named} at 127.0.0.1:{port} cannot be reached" in project.cli("run", "job", status=1).output
        )


def test_a_bucket_with_no_connector(project, s3):
    project.connection("lake", f"s3://{s3.name}")
    project.connection("aws_default", s3.json)
    project.pipeline('p.load(p.sql("one", "select 1 as x", engine="spark"), mode="replace")')
    assert "Spark has no connector for the lake's store" in project.cli("run", "job", status=2).output


def test_no_java(project):
    project.pipeline('p.load(p.sql("one", "select 1 as x", engine="spark"), mode="replace")')
    run = project.start("run", "job", env=os.environ | {"JAVA_HOME": str(project.path)})
    assert "Spark needs Java 17" in run.communicate()[0]
    assert run.returncode == 2


def test_other_pipelines_import_none_of_it(project):
    script = (
        "import sys; from headrace import Pipeline; p = Pipeline('job')\n"
        "p.sql('one', 'select 1 as x'); p.check('one', not_null='x'); p.load('one', mode='replace'); p.run()\n"
        "sys.exit(any('spark' in name or 'sqlglot' in name for name in sys.modules))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
