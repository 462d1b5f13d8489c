"""The shortest histories for faults that random ones have shown."""

import pytest

from headrace import DataError, Pipeline
from tests.contract.driving import run_whole


def by_window(project, day, ids, name="job", was=None, **flags):
    """Append a day's ids to t, and return the load's result."""
    p = Pipeline(name, "@daily", renamed_from=was)
    p.sql("t", f"select unnest({ids}) as id, $start::date as day")
    p.load("t", mode="append", name="load")
    return run_whole(p, f"2025-01-0{day}", **flags)["load"]


def test_a_takeover_for_another_load_appends_no_file_twice(project):
    project.write("in/a.csv", "id\n1\n")
    project.write("in/b.csv", "id\n2\n")
    p = Pipeline("job")
    p.file("rows", "in/*.csv", deletes="follow")
    p.load("rows", table="replaced", mode="replace")
    p.load("rows", table="appended", mode="append")
    p.run()
    project.sql("drop table _headrace_ledger")
    (project.path / "in/a.csv").unlink()
    project.write("in/c.csv", "id\n3\n")
    with pytest.raises(DataError, match="--takeover"):
        p.run()
    with pytest.raises(DataError, match=r"--full.*takeover=True"):
        p.run(takeover=True)
    p.run(full=True)
    assert (project.rows("replaced"), project.rows("appended")) == ([(2,), (3,)], [(1,), (2,), (3,)])


def test_a_takeover_for_another_load_appends_no_window_twice(project):
    for day in (1, 2):
        by_window(project, day, [day])
    project.sql("drop table _headrace_ledger")
    assert by_window(project, 2, [2], takeover=True).inserted == 0
    assert by_window(project, 1, [1]).inserted == 0


@pytest.mark.parametrize(("name", "was"), [("third", "first"), ("first", None)], ids=["again", "back"])
def test_a_second_rename_appends_no_window_twice(project, name, was):
    by_window(project, 1, [1], "first")
    for day in (2, 3):
        by_window(project, day, [day], "second", "first")
    by_window(project, 4, [4], name, was)
    assert by_window(project, 2, [2, 20], name, was).inserted == 1
    assert project.sql("select id from t order by id") == [(1,), (2,), (3,), (4,), (20,)]


def by_key(day, name="job", was=None):
    p = Pipeline(name, "@daily", renamed_from=was)
    p.load(p.sql("t", "select 1 as id, day($start) as v"), mode="append", key="id")
    p.run(start=f"2025-01-0{day}")


def test_a_keyed_append_keeps_the_order_of_windows_through_a_rename(project):
    by_key(3)
    by_key(2, "renamed", "job")
    assert project.rows("t") == [(1, 2)]


def test_an_emptied_table_forgets_the_loads_that_it_had(project):
    by_key(3, "old")
    project.sql("delete from t")
    by_key(2)
    by_key(1)
    assert project.rows("t") == [(1, 1)]


def test_a_refill_after_an_accepted_edit_adds_no_row_in_a_second_form(project):
    def run(factor, **flags):
        p = Pipeline("job")
        p.file("rows", "in/*.csv")
        p.load(p.sql("t", f"select id, v * {factor} as v from rows"), mode="append")
        p.run(**flags)

    for id_ in (1, 2):
        project.write(f"in/{id_}.csv", f"id,v\n{id_},1\n")
        run(id_, takeover=True)
    project.sql("delete from t where id = 2")
    with pytest.raises(DataError, match=r"(?s)now give other rows.*--takeover"):
        run(2, full=True)
    run(2, takeover=True)
    assert project.rows("t") == [(1, 1)]
