"""Lets small loads that follow each other at once share one opening of a DuckDB file.

Opening it reads the list of all its tables, and closing it writes that list.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NamedTuple

from headrace.model.pool import ConnectionPool
from headrace.stores.base import Store
from headrace.stores.sql_store import SqlStore

_KEPT_SECONDS = 0.05
_SMALL_LOAD_SECONDS = 0.25
# Until the file is closed, each column that was written holds a block of memory.
_MOST_BUFFERED_BYTES = 40 << 20


class _Open(NamedTuple):
    store: Store
    closing: ExitStack
    writable: bool


@contextmanager
def pooled_file(
    pool: ConnectionPool, key: object, write: bool, connect: Callable[[], AbstractContextManager[Store]]
) -> Iterator[Store]:
    file: _Open | None = pool.take(key)
    if file and write and not file.writable:
        file.closing.close()
        file = None
    if not file:
        closing = ExitStack()
        file = _Open(closing.enter_context(connect()), closing, write)
    with file.closing:
        started = time.monotonic()
        yield file.store
        if time.monotonic() - started < _SMALL_LOAD_SECONDS and not (write and _buffers_much(file.store)):
            file = file._replace(closing=file.closing.pop_all())
            pool.put(key, file, file.closing.close, _KEPT_SECONDS, is_file=True)


def _buffers_much(store: Store) -> bool:
    assert isinstance(store, SqlStore)
    [(used,)] = store.fetch("SELECT sum(memory_usage_bytes) FROM duckdb_memory()")
    return bool(used > _MOST_BUFFERED_BYTES)
