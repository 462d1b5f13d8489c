"""Columns that stand in the names of folders."""

import gzip
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace import Pipeline
from headrace.model.errors import DataError

FORMATS = ["csv", "csv.gz", "json", "jsonl", "parquet", "xlsx"]


def parquet(project, name, **columns):
    pq.write_table(pa.table(columns), project.write(name, ""))


@pytest.mark.parametrize("suffix", FORMATS)
def test_folders_give_columns_in_every_format(files, suffix):
    files.export(pa.table({"n": [1, 2]}), f"sales/country=DE/year=2024/a.{suffix}")
    files.export(pa.table({"n": [3]}), f"sales/country=FR/year=2025/a.{suffix}")
    rows = [{"n": n, "country": "DE", "year": 2024} for n in (1, 2)]
    assert files.read(f"sales/**/*.{suffix}").to_pylist() == [*rows, {"n": 3, "country": "FR", "year": 2025}]
    assert files.read(f"sales/country=DE/*/*.{suffix}").to_pylist() == rows
    assert files.read(f"sales/country=DE/year=2024/a.{suffix}").to_pylist() == rows


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "20"], [1, 20]),
        (["01", "10"], ["01", "10"]),
        (["1", "x"], ["1", "x"]),
        (["03-04-2025", "1,5"], ["03-04-2025", "1,5"]),
        (["2025-03-04"], [date(2025, 3, 4)]),
        (["2025-03-04 10%3A15%3A00"], [datetime(2025, 3, 4, 10, 15)]),
        (["7", "__HIVE_DEFAULT_PARTITION__"], [7, None]),
        (["", "100%", "5%ff", "K%C3%B6ln%2Fa+b", "NA"], ["", "100%", "5%ff", "Köln/a+b", "NA"]),
    ],
)
def test_values_arrive_unchanged(files, project, texts, values):
    for n, text in enumerate(texts):
        project.write(f"in/{n}/my%20key={text}/a.csv", "n\n1\n")
    assert files.read("in/**/*.csv", null_values=["NA"], decimal=",")["my key"].to_pylist() == values


def test_a_partition_column_may_be_declared(files, project):
    project.write("in/month=01/day=20250304/id=7/a.csv", "n\n1\n")
    columns = {"MONTH": "INTEGER", "day": "DATE", "id": "VARCHAR"}
    assert files.read("in/**/*.csv", columns=columns, date_format="%Y%m%d").to_pylist() == [
        {"n": 1, "MONTH": 1, "day": date(2025, 3, 4), "id": "7"}
    ]
    with pytest.raises(DataError, match=r'id=7/a.csv: column "id" of its folder: "7" is not a DATE'):
        files.read("in/**/*.csv", columns={"id": "DATE"})


@pytest.mark.parametrize("suffix", FORMATS)
def test_our_own_partitioned_export_reads_back(files, suffix):
    table = pa.table({"shop": ["a/b=c", "x", None], "n": [1, 2, 3]})
    files.export(table, f"out/sales.{suffix}", partition_by="shop")
    assert files.read(f"out/**/*.{suffix}").sort_by("n") == table


def test_a_file_keeps_its_own_values_and_the_others_take_the_folders(files, project):
    parquet(project, "in/Year=2023/a.parquet", year=pa.array([1999, None], pa.int16()), n=[1, 2])
    parquet(project, "in/Year=2024/a.parquet", n=[3])
    assert files.read("in/*/*.parquet") == pa.table(
        {"year": pa.array([1999, None, 2024], pa.int16()), "n": [1, 2, 3]}
    )


def test_values_stay_with_their_rows_across_batches_and_empty_files(files, project):
    counts = {"a": 70_000, "b": 0, "c": 1, "d": 200_000}
    for key, count in counts.items():
        project.write(f"in/key={key}/a.csv.gz", gzip.compress(("own\n" + f"{key}\n" * count).encode()))
    project.write("in/z.csv", 'own\n""\n')
    table = files.read("in/**/*.csv*")
    assert table["key"].to_pylist() == [*table["own"].to_pylist()[: sum(counts.values())], None]


def test_folders_that_the_url_does_not_name_give_nothing(files, project):
    project.connection("lake", f"file://{project.path}/env=prod")
    project.write("env=prod/raw/a=b.csv", "n\n1\n")
    assert files.read("lake://raw/*.csv").to_pylist() == [{"n": 1}]


def test_folders_that_disagree_are_refused(files):
    assert "two different values" in files.refusal("n\n1\n", "k=1/k=2/a.csv")


def test_rejected_lines_and_files_shift_no_values(project):
    project.write("in/day=1/a.csv", "n\n1\n2,3\n4\n")
    project.write("in/day=x/a.csv", "n\n5\n")
    project.write("in/day=y3/a.csv", "")
    project.write("in/z/day=6/a.csv", "n\n6\n")
    p = Pipeline("job")
    p.file("rows", "in/**/*.csv", columns={"day": "BIGINT"}, on_fail="reject", max_rejected=3)
    p.load("rows", mode="replace")
    p.run()
    assert project.rows("rows") == [(1, 1), (4, 1), (6, 6)]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_partitions_that_arrive_one_by_one(project, monkeypatch, mode):
    monkeypatch.setattr("headrace.sources.file_digests.SMALL_BYTES", 0)
    p = Pipeline("job")
    p.file("rows", "in/*/*.csv")
    p.load("rows", mode=mode)
    months = ["01", "02", "03", "10", "11"]
    for count, month in enumerate(months, 1):
        project.write(f"in/month={month}/a.csv", "n\n1\n")
        p.run()
        assert project.rows("rows") == [(1, month) for month in months[:count]]
