"""Loads into servers that have open readers, fail over or replicate."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from headrace import HeadraceError, PipelineError
from headrace.model.log import log
from tests.servers import mysql
from tests.servers.connection import PASSWORD, fresh_name
from tests.servers.fixtures import running
from tests.stores.driving import load, pairs, read
from tests.stores.matrix import on
from tests.stores.targets.mysql import MySql

WIDER = [{"id": 1, "v": "a", "extra": 1}]


def stores(*names):
    return pytest.mark.parametrize("target", on(*names), indirect=True)


@contextmanager
def when_logged(text, react):
    class Handler(logging.Handler):
        def emit(self, record):
            if text in record.getMessage():
                react()

    log.addHandler(handler := Handler())
    try:
        yield
    finally:
        log.removeHandler(handler)


@contextmanager
def open_reader(target):
    """Yield the id of a session that has read the table and keeps its transaction open."""
    with target.database.connect() as link, link.cursor() as cursor:
        cursor.execute("BEGIN")
        own_id = "connection_id()" if isinstance(target, MySql) else "pg_backend_pid()"
        cursor.execute(f"SELECT {own_id} FROM t")
        yield cursor.fetchone()[0]


def alter_behind_a_reader(target):
    load(pairs((1, "a")), "upsert", key="id")
    waiting = Event()
    with ThreadPoolExecutor() as pool, when_logged("Waiting for", waiting.set):
        with open_reader(target) as reader:
            loading = pool.submit(load, WIDER, "upsert", key="id")
            assert waiting.wait(30)
            assert pool.submit(target.rows, "t", "id", "extra").result(30) == [(1, None)]
        assert loading.result() == (0, 1, 0)
    assert target.rows("t", "id", "extra") == [(1, 1)]
    return reader


@stores("postgres", "mariadb", "mysql", "redshift")
def test_readers_get_through_while_a_new_column_waits(target, caplog):
    reader = alter_behind_a_reader(target)
    assert f"{'connection' if isinstance(target, MySql) else 'process'} {reader}" in caplog.text


@stores("postgres")
def test_the_users_lock_timeout_ends_the_wait(target, project):
    load(pairs((1, "a")), "upsert", key="id")
    project.connection("target", target.database.with_extra(options="-c lock_timeout=100").url)
    with open_reader(target) as reader, pytest.raises(HeadraceError, match=f"in use by process {reader}"):
        load(WIDER, "upsert", key="id")


@stores("postgres")
def test_a_load_is_retried_until_postgres_takes_writes(target):
    load(pairs((1, "a")), "upsert", key="id")
    alter = f"ALTER DATABASE {target.database.name} SET default_transaction_read_only"
    target.sql(f"{alter} = on")
    with when_logged("Trying again", lambda: target.sql(f"{alter} = off")):
        assert load(pairs((1, "b")), "upsert", key="id") == (0, 1, 0)
    with pytest.raises(PipelineError, match="can only read"):
        read(None, query="SELECT * FROM t FOR UPDATE")


@stores("mariadb", "mysql")
@pytest.mark.parametrize("setting", ["read_only", "transaction_read_only"])
def test_a_load_is_retried_until_mysql_takes_writes(target, project, setting):
    user, setting = (
        fresh_name(),
        setting.replace("transaction", "tx") if target.name == "mariadb" else setting,
    )
    target.sql(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'")
    target.sql(f"GRANT ALL ON {target.database.name}.* TO {user}")
    project.connection("target", target.database.but(login=user).url)
    load(pairs((1, "a")), "upsert", key="id")
    target.sql(f"SET GLOBAL {setting} = 1")
    try:
        with when_logged("Trying again", lambda: target.sql(f"SET GLOBAL {setting} = 0")):
            assert load(pairs((1, "b")), "upsert", key="id") == (0, 1, 0)
    finally:
        target.sql(f"SET GLOBAL {setting} = 0")


@stores("mongodb")
@pytest.mark.parametrize("code", [10107, 13435, 13436])
def test_a_write_that_mongodb_refuses_as_not_primary_is_retried(target, monkeypatch, code):
    from pymongo.collection import Collection
    from pymongo.errors import BulkWriteError

    def refuse(*_, **__):
        monkeypatch.setattr(Collection, "bulk_write", write)
        raise BulkWriteError({"writeErrors": [{"code": code, "errmsg": "not primary"}]})

    write = Collection.bulk_write
    monkeypatch.setattr(Collection, "bulk_write", refuse)
    assert load(pairs((1, "a")), "upsert", key="id") == (1, 0, 0)


@stores("postgres")
@pytest.mark.parametrize("made_by_0_1", [False, True])
def test_tables_that_loads_make_can_be_replaced_under_a_publication(target, made_by_0_1):
    target.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    for table, key in (("t", None), ("keyed", "id")):
        load(pairs((1, "a")), "replace", table=table, key=key)
        if made_by_0_1:
            target.sql(f"ALTER TABLE {table} REPLICA IDENTITY DEFAULT")
        assert load(pairs((2, "b")), "replace", table=table, key=key) == (1, 0, 1)


@stores("postgres")
def test_a_users_published_table_is_altered_only_if_it_may_evolve(target):
    target.sql("CREATE PUBLICATION everything FOR ALL TABLES; CREATE TABLE t (id bigint, v text)")
    load(pairs((1, "a")), "replace")
    with pytest.raises(HeadraceError, match="REPLICA IDENTITY"):
        load(pairs((2, "b")), "replace")
    assert load(pairs((2, "b")), "replace", evolve=True) == (1, 0, 1)


@pytest.mark.xdist_group("mysql")
def test_mysql_with_gtids_statement_logging_and_the_performance_schema(project, monkeypatch, caplog):
    monkeypatch.setattr("headrace.stores.mysql.store._LEAST_ROWS_PREFILTERED", 2)
    options = [
        "--log-bin=binlog",
        "--binlog-format=STATEMENT",
        "--gtid-mode=ON",
        "--enforce-gtid-consistency=ON",
    ]
    with contextmanager(running)(mysql.start(*options, "--performance-schema=ON")) as server:
        target = MySql("mysql", server.fresh())
        project.connection("target", target.conn)
        target.create("unindexed", id="BIGINT", v="VARCHAR(9)")
        for table, mode, options, expected in (
            ("scoped", "replace", {"scope": "id"}, "aBC"),
            ("keyed", "replace", {"scope": "id", "key": "id"}, "aBC"),
            ("unindexed", "upsert", {"key": "id"}, "aBC"),
            ("versions", "history", {"key": "id"}, "aBbC"),
        ):
            load(pairs((1, "a"), (2, "b")), mode, table=table, **options)
            load(pairs((2, "B"), (3, "C")), mode, table=table, **options)
            assert "".join(v for _, v in target.rows(table, "id", "v")) == expected
        assert f"Waiting for connection {alter_behind_a_reader(target)} " in caplog.text
