"""Runs a store's statements on a DuckDB file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any

import duckdb
import pyarrow as pa

from headrace.model.errors import DataError, PipelineError, sensitive
from headrace.stores.duckdb.file import open_file
from headrace.stores.duckdb.memory import OutOfMemoryError
from headrace.stores.duckdb.session import Result, Session, explained
from headrace.stores.sql_store import SqlStore

_STILL_REFERENCED = (
    "Delete the referring rows first. DuckDB needs that to be committed, so load their table earlier and outside "
    "p.transaction(), or drop the foreign key."
)


class FileStatements(SqlStore):
    _done: list[str] | None = None
    """The statements of the open transaction."""

    @contextmanager
    def connect(self, write: bool) -> Iterator[None]:
        parts = filter(None, (self.connection.host, self.connection.schema))
        self._path = self.context.project / "/".join(parts)
        self._exists, self._write = write or self._path.exists(), write
        with ExitStack() as self._opened:
            if self._exists:
                self._session = self._opened.enter_context(
                    open_file(self._path, self.context.scratch(), self.context.timezone, write)
                )
            yield

    @cached_property
    def _session(self) -> Session:
        """Open an empty database in place of a file that does not exist yet."""
        return self._opened.enter_context(Session(timezone=self.context.timezone))

    @cached_property
    def _catalog(self) -> str:
        return str(self.fetch("SELECT current_database()")[0][0])

    @contextmanager
    def _errors(self) -> Iterator[None]:
        where = f'Connection "{self.connection.name}"'
        try:
            with self._session.own_errors():
                yield
        except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
            raise PipelineError(f"{where}: {explained(error)}", "Fix the name or the query.") from None
        except (duckdb.Error, OSError) as error:
            fix = _STILL_REFERENCED if "still referenced" in str(error) else "Fix the rows or the table."
            raise DataError(f"{where}: {sensitive(explained(error))}", fix) from None

    def _run(self, work: Callable[[], Result]) -> Result:
        """Call `work`. If it runs out of memory, which ends the transaction, replay the transaction with more."""
        undone: list[str] = []

        def attempt() -> Result:
            try:
                with self._errors():
                    for sql in undone:
                        self._session.one(sql)
                    return work()
            except OutOfMemoryError:
                if self._done:
                    with suppress(duckdb.Error):
                        self._session.db.execute("ROLLBACK")
                    undone[:] = self._done
                raise

        return self._session.with_enough_memory(attempt)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with super().transaction():
            self._done = ["BEGIN"]
            try:
                yield
            finally:
                self._done = None

    def execute(self, sql: str) -> int:
        if self._done:
            changed = self._run(lambda: self._session.one(sql))
            self._done.append(sql)
        else:  # A commit that fails may have taken effect, so it is never tried again.
            with self._errors():
                changed = self._session.one(sql)
        return changed[0] if changed else 0

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(lambda: self._session.db.execute(sql).fetchall())

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        def start() -> Iterator[pa.RecordBatch]:
            """Start the query and fetch its first rows. Most work that cannot spill comes before the first rows."""
            batches = self._session.batches(sql)
            return chain(list(islice(batches, 2)), batches)

        with self._errors():
            yield from self._run(start)

    def about(self) -> str:
        return f"DuckDB {duckdb.__version__}, {self._path}{'' if self._exists else ' (not made yet)'}"
