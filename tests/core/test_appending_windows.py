"""An append without a key, of rows that come from no file, adds each window's rows once."""

import pytest

from headrace import DataError, Pipeline, StepError

OF_THE_WINDOW = "select * exclude (ts) from events where ts >= $start and ts < $end"


@pytest.fixture(autouse=True)
def events(project):
    project.sql("create table events as select 1 as id, timestamptz '2025-01-01 10:00Z' as ts")


def add(project, id_, day=1):
    project.sql(f"insert into events values ({id_}, '2025-01-0{day} 11:00Z')")


def run(day=1, name="job", sql="from e", was=None, **options):
    p = Pipeline(name, "@daily", renamed_from=was)
    p.table("e", "warehouse", query=OF_THE_WINDOW)
    p.load(p.sql("t", sql), mode="append")
    return p.run(start=f"2025-01-0{day}", **options)["load_t"].inserted


@pytest.mark.parametrize("sql", ["from e", "select *, $now as seen, uuid() as tag from e"])
@pytest.mark.parametrize("full", [False, True])
def test_rows_that_arrive_after_a_window_was_run_are_added(project, sql, full):
    add(project, 7, day=2)
    assert (run(sql=sql), run(2, sql=sql)) == (1, 1)
    add(project, 1), add(project, 2)
    assert (run(sql=sql, full=full), run(sql=sql, full=full)) == (2, 0)
    assert project.sql("select id from t order by id") == [(1,), (1,), (2,), (7,)]


def test_a_row_that_changed_is_not_added_beside_its_old_form(project):
    run()
    project.sql("update events set id = 2")
    with pytest.raises(DataError, match="not known which"):
        run()
    assert project.rows("t") == [(1,)]


def test_a_row_that_left_the_source_stays(project):
    add(project, 2)
    run()
    project.sql("delete from events where id = 1")
    assert run() == 0
    add(project, 3)
    assert run() == 1


def test_a_renamed_pipeline_goes_on_where_the_rows_prove_what_was_appended(project):
    run()
    assert run(name="same") == 0
    add(project, 2)
    assert (run(name="grown"), run(name="grown")) == (1, 0)
    assert project.rows("t") == [(1,), (2,)]


def test_other_rows_for_another_pipelines_window_need_a_word_from_the_user(project):
    other = {"name": "other", "sql": "select id + 100 as id from e"}
    run()
    with pytest.raises(DataError, match=r'renamed_from="job".*--takeover'):
        run(**other)
    assert run(**other, takeover=True) == 1
    add(project, 2, day=2)
    assert (run(2), run(2, **other)) == (1, 1)


def test_after_a_lost_ledger_no_window_is_added_twice(project):
    add(project, 2, day=2)
    run(), run(2)
    project.sql("drop table _headrace_ledger")
    add(project, 3, day=3)
    assert [run(day) for day in (3, 1, 2)] == [1, 0, 0]


def test_a_restored_table_is_noticed_and_filled_again(project):
    add(project, 2, day=2)
    run(), run(2)
    project.sql("delete from t where id = 2")
    with pytest.raises(DataError, match="--again --full"):
        run(3)
    assert [run(day, full=True) for day in (1, 2)] == [0, 1]


@pytest.mark.parametrize("grows", [False, True])
def test_an_unscheduled_run_goes_on_from_one_that_failed(project, grows):
    p = Pipeline("job")
    p.load(p.table("t", "warehouse", "events", columns="id"), mode="append")
    p.load(p.file("b", "b.csv"), mode="replace")
    for _ in range(2):
        with pytest.raises(StepError, match="does not exist"):
            p.run()
    if grows:
        add(project, 2)
    project.write("b.csv", "n\n1\n")
    p.run()
    assert len(project.rows("t")) == 1 + grows
    p.run()  # That one succeeded, so this is a run of its own.
    assert len(project.rows("t")) == 2 + 2 * grows


@pytest.mark.parametrize("gone", ["true", "id = 2"])
def test_rows_that_leave_the_source_and_come_back_are_not_added_again(project, gone):
    add(project, 2)
    run()
    project.sql(f"create table aside as from events where {gone}; delete from events where {gone}")
    assert run() == 0
    project.sql("insert into events from aside")
    add(project, 3)
    assert run() == 1
    assert project.rows("t") == [(1,), (2,), (3,)]


def test_a_restore_stops_runs_until_every_window_is_filled_again(project):
    for day in (2, 3, 4):
        add(project, day, day)
    run(), run(2), run(3)
    project.sql("delete from t where id > 1")
    assert (run(3, full=True), run(4, full=True)) == (1, 1)
    with pytest.raises(DataError, match="has 1 fewer rows"):
        run(5)
    assert (run(2, full=True), run(5)) == (1, 0)


def test_rows_that_a_refill_cannot_find_are_given_up_by_takeover(project):
    add(project, 2, day=2)
    run(), run(2)
    project.sql("delete from t where id = 2")
    run(full=True)
    assert (run(3, takeover=True), run(4)) == (0, 0)


def test_without_a_schedule_full_adds_what_the_table_lacks(project):
    p = Pipeline("job")
    p.load(p.table("t", "warehouse", "events", columns="id"), mode="append")
    p.run()
    add(project, 2)
    p.run(full=True)
    assert project.rows("t") == [(1,), (2,)]
    project.sql("delete from t where id = 2")
    with pytest.raises(DataError, match="run again with --full"):
        p.run()
    p.run(full=True)
    p.run()
    assert project.rows("t") == [(1,), (1,), (2,), (2,)]
