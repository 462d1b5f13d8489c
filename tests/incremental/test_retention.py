"""A source that drops its oldest rows, against one whose rows are merely deleted or changed."""

import shutil

import pytest

from headrace import DataError, Pipeline, PipelineError
from tests.incremental.events import daily, hour, insert, make_events, totals

STOPPED = 'no longer has its rows from made 2025-03-01 00:00:00.*\n.*deletes="follow"'


@pytest.fixture
def events(request, source):
    make_events(source, keyed=getattr(request, "param", True))
    daily().run()
    return source


either = pytest.mark.parametrize("events", [True, False], ids=["keyed", "keyless"], indirect=True)


@either
@pytest.mark.parametrize(
    ("deletes", "expected"), [("follow", [24, 24, 24, 1]), ("keep", [24, 24, 24, 24, 1])]
)
def test_losing_the_oldest_day_stops_the_run_until_the_source_says_what_to_do(
    project, events, deletes, expected
):
    events.sql("delete from events where id < 24")
    insert(events, [(100, hour(100), 1)])
    for full in (False, True):
        with pytest.raises(DataError, match=STOPPED):
            daily().run(full=full)
    assert totals(project) == [24] * 4
    daily(deletes=deletes).run()
    assert totals(project) == expected


@either
def test_restoring_the_rows_ends_the_stop(project, events):
    events.sql("create table saved as from events where id < 24; delete from events where id < 24")
    with pytest.raises(DataError, match=STOPPED):
        daily().run()
    events.sql("insert into events from saved; delete from events where id = 50")
    daily().run()
    assert totals(project) == [24, 24, 23, 24]


@pytest.mark.parametrize("lose_lake", [False, True])
@either
def test_ordinary_deletes_and_updates_never_stop_it(project, events, lose_lake):
    for change in (
        "delete from events where id < 2",
        "update events set amount = 2",
        "delete from events where id between 40 and 86",  # Exactly half.
        "update events set made = made + interval 30 day where id > 10",
        "delete from events where id > 2 and id % 3 = 0",
    ):
        events.sql(change)
        if lose_lake:
            shutil.rmtree(project.lake)
        daily().run()
        assert [(sum(totals(project)),)] == events.sql("select sum(amount) from events")


@pytest.mark.parametrize("lose_lake", [False, True])
def test_rows_whose_cursor_moved_are_known_by_their_key(project, events, lose_lake):
    for change in (
        "delete from events where id < 2",
        "update events set made = made + interval 30 day, amount = 2",
        "delete from events where id = 2",
    ):
        events.sql(change)
        if lose_lake:
            shutil.rmtree(project.lake)
        daily().run()
    assert sum(totals(project)) == 186


@pytest.mark.parametrize("events", [False], indirect=True)
def test_without_a_key_moved_rows_stop_it_until_one_is_named(project, events):
    events.sql("update events set made = made + interval 9 day, amount = 2 where id < 24")
    with pytest.raises(DataError, match="without key="):
        daily().run()
    daily(key="id").run()
    assert totals(project) == [24, 24, 24, 48]


def test_the_key_of_a_load_that_copies_the_source_serves_too(project, source):
    make_events(source, keyed=False)
    p = Pipeline("job")
    p.table("events", "source", "events", cursor="made")
    p.load("events", mode="replace", key="ID")
    p.run()
    source.sql("update events set made = made + interval 9 day, amount = 2")
    p.run()
    assert project.sql("select sum(amount) from events") == [(192,)]


@pytest.mark.parametrize(("others", "lose_lake"), [(0, False), (5, False), (0, True)])
def test_a_purge_of_one_row_a_run_is_noticed(project, events, others, lose_lake):
    with pytest.raises(DataError, match="no longer has its rows from made 2025-03-01 02:00:00"):
        for number in range(3):
            first = 50 + 10 * number
            events.sql(f"delete from events where id = {number} or (id >= {first} and id < {first + others})")
            if lose_lake:
                shutil.rmtree(project.lake)
            daily().run()
    assert number == 2


def test_a_purge_is_noticed_though_one_of_the_oldest_rows_only_moved(events):
    events.sql("update events set made = made + interval 9 day where id = 1")
    events.sql("delete from events where id < 24 and id <> 1")
    with pytest.raises(DataError, match=STOPPED):
        daily().run()


@either
@pytest.mark.parametrize("ending", ["keep", "follow", "restore", "lost lake"])
def test_losing_most_rows_stops_the_run_though_the_oldest_survives(project, events, ending):
    events.sql("create table saved as from events where id between 1 and 49")
    events.sql("delete from events where id between 1 and 49")
    if ending == "lost lake":
        shutil.rmtree(project.lake)
    for _ in ("the loss", "the source has grown again"):
        with pytest.raises(DataError, match="no longer has 49 of its 96 rows"):
            daily().run()
        events.sql(
            "insert into events select max(id) + 1 + i, '2025-03-04', 0 from events, range(60) r(i) group by i"
        )
    assert totals(project) == [24] * 4
    if ending == "lost lake":
        with pytest.raises(DataError, match="The lake has lost its copy"):
            daily(deletes="keep").run()
        return
    if ending == "restore":
        events.sql("insert into events from saved")
    daily(deletes=None if ending == "restore" else ending).run()
    assert totals(project) == ([1, 22, 24] if ending == "follow" else [24] * 4)


def test_a_filter_that_was_never_loaded_does_not_hide_a_loss(events):
    filtered = Pipeline("job")
    filtered.table("events", "source", "events", cursor="made", where="id > 5")
    filtered.run()
    events.sql("delete from events where id > 10")
    with pytest.raises(DataError, match="85 of its 96 rows"):
        daily().run()


def test_new_rows_do_not_hide_the_loss_of_most_keys(events):
    events.sql("update events set id = id + 1000 where id > 0")
    with pytest.raises(DataError, match="95 of its 96 rows"):
        daily().run()


def test_two_rows_of_a_small_table_are_an_ordinary_delete(project, source):
    make_events(source, 3)
    daily().run()
    source.sql("delete from events where id > 0")
    daily().run()
    assert totals(project) == [1]


def test_keep_saves_what_went_in_every_run_since_the_stop(project, events):
    for last in (10, 11, 30):
        events.sql(f"delete from events where id <= {last}")
        with pytest.raises(DataError, match="no longer has"):
            daily().run()
    daily(deletes="keep").run()
    assert totals(project) == [24] * 4


def test_losing_the_lake_too_does_not_hide_it(project, events):
    events.sql("delete from events where id < 24")
    shutil.rmtree(project.lake)
    for _ in range(2):
        with pytest.raises(DataError, match=STOPPED):
            daily().run()


def test_a_target_that_only_adds_goes_on_and_nothing_is_set_aside(project, source):
    make_events(source)
    p = Pipeline("job")
    p.table("events", "source", "events", cursor="made")
    p.load("events", mode="upsert", key="id")
    p.run()
    source.sql("delete from events where id < 24")
    p.run()
    assert len(project.rows("events")) == 96
    assert '"deleted": []' in max(project.lake.rglob("*.json")).read_text()


def test_keep_holds_deleted_rows_through_updates_returns_and_new_columns(project, events):
    p = daily(deletes="keep")
    for change, expected in (
        ("delete from events where id < 10 or id = 50", [24, 24, 24, 24]),
        ("update events set made = made + interval 1 day where id = 30", [24, 23, 25, 24]),
        ("alter table events add note text; delete from events where id = 80", [24, 23, 25, 24]),
        ("insert into events values (50, '2025-03-04', 7, 'back')", [24, 23, 24, 31]),
        ("alter table events drop note", [24, 23, 24, 31]),
        ("delete from events", [24, 23, 24, 31]),
    ):
        events.sql(change)
        p.run()
        assert totals(project) == expected
    p.run(full=True)
    assert totals(project) == expected
    with pytest.raises(PipelineError, match="filter in a sql step"):
        daily(deletes="keep", where="id > 5").run()


@pytest.mark.parametrize("events", [False], indirect=True)
def test_keep_without_a_key_counts_equal_rows(project, events):
    p = daily(deletes="keep")
    for change, total in (
        ("insert into events from events where id = 30", 25),
        ("delete from events where rowid = 30", 25),
        ("insert into events values (200, '2025-03-02 06:00', 1)", 26),
        ("delete from events where id = 30", 26),
    ):
        events.sql(change)
        p.run()
        assert totals(project)[1] == total


@pytest.mark.parametrize("lost", ["the lake", "the files"])
def test_with_keep_losing_the_mirror_stops_the_run(project, events, lost):
    events.delete("events", id=50)
    daily(deletes="keep").run()
    for file in project.lake.rglob("*.*" if lost == "the lake" else "*.parquet"):
        file.unlink()
    for _ in range(2):
        with pytest.raises(DataError, match=r"[Rr]estore it"):
            daily(deletes="keep").run()
    assert totals(project) == [24] * 4
    daily(deletes="follow").run()
    assert totals(project) == [24, 24, 23, 24]


def test_dropping_keep_does_not_drop_the_rows_in_silence(project, events):
    events.delete("events", id=50)
    daily(deletes="keep").run()
    with pytest.raises(DataError, match="deleted rows that its mirror kept"):
        daily().run()
    daily(deletes="keep").run()
    assert totals(project) == [24] * 4


def test_renaming_the_source_does_not_drop_kept_rows_in_silence(project, events):
    def named(name):
        p = Pipeline("job")
        p.table(name, "source", "events", cursor="made", deletes="keep")
        p.sql("daily", f"select made::date as day, sum(amount) as total from {name} group by all")
        p.load("daily", mode="replace")
        return p

    events.delete("events", id=50)
    named("events").run()
    with pytest.raises(DataError, match="deleted rows that its mirror kept"):
        named("renamed").run()
    mirrors = project.lake / "_headrace/mirrors/job"
    shutil.rmtree(mirrors / "renamed")
    (mirrors / "events").rename(mirrors / "renamed")
    named("renamed").run()
    assert totals(project) == [24] * 4


def test_shards_with_one_table_name_are_told_apart(project, source, tmp_path):
    make_events(source)
    shutil.copy(source.path, other := tmp_path / "other.duckdb")
    source.sql("delete from events where id < 24")
    p = Pipeline("job")
    p.table("a", "source", "events", cursor="made")
    p.table("b", f"duckdb:///{other}", "events", cursor="made")
    p.sql("daily", "select made::date as day, count(*) as total from (from a union all from b) group by all")
    p.load("daily", mode="replace")
    p.run()
    source.delete("events", id=50)
    p.run()
    assert totals(project) == [24, 48, 47, 48]
