import pytest

from headrace import DataError, Pipeline, PipelineError
from headrace.sources.mirror.table_source import TableSource
from tests.core.test_tasks import run_tasks
from tests.incremental.events import hour, insert, lake_files, make_events
from tests.project import counts


def copy(factor=1, tables=("copy",)):
    p = Pipeline("job")
    p.table("events", "source", "events", cursor="made", mirror=False)
    p.sql("scaled", f"select id, amount * {factor} as amount from events")
    for table in tables:
        p.load("scaled", table=table, mode="upsert", key="id", name=table)
    return p


def held(project, table="copy"):
    return project.sql(f"select count(*), sum(amount) from {table}")[0]


@pytest.fixture
def events(source):
    make_events(source)
    copy().run()
    return source


def test_only_changed_ranges_are_read_and_nothing_is_left_in_the_lake(project, events, fetched):
    insert(events, [(100, hour(30), 5), (101, hour(200), 5), (102, None, 5)])
    assert counts(copy().run(), "copy") == (3, 0, 0)
    assert copy().run().status == "unchanged"
    events.sql("update events set amount = 2 where id = 70")
    run_tasks(copy(), "1")
    assert held(project) == (99, 112) and fetched == [12, 8] and not lake_files(project)


def test_all_is_read_when_a_target_cannot_be_vouched_for(project, events):
    copy(2).run()
    assert held(project) == (96, 192)
    project.sql("delete from copy where id = 7")
    copy(2).run()
    assert held(project) == (96, 192)
    insert(events, [(100, hour(30), 5)])
    copy(2, ("copy", "second")).run()
    assert held(project) == held(project, "second") == (97, 202)


def test_a_target_emptied_during_the_read_does_not_end_up_with_only_the_changes(project, events, monkeypatch):
    insert(events, [(100, hour(30), 5)])
    read = TableSource.read
    with monkeypatch.context() as patch, pytest.raises(DataError, match="was emptied"):
        patch.setattr(TableSource, "read", lambda *args: (project.sql("delete from copy"), read(*args))[1])
        copy().run()
    copy().run()
    assert held(project) == (97, 101)


@pytest.mark.parametrize(
    "add",
    [
        lambda p: p.sql("n", "select count(*) from scaled"),
        lambda p: p.load("events", mode="replace", key="id"),
        lambda p: p.export("scaled", "out.csv"),
        lambda p: p.python(name="f")(lambda events: events),
    ],
)
def test_whatever_needs_all_rows_is_refused(project, source, add):
    add(p := copy())
    with pytest.raises(PipelineError, match="needs all of them"):
        p.run()
