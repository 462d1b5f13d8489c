"""The mirror's files: versions, garbage collection, tasks, and runs that overlap or die."""

import json
import shutil
import signal

import pytest

from headrace import DataError, Pipeline, PipelineError
from headrace.filesystems.s3 import S3Files
from headrace.sources.mirror.folder import MirrorFolder
from tests.core.test_tasks import run_tasks
from tests.incremental.events import (
    daily,
    flip_a_value,
    hour,
    insert,
    lake_files,
    make_events,
    sources,
    totals,
)
from tests.project import counts

FILE = """
import os, signal
from headrace.filesystems.local import LocalFiles
from headrace.sources.mirror import ranges

ranges.LEAST_ROWS, put = 8, LocalFiles.put

def put_or_die(self, local, path):
    if path.endswith(".json") and os.environ.get("DIE"):
        os.kill(os.getpid(), signal.SIGKILL)
    put(self, local, path)

LocalFiles.put = put_or_die
p.table("events", "source", "events", cursor="made")
p.sql("daily", "select made::date as day, sum(amount) as total from events group by all")
p.load("daily", mode="replace")
"""


@pytest.fixture
def events(source):
    make_events(source)
    return source


def test_a_quiet_run_a_plan_and_a_test_change_nothing_in_the_lake(project, events):
    p = daily()
    assert p.run(given={}).rows("daily")[0]["total"] == 24 and not project.lake.exists()
    p.run()
    before = lake_files(project)
    p.run()
    insert(events, [(100, hour(30), 5)])
    planned = counts(p.plan(), "load")
    assert lake_files(project) == before
    assert counts(p.run(), "load") == planned


def test_many_small_runs_leave_few_files(project, events, monkeypatch):
    monkeypatch.setattr("headrace.sources.mirror.ranges.LEAST_ROWS", 1000)
    p = Pipeline("job")
    p.table("events", "source", "events", cursor="made")
    for number in range(96, 120):
        insert(events, [(number, hour(number), 1)])
        assert p.run()["events"].read == number + 1
        assert len(lake_files(project)) <= 14
    daily().run()
    assert totals(project) == [24] * 5


def test_tasks_share_the_mirror_and_a_slow_run_keeps_its_version(project, events):
    p = daily()
    assert run_tasks(p, "slow", ["events"]) == {"events": "done"}
    assert not list(project.lake.glob("_headrace/runs/**/*.parquet"))
    only_reads = Pipeline("job")
    only_reads.table("events", "source", "events", cursor="made")
    for number in range(3):
        insert(events, [(100 + number, hour(30), 5)])
        only_reads.run()
    run_tasks(p, "slow", ["daily", "load"])
    assert totals(project) == [24] * 4
    run_tasks(p, "next")
    assert totals(project) == [24, 39, 24, 24]
    assert set(run_tasks(p, "quiet").values()) == {"unchanged"}
    assert len(list(project.lake.rglob("*.json"))) == 2


@pytest.mark.parametrize("is_damaged", [False, True])
def test_gc_leaves_the_last_two_versions_and_those_in_use(project, events, monkeypatch, is_damaged):
    project.pipeline(FILE[FILE.index("p.table") :])
    with monkeypatch.context() as patch:
        patch.setattr(MirrorFolder, "collect_garbage", lambda *_: None)
        run_tasks(daily(), "slow", ["events"])
        for number in range(3):
            insert(events, [(100 + number, hour(30), 5)])
            daily().run()
    folder = project.lake / "_headrace/mirrors/job/events"
    first, _, *last = manifests = sorted(folder.glob("*.json"))
    needed = manifests if is_damaged else [first, *last]
    files = {name for one in needed for name in (one.name, *json.loads(one.read_text())["file_checksums"])}
    if is_damaged:
        manifests[-1].write_text("")
    project.cli("state", "--gc")
    assert {file.name for file in folder.iterdir()} == files


def test_a_task_whose_mirror_is_lost_says_so(project, events):
    run_tasks(daily(), "1", ["events"])
    shutil.rmtree(project.lake / "_headrace/mirrors")
    with pytest.raises(DataError, match="Clear the whole run"):
        run_tasks(daily(), "1", ["daily"])


@pytest.mark.parametrize("moment", ["commit", "visible_rows"])
def test_a_run_that_others_overtake(project, events, monkeypatch, moment):
    daily().run()
    insert(events, [(100, hour(60), 5)])
    real = getattr(MirrorFolder, moment)

    def overtaken(self, manifest):
        monkeypatch.setattr(MirrorFolder, moment, real)
        other = Pipeline("job")
        other.table("events", "source", "events", cursor="made")
        for number in range(3):
            insert(events, [(101 + number, hour(30), 5)])
            other.run()
        return real(self, manifest)

    monkeypatch.setattr(MirrorFolder, moment, overtaken)
    daily().run()
    assert totals(project) == [24, 39, 29, 24]


@sources("postgres")
def test_a_killed_run_and_then_three_at_once(project, events, monkeypatch):
    project.pipeline(FILE)
    daily().run()
    insert(events, [(100, hour(30), 5)])
    monkeypatch.setenv("DIE", "1")
    with project.start("run", "job") as killed:
        assert killed.wait() == -signal.SIGKILL
    monkeypatch.delenv("DIE")
    for run in [project.start("run", "job") for _ in range(3)]:
        output = run.communicate()[0]
        assert run.returncode == 0, output
    assert totals(project) == [24, 29, 24, 24]
    assert not any(events.database.password.encode() in content for content in lake_files(project).values())


@pytest.mark.xdist_group("redshift")
def test_a_lake_in_s3(project, events, s3, fetched):
    project.connection("lake", f"s3://{s3.name}/lake")
    project.connection("aws_default", s3.json)
    daily().run()
    first = len(s3.files())
    for number in range(3):
        insert(events, [(100 + number, hour(30), 5)])
        daily().run()
    assert totals(project) == [24, 39, 24, 24] and fetched == [96, 9, 10, 11]
    assert len(s3.files()) == first + 2


@pytest.mark.xdist_group("redshift")
def test_a_mirror_in_a_bucket_is_downloaded_only_where_its_copy_is_lost(project, events, s3, monkeypatch):
    project.connection("lake", f"s3://{s3.name}/lake")
    project.connection("aws_default", s3.json)
    downloads, fetch = [], S3Files.fetch
    monkeypatch.setattr(S3Files, "fetch", lambda *args: downloads.append(args[1]) or fetch(*args))
    daily().run()
    cut, *copies = sorted(
        (project.path / ".headrace/cache").rglob("*.parquet"), key=lambda f: -f.stat().st_size
    )
    flip_a_value(cut)
    for number in range(2):
        insert(events, [(100 + number, hour(30), 5)])
        daily().run()
    assert totals(project) == [24, 34, 24, 24]
    assert [path.rpartition("/")[2] for path in downloads if path.endswith(".parquet")] == [cut.name]
    assert len(list(cut.parent.iterdir())) == len(copies) + 1


def test_a_newer_manifest_is_refused(project, events):
    daily().run()
    [manifest] = project.lake.rglob("*.json")
    manifest.write_text(json.dumps({"format": 3}))
    with pytest.raises(PipelineError, match="Upgrade Headrace"):
        daily().run()


def test_values_rest_unchanged(project, source):
    source.sql(
        "create table t as select i as id, interval (i) month as span, uuid() as u, '{\"a\": 1.50}'::json as j, "
        "{'a': [i]} as nested, 'nan'::double as f, make_timestamp_ns(i) as ns, i::decimal(38,10) as \"a.b\" "
        "from range(20) r(i)"
    )
    p = Pipeline("job")
    p.table("t", "source", "t", cursor="id", deletes="keep")
    p.load("t", mode="replace")
    before = source.sql("select t::varchar from t order by id")
    p.run()
    source.sql("delete from t where id % 7 = 0")
    p.run()
    assert project.sql("select t::varchar from t order by id") == before
