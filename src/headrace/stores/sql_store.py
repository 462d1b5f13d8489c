"""Implements a store's calls in standard SQL. A database overrides only where it differs."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from functools import cached_property
from typing import Any

import pyarrow as pa

from headrace.model.errors import HeadraceError
from headrace.model.load_step import VALID_FROM, VALID_TO
from headrace.model.sql_tokens import standard_literal
from headrace.rows.types import quoted
from headrace.stores.base import TOO_LARGE, Store
from headrace.stores.shapes import (
    FLOAT_NOISE,
    Column,
    LedgerRow,
    Match,
    Region,
    SchemaChange,
    Selection,
    Staged,
    Table,
    TableName,
)

_LEDGER_ROWS_A_STATEMENT = 10
_LEDGER_COLUMNS = tuple(
    Column(name, pa.int32() if name in ("part", "format") else pa.string(), nullable=False)
    for name in LedgerRow._fields
)


class SqlStore(Store):
    """Loads through SQL. In the statements below, `t` is the target and `s` the staged rows."""

    @abstractmethod
    def execute(self, sql: str) -> int:
        """Run one statement, and return how many rows it changed."""

    @abstractmethod
    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a query with a small result, and return its rows."""

    @abstractmethod
    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Run a query through the bulk path, and yield its rows."""

    @abstractmethod
    def native_type(self, column: Column, in_key: bool) -> str:
        """Return the type to declare for a column whose type is `storable`."""

    # The dialect

    def quote(self, name: str) -> str:
        return quoted(name)

    def qualified(self, name: TableName) -> str:
        return ".".join(map(self.quote, name))

    def listed(self, names: Iterable[str], alias: str = "") -> str:
        return ", ".join(alias + self.quote(name) for name in names)

    def literal(self, value: object) -> str:
        return standard_literal(value, self.backslash_escapes)

    def differs(self, column: Column, old: str, new: str) -> str:
        """Return SQL that is true when two values are not exactly the same, and is never NULL."""
        return f"{old} IS DISTINCT FROM {new}"

    def update_from(self, staged: Staged, columns: Sequence[str], condition: str) -> str:
        assignments = ", ".join(f"{self.quote(name)} = s.{self.quote(name)}" for name in columns)
        return f"UPDATE {self.target(staged)} SET {assignments} FROM {staged.name} AS s WHERE {condition}"

    def delete_from(self, staged: Staged, condition: str) -> str:
        return f"DELETE FROM {self.target(staged)} WHERE {condition}"

    def target(self, staged: Staged) -> str:
        return f"{self.qualified(staged.table.name)} AS t"

    # Tables

    def definition(self, column: Column, table: Table) -> str:
        native = column.native or self.native_type(column, column.name in table.key)
        return f"{self.quote(column.name)} {native}{'' if column.nullable else ' NOT NULL'}"

    def create_table(self, table: Table) -> None:
        parts = [self.definition(column, table) for column in table.columns]
        if table.key:
            parts.append(f"PRIMARY KEY ({self.listed(table.key)})")
        self.execute(f"CREATE TABLE {self.qualified(table.name)} ({', '.join(parts)})")

    def create_schema(self, schema: str) -> None:
        # Asked first: IF NOT EXISTS needs the right to create even when there is nothing to do.
        if not self.fetch(
            f"SELECT 1 FROM information_schema.schemata WHERE schema_name = {self.literal(schema)}"
        ):
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.quote(schema)}")

    def change_type(self, table: Table, column: Column, only_nulls: bool) -> None:
        name, native = self.quote(column.name), self.native_type(column, column.name in table.key)
        using = f"CAST({'NULL' if only_nulls else name} AS {native})"
        self.execute(
            f"ALTER TABLE {self.qualified(table.name)} ALTER COLUMN {name} TYPE {native} USING {using}"
        )

    def alter(self, change: SchemaChange) -> None:
        table = change.table
        if change.create:
            self.create_schema(table.name.schema)
            self.create_table(table)
        for column in change.widened + change.retyped:
            self.change_type(table, column, only_nulls=column in change.retyped)
        for column in change.added:
            self.execute(
                f"ALTER TABLE {self.qualified(table.name)} ADD COLUMN {self.definition(column, table)}"
            )

    # Reading

    def select(self, selection: Selection) -> str:
        if selection.query and not selection.columns and not selection.where:
            return selection.query
        source = (
            self.qualified(selection.table) if selection.table else f"({selection.query}) AS headrace_query"
        )
        where = f" WHERE {selection.where}" if selection.where else ""
        return f"SELECT {self.listed(selection.columns) or '*'} FROM {source}{where}"

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        return self.stream(self.select(selection))

    def snapshot(self) -> AbstractContextManager[object]:
        return self.transaction()

    def row_checksum(self, table: Table) -> str:
        """Return an expression over the row `t` whose sum shows a changed row. By default only counts are compared."""
        return "0"

    def table_checksum(self, table: Table, limit: int) -> str:
        some = (
            f"SELECT {self.row_checksum(table)} AS c FROM {self.qualified(table.name)} AS t LIMIT {limit + 1}"
        )
        [(count, total)] = self.fetch(f"SELECT count(*), sum(c) FROM ({some}) AS q")
        return TOO_LARGE if count > limit else f"{count}:{total}"

    def count(self, table: Table) -> int:
        return int(self.fetch(f"SELECT count(*) FROM {self.qualified(table.name)}")[0][0])

    def has_values(self, table: Table, column: str | None = None) -> bool:
        where = f" WHERE {self.quote(column)} IS NOT NULL" if column else ""
        return bool(self.fetch(f"SELECT 1 FROM {self.qualified(table.name)}{where} LIMIT 1"))

    def has_repeats(self, table: Table, key: Sequence[str]) -> bool:
        if self.capabilities.enforces_keys and table.key and set(table.key) <= set(key):
            return False
        grouped = f"{self.qualified(table.name)} GROUP BY {self.listed(key)}"
        return bool(self.fetch(f"SELECT 1 FROM {grouped} HAVING count(*) > 1 LIMIT 1"))

    # Writing

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
        except BaseException:
            with suppress(HeadraceError):  # A failed rollback must not hide the first error.
                self.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

    def paired(self, staged: Staged, names: Iterable[str]) -> str:
        return " AND ".join(f"t.{self.quote(name)} = s.{self.quote(name)}" for name in names)

    def changed(self, staged: Staged, match: Match, names: Iterable[str]) -> str:
        """Return SQL that is true when the paired rows differ in any of these columns."""
        tests = []
        for name in names:
            old, new = f"t.{self.quote(name)}", f"s.{self.quote(name)}"
            test = self.differs(staged.table[name], old, new)
            if name in match.approximate:
                # Strictly less, so that NaN and infinity are never near anything.
                near = f"abs({old} - {new}) < {FLOAT_NOISE} * least(abs({old}), abs({new}))"
                test = f"{test} AND NOT coalesce({near}, FALSE)"
            tests.append(f"({test})")
        return f"({' OR '.join(tests) or 'FALSE'})"

    def needs_update(self, staged: Staged, match: Match) -> str:
        condition = self.changed(staged, match, self.value_columns(staged, match))
        if match.latest:
            old, new = f"t.{self.quote(match.latest)}", f"s.{self.quote(match.latest)}"
            condition += f" AND ({old} IS NULL OR {old} <= {new})"
        return condition

    def value_columns(self, staged: Staged, match: Match) -> list[str]:
        return [name for name in staged.rows.names if name not in match.key]

    def versioned_columns(self, staged: Staged, match: Match) -> list[str]:
        """Return the columns in which a change makes a new version."""
        values = self.value_columns(staged, match)
        return [name for name in values if name.lower() not in (VALID_FROM, VALID_TO)]

    def insert_select(self, staged: Staged) -> str:
        names = staged.rows.names
        return (
            f"INSERT INTO {self.qualified(staged.table.name)} ({self.listed(names)}) "
            f"SELECT {self.listed(names, 's.')} FROM {staged.name} AS s"
        )

    def insert(self, staged: Staged) -> int:
        return self.execute(self.insert_select(staged))

    def insert_missing(self, staged: Staged, match: Match, among_current: bool = False) -> int:
        current = f" AND t.{self.quote(_spelled(staged, VALID_TO))} IS NULL" if among_current else ""
        present = f"SELECT 1 FROM {self.target(staged)} WHERE {self.paired(staged, match.key)}{current}"
        return self.execute(f"{self.insert_select(staged)} WHERE NOT EXISTS ({present})")

    def merge(self, staged: Staged, match: Match) -> tuple[int, int]:
        updated = 0
        if columns := self.value_columns(staged, match):
            condition = f"{self.paired(staged, match.key)} AND {self.needs_update(staged, match)}"
            updated = self.execute(self.update_from(staged, columns, condition))
        return self.insert_missing(staged, match), updated

    def is_staged(self, staged: Staged, names: Sequence[str]) -> str:
        """Return SQL that is true when some staged row equals the row `t` in these columns."""
        return f"EXISTS (SELECT 1 FROM {staged.name} AS s WHERE {self.paired(staged, names)})"

    def in_scope(self, staged: Staged, names: Sequence[str]) -> str:
        return self.is_staged(staged, names)

    def in_region(self, staged: Staged, region: Region) -> list[str]:
        conditions = []
        if region.window:
            column, start, end = region.window
            name = f"t.{self.quote(column)}"
            conditions.append(f"{name} >= {self.literal(start)} AND {name} < {self.literal(end)}")
        if region.scope:
            conditions.append(self.in_scope(staged, region.scope))
        return conditions

    def has_keys_outside(self, staged: Staged, region: Region, match: Match) -> bool:
        inside = " AND ".join(self.in_region(staged, region))
        paired = f"{self.target(staged)} JOIN {staged.name} AS s ON {self.paired(staged, match.key)}"
        return bool(self.fetch(f"SELECT 1 FROM {paired} WHERE NOT coalesce({inside}, FALSE) LIMIT 1"))

    def removed(self, staged: Staged, region: Region, match: Match) -> str:
        """Return the condition for the rows `t` that a `replace` deletes."""
        conditions = self.in_region(staged, region)
        if match.key:
            conditions.append(f"NOT {self.is_staged(staged, match.key)}")
        return " AND ".join(conditions) or "TRUE"

    def delete(self, staged: Staged, region: Region, match: Match) -> int:
        return self.delete_where(staged, self.removed(staged, region, match))

    def delete_where(self, staged: Staged, condition: str) -> int:
        return self.execute(self.delete_from(staged, condition))

    def close_versions(self, staged: Staged, match: Match, at: datetime) -> int:
        values = self.versioned_columns(staged, match)
        same = f"{self.paired(staged, match.key)} AND NOT {self.changed(staged, match, values)}"
        valid_to = self.quote(_spelled(staged, VALID_TO))
        return self.execute(
            f"UPDATE {self.target(staged)} SET {valid_to} = {self.literal(at)} WHERE t.{valid_to} IS NULL "
            f"AND NOT EXISTS (SELECT 1 FROM {staged.name} AS s WHERE {same})"
        )

    def close_versions_by_joins(self, staged: Staged, match: Match, at: datetime) -> int:
        """Close versions in two joins on the key alone, for planners that do badly with values in a subquery."""
        valid_to = self.quote(_spelled(staged, VALID_TO))
        close, current = (
            f"UPDATE {self.target(staged)} SET {valid_to} = {self.literal(at)}",
            f"t.{valid_to} IS NULL",
        )
        gone = self.execute(f"{close} WHERE {current} AND NOT {self.is_staged(staged, match.key)}")
        if not (values := self.versioned_columns(staged, match)):
            return gone
        changed = f"{self.paired(staged, match.key)} AND {self.changed(staged, match, values)}"
        return gone + self.execute(f"{close} FROM {staged.name} AS s WHERE {current} AND {changed}")

    # The ledger

    @cached_property
    def ledgers(self) -> set[TableName]:
        """Return the ledgers that were seen to exist. Once made, a ledger stays."""
        return set()

    def _has_ledger(self, ledger: TableName) -> bool:
        if ledger not in self.ledgers and self.describe(ledger):
            self.ledgers.add(ledger)
        return ledger in self.ledgers

    def create_ledger(self, ledger: TableName) -> None:
        """Create the ledger if it is missing. `lock` calls this once no other load can be doing the same."""
        if not self._has_ledger(ledger):
            self.alter(SchemaChange(Table(ledger, _LEDGER_COLUMNS, key=("id", "part")), create=True))

    def with_ids(self, ids: Iterable[str]) -> str:
        return f"{self.quote('id')} IN ({', '.join(map(self.literal, sorted(set(ids))))})"

    def read_ledger(self, ledger: TableName, ids: Sequence[str]) -> list[LedgerRow]:
        if not self._has_ledger(ledger):
            return []
        query = f"SELECT {self.listed(LedgerRow._fields)} FROM {self.qualified(ledger)} WHERE {self.with_ids(ids)}"
        return [LedgerRow(*row) for row in self.fetch(query)]

    def write_ledger(self, ledger: TableName, rows: Sequence[LedgerRow]) -> None:
        name = self.qualified(ledger)
        self.execute(f"DELETE FROM {name} WHERE {self.with_ids(row.id for row in rows)}")
        for start in range(0, len(rows), _LEDGER_ROWS_A_STATEMENT):
            some = rows[start : start + _LEDGER_ROWS_A_STATEMENT]
            values = ", ".join(f"({', '.join(map(self.literal, row))})" for row in some)
            self.execute(f"INSERT INTO {name} ({self.listed(LedgerRow._fields)}) VALUES {values}")


def _spelled(staged: Staged, name: str) -> str:
    return next(found for found in staged.rows.names if found.lower() == name)
