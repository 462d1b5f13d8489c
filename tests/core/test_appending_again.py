"""An append without a key, when what the ledger knows no longer settles which rows the table has."""

import gzip
import random

import pytest

from headrace import DataError, Pipeline
from tests.project import counts


def run(
    sql="from rows", pipeline="job", step="out", url="in/*.csv", source=None, was=None, full=False, **options
):
    p = Pipeline(pipeline, renamed_from=was)
    p.file("rows", url, **source or {})
    p.load(p.sql(step, sql), table="t", mode="append", name="load", **options)
    return counts(p.run(full=full), "load")[0]


@pytest.fixture(autouse=True)
def file(project):
    return project.write("in/a.csv", "id,v\n1,x\n1,x\n2,y\n")


def test_a_wider_filter_adds_the_rows_that_old_files_now_give(project):
    run("from rows where id = 1")
    project.write("in/b.csv", "id,v\n1,x\n3,z\n")
    assert (run(), run()) == (3, 0)
    assert project.rows("t") == [(1, "x")] * 3 + [(2, "y"), (3, "z")]


@pytest.mark.parametrize("sql", ["select id, v from rows", "from rows where id = 1", "select id from rows"])
def test_an_edit_that_gives_old_files_no_other_rows_goes_on(project, sql):
    run()
    project.write("in/b.csv", "id,v\n1,x\n")
    assert (run(sql), run(sql)) == (1, 0)


@pytest.mark.parametrize(
    "edit",
    [
        {"sql": "select id * 2 as id, v from rows"},
        {"sql": "select id as other from rows"},
        {"sql": "select id * 2 as id, v, $now as seen from rows"},
        {"source": {"null_values": ["x"]}},
    ],
)
def test_an_edit_that_would_leave_old_rows_wrong_stops_the_run(project, edit):
    run()
    project.write("in/b.csv", "id,v\n5,z\n")
    with pytest.raises(DataError, match="now give other rows"):
        run(**edit)
    assert len(project.rows("t")) == 3
    assert (run(**edit, takeover=True), run(**edit)) == (1, 0)


@pytest.mark.parametrize("pipeline", ["job", "renamed"])
def test_an_edit_does_not_take_new_rows_for_those_of_a_file_that_has_gone(project, file, pipeline):
    project.write("in/stays.csv", "id,v\n7,s\n")
    run()
    file.rename(project.path / "gone.csv")
    run(pipeline=pipeline)
    project.write("in/b.csv", "id,v\n1,x\n1,x\n2,y\n3,z\n")
    assert run("select id, v from rows", pipeline) == 4


def test_a_wider_filter_stops_where_a_file_has_gone(project, file):
    run("from rows where id = 1")
    project.write("in/b.csv", "id,v\n3,z\n")
    run("from rows where id = 1")
    file.unlink()
    project.write("in/c.csv", "id,v\n1,x\n1,x\n")
    with pytest.raises(DataError, match="now give other rows"):
        run()


def test_an_edit_does_not_bring_back_rows_that_were_deleted(project):
    run()
    project.write("in/b.csv", "id,v\n3,z\n")
    run()
    project.sql("delete from t where id = 1")
    with pytest.raises(DataError, match="now give other rows") as error:
        run("select id, v from rows")
    assert error.value.fix.startswith("Run once with --takeover")
    run("select id, v from rows", takeover=True)
    assert project.rows("t") == [(2, "y"), (3, "z")]


def test_an_added_column_is_filled_from_now_on(project):
    run("select id from rows")
    project.write("in/b.csv", "id,v\n1,z\n")
    assert run() == 1
    assert project.sql("from t order by all") == [(1, "z"), (1, None), (1, None), (2, None)]


def test_an_added_column_with_a_wider_filter_stops(project):
    project.write("in/b.csv", "id,v\n2,z\n")
    run("select id from rows where v = 'z'")
    with pytest.raises(DataError, match="now give other rows"):
        run()


@pytest.mark.parametrize("column", ["$now", "now()", "uuid()"])
def test_a_column_that_depends_on_the_run_is_not_compared(project, column):
    sql = f"select *, {column} as mark from rows"
    run(f"{sql} where id = 1")
    project.write("in/b.csv", "id,v\n1,x\n")
    assert (run(f"{sql} where id < 2"), run(sql)) == (1, 1)
    assert run(sql, "other", "other") == 0


def test_a_renamed_pipeline_goes_on_from_its_old_name_and_back(project, file):
    run()
    file.write_text(file.read_text() + "3,z\n")
    assert run(pipeline="renamed") == 1
    assert run(pipeline="renamed", step="too") == 0
    project.write("in/b.csv", "id,v\n1,x\n")
    assert (run(pipeline="again", step="too"), run()) == (1, 0)
    assert len(project.rows("t")) == 5


def test_a_row_that_was_fixed_under_another_name_is_not_added_again(project, file):
    for pipeline, value in [("job", -2), ("renamed", -2), ("renamed", 2), ("job", 2)]:
        file.write_text(f"n\n1\n{value}\n")
        p = Pipeline(pipeline)
        p.check(p.file("t", "in/*.csv"), holds={"positive": "n > 0"}, on_fail="reject", max_rejected=1)
        p.load("t", mode="append")
        p.run()
    assert project.rows("t") == [(1,), (2,)]


def test_files_that_move_with_the_url_are_not_new(project):
    run()
    (project.path / "in").rename(project.path / "landing")
    assert run(url="landing/*.csv") == 0
    project.write("landing/a.csv", "id,v\n1,x\n1,x\n2,y\n3,z\n")
    assert run(url="landing/*.csv") == 1


@pytest.mark.parametrize(
    "change",
    [
        {"pipeline": "other", "step": "other"},
        {"pipeline": "other", "step": "other", "sql": "select id, v from rows"},
        {"ledger_schema": "meta"},
    ],
)
def test_a_load_under_another_name_goes_on_where_its_rows_prove_what_was_loaded(project, change):
    run("from rows where id = 1")
    project.write("in/b.csv", "id,v\n2,y\n")
    assert (run(**change), run(**change)) == (2, 0)
    assert project.rows("t") == [(1, "x"), (1, "x"), (2, "y"), (2, "y")]


def test_a_pipeline_that_is_renamed_and_edited_stops_and_names_the_option(project):
    edit = {"pipeline": "other", "sql": "select id + 9 as id, v from rows"}
    run()
    project.write("in/b.csv", "id,v\n3,z\n")
    with pytest.raises(DataError, match='add renamed_from="job" to the Pipeline'):
        run(**edit)
    with pytest.raises(DataError, match="now give other rows"):
        run(**edit, was="job")
    assert (run(**edit, was="job", takeover=True), run(**edit)) == (1, 0)


def test_after_a_lost_ledger_no_row_is_added_twice(project, file):
    project.write("in/b.csv", "id,v\n3,z\n")
    run()
    project.sql("drop table _headrace_ledger")
    file.unlink()
    project.write("in/c.csv", "id,v\n4,z\n")
    with pytest.raises(DataError, match="To add only the 1 rows that it lacks, run with --full"):
        run()
    assert (run(full=True), run()) == (1, 0)
    assert len(project.rows("t")) == 5


def compress(path, keep=False):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    if not keep:
        path.unlink()


def test_a_file_is_followed_as_it_grows_moves_rotates_and_is_compressed(project, file):
    def load():
        return run(url="in/**/*.csv*", source={"format": "csv"})

    def grow(path, line):
        path.write_text(f"{path.read_text()}{line}\n")

    first, second = (file.with_name(f"a.csv.{number}") for number in (1, 2))
    load()
    grow(file, "3,z")
    file.rename(first)
    file.write_text("id,v\n4,z\n")
    assert load() == 2
    first.rename(second), file.rename(first)
    file.write_text("id,v\n5,z\n")
    compress(second)
    assert load() == 1
    compress(first, keep=True)
    assert load() == 0
    first.unlink()
    (project.path / "in/old").mkdir()
    file.rename(project.path / "in/old/moved.csv")
    assert load() == 0
    project.write("in/copy.csv", "id,v\n5,z\n")  # Its original is still there.
    assert load() == 1
    assert [id_ for id_, _ in project.rows("t")] == [1, 1, 2, 3, 4, 5, 5]


@pytest.mark.parametrize("takeover", [False, True])
def test_a_table_that_was_restored_without_its_ledger_is_noticed(project, takeover):
    run()
    project.write("in/b.csv", "id,v\n3,z\n")
    run()
    project.sql("delete from t where id = 3")
    with pytest.raises(DataError, match="restored from an older backup"):
        run()
    assert (run(takeover=takeover, full=not takeover), run()) == (int(not takeover), 0)


def test_old_rows_may_be_cleaned_out_of_the_table(project):
    run()
    project.write("in/b.csv", "id,v\n3,z\n")
    run()
    project.sql("delete from t where id < 3")
    project.write("in/c.csv", "id,v\n4,z\n")
    assert (run(), run(full=True)) == (1, 0)
    assert project.rows("t") == [(3, "z"), (4, "z")]


@pytest.mark.parametrize("other", [{"table": "main.t"}, {"table": "t", "conn": "same"}])
def test_two_appends_to_one_table_may_name_it_differently(project, other):
    project.connection("same", f"duckdb:///{project.warehouse}")
    p = Pipeline("job")
    p.file("rows", "in/*.csv")
    p.load(p.sql("ones", "from rows where id = 1"), table="t", mode="append")
    p.load(p.sql("twos", "from rows where id = 2"), mode="append", **other)
    p.run(), p.run()
    assert project.rows("t") == [(1, "x"), (1, "x"), (2, "y")]


def test_a_new_not_null_is_checked_on_the_rows_of_old_files(project):
    project.write("in/b.csv", "id,v\n3,\n")
    run()
    with pytest.raises(DataError, match="declared not_null"):
        run(not_null="v")


def test_a_dropped_column_is_not_passed_over(project):
    run()
    project.sql("alter table t drop column v")
    with pytest.raises(DataError, match="has lost the column v"):
        run()
    assert (run(takeover=True), run()) == (0, 0)


@pytest.mark.parametrize("step", ["out", "other"])
def test_another_pipeline_may_add_other_rows(project, step):
    run("from rows where id = 1")
    assert run("from rows where id in (2, 3)", pipeline="other", step=step) == 1


def test_files_without_rows_are_no_sign_of_another_name(project):
    project.write("in/none.csv", "id,v\n")
    project.write("west/none.csv", "id,v\n")
    project.write("west/b.csv", "id,v\n3,z\n")
    run("select *, 'east' as side from rows")
    assert run("select *, 'west' as side from rows", "west", url="west/*.csv") == 1


@pytest.mark.parametrize("change", [{"url": "*/*.csv"}, {"url": "west/*.csv", "pipeline": "west"}])
def test_new_files_may_have_rows_like_old_ones(project, change):
    run()
    project.write("west/b.csv", "id,v\n2,y\n3,z\n")
    project.write("west/c.csv", "id,v\n2,y\n")
    assert run(**change) == 3


def test_a_grown_file_is_not_added_whole_by_a_renamed_and_edited_pipeline(project, file):
    other = project.write("in/b.csv", "id,v\n7,s\n")
    run()
    other.unlink()
    file.write_text(file.read_text() + "3,z\n")
    with pytest.raises(DataError, match="under another name"):
        run("from rows where true", "other")
    assert run("from rows where true", "other", was="job") == 1


def test_a_renamed_pipeline_still_notices_a_lost_file(project, file):
    def replace(pipeline):
        p = Pipeline(pipeline)
        p.load(p.file("t", "in/*.csv", deletes="keep"), mode="replace", takeover=True)
        p.run()

    project.write("in/b.csv", "id,v\n3,z\n")
    replace("job")
    file.unlink()
    with pytest.raises(DataError, match=r"no longer has in/a.csv"):
        replace("renamed")


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_leave_what_a_rebuild_would(project, file, seed):
    chance, folder, ids, limit = random.Random(seed), "in", [1, 1, 2], 2
    names = {"pipeline": "job", "step": "out"}
    for turn in range(15):
        match chance.randrange(6):
            case 0 | 1:
                path = project.path / folder / f"{chance.choice('abc')}.csv"
                ids.append(chance.randrange(6))
                path.write_text((path.read_text() if path.exists() else "id,v\n") + f"{ids[-1]},x\n")
            case 2:
                limit += 1
            case 3:
                (project.path / folder).rename(project.path / (folder := f"in{turn}"))
            case 4:
                names[chance.choice(list(names))] = f"name{turn}"
            case 5 if turn:
                project.sql("delete from t")
        run(f"select id from rows where id < {limit}", url=f"{folder}/*.csv", **names)
        assert project.rows("t") == sorted((id_,) for id_ in ids if id_ < limit), turn


def test_every_load_of_a_restored_table_fills_it_again(project):
    p = Pipeline("job")
    for name in ("eu", "us"):
        p.load(p.file(name, f"{name}/*.csv"), table="t", mode="append")
    for day in (1, 2):
        project.write(f"eu/{day}.csv", f"id\n{day}\n"), project.write(f"us/{day}.csv", f"id\n{day}0\n")
        p.run()
    project.sql("delete from t where id in (2, 20)")
    p.run(full=True)
    assert p.run().status == "unchanged"
    assert project.rows("t") == [(1,), (2,), (10,), (20,)]


def test_a_file_that_was_away_when_the_ledger_was_lost_is_not_added_again(project, file):
    project.write("in/b.csv", "id,v\n3,z\n")
    run()
    away = file.rename(project.path / "away.csv")
    project.sql("drop table _headrace_ledger")
    run(full=True)
    away.rename(file)
    assert run(full=True) == 0
