import logging
from pathlib import Path

import pyarrow as pa
import pytest

from headrace import Pipeline
from headrace.model.errors import HeadraceError
from headrace.runtime.context import RunContext
from headrace.stores.registry import open_store
from tests.stores.driving import load, pairs, read, together
from tests.stores.targets.duckdb import DuckDb


@pytest.fixture
def target(project):
    made = DuckDb(project.path / "target.duckdb")
    project.connection("target", made.conn)
    return made


@pytest.fixture
def large(target, monkeypatch):
    """Three rows count as too many for an index."""
    monkeypatch.setattr("headrace.stores.duckdb.store.MOST_INDEXED_ROWS", 2)
    return target


FIRST = pairs((1, "a"), (2, "b"), (3, "c"))
SECOND = pairs((2, "b"), (3, "C"), (4, "d"))


def has_index(target):
    return target.sql("select has_primary_key from duckdb_tables() where table_name = 't'") == [(True,)]


@pytest.mark.parametrize(
    ("mode", "changes", "values"),
    [
        ("replace", (1, 1, 1), "bCd"),
        ("upsert", (1, 1, 0), "abCd"),
        ("append", (1, 0, 0), "abcd"),
        ("history", (2, 2, 0), "abCcd"),
    ],
)
def test_a_table_too_large_for_an_index(large, mode, changes, values):
    load(FIRST, mode, key="id")
    assert not has_index(large)
    assert load(SECOND, mode, key="id") == changes
    assert "".join(v for (v,) in large.sql("select v from t order by id, v")) == values


def test_a_small_table_has_an_index_and_keeps_it(large):
    load(FIRST[:2], "upsert", key="id")
    load(pairs((2.5, "x"), (3, "y"), (4, "z")), "upsert", key="id")
    assert has_index(large)


def test_a_key_without_an_index_is_still_the_key(large):
    load(FIRST, "replace", key="id")
    with pytest.raises(HeadraceError, match=r"the key is v, and that of main\.t is id"):
        load(SECOND, "replace", key="v")
    large.sql("insert into t values (2, 'b')")
    load([*SECOND, {"id": 4.5, "v": "e"}], "replace", key="id")
    assert large.sql("select id, v from t order by id") == [(2, "b"), (3, "C"), (4, "d"), (4.5, "e")]
    assert not has_index(large)


def test_an_upsert_without_an_index_leaves_other_columns_and_later_rows(large):
    load([{"id": n, "at": 5, "v": "old"} for n in range(3)], "upsert", key="id", latest="at")
    rows = [{"id": 0, "at": 4, "v": "new"}, {"id": 1, "at": 6, "v": "new"}]
    assert load(rows, "upsert", key="id", latest="at") == (0, 1, 0)
    assert load([{"id": 2, "at": 7}], "upsert", key="id", latest="at", evolve=True) == (0, 1, 0)
    assert large.sql("from t order by id") == [(0, 5, "old"), (1, 6, "new"), (2, 7, "old")]


@pytest.mark.parametrize("width", [1, 300])
def test_rows_keep_their_order_across_row_groups(target, width):
    ids = pa.arange(0, 250_000)
    load(pa.table({"id": ids, "v": pa.repeat("x" * width, len(ids))}), "replace")
    assert target.sql("select count(*), bool_and(id = rowid) from t") == [(250_000, True)]


def texts(first, letter):
    ids = pa.arange(first, first + 20_000)
    return pa.table({"id": ids, "v": [f"{letter}{n:>200}" for n in ids.to_pylist()]})


def test_a_transaction_that_runs_out_of_memory_is_done_again(target, monkeypatch, caplog):
    load(texts(0, "a"), "replace", key="id")
    monkeypatch.setattr("headrace.stores.duckdb.memory._MB_PER_THREAD", 2)
    monkeypatch.setattr("headrace.stores.duckdb.memory._machine", [2, 1000])
    with caplog.at_level(logging.DEBUG, "headrace"):
        assert load(texts(5_000, "b"), "replace", key="id") == (5_000, 15_000, 5_000)
        assert read(None, query="select len(list(v order by id)) as n from t") == [{"n": 20_000}]
    assert "ran out of memory" in caplog.text
    assert target.sql("select min(id), count(*), min(v[1]) from t") == [(5_000, 20_000, "b")]


def test_a_transaction_of_two_loads_that_runs_out_of_memory_is_done_again(target, monkeypatch, caplog):
    together(t=texts(0, "a"), u=texts(0, "a")).run()
    monkeypatch.setattr("headrace.stores.duckdb.memory._MB_PER_THREAD", 2)
    monkeypatch.setattr("headrace.stores.duckdb.memory._machine", [2, 1000])
    with caplog.at_level(logging.DEBUG, "headrace"):
        together(t=texts(0, "b")[:5], u=texts(5_000, "c")).run()
    assert "ran out of memory" in caplog.text
    held = [target.sql(f"select count(*), min(v[1]), max(v[1]) from {name}") for name in "tu"]
    assert held == [[(5, "b", "b")], [(20_000, "c", "c")]]


def test_rows_spill_into_a_private_folder(target):
    load(pairs((1, "a")), "replace")
    with RunContext(Pipeline("job").spec) as context, open_store("target", context, write=True) as store:
        [(folder,)] = store.fetch("select current_setting('temp_directory')")
        assert Path(folder).parent.stat().st_mode & 0o077 == 0
        assert Path(folder).parent != target.path.parent


def test_a_fixed_limit_is_kept(target, monkeypatch):
    load(texts(0, "a"), "replace", key="id")
    monkeypatch.setenv("HEADRACE_MEMORY_MB", "8")
    with pytest.raises(HeadraceError, match="more than 8 MB"):
        load(texts(5_000, "b"), "replace", key="id")
    assert target.sql("select min(id), count(*), max(v[1]) from t") == [(0, 20_000, "a")]
