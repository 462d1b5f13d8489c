"""What a release stored must open in every later one. Add a folder for each new format, and never edit one."""

import json
import shutil
from pathlib import Path

import duckdb
import pytest

FORMATS = sorted(Path(__file__).parent.glob("format_*"))
since_format_2 = pytest.mark.parametrize("stored", FORMATS[1:], ids=lambda path: path.name, indirect=True)


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def stored(request, project):
    """Its pipeline has run on the events 1 to 5, and again after 3 was deleted."""
    shutil.copytree(request.param, project.path, dirs_exist_ok=True)
    (project.path / "state").rename(project.path / ".headrace")
    project.sql("import database 'warehouse'")
    with duckdb.connect("source.duckdb") as db:
        db.execute("create table events as select unnest([1, 2, 4, 5, 6])::bigint as id")
    return project


def test_the_history_and_the_rejects_open(stored):
    assert [
        json.loads(run)["status"] for run in stored.cli("runs", "stored", "--json").stdout.splitlines()
    ] == [
        "unchanged",
        "done",
    ]
    assert "-2" in stored.cli("rejects", "stored").output


def test_damaged_rejects_without_a_checksum_are_named(stored):
    [file] = stored.lake.glob("_headrace/rejects/**/*.parquet")
    file.write_bytes(b"")
    assert f"{file.name} is damaged" in stored.cli("rejects", "stored").output


def test_the_ledger_and_the_mirror_carry_on(stored):
    stored.write("in/b.csv", "n\n4\n")
    stored.cli("run", "stored")
    assert stored.rows("lines") == [(1,), (3,), (4,)]
    assert stored.sql("select id, valid_to from events order by id") == [(id_, None) for id_ in range(1, 7)]


@since_format_2
def test_deliveries_exports_kept_files_and_the_order_of_windows_carry_on(stored):
    """Its second pipeline has run for two days, and a.csv, which it keeps, has gone."""
    stored.cli("run", "files", "--start", "2025-01-02")
    assert not (stored.path / "sent").exists()
    assert stored.rows("kept") == [(1,), (2,)]
    stored.write("drop/b.csv", "n\n3\n")
    assert "rows for out/n=2" in stored.cli("run", "files", "--start", "2025-01-02", status=1).output
    stored.write("days/2025-01-01.csv", "id,v\n1,0\n")
    assert "a later window" in stored.cli("run", "files", "--start", "2025-01-01", status=1).output


def make_newer(folder):
    for path in folder.rglob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


@pytest.mark.parametrize(
    ("folder", "command"),
    [
        ("history", "runs"),
        ("lake/_headrace/rejects", "rejects"),
        ("lake/_headrace/mirrors", "run"),
        ("lake/_headrace/checks", "run"),
    ],
)
def test_a_newer_format_is_refused(stored, folder, command):
    make_newer(stored.path / ".headrace" / folder)
    assert "Upgrade Headrace" in stored.cli(command, "stored", status=2).output


@since_format_2
@pytest.mark.parametrize("what", ["the ledger", "a delivery", "a journal", "an export", "kept files"])
def test_a_newer_format_of_the_rest_is_refused(stored, what):
    if what == "an export":
        make_newer(stored.lake / "_headrace/exports")
    elif what == "kept files":
        next(stored.lake.glob("_headrace/kept-files/1/*/*")).joinpath("format.json").write_text(
            '{"format": 99}'
        )
    elif what == "a journal":
        next(stored.warehouse.parent.glob(".warehouse.duckdb.*")).write_text('{"format/": 99}\n')
    else:
        target = "main.kept" if what == "the ledger" else "main._headrace_copy_%"
        stored.sql(f"update _headrace_ledger set format = 99 where target like '{target}'")
    assert "Upgrade Headrace" in stored.cli("run", "files", "--start", "2025-01-02", status=2).output
