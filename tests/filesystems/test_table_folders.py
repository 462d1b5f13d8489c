"""Globs over folders that Spark, Delta Lake, Iceberg and Hudi write."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace import Pipeline
from headrace.model.errors import DataError
from tests.filesystems.conftest import address, on

TABLES = {
    "Delta Lake": ("day=1", "_delta_log/00000000000000000000.json"),
    "Iceberg": ("data", "metadata/00001-a.metadata.json"),
    "Hudi": ("2025", ".hoodie/hoodie.properties"),
    "Spark stream": ("day=1", "_spark_metadata/0"),
}


def parquet(*ids):
    pq.write_table(pa.table({"id": ids}), content := io.BytesIO())
    return content.getvalue()


def read(url, **options):
    p = Pipeline("job", retries=0)
    p.file("rows", url, settle=0, **options)
    p.sql("total", "select count(*) from rows")
    return p.run(given={}).tables["rows"].to_pylist()


@pytest.mark.parametrize("folder", ["_temporary/0/attempt_1", "__magic_job-7/tasks", "_tmp.-ext-1"])
def test_uncommitted_output_is_left_out(project, folder):
    project.write("out/part-0.parquet", parquet(1))
    unfinished = project.write(f"out/{folder}/part-0.parquet", parquet(2))
    assert read("out/**/*.parquet") == [{"id": 1}]
    assert read(f"out/{folder}/*.parquet") == [{"id": 2}]
    p = Pipeline("job")
    p.copy("send", "out/**", to="sent", move=True)
    assert p.run()["send"].inserted == 1
    assert unfinished.exists()


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_is_refused_wherever_the_glob_starts(project, kind):
    folder, entry = TABLES[kind]
    project.write(f"lake/t/{entry}", "{}")
    project.write(f"lake/t/{folder}/a.parquet", parquet(1))
    for url in ("**", "lake/**", "lake/*/*", "lake/t/**", "lake/t/*", f"lake/t/{folder}"):
        with pytest.raises(DataError, match=f"^lake/t/ is .*{kind}"):
            read(f"{url}/*.parquet")
    assert read(f"lake/t/{folder}/a.parquet")[0]["id"] == 1


def test_a_table_without_partitions_and_its_log(project):
    project.write("lake/t/_delta_log/00000000000000000000.json", '{"commitInfo": 1}')
    project.write("lake/t/a.parquet", parquet(1))
    for url in ("lake/t/*.parquet", "lake/*/*.parquet", "lake/**/*.json"):
        with pytest.raises(DataError, match="Delta Lake"):
            read(url)
    assert read("lake/t/_delta_log/*.json") == [{"commitInfo": 1}]


def test_folders_that_only_resemble_a_table_or_lie_beside_one(project):
    project.write("in/a/data/a.parquet", parquet(1))
    project.write("in/a/metadata/notes.json", "{}")
    project.write("in/t/_delta_log/00000000000000000000.json", "{}")
    assert read("in/**/*.parquet") == [{"id": 1}]


def test_a_copy_takes_a_table_whole_or_not_at_all(project):
    project.write("t/_delta_log/00000000000000000000.json", "{}")
    project.write("t/a.parquet", parquet(1))

    def copy(url):
        p = Pipeline("job")
        p.copy("send", url, to="sent", move=True)
        return p.run()["send"].inserted

    with pytest.raises(DataError, match="Delta Lake"):
        copy("t/**/*.parquet")
    assert copy("t/**") == 2


@on("s3", "gcs", "sftp", "ftp")
def test_partitions_and_tables_on_every_file_system(project, store):
    project.connection("there", store.json)
    store.put("t/city=K%C3%B6ln/a.parquet", parquet(1))
    store.put("t/_temporary/city=x/a.parquet", parquet(2))
    urls = [f"{address(store)}/{glob}/*.parquet" for glob in ("**", "*/*", "t/*", "t/city=K%C3%B6ln")]
    for url in urls:
        assert read(url, conn="there") == [{"id": 1, "city": "Köln"}]
    store.put("t/_delta_log/00000000000000000000.json", b"{}")
    for url in urls:
        with pytest.raises(DataError, match="Delta Lake"):
            read(url, conn="there")
