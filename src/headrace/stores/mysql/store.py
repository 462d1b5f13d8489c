"""Reads from MySQL or MariaDB and loads into it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache

import pyarrow as pa

from headrace.model.digest import digest
from headrace.model.errors import DataError, HeadraceError, PipelineError, TransientError
from headrace.model.load_step import VALID_TO
from headrace.rows.rows import Rows
from headrace.stores.base import TOO_LARGE, Capabilities, blaming, in_lock_order
from headrace.stores.foreign_keys import ForeignKeyStore
from headrace.stores.mysql import bulk_in, constraints, ordering
from headrace.stores.mysql.altering import execute_if_free
from headrace.stores.mysql.bulk_out import read_query
from headrace.stores.mysql.dialect import MySqlDialect
from headrace.stores.mysql.errors import NO_SUCH_TABLE
from headrace.stores.mysql.limits import checked
from headrace.stores.shapes import (
    Column,
    ForeignKey,
    LedgerRow,
    Match,
    SchemaChange,
    Selection,
    Staged,
    Table,
    TableName,
)

_LOCK_SECONDS = 3600
_ROWS_CHECKSUMMED = 50_000
_LEAST_ROWS_PREFILTERED = 10_000


@dataclass(frozen=True)
class _Compared(Staged):
    """Adds to staged rows the temporary tables for comparing them with the target's."""

    digests: str = ""
    changed_rows: str | None = None


class MySqlStore(MySqlDialect, ForeignKeyStore):
    capabilities = Capabilities(
        "MySQL",
        "MySQL 8.4 and MariaDB 10.11",
        bulk_read="binary rows, decoded by column",
        bulk_write="LOAD DATA LOCAL, or batched INSERT",
        transactional_ddl=False,
    )

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        @cache
        def described(name: TableName) -> Table | None:
            return self._described[name].table if name in self._described else self.describe(name)

        return read_query(self._session, sql, described)

    def about(self) -> str:
        return f"{'MariaDB' if self._session.is_mariadb else 'MySQL'} {self._session.version.split('-')[0]}"

    # Reading

    def select(self, selection: Selection) -> str:
        seen = self._described.get(selection.table) if selection.table else None
        if seen and seen.has_invisible and not selection.columns:  # `*` would leave such columns out.
            selection = replace(selection, columns=tuple(seen.table.names))
        return super().select(selection)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        yield
        self.execute("ROLLBACK")

    def _exact_text(self, column: Column, alias: str) -> str:
        value = alias + self.quote(column.name)
        return f"{value} + 0e0" if column.type == pa.float32() else value  # A FLOAT's text has six digits.

    def table_checksum(self, table: Table, limit: int) -> str:
        # A checksum costs a third of what loading the row does, so past the first rows they are only counted.
        name = self.qualified(table.name)
        values = ", ".join(f"IFNULL(CRC32({self._exact_text(column, '')}), -1)" for column in table.columns)
        first = f"SELECT CRC32(CONCAT_WS(',', {values})) AS c FROM {name} LIMIT {_ROWS_CHECKSUMMED}"
        [(count, total)] = self.fetch(f"SELECT count(*), sum(c) FROM ({first}) AS q")
        if count == _ROWS_CHECKSUMMED:
            count = self._made.get(table.name) or self._count(table.name, limit)
        return TOO_LARGE if count > limit else f"{count}:{total}"

    def _count(self, name: TableName, limit: int) -> int:
        """Count the rows, or return any number past the limit. The server's estimate only picks the cheaper way."""
        seems_large = name in self._described and self._described[name].estimated_rows > limit
        if seems_large and self.fetch(f"SELECT 1 FROM {self.qualified(name)} LIMIT 1 OFFSET {limit}"):
            return limit + 1
        return int(self.fetch(f"SELECT count(*) FROM {self.qualified(name)}")[0][0])

    # Constraints

    def foreign_keys(self, table: Table) -> list[ForeignKey]:
        return constraints.foreign_keys(self._session, table.name)

    def has_unique_index(self, table: Table) -> bool:
        return constraints.has_unique_index(self._session, table.name)

    def cascades(self, staged: Staged, removed: str) -> list[ForeignKey]:
        # MariaDB opens every table of the server to find them. Only an indexed column can be referred to.
        may_cascade = self._described[staged.table.name].indexes and self.fetch(
            f"SELECT 1 FROM {self.target(staged)} WHERE {removed} LIMIT 1"
        )
        return super().cascades(staged, removed) if may_cascade else []

    # Loading

    @contextmanager
    def lock(self, ledgers: Mapping[TableName, TableName]) -> Iterator[None]:
        with ExitStack() as locks:
            for name in in_lock_order(ledgers):
                with blaming(name):
                    locks.enter_context(self._lock_table(name, ledgers[name]))
            yield

    @contextmanager
    def _lock_table(self, name: TableName, ledger: TableName) -> Iterator[None]:
        lock = self.literal(f"headrace {digest(str(name).lower())}")
        if self.fetch(f"SELECT GET_LOCK({lock}, {_LOCK_SECONDS})") != [(1,)]:
            raise TransientError(
                f"Another run has been loading {name} for an hour.", "Run again when it ends."
            )
        try:
            if not self._session.fetch(
                f"SELECT count(*) FROM {self.qualified(ledger)} WHERE 0", NO_SUCH_TABLE
            ):
                self.create_ledger(ledger)
            yield
        finally:
            with suppress(HeadraceError):
                self.execute(f"DO RELEASE_LOCK({lock})")

    def read_ledger(self, ledger: TableName, ids: Sequence[str]) -> list[LedgerRow]:
        query = f"SELECT {self.listed(LedgerRow._fields)} FROM {self.qualified(ledger)} WHERE {self.with_ids(ids)}"
        return [LedgerRow(*row) for row in self._session.fetch(query, NO_SUCH_TABLE)]

    @contextmanager
    def stage(
        self, change: SchemaChange, rows: Rows, match: Match, compare: bool, number: int = 0
    ) -> Iterator[Staged]:
        table = change.table
        if not change.create:
            self._refuse_without_transactions(table.name)
        # A change of columns cannot be rolled back, so every value is tried before it is made.
        direct = change.create or (not change and self._described[table.name].takes_rows_of(rows.names))
        if compare or not direct:
            name = self._staging(table, f"staged_{number}", rows.names, match.key)
            self._send(Staged(table, rows), name)
            staged = Staged(table, rows, name)
            yield self._with_work_tables(staged, match, number) if compare else staged
            return
        try:
            yield Staged(table, rows)
        except HeadraceError:
            with suppress(HeadraceError):
                if table.name in self._made and not self.has_values(table):
                    execute_if_free(self._session, f"DROP TABLE {self.qualified(table.name)}")
            raise

    def _with_work_tables(self, staged: Staged, match: Match, number: int) -> _Compared:
        """Make what a comparison may need now: with GTIDs and statement logging, a transaction cannot."""
        table, rows = staged.table, staged.rows
        digests = self._temporary(table, f"digests_{number}", "(d BINARY(32) PRIMARY KEY) ENGINE = InnoDB")
        seen = self._described.get(table.name)  # A plan also stages for a table that is yet to be made.
        prefilters = (
            match.key and rows.count >= _LEAST_ROWS_PREFILTERED and seen and seen.has_index_on(match.key)
        )
        changed_rows = self._staging(table, f"changed_{number}", rows.names) if prefilters else None
        return _Compared(table, rows, staged.name, digests, changed_rows)

    def _refuse_without_transactions(self, name: TableName) -> None:
        engine = self._described[name].engine
        if not engine:
            raise PipelineError(f"{name} is a view.", "Load into a table.")
        able = f"engine = {self.literal(engine)} AND transactions = 'YES'"
        if engine != "InnoDB" and not self.fetch(f"SELECT 1 FROM information_schema.engines WHERE {able}"):
            raise PipelineError(
                f"{name} uses {engine}, which has no transactions, so a failed load could leave it half written.",
                f"Run: ALTER TABLE {self.qualified(name)} ENGINE = InnoDB",
            )

    def _send(self, staged: Staged, into: str) -> int:
        table, rows = staged.table, staged.rows
        natives = {name: self._native(table, name) for name in rows.names}

        def normalised() -> Iterator[pa.RecordBatch]:
            return map(bulk_in.normalised, checked(rows, table.name, natives, self._session))

        key = [name for name in table.key if name in rows.names]
        sorts = ordering.is_worth_sorting(rows, key)
        batches = ordering.in_order(normalised, key, self.context.scratch) if sorts else normalised()
        count = None
        if self.connection.flag("local_infile", default=True):
            count = bulk_in.load_data(self._session, into, natives, batches)
        if count is None:
            count = bulk_in.insert_values(self._session, into, natives, batches)
        if count != rows.count:
            raise DataError(
                f"{table.name} took {count:,} of {rows.count:,} rows.", "Check its keys and triggers."
            )
        return count

    def insert(self, staged: Staged) -> int:
        name = staged.table.name
        count = super().insert(staged) if staged.name else self._send(staged, self.qualified(name))
        if name in self._made:
            self._made[name] += count
        return count

    def _digest(self, table: Table, names: Sequence[str], alias: str) -> str:
        texts = (f"HEX(CAST({self._exact_text(table[name], alias)} AS BINARY))" for name in names)
        return f"UNHEX(SHA2(CONCAT({', 0x2C, '.join(texts)}), 256))"

    def has_repeats(self, table: Table, key: Sequence[str]) -> bool:
        if table.key and set(table.key) <= set(key):
            return False
        # GROUP BY on the columns themselves would go by their collation.
        grouped = f"{self.qualified(table.name)} GROUP BY {self._digest(table, key, '')}"
        return bool(self.fetch(f"SELECT 1 FROM {grouped} HAVING count(*) > 1 LIMIT 1"))

    def _among(self, staged: Staged, names: Sequence[str], alias: str, source: str) -> str:
        """Return SQL for whether the row `alias` has the values of some row `o` of `source`, using a new index."""
        assert isinstance(staged, _Compared)
        rows = f"SELECT DISTINCT {self._digest(staged.table, names, 'o.')} AS d FROM {source} HAVING d IS NOT NULL"
        self.execute(f"DELETE FROM {staged.digests}")
        self.execute(f"INSERT INTO {staged.digests} {rows}")
        return f"EXISTS (SELECT 1 FROM {staged.digests} AS o WHERE o.d = {self._digest(staged.table, names, alias)})"

    def in_scope(self, staged: Staged, names: Sequence[str]) -> str:
        # MySQL cannot name a temporary table twice in one statement.
        return self._among(staged, names, "t.", f"{staged.name} AS o")

    def insert_missing(self, staged: Staged, match: Match, among_current: bool = False) -> int:
        if self._described[staged.table.name].has_index_on(match.key):
            return super().insert_missing(staged, match, among_current)
        # With no index on the key, MariaDB would scan the target once for each row.
        source = f"{self.qualified(staged.table.name)} AS o" + f" WHERE o.{VALID_TO} IS NULL" * among_current
        return self.execute(
            f"{self.insert_select(staged)} WHERE NOT {self._among(staged, match.key, 's.', source)}"
        )

    def merge(self, staged: Staged, match: Match) -> tuple[int, int]:
        """Merge the rows. UPDATE and INSERT each look up every one, so many are first cut down to those that differ."""
        assert isinstance(staged, _Compared)
        if name := staged.changed_rows:
            names = staged.rows.names
            most = staged.rows.count // 2  # With more, it saves less than it costs.
            changed = self.execute(
                f"INSERT INTO {name} ({self.listed(names)}) SELECT {self.listed(names, 's.')} FROM {staged.name} AS s "
                f"LEFT JOIN {self.target(staged)} ON {self.paired(staged, match.key)} "
                f"WHERE t.{self.quote(match.key[0])} IS NULL OR {self.needs_update(staged, match)} LIMIT {most}"
            )
            staged = replace(staged, name=name) if changed < most else staged
        return super().merge(staged, match)
