"""Writes a load's statements in GoogleSQL. They run later as one script, so their changes are counted first."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from pyarrow import types as is_

from headrace.model.load_step import VALID_TO
from headrace.model.results import Counts
from headrace.model.sql_tokens import tokens
from headrace.rows.types import INTERVAL, JSON
from headrace.stores.bigquery.commits import Statement
from headrace.stores.bigquery.names import identifier, text_literal
from headrace.stores.bigquery.service import Service
from headrace.stores.declared_keys import REPEATED, may_repeat
from headrace.stores.shapes import Column, LedgerRow, Match, Region, Staged, Table, TableName, Write
from headrace.stores.sql_store import SqlStore


@dataclass
class Script:
    """Collects what the open transaction will send as one script."""

    statements: list[Statement] = field(default_factory=list)
    entries: dict[TableName, list[LedgerRow]] = field(default_factory=dict)
    """By ledger."""
    deleted: dict[TableName, str] = field(default_factory=dict)
    """The condition for the rows that it deletes from each table, if staged rows could be paired with them."""
    rows_gained: Counter[TableName] = field(default_factory=Counter)
    from_staged: bool = False


class Writes(SqlStore):
    backslash_escapes = True
    service: Service
    _script: Script | None = None

    @abstractmethod
    def described_rows(self, table: Table) -> int:
        """Return how many rows the table had when it was described."""

    # The dialect

    def quote(self, name: str) -> str:
        return identifier(name)

    def literal(self, value: object) -> str:
        if isinstance(value, datetime):
            return f"{'TIMESTAMP' if value.tzinfo else 'DATETIME'} '{value.isoformat(' ')}'"
        if isinstance(value, Decimal):
            return f"BIGNUMERIC '{value:f}'"
        return text_literal(value) if isinstance(value, str) else super().literal(value)

    def differs(self, column: Column, old: str, new: str) -> str:
        if column.native == "GEOGRAPHY":
            return super().differs(column, f"ST_ASBINARY({old})", f"ST_ASBINARY({new})")
        if is_.is_nested(column.type) or column.type in (JSON, INTERVAL):
            return f"(({old} IS NULL) != ({new} IS NULL) OR TO_JSON_STRING({old}) != TO_JSON_STRING({new}))"
        return super().differs(column, _exact(column, old), _exact(column, new))

    def paired(self, staged: Staged, names: Iterable[str]) -> str:
        return " AND ".join(
            " = ".join(_exact(staged.table[name], f"{row}.{self.quote(name)}") for row in "ts")
            for name in names
        )

    # The table as it will be

    def _rows(self, table: Table) -> int:
        return self.described_rows(table) + (self._script.rows_gained[table.name] if self._script else 0)

    def table_checksum(self, table: Table, limit: int) -> str:
        return str(self._rows(table))  # A checksum would be billed.

    def count(self, table: Table) -> int:
        return self._rows(table)

    def has_values(self, table: Table, column: str | None = None) -> bool:
        if column is None:
            return self._rows(table) > 0
        return super().has_values(table, column)

    # Writing

    @contextmanager
    def collecting(self) -> Iterator[Script]:
        self._script = Script()
        try:
            yield self._script
        finally:
            self._script = None

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        # Outside a transaction it may hold a user's SQL, which must stay as it is.
        return self.service.fetch(_with_own_aliases(sql) if self._script else sql)

    def execute(self, sql: str, table: TableName | None = None) -> int:
        """Add a statement to the script, without running it yet."""
        assert self._script, "BigQuery is written to in a transaction only."
        self._script.statements.append(Statement(_with_own_aliases(sql), table))
        return 0

    def add_rows(self, write: Write, staged: Staged, deleted: int) -> Counts:
        """Add the rows, and make the script fail if the table then has its declared key twice."""
        counts, table = super().add_rows(write, staged, deleted), staged.table
        if (counts.inserted or counts.updated or deleted) and may_repeat(table, write.rows, write.match):
            grouped = f"{self.qualified(table.name)} GROUP BY {self.listed(table.key)} HAVING COUNT(*) > 1"
            error = f"ERROR({text_literal(f'{table.name} {REPEATED}')})"
            self.execute(f"SELECT IF(COUNT(*) = 0, TRUE, {error}) FROM (SELECT 1 FROM {grouped})", table.name)
        return counts

    def write_ledger(self, ledger: TableName, rows: Sequence[LedgerRow]) -> None:
        assert self._script
        self._script.entries.setdefault(ledger, []).extend(rows)

    def _plan(self, staged: Staged, sql: str, count: int, gained: int) -> int:
        assert self._script
        self._script.from_staged = True
        self._script.rows_gained[staged.table.name] += gained
        if count:
            self.execute(sql, staged.table.name)
        return count

    def _count(self, source: str, condition: str) -> int:
        return int(self.fetch(f"SELECT COUNT(*) FROM {source} WHERE {condition}")[0][0])

    def _remaining(self, staged: Staged) -> str:
        """Return SQL for the target as `t`, less the rows that the script will have deleted."""
        assert self._script
        if not (deleted := self._script.deleted.get(staged.table.name)):
            return self.target(staged)
        return f"(SELECT t.* FROM {self.target(staged)} WHERE ({deleted}) IS NOT TRUE) AS t"

    def insert(self, staged: Staged) -> int:
        return self._plan(staged, self.insert_select(staged), staged.rows.count, staged.rows.count)

    def delete(self, staged: Staged, region: Region, match: Match) -> int:
        count = super().delete(staged, region, match)
        if match.key and self._script:
            self._script.deleted[staged.table.name] = ""
        return count

    def delete_where(self, staged: Staged, condition: str) -> int:
        count = (
            self.described_rows(staged.table)
            if condition == "TRUE"
            else self._count(self.target(staged), condition)
        )
        assert self._script
        self._script.deleted[staged.table.name] = condition if count else ""
        return self._plan(staged, self.delete_from(staged, condition), count, -count)

    def update_from(self, staged: Staged, columns: Sequence[str], condition: str) -> str:
        assignments = ", ".join(f"t.{name} = s.{name}" for name in map(self.quote, columns))
        return f"UPDATE {self.target(staged)} SET {assignments} FROM {staged.name} AS s WHERE {condition}"

    def merge(self, staged: Staged, match: Match) -> tuple[int, int]:
        paired, stale = self.paired(staged, match.key), self.needs_update(staged, match)
        key = f"t.{self.quote(match.key[0])}"
        [(inserted, updated)] = self.fetch(
            f"SELECT COUNT(*) - COUNT({key}), COUNT(IF({stale}, {key}, NULL)) "
            f"FROM {staged.name} AS s LEFT JOIN {self._remaining(staged)} ON {paired}"
        )
        # Apart, each runs only if it has work, and the insert is billed for the target's key alone.
        self._plan(
            staged,
            self.update_from(staged, self.value_columns(staged, match), f"{paired} AND {stale}"),
            updated,
            0,
        )
        self._plan(
            staged,
            f"{self.insert_select(staged)} WHERE {_lacks(self.target(staged), paired)}",
            inserted,
            inserted,
        )
        return inserted, updated

    def _same_version(self, staged: Staged, match: Match) -> str:
        values = self.versioned_columns(staged, match)
        return f"{self.paired(staged, match.key)} AND NOT {self.changed(staged, match, values)}"

    def close_versions(self, staged: Staged, match: Match, at: datetime) -> int:
        kept = f"SELECT 1 FROM {staged.name} AS s WHERE {self._same_version(staged, match)}"
        ended = f"t.{VALID_TO} IS NULL AND NOT EXISTS ({kept})"
        moment = at.replace(tzinfo=None) if staged.table.column(VALID_TO).native == "DATETIME" else at  # type: ignore[union-attr]
        sql = f"UPDATE {self.target(staged)} SET {VALID_TO} = {self.literal(moment)} WHERE {ended}"
        return self._plan(staged, sql, self._count(self.target(staged), ended), 0)

    def insert_missing(self, staged: Staged, match: Match, among_current: bool = False) -> int:
        # The versions that differ are not closed yet when this is counted.
        present = self.paired(staged, match.key)
        if among_current:
            present = f"{self._same_version(staged, match)} AND t.{VALID_TO} IS NULL"
        count = self._count(f"{staged.name} AS s", _lacks(self._remaining(staged), present))
        return self._plan(
            staged, f"{self.insert_select(staged)} WHERE {_lacks(self.target(staged), present)}", count, count
        )


def _with_own_aliases(sql: str) -> str:
    """Rename the aliases t and s, which a column of the same name would hide inside a subquery."""
    parts = tokens(sql, backslash_escapes=True)
    return "".join(f"_headrace_{part.word}" if part.word in ("t", "s") else part.text for part in parts)


def _lacks(target: str, condition: str) -> str:
    return f"NOT EXISTS (SELECT 1 FROM {target} WHERE {condition})"


def _exact(column: Column, value: str) -> str:
    return (
        f"CAST({value} AS BYTES)"
        if column.native.startswith("STRING") and "COLLATE" in column.native
        else value
    )
