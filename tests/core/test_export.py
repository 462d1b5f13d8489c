import json
import shutil

import pytest

from headrace import DataError, Pipeline

ROWS = """
    from (values (1, '', 1.50, date '2025-01-02'), (2, null, null, null), (3, 'a/b,"\n', 2.25, null)) t(id, v, d, day)
"""


def exporting(sql, url, **options):
    p = Pipeline("job")
    p.export(p.sql("rows", sql), url, name="export", **options)
    return p


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.json", "a.jsonl", "a.parquet"])
def test_what_is_exported_reads_back_the_same(project, name):
    p = exporting(ROWS, f"lake://out/{name}")
    p.run()
    reader = Pipeline("reader")
    reader.file("rows", "lake://out/*")
    assert reader.run(given={}).rows("rows") == p.run(given={}).rows("rows")


def test_an_export_is_written_again_only_when_it_must_be(project):
    p = exporting("select 1 as n", "out/a.csv")
    assert [p.run()["export"].status for _ in range(2)] == ["done", "unchanged"]
    project.write("out/a.csv", "edited")
    assert p.run()["export"].status == "done"
    assert [path.name for path in (project.path / "out").iterdir()] == ["a.csv"]


def test_partitions(project):
    def found():
        return sorted(str(path.relative_to(project.path)) for path in project.path.glob("out/*/*"))

    exporting(ROWS, "out/part.csv", partition_by="V").run()
    assert found() == [
        "out/v=/part.csv",
        "out/v=__HIVE_DEFAULT_PARTITION__/part.csv",
        "out/v=a%2Fb%2C%22%0A/part.csv",
    ]
    with pytest.raises(DataError, match="old_partitions="):
        exporting(f"{ROWS} where id = 1", "out/part.csv", partition_by="v").run()
    exporting(f"{ROWS} where id = 1", "out/part.csv", partition_by="v", old_partitions="remove").run()
    assert found() == ["out/v=/part.csv"]


def test_an_export_does_not_shrink_for_a_lost_file_unasked(project):
    def run(**options):
        p = Pipeline("job")
        p.export(p.file("rows", "in/*.csv", **options), "all.csv")
        p.run()
        return (project.path / "all.csv").read_text().split()

    old = project.write("in/a.csv", "n\n1\n")
    project.write("in/b.csv", "n\n2\n")
    run()
    old.unlink()
    with pytest.raises(DataError, match=r"no longer has in/a\.csv"):
        run()
    assert run(deletes="follow")[1:] == ["2"]


def test_a_copied_project_leaves_the_originals_files_alone(project, monkeypatch, tmp_path_factory):
    def run(ids):
        sql = f"select unnest({ids}) as id"
        return exporting(sql, "out/a.csv", partition_by="id", old_partitions="remove").run()["export"].status

    run([1, 2])
    copy = tmp_path_factory.mktemp("copy") / "project"
    shutil.copytree(project.path, copy, ignore=shutil.ignore_patterns("out"))
    monkeypatch.chdir(copy)
    assert [run([1, 2]), run([1])] == ["done", "done"]
    assert [len(list(folder.glob("out/*/a.csv"))) for folder in (project.path, copy)] == [2, 1]


def test_a_record_from_a_wrong_clock_holds_no_export_back(project):
    exporting("select 1 as n", "a.csv").run()
    [record] = project.path.glob(".headrace/**/exports/job/*.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"read_at": 2**40, "_checksum": None}))
    exporting("select 2 as n", "a.csv").run()
    assert (project.path / "a.csv").read_text() == "n\n2\n"
