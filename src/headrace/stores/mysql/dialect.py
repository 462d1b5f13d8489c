"""Writes names, values, comparisons and table definitions in MySQL's and MariaDB's SQL."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from headrace.model.digest import digest
from headrace.model.errors import DataError, HeadraceError, PipelineError
from headrace.model.names import find_name
from headrace.stores.base import LEDGER_TABLE
from headrace.stores.mysql import types
from headrace.stores.mysql.altering import alter_when_free
from headrace.stores.mysql.catalog import CatalogEntry, backticked, look_up
from headrace.stores.mysql.session import Session
from headrace.stores.mysql.types import Native
from headrace.stores.shapes import Column, Match, SchemaChange, Staged, Table, TableName
from headrace.stores.sql_store import SqlStore

_POOLED_SECONDS = 2
_INDEXED_CHARACTERS = 200


def _resumed(session: Session | None, write: bool) -> Session | None:
    if session:
        with suppress(HeadraceError):  # The server may have ended it.
            session.prepare_for(write)
            return session
        session.close()
    return None


class MySqlDialect(SqlStore):
    backslash_escapes = True

    @contextmanager
    def connect(self, write: bool) -> Iterator[None]:
        self._described: dict[TableName, CatalogEntry] = {}
        self._made: dict[TableName, int] = {}
        """The tables made here, and the rows put in each."""
        self._schemas = {self.connection.schema: self.connection.schema}
        # Logging in takes up to six round trips, so the run's next step may use this session too.
        key = digest(astuple(self.connection))
        self._session = _resumed(self.context.pool.take(key), write) or Session(self.connection, write)
        self._collation = types.EXACT_COLLATIONS[self._session.is_mariadb]
        with ExitStack() as ending:
            ending.callback(self._session.close)
            yield
            if self._session.is_reusable:
                self.context.pool.put(key, self._session, ending.pop_all().close, _POOLED_SECONDS)

    def execute(self, sql: str) -> int:
        return self._session.execute(sql)

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.fetch(sql)

    # The dialect

    def table_name(self, text: str) -> TableName:
        name = TableName.parse(text, self.connection.schema)
        if not name.schema:
            raise PipelineError(
                f"{self._session.where} names no database.", f'Add one to it, or write "database.{text}".'
            )
        return name._replace(schema=self._spelled(name.schema))

    def _spelled(self, schema: str) -> str:
        if schema not in self._schemas:
            names = [name for (name,) in self.fetch("SELECT schema_name FROM information_schema.schemata")]
            self._schemas[schema] = find_name(schema, names) or schema
        return self._schemas[schema]

    def qualified(self, name: TableName) -> str:
        return super().qualified(name._replace(schema=self._spelled(name.schema)))

    def quote(self, name: str) -> str:
        return backticked(name)

    def literal(self, value: object) -> str:
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC).replace(tzinfo=None)  # The session's zone.
        return super().literal(value)

    def differs(self, column: Column, old: str, new: str) -> str:
        if column.native and Native.parse(column.native).compares_loosely:
            old, new = f"CAST({old} AS BINARY)", f"CAST({new} AS BINARY)"
        return f"NOT ({old} <=> {new})"

    def paired(self, staged: Staged, names: Iterable[str]) -> str:
        # The first test can use an index, and the second keeps apart what the column's collation would merge.
        names = list(names)
        loose = [name for name in names if Native.parse(self._native(staged.table, name)).compares_loosely]
        return f"{super().paired(staged, names)} AND NOT {self.changed(staged, Match(), loose)}"

    def update_from(self, staged: Staged, columns: Sequence[str], condition: str) -> str:
        assignments = ", ".join(f"t.{name} = s.{name}" for name in map(self.quote, columns))
        return f"UPDATE {self.target(staged)} JOIN {staged.name} AS s SET {assignments} WHERE {condition}"

    def delete_from(self, staged: Staged, condition: str) -> str:
        if not self.connection.schema:  # An alias is looked for in the current database.
            self.execute(f"USE {self.quote(staged.table.name.schema)}")
        return f"DELETE t FROM {self.target(staged)} WHERE {condition}"

    # Tables

    def tables(self, schema: str) -> list[TableName]:
        schema = self._spelled(schema)
        where = f"table_schema = {self.literal(schema)} AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
        found = self.fetch(f"SELECT table_name FROM information_schema.tables WHERE {where}")
        return [TableName(schema, name) for (name,) in found]

    def describe(self, name: TableName) -> Table | None:
        if found := look_up(self._session, name._replace(schema=self._spelled(name.schema))):
            self._described[found.table.name] = found
        return found.table if found else None

    def storable(self, type_: pa.DataType) -> pa.DataType:
        return types.storable(type_)

    def native_type(self, column: Column, in_key: bool) -> str:
        alone = Table(TableName("", ""), (column,), (column.name,) * in_key)
        return types.declared(column, alone, self._collation)

    def _native(self, table: Table, name: str) -> str:
        return table[name].native or types.declared(table[name], table, self._collation)

    def definition(self, column: Column, table: Table) -> str:
        return super().definition(replace(column, native=self._native(table, column.name)), table)

    def create_table(self, table: Table) -> None:
        parts = [self.definition(column, table) for column in table.columns]
        parts += [f"PRIMARY KEY ({self.listed(table.key)})"] if table.key else []
        shared = "IF NOT EXISTS " * (table.name.name == LEDGER_TABLE)  # No lock covers the ledger.
        self.execute(
            f"CREATE TABLE {shared}{self.qualified(table.name)} ({', '.join(parts)}) "
            f"ENGINE = InnoDB ROW_FORMAT = DYNAMIC COLLATE = {self._collation}"
        )
        self._made[table.name] = 0

    def create_schema(self, schema: str) -> None:
        if schema != self.connection.schema:
            super().create_schema(self._spelled(schema))

    def alter(self, change: SchemaChange) -> None:
        table = change.table
        if change.create:
            super().alter(change)
        elif change:  # In one statement, the table is copied once at most, and changes wholly or not at all.
            parts = [f"MODIFY {self._redefined(column, table)}" for column in change.widened + change.retyped]
            parts += [f"ADD COLUMN {self.definition(column, table)}" for column in change.added]
            statement = f"ALTER TABLE {self.qualified(table.name)} {', '.join(parts)}"
            alter_when_free(self._session, table.name, statement)

    def _redefined(self, column: Column, table: Table) -> str:
        """Return a column's whole new definition, since MODIFY drops whatever is not repeated."""
        [(_, _, _, _, _, default, extra, _, comment)] = self.fetch(
            f"SHOW FULL COLUMNS FROM {self.qualified(table.name)} WHERE Field = {self.literal(column.name)}"
        )
        definition = self.definition(column, table)
        if extra not in ("", "auto_increment"):
            raise DataError(
                f'{table.name}: the column "{column.name}" must change its type, but it is "{extra}".',
                f"Change it yourself, to {definition}.",
            )
        default = "" if default is None else f" DEFAULT {self.literal(default)}"
        kept = comment and comment not in types.MARKS and " COMMENT " not in self._native(table, column.name)
        return f"{definition}{default} {extra}" + (f" COMMENT {self.literal(comment)}" if kept else "")

    def _temporary(self, beside: Table, purpose: str, definition: str) -> str:
        """Create a temporary table, in place of any that an earlier load left under its name, and return the name."""
        name = self.qualified(TableName(beside.name.schema, f"_headrace_{purpose}"))
        if name in self._session.temporaries:
            self.execute(f"DROP TEMPORARY TABLE IF EXISTS {name}")
        self._session.temporaries.add(name)
        self.execute(f"CREATE TEMPORARY TABLE {name} {definition}")
        return name

    def _staging(self, table: Table, purpose: str, names: Sequence[str], key: Sequence[str] = ()) -> str:
        parts = [f"{self.quote(name)} {self._native(table, name)} NULL" for name in names]
        indexed = []
        for name in key:
            native, most = Native.parse(self._native(table, name)), _INDEXED_CHARACTERS // len(key)
            long = native.kind.endswith(("text", "blob")) or (
                native.kind.endswith(("char", "binary")) and native.size > most
            )
            indexed.append(
                self.quote(name) + (f"({min(most, 63) if 'tiny' in native.kind else most})" if long else "")
            )
        parts += [f"KEY ({', '.join(indexed)})"] if key else []
        if self._session.is_mariadb:
            with suppress(HeadraceError):  # It is the quickest, but a server may allow only InnoDB.
                return self._temporary(table, purpose, f"({', '.join(parts)}) ENGINE = MyISAM")
        # Some servers require a primary key even of a temporary table.
        parts.append("_headrace_row BIGINT AUTO_INCREMENT PRIMARY KEY")
        return self._temporary(table, purpose, f"({', '.join(parts)}) ENGINE = InnoDB")
