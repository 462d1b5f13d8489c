import json
import os
import random
import shutil
import time
from contextlib import suppress

import pytest

from headrace import Pipeline
from headrace.filesystems.local import LocalFiles
from headrace.filesystems.s3 import S3Files
from headrace.model.errors import DataError, HeadraceError
from headrace.runtime.environment import LocalEnvironment
from headrace.sources import file_digests
from tests.api.web import Reply

SEEDS = 3
CSV_VALUES = [
    ["1", "22", ""],
    ["2.5"],
    ["12345678901234567"],
    ["0042"],
    ['""'],
    [""],
    ["x"],
    ["2025-01-01"],
    ["1e3"],
]
JSON_VALUES = [
    [1, None],
    [2.5],
    [""],
    ["x"],
    [{}],
    [{"a": 1}],
    [{"b": "", "a": 2}],
    [[]],
    [[1]],
    ["2025-01-01"],
]


def read(url="in/*.csv", full=False, **options):
    """The rows that a step gets from a file source."""
    p, seen = Pipeline("job"), []
    p.file("rows", url, **options)
    p.python(name="look")(lambda rows: seen.append(rows))
    p.run(full=full)
    return seen[0]


def ids(*args, **options):
    return read(*args, **options)["id"].to_pylist()


def some_file(chance, extension, usual):
    choices = CSV_VALUES if extension == "csv" else JSON_VALUES
    names = (
        ["id", "v"] if chance.random() < 0.85 else chance.choice([["v", "id"], ["id", "V"], ["id", "v", "w"]])
    )
    values = choices[usual] if chance.random() < 0.7 else chance.choice(choices)
    rows = [
        {name: chance.randrange(999) if name == "id" else chance.choice(values) for name in names}
        for _ in range(chance.randint(1, 3))
    ]
    if extension == "jsonl":
        return "".join(f"{json.dumps(row)}\n" for row in rows)
    return "".join(f"{','.join(map(str, line))}\n" for line in [names, *(row.values() for row in rows)])


@pytest.mark.parametrize("extension", ["csv", "jsonl"])
def test_equals_a_rebuild_in_rows_order_and_types(project, monkeypatch, parsed, extension):
    def outcome(small_bytes):
        monkeypatch.setattr(file_digests, "SMALL_BYTES", small_bytes)
        parsed.clear()
        try:
            rows = read(f"{seed}/*.{extension}", columns={"_file": "VARCHAR", "_line": "BIGINT"})
        except HeadraceError as error:
            return str(error)
        return rows.schema, rows.to_pylist()

    spared = 0
    for seed in range(SEEDS):
        chance, files = random.Random(seed), []
        for turn in range(12):
            action = chance.choice(["new"] * 5 + ["late", "change", "remove"]) if turn > 2 else "new"
            if action == "remove" and len(files) > 1:
                (project.path / files.pop(chance.randrange(len(files)))).unlink()
            else:
                if action != "change":
                    files.append(f"{seed}/{50 - turn if action == 'late' else 50 + turn}.{extension}")
                name = chance.choice(files) if action == "change" else files[-1]
                project.write(name, some_file(chance, extension, usual=(seed * 2) % 9))
            assert outcome(1 << 30) == outcome(0), (seed, turn)
            spared += len(set(parsed)) < len(files)
    assert spared > 2 * SEEDS


@pytest.mark.parametrize(
    ("extension", "old", "new"),
    [
        ("csv", "id,v\n1,\n", "id,v\n2,5\n"),
        ("csv", "id,v\n1,5\n", "id,v\n2,5.5\n"),
        ("csv", "id,v\n1,1.50\n", "id,v\n2,x\n"),
        ("jsonl", '{"v": {}}\n', '{"v": {"a": 1}}\n'),
        ("jsonl", '{"v": 1e-5}\n{"v": 9007199254740993}\n', '{"v": "x"}\n'),
    ],
)
@pytest.mark.usefixtures("as_if_large")
def test_a_new_file_that_changes_a_type(project, extension, old, new):
    project.write(f"in/1.{extension}", old)
    before = read(f"in/*.{extension}")
    read(f"in/*.{extension}")
    added = project.write(f"in/2.{extension}", new)
    rows = read(f"in/*.{extension}")
    assert rows == read(f"in/*.{extension}", full=True)
    assert rows.schema != before.schema
    added.unlink()
    assert read(f"in/*.{extension}") == before


@pytest.mark.usefixtures("as_if_large")
def test_parses_only_what_is_new_and_stays_tidy(project, parsed):
    for number in range(20):
        project.write(f"in/{number:02}.csv", f"id\n{number}\n")
        parsed.clear()
        assert ids() == list(range(number + 1))
        parts = list(project.lake.rglob("*.parquet"))
        assert len(parts) <= 4 if number else not parts
        assert number < 3 or parsed == [f"{number:02}.csv"]

    parsed.clear()
    (project.path / "in/00.csv").unlink()
    project.write("in/19.csv", "id\n19\n20\n")
    assert ids() == list(range(1, 21))
    assert set(parsed) == {"01.csv", "19.csv"}


@pytest.mark.parametrize("damage", ["lake", "part", "bytes", "index", "newer"])
@pytest.mark.usefixtures("as_if_large")
def test_a_damaged_cache_changes_no_result(project, damage):
    project.write("in/1.csv", "id\n1\n")
    assert ids() == ids() == [1]
    [part], [index] = project.lake.rglob("*.parquet"), project.lake.rglob("rows.json")
    {
        "lake": lambda: shutil.rmtree(project.lake),
        "part": part.unlink,
        "bytes": lambda: part.write_bytes(b"x"),
        "index": lambda: index.write_text("{"),
        "newer": lambda: index.write_text('{"format": 99}'),
    }[damage]()
    project.write("in/2.csv", "id\n2\n")
    assert ids() == ids() == [1, 2]


@pytest.mark.usefixtures("as_if_large")
def test_old_modification_times_hide_nothing(project):
    for name, content, expected in (("2", "2", [2]), ("1", "1", [1, 2]), ("1", "3", [3, 2])):
        os.utime(project.write(f"in/{name}.csv", f"id\n{content}\n"), (1e9, 1e9))
        time.sleep(0.06)  # Past the disk's tick, so that the stamp is trusted.
        assert ids() == ids() == expected


def test_small_local_files_leave_nothing_in_the_lake(project):
    project.write("in/1.csv", "id\n1\n")
    assert ids() == ids() == [1]
    assert not project.lake.exists()


def test_downloads_only_new_objects(project, s3, monkeypatch):
    fetched, fetch = [], S3Files.fetch
    monkeypatch.setattr(S3Files, "fetch", lambda *args: fetched.append(args[1]) or fetch(*args))
    project.connection("aws_default", s3.json)
    project.connection("lake", f"{s3.url}/lake")

    def downloads(**options):
        fetched.clear()
        return ids(f"{s3.url}/in/*.csv", **options), [path[-5:] for path in sorted(fetched) if "/in/" in path]

    s3.put("in/1.csv", b"id\n1\n")
    assert downloads(deletes="keep") == ([1], ["1.csv"])
    assert downloads() == ([1], [])
    s3.put("in/2.csv", b"id\n2\n")
    assert downloads() == ([1, 2], ["2.csv"])
    assert downloads(full=True) == ([1, 2], ["1.csv", "2.csv"])
    s3.client.delete_object(Bucket=s3.name, Key="in/1.csv")
    assert downloads(full=True, deletes="keep") == ([1, 2], ["2.csv"])


@pytest.mark.parametrize(("etag", "downloads"), [('"v1"', 1), ('W/"v1"', 2), (None, 2), ("nginx", 2)])
def test_only_a_trusted_etag_spares_a_download(project, web, etag, downloads):
    web.answer = Reply(b"id\n1\n", headers={"ETag": f'"{int(time.time()):x}-5"' if etag == "nginx" else etag})
    p = Pipeline("job")
    p.load(p.file("rows", f"{web.url}/a.csv"), mode="replace")
    assert [p.run().status, p.run().status] == ["done", "unchanged"]
    assert sum(asked.method == "GET" for asked in web.asked) == downloads


def test_a_file_that_is_not_what_its_stamp_said_is_read_as_it_is(project, web):
    for number in (1, 2):
        web.answer = Reply(f"id\n{number}\n".encode(), headers={"ETag": '"same"'})
        assert ids(f"{web.url}/a.csv") == [number]


def test_is_off_without_a_lake(project, web, monkeypatch):
    monkeypatch.setattr(LocalEnvironment, "embedded", False)
    web.answer = Reply(b"id\n1\n", headers={"ETag": '"v1"'})
    assert ids(f"{web.url}/a.csv") == ids(f"{web.url}/a.csv") == [1]
    assert not project.lake.exists()


def loading(name="rows", url="in/*.csv", **options):
    p = Pipeline("job")
    p.file(name, url, **options)
    p.load(p.sql("t", f"from {name}"), mode="replace")
    return p


def test_kept_files_outlive_their_source(project):
    files = [project.write(f"in/{number}.csv", f"id\n0.{number}\n") for number in (1, 2)]
    loading(deletes="keep").plan()
    assert not project.lake.exists()
    loading(deletes="keep").run()
    project.write("in/1.csv", "id\n1.50\n")
    loading(deletes="keep").run()
    for file in files:
        file.unlink()
    assert loading(deletes="keep").run().status == "unchanged"
    project.write("in/3.csv", "id\nx\n")
    assert ids("in/?.csv", deletes="keep", full=True) == ["1.50", "0.2", "x"]
    assert sum(path.is_file() for path in project.lake.rglob("*")) == 3


def test_stops_when_kept_files_are_lost(project):
    first = project.write("in/1.csv", "id\n1\n")
    project.write("in/2.csv", "id\n2\n")
    loading(deletes="keep").run()
    first.unlink()
    shutil.rmtree(project.lake)
    with pytest.raises(DataError, match="The lake has lost its copy"):
        loading(deletes="keep").run()
    assert project.rows("t") == [(1,), (2,)]
    loading(deletes="follow").run()
    assert project.rows("t") == [(2,)]


def test_a_file_that_goes_during_the_run_takes_no_rows_with_it(project):
    first = project.write("in/1.csv", "id\n1\n")
    loading().run()
    project.write("in/2.csv", "id\n2\n")
    p = Pipeline("job")
    p.file("rows", "in/*.csv")
    p.python(name="purge")(lambda: first.unlink())
    p.load(p.sql("t", "from rows"), mode="replace", after="purge")
    with pytest.raises(DataError, match=r"no longer has in/1.csv"):
        p.run()
    assert project.rows("t") == [(1,)]


@pytest.mark.usefixtures("as_if_large")
def test_append_takes_each_row_of_growing_files_once(project):
    p = Pipeline("job")
    p.load(p.file("rows", "in/*.csv"), mode="append")
    project.write("in/1.csv", "id\n1\n")
    p.run()
    project.write("in/1.csv", "id\n1\n2\n")
    project.write("in/2.csv", "id\n3\n")
    p.run()
    assert project.rows("rows") == [(1,), (2,), (3,)]
    project.write("in/2.csv", "id\n4\n")
    with pytest.raises(DataError, match="other than by growing"):
        p.run()


@pytest.mark.parametrize("call", ["put", "remove"])
@pytest.mark.usefixtures("as_if_large")
def test_a_run_that_is_cut_off_or_overtaken_in_the_lake(project, monkeypatch, call):
    """At each write in turn, another run does its whole work. Every other time, the first then dies."""
    real, expected = getattr(LocalFiles, call), []
    for number in range(12):
        project.write(f"in/{number:02}.csv", f"id\n{number}\n")
        expected.append(number)
        calls = iter(range(number // 2 % 4, -99, -1))

        def interrupted(files, *args, calls=calls, dies=number % 2):
            if "/lake/" in args[-1] and not next(calls):
                assert ids(deletes="keep") == expected
                if dies:
                    raise KeyboardInterrupt
            real(files, *args)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(LocalFiles, call, interrupted)
            assert ids(deletes="keep") == expected
        if number % 3 == 2:
            (project.path / f"in/{number - 1:02}.csv").unlink()
        assert ids(deletes="keep") == expected


def test_an_old_file_on_sftp_is_downloaded_once(project, sftp, monkeypatch):
    from headrace.filesystems.sftp import SftpFiles

    monkeypatch.setenv("HOME", str(project.path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    project.connection("there", sftp.json)
    fetched, fetch = [], SftpFiles.fetch
    monkeypatch.setattr(SftpFiles, "fetch", lambda *args: fetched.append(args[1][-5:]) or fetch(*args))
    for number in (1, 2):
        sftp.put(f"{number}.csv", f"id\n{number}\n".encode())
        os.utime(sftp.path / f"{number}.csv", (1e9, 1e9))
        assert ids(f"/{sftp.name}/*.csv", conn="there") == [1, 2][:number]
    assert fetched == ["1.csv", "2.csv"]
