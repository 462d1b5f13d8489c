"""Implements what PostgreSQL and Redshift do alike."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from headrace.model.errors import PipelineError
from headrace.model.names import find_name
from headrace.model.results import Counts
from headrace.stores.postgres.session import Session
from headrace.stores.shapes import LedgerRow, SchemaChange, TableName, Write
from headrace.stores.sql_store import SqlStore

_SCHEMAS = "SELECT nspname, current_schema() FROM pg_catalog.pg_namespace"


class WireStore(SqlStore):
    """Keeps a transaction always open, so one that began with `lock` goes on until the load commits."""

    longest_name: int
    session: Session
    has_several_writes = False
    _deferring = _schemas_are_fresh = False

    def learn_schemas(self) -> None:
        rows = self.fetch(_SCHEMAS)
        self.session.schemas, self.session.default_schema = [row[0] for row in rows], rows[0][1] or "public"
        self._schemas_are_fresh = True

    def spelled_schema(self, name: str) -> str:
        if name not in self.session.schemas and not self._schemas_are_fresh:
            self.learn_schemas()
        return find_name(name, self.session.schemas) or name

    def has_schema(self, name: str) -> bool:
        return self.spelled_schema(name) in self.session.schemas

    def table_name(self, text: str) -> TableName:
        return TableName.parse(text, self.session.default_schema)

    def qualified(self, name: TableName) -> str:
        return super().qualified(name._replace(schema=self.spelled_schema(name.schema)))

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Defer the statements in the block, which then go with the next one and cost no round trip."""
        before, self._deferring = self._deferring, True
        try:
            yield
        finally:
            self._deferring = before

    def execute(self, sql: str) -> int:
        if self._deferring:
            self.session.later(sql)
            return 0
        return max(self.session.run(sql).rowcount, 0)

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with self.session.errors():
            return self.session.run(sql).fetchall()

    def commit(self, writes: Sequence[Write]) -> list[Counts]:
        self.has_several_writes = len(writes) > 1
        return super().commit(writes)

    @contextmanager
    def writing(self, write: Write) -> Iterator[None]:
        with super().writing(write):
            yield
            if self.has_several_writes:  # A deferred statement would fail in another load's step.
                self.session.flush()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            yield
            self.session.commit()
        finally:
            self.session.rollback()

    def write_ledger(self, ledger: TableName, rows: Sequence[LedgerRow]) -> None:
        with self.deferred():
            super().write_ledger(ledger, rows)

    def refuse_long_names(self, change: SchemaChange) -> None:
        """Refuse new names that the server would cut short."""
        table = change.table
        for name in (
            [*table.name, *table.names] if change.create else [column.name for column in change.added]
        ):
            if len(name.encode()) > self.longest_name or not name or "\0" in name:
                raise PipelineError(
                    f'{table.name}: "{name}" cannot be a name in {self.capabilities.title}, where names have 1 to '
                    f"{self.longest_name} bytes.",
                    "Rename it.",
                )
