"""Reads from a DuckDB file and loads into it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

import duckdb
import pyarrow as pa
from pyarrow import types as is_

from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.load_step import VALID_TO
from headrace.model.names import find_name
from headrace.rows.rows import Rows
from headrace.rows.types import INSTANT, INTERVAL, JSON, MAX_DIGITS, has_leaf, is_zoned, map_leaves, type_name
from headrace.stores.base import TOO_LARGE, Capabilities
from headrace.stores.duckdb.checksum_cache import cached_checksum
from headrace.stores.duckdb.row_groups import in_row_groups
from headrace.stores.duckdb.statements import FileStatements
from headrace.stores.shapes import Column, Match, SchemaChange, Staged, Table, TableName

MOST_INDEXED_ROWS = 1_000_000
"""A key's index must fit in memory, at up to 200 bytes a row. A larger new table has its key in its comment."""
_KEY_NOTE = "Headrace key: "


class DuckDbStore(FileStatements):
    capabilities = Capabilities("DuckDB", "DuckDB itself", bulk_read="Arrow", bulk_write="Arrow")

    def __init__(self, connection: Connection, context: Context) -> None:
        super().__init__(connection, context)
        self._unindexed: set[TableName] = set()

    def table_name(self, text: str) -> TableName:
        return TableName.parse(text, "main")

    def qualified(self, name: TableName) -> str:
        # With the catalog, or a schema that is named like the file would be ambiguous.
        return f"{self.quote(self._catalog)}.{super().qualified(name)}"

    def _catalogued(self, name: TableName) -> str:
        return (
            f"database_name = current_database() AND lower(schema_name) = lower({self.literal(name.schema)}) "
            f"AND lower(table_name) = lower({self.literal(name.name)})"
        )

    def tables(self, schema: str) -> list[TableName]:
        where = f"database_name = current_database() AND lower(schema_name) = lower({self.literal(schema)})"
        return [
            TableName(*row)
            for row in self.fetch(f"SELECT schema_name, table_name FROM duckdb_tables() WHERE {where}")
        ]

    def describe(self, name: TableName) -> Table | None:
        self._unindexed.discard(name)
        if not self._exists:
            return None
        try:
            described = self._session.db.execute(f"DESCRIBE {self.qualified(name)}").fetchall()
        except duckdb.Error as error:
            # DuckDB takes a missing table that is named like a format, such as "json", for a file.
            if isinstance(error, duckdb.CatalogException) or not find_name(
                name.name, (t.name for t in self.tables(name.schema))
            ):
                return None
            raise
        with self._errors():
            types = self._session.schema(f"FROM {self.qualified(name)}").types
        columns = [
            Column(column, type_, nullable == "YES", native)
            for (column, native, nullable, *_), type_ in zip(described, types, strict=True)
        ]
        table = Table(name, tuple(columns), tuple(row[0] for row in described if row[3] == "PRI"))
        # The columns of a key are NOT NULL, so most tables without one are spared the question.
        if table.key or all(column.nullable for column in columns) or not (key := self._noted_key(table)):
            return table
        self._unindexed.add(name)
        return replace(table, key=key)

    def _noted_key(self, table: Table) -> tuple[str, ...]:
        found = self.fetch(f"SELECT comment FROM duckdb_tables() WHERE {self._catalogued(table.name)}")
        with suppress(ValueError):
            if found and (comment := found[0][0]) and comment.startswith(_KEY_NOTE):
                key = tuple(json.loads(f"[{comment.removeprefix(_KEY_NOTE)}]"))
                return key if all(name in table.names for name in key) else ()
        return ()

    def has_repeats(self, table: Table, key: Sequence[str]) -> bool:
        return super().has_repeats(replace(table, key=()) if table.name in self._unindexed else table, key)

    def replace_key(self, table: Table) -> tuple[str, ...]:
        """Use the key only where a foreign key would refuse the delete: writing all rows anew is faster."""
        referring = (
            "database_name = current_database() AND constraint_type = 'FOREIGN KEY' "
            f"AND lower(referenced_table) = lower({self.literal(table.name.name)}) "
            f"AND lower(schema_name) = lower({self.literal(table.name.schema)})"
        )
        return table.key if self.fetch(f"SELECT 1 FROM duckdb_constraints() WHERE {referring}") else ()

    def table_checksum(self, table: Table, limit: int) -> str:
        compute = partial(self._table_checksum, table, limit)
        return (
            compute()
            if self._write
            else cached_checksum(self._path, (table.name, limit), self.context, compute)
        )

    def _table_checksum(self, table: Table, limit: int) -> str:
        """Compute the checksum without a LIMIT, which would leave the work to one thread."""
        name = self.qualified(table.name)
        [(count,)] = self.fetch(f"SELECT count(*) FROM {name}")
        if count > limit:
            return TOO_LARGE
        [(total,)] = self.fetch(f"SELECT sum(hash(hash({self.listed(table.names, 't.')}))) FROM {name} AS t")
        return f"{count}:{total}"

    def differs(self, column: Column, old: str, new: str) -> str:
        # DuckDB holds a month equal to 30 days.
        if has_leaf(column.type, INTERVAL.equals):
            old, new = f"{old}::VARCHAR", f"{new}::VARCHAR"
        return super().differs(column, old, new)

    def storable(self, type_: pa.DataType) -> pa.DataType:
        if is_.is_null(type_):
            return pa.string()
        stored = map_leaves(type_, _storable_leaf)
        return JSON if _has_unnamed_fields(stored) else stored

    def native_type(self, column: Column, in_key: bool) -> str:
        return type_name(column.type)

    def create_schema(self, schema: str) -> None:
        if schema != "main":
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.quote(self._catalog)}.{self.quote(schema)}")

    def create_table(self, table: Table) -> None:
        if table.name not in self._unindexed:
            super().create_table(table)
            return
        super().create_table(replace(table, key=()))
        note = _KEY_NOTE + json.dumps(table.key, ensure_ascii=False)[1:-1]
        self.execute(f"COMMENT ON TABLE {self.qualified(table.name)} IS {self.literal(note)}")

    def alter(self, change: SchemaChange) -> None:
        changed = change.widened + change.retyped
        if not changed:
            super().alter(change)
            return
        # DuckDB changes no type in a table that has an index, and never that of a key.
        table, catalogued = change.table, self._catalogued(change.table.name)
        indexes = self.fetch(f"SELECT index_name, sql FROM duckdb_indexes() WHERE {catalogued}")
        for index, _ in indexes:
            self.execute(f"DROP INDEX {self.qualified(TableName(table.name.schema, index))}")
        if table.name not in self._unindexed and any(column.name in table.key for column in changed):
            self._rebuild(table)
        else:
            super().alter(change)
        for _, definition in indexes:
            self.execute(definition)

    def _rebuild(self, table: Table) -> None:
        rebuilt = replace(table, name=TableName(table.name.schema, "_headrace_rebuilt"))
        self.create_table(rebuilt)
        self.execute(f"INSERT INTO {self.qualified(rebuilt.name)} BY NAME FROM {self.qualified(table.name)}")
        self.execute(f"DROP TABLE {self.qualified(table.name)}")
        self.execute(f"ALTER TABLE {self.qualified(rebuilt.name)} RENAME TO {self.quote(table.name.name)}")

    @contextmanager
    def lock(self, ledgers: Mapping[TableName, TableName]) -> Iterator[None]:
        for ledger in ledgers.values():  # The open file is the lock.
            self.create_ledger(ledger)
        yield

    @contextmanager
    def stage(
        self, change: SchemaChange, rows: Rows, match: Match, compare: bool, number: int = 0
    ) -> Iterator[Staged]:
        name = f"_headrace_staged_{number}"
        self._session.show(name, rows if compare else in_row_groups(rows))
        # A comparison holds the rows of one side, and spilling them takes three times as long.
        if compare or not number:  # A later write of the commit must not lower the limit.
            self._session.memory.allow(2 if compare else 1)
        if change.create and change.table.key and rows.count > MOST_INDEXED_ROWS:
            self._unindexed.add(change.table.name)
        yield Staged(change.table, rows, name)

    def insert_missing(self, staged: Staged, match: Match, among_current: bool = False) -> int:
        """Find the missing keys, then insert their rows. DuckDB takes a stream for one row, and would buffer it all."""
        current = f" AND t.{VALID_TO} IS NULL" if among_current else ""
        present = f"SELECT 1 FROM {self.target(staged)} WHERE {self.paired(staged, match.key)}{current}"
        missing = (
            f"SELECT {self.listed(match.key, 's.')} FROM {staged.name} AS s WHERE NOT EXISTS ({present})"
        )
        same = " AND ".join(f"s.{name} IS NOT DISTINCT FROM m.{name}" for name in map(self.quote, match.key))
        return self.execute(f"{self.insert_select(staged)} SEMI JOIN ({missing}) AS m ON {same}")

    def close_versions(self, staged: Staged, match: Match, at: datetime) -> int:
        """Close versions in two joins on the key. One that also compares the values takes several times as long."""
        return self.close_versions_by_joins(staged, match, at)

    def merge(self, staged: Staged, match: Match) -> tuple[int, int]:
        if len(staged.rows.names) < len(staged.table.columns) or staged.table.name not in self._unindexed:
            return super().merge(staged, match)
        # An UPDATE holds whole columns in memory until it commits.
        pairs = f"{self.paired(staged, match.key)} AND {self.needs_update(staged, match)}"
        updated = self.execute(f"DELETE FROM {self.target(staged)} USING {staged.name} AS s WHERE {pairs}")
        return max(self.insert_missing(staged, match) - updated, 0), updated


def _storable_leaf(type_: pa.DataType) -> pa.DataType:
    if is_.is_duration(type_):
        return INTERVAL
    if is_.is_decimal256(type_):
        return pa.decimal128(MAX_DIGITS, min(type_.scale, MAX_DIGITS // 2))
    return INSTANT if is_zoned(type_) and type_.unit != "ns" else type_


def _has_unnamed_fields(type_: pa.DataType) -> bool:
    """Return whether the type has a struct with no fields, or with names that differ only in case."""
    if is_.is_struct(type_) and len({name.lower() for name in type_.names if name}) < max(
        type_.num_fields, 1
    ):
        return True
    return any(_has_unnamed_fields(type_.field(index).type) for index in range(type_.num_fields))
