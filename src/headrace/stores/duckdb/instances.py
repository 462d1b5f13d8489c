"""Pools DuckDB instances for later sessions: one takes 15 ms to start, and a file 2 ms to attach."""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import duckdb

from headrace.model.sql_tokens import standard_literal
from headrace.rows.types import quoted

_PLACEHOLDER = "_headrace_placeholder"
# These belong to the instance, and only some sessions set them.
_RESET = "reset threads; reset file_search_path; reset temp_directory"
# After longer work it may hold memory, and a new one costs little in comparison.
_POOLED_IF_USED_FOR_SECONDS = 0.25

_pool: list[duckdb.DuckDBPyConnection] = []
_pool_lock = threading.Lock()
# DuckDB's own lock is for processes: threads would share one database, and not wait.
_file_locks: dict[str, threading.Lock] = {}


@contextmanager
def connected(path: str, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    """Connect to a database on an instance that no other connection shares, and release the file afterwards."""
    lock = None if path == ":memory:" else _file_locks.setdefault(os.path.realpath(path), threading.Lock())
    with lock or nullcontext(), _attached(path, read_only) as db:
        yield db


@contextmanager
def _attached(path: str, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    with _pool_lock:
        instance = _pool.pop() if _pool else _started()
    started, kept = time.monotonic(), False
    try:
        with instance.cursor() as db:
            [(name,)] = db.execute(
                f"attach {standard_literal(path)}{' (read_only)' * read_only};"
                f"select database_name from duckdb_databases() where not internal and database_name <> '{_PLACEHOLDER}'"
            ).fetchall()
            db.execute(f"use {quoted(name)}")
            yield db
        if time.monotonic() - started < _POOLED_IF_USED_FOR_SECONDS:
            with suppress(duckdb.Error):  # One that has spilled cannot change its folder.
                instance.execute(f"detach {quoted(name)}; {_RESET}")
                kept = True
    finally:
        if kept:
            _pool.append(instance)
        else:
            instance.close()


def start_one() -> None:
    """Start an instance for the pool. Call it on another thread: DuckDB starts without the interpreter's lock."""
    with _pool_lock:
        if not _pool:
            _pool.append(_started())


def _started() -> duckdb.DuckDBPyConnection:
    # The name "memory" is left for a session's own database.
    return duckdb.connect().execute(f"attach ':memory:' as {_PLACEHOLDER}; use {_PLACEHOLDER}; detach memory")


@atexit.register
def _close_all() -> None:
    with _pool_lock:
        while _pool:
            _pool.pop().close()


os.register_at_fork(before=_close_all)  # A child would have the instance without its threads.
