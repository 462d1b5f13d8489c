"""A damaged file of a mirror is read again from the source, or named. It never reaches a target."""

import pyarrow.parquet as pq
import pytest

from headrace import DataError
from headrace.sources.mirror.steps import MirrorNode
from tests.core.test_tasks import run_tasks
from tests.incremental.events import daily, flip_a_value, hour, insert, make_events, totals

DAMAGES = {
    "a value": flip_a_value,
    "emptied": lambda file: file.write_bytes(b""),
    "removed": lambda file: file.unlink(),
}
damages = pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)


@pytest.fixture
def events(source):
    make_events(source)
    return source


def file_with(project, id_):
    """Return the newest file that has this event."""
    files = sorted(project.lake.rglob("0*.parquet"), reverse=True)
    return next(file for file in files if id_ in pq.read_table(file)["id"].to_pylist())


def manifest(project):
    return max(project.lake.rglob("0*.json"))


@damages
@pytest.mark.parametrize("deletes", [None, "keep"])
def test_only_the_damaged_ranges_are_read_again(project, events, fetched, damage, deletes):
    daily(deletes=deletes).run()
    for file in [file_with(project, id_) for id_ in (0, 60)]:
        damage(file)
    insert(events, [(100, hour(30), 5)])
    daily(deletes=deletes).run()
    assert totals(project) == [24, 29, 24, 24] and sum(fetched[1:]) <= 8 + 8 + 2 * 9
    fetched.clear()
    project.sql("drop table daily")
    daily(deletes=deletes).run()
    assert totals(project) == [24, 29, 24, 24] and not fetched


def test_a_purge_during_the_repair_still_stops_the_run(project, events, monkeypatch):
    daily().run()
    flip_a_value(file_with(project, 60))
    insert(events, [(100, hour(30), 5)])
    produce = MirrorNode.produce
    monkeypatch.setattr(
        MirrorNode,
        "produce",
        lambda *args: (events.sql("delete from events where id < 24"), produce(*args))[1],
    )
    with pytest.raises(DataError, match="no longer has its rows from"):
        daily().run()
    assert totals(project) == [24] * 4


@pytest.mark.parametrize(
    "damage",
    [lambda text: "", lambda text: "[]", lambda text: text.replace('"hidden": []', '"hidden": ["id"]')],
)
def test_a_damaged_manifest_has_the_source_read_again_and_the_guard_still_holds(
    project, events, fetched, damage
):
    daily().run()
    manifest(project).write_text(damage(manifest(project).read_text()))
    daily().run()
    assert daily().run().status == "unchanged" and fetched == [96, 96]
    manifest(project).write_text(damage(manifest(project).read_text()))
    events.sql("delete from events where id < 24")
    with pytest.raises(DataError, match="no longer has"):
        daily().run()


@pytest.mark.parametrize("what", ["rows", "manifest"])
def test_what_lists_or_holds_kept_rows_is_named_and_can_be_restored(project, events, what):
    daily().run()
    events.delete("events", id=50)
    daily(deletes="keep").run()
    file = file_with(project, 50) if what == "rows" else manifest(project)
    intact = file.read_bytes()
    flip_a_value(file) if what == "rows" else file.write_text("")
    insert(events, [(100, hour(30), 5)])
    for full in (False, True):
        with pytest.raises(DataError, match=f"{file.name} is damaged"):
            daily(deletes="keep").run(full=full)
    file.write_bytes(intact)
    daily(deletes="keep").run()
    assert totals(project) == [24, 29, 24, 24]


@damages
def test_with_keep_a_damaged_range_that_has_also_changed_is_named(project, events, damage):
    daily(deletes="keep").run()
    damage(file := file_with(project, 50))
    events.delete("events", id=50)
    with pytest.raises(DataError, match=f"{file.name} is damaged or gone.*\n.*--full"):
        daily(deletes="keep").run()
    daily(deletes="keep").run(full=True)
    assert totals(project) == [24, 24, 23, 24]


def test_keep_after_a_stop_does_not_claim_rows_that_were_damaged(project, events):
    daily().run()
    flip_a_value(file_with(project, 10))
    events.sql("delete from events where id < 24")
    for deletes, message in ((None, "no longer has"), ("keep", "The lake has lost its copy")):
        with pytest.raises(DataError, match=message):
            daily(deletes=deletes).run()


@damages
def test_a_later_task_recovers_its_version_though_the_source_has_moved_on(project, events, damage):
    run_tasks(daily(), "1", ["events"])
    damage(file_with(project, 60))
    insert(events, [(100, hour(30), 5)])
    run_tasks(daily(), "1", ["daily", "load"])
    assert totals(project) == [24] * 4
    run_tasks(daily(), "2")
    assert totals(project) == [24, 29, 24, 24]


def test_a_later_task_says_what_to_clear_if_the_damaged_range_has_changed(project, events):
    run_tasks(daily(), "1", ["events"])
    flip_a_value(file_with(project, 60))
    events.delete("events", id=60)
    with pytest.raises(DataError, match="Clear the whole run"):
        run_tasks(daily(), "1", ["daily"])
    run_tasks(daily(), "1")
    assert totals(project) == [24, 24, 23, 24]
