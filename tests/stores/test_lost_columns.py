"""A source that loses or renames a column."""

import logging

import pytest

from headrace import DataError, Pipeline
from tests.stores.driving import load, pairs
from tests.stores.matrix import on

on_duckdb = pytest.mark.parametrize("target", on("duckdb"), indirect=True)
RENAMED = [{"id": 1, "w": "a"}]


@pytest.mark.parametrize("mode", ["replace", "history", "upsert"])
def test_it_stops_the_load_unless_that_may_evolve(target, mode, caplog):
    load(pairs((1, "a")), mode, key="id")
    with pytest.raises(DataError, match=r'column "v" \(and has gained "w"\)[\s\S]*evolve=True'):
        load(RENAMED, mode, key="id")
    assert target.rows("t", "id", "v", "w") == [(1, "a", None)]
    load(RENAMED, mode, key="id", evolve=True)
    assert 'no longer has the column "v"' in caplog.text
    assert (1, "a" if mode == "upsert" else None, "a") in target.rows("t", "id", "v", "w")
    assert load([*RENAMED, {"id": 2, "w": "b"}], mode, key="id") == (1, 0, 0)


def test_changes_of_the_schema_are_logged(target, caplog):
    load([{"id": 1, "n": 1}], "upsert", key="id")
    with caplog.at_level(logging.INFO, "headrace"):
        load([{"id": 1, "n": 1.5, "w": "a"}], "upsert", key="id")
    assert 'new column "w" VARCHAR' in caplog.text
    assert 'column "n" changed from BIGINT to DOUBLE' in caplog.text


@on_duckdb
def test_an_append_and_a_column_without_values_go_on(target, caplog):
    load(pairs((1, None)), "replace", table="empty")
    load(RENAMED, "replace", table="empty")
    assert "no longer has" not in caplog.text
    load(pairs((2, "b")), "append", key="id")
    load(RENAMED, "append", key="id")
    assert 'no longer has the column "v"' in caplog.text
    assert target.rows("t", "id", "v") == [(1, None), (2, "b")]


def test_an_edit_allows_it_only_in_its_own_run(project):
    def run(sql, text):
        project.write("in.csv", text)
        p = Pipeline("job")
        p.file("rows", "in.csv")
        p.load(p.sql("t", sql), mode="replace")
        p.run()

    run("from rows", "id,a,b\n1,2,3\n")
    run("select * exclude (a) from rows", "id,a,b\n1,2,3\n")
    with pytest.raises(DataError, match='column "b"'):
        run("select * exclude (a) from rows", "id,a\n1,2\n")
    assert project.rows("t") == [(1, None, 3)]


def test_an_edit_that_changed_no_row_excuses_no_later_loss(project):
    def run(function):
        p = Pipeline("job")
        p.load(p.python(function, name="t"), mode="replace", key="id")
        p.run()

    def edited():
        return list(rows)

    rows = pairs((1, "a"))
    run(lambda: rows)
    run(edited)
    rows = RENAMED
    with pytest.raises(DataError, match='column "v"'):
        run(edited)


def test_a_backfill_may_predate_a_column(project):
    def run(day, **values):
        row = {"day": f"2025-01-0{day}"} | values
        project.write(f"{row['day']}.csv", f"{','.join(row)}\n{','.join(row.values())}\n")
        p = Pipeline("job", "@daily")
        p.load(p.file("t", "{{ ds }}.csv"), mode="replace", window="day")
        p.run(start=row["day"])

    run(3, v="a", w="b")
    run(2, v="a", w="b")
    run(1, v="a")
    for day in (2, 4):
        with pytest.raises(DataError, match='column "w"'):
            run(day, v="a")
    assert project.sql("select w from t order by day") == [(None,), ("b",), ("b",)]


@on_duckdb
def test_a_run_without_rows_neither_hides_a_loss_nor_claims_a_users_column(target):
    load(pairs((1, "a")), "replace", key="id", scope="id")
    target.sql("ALTER TABLE t ADD COLUMN note VARCHAR DEFAULT 'mine'")
    load([], "replace", key="id", scope="id")
    with pytest.raises(DataError, match=r'column "v" \('):
        load(RENAMED, "replace", key="id", scope="id")
    load(pairs((1, "b")), "replace", key="id", scope="id")
    assert target.rows("t", "v", "note") == [("b", "mine")]


@on_duckdb
def test_copied_tables_are_guarded(target, project):
    p = Pipeline("job")
    p.tables("target", "*", to="warehouse")
    target.sql("CREATE TABLE t AS SELECT 1 AS id, 'a' AS v")
    p.run()
    target.sql("ALTER TABLE t RENAME v TO w")
    with pytest.raises(DataError, match='column "v"'):
        p.run()
    assert project.rows("t") == [(1, "a")]
