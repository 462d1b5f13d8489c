"""Defines what a database must do to be a source and a target, and writes the four modes once over those calls."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import DataError, HeadraceError, listed
from headrace.model.results import Counts
from headrace.model.sql_tokens import bind
from headrace.rows.rows import Rows
from headrace.stores.shapes import (
    LedgerRow,
    Match,
    Region,
    SchemaChange,
    Selection,
    Staged,
    Table,
    TableName,
    Write,
)

LEDGER_TABLE = "_headrace_ledger"
TOO_LARGE = "large"
"""The checksum of a table with more rows than its limit."""


@dataclass(frozen=True)
class Capabilities:
    """Declares what a store can do. The loader adapts to it, and the docs' support table is made from it."""

    title: str
    tested_against: str
    bulk_read: str
    bulk_write: str
    transactions: bool = True
    """Rows and ledger commit together. Without this only keyed loads run, and the ledger is written last."""
    transactional_ddl: bool = True
    locks: bool = True
    """`lock` excludes other loads. Without this, `transaction` must fail if another has committed meanwhile."""
    enforces_keys: bool = True
    snapshots: bool = True
    billed_scans: bool = False
    fixed_schema: bool = True
    """Without this any table takes any column, and `describe` reports only the columns that are known."""


@contextmanager
def blaming(table: TableName) -> Iterator[None]:
    """Attribute an error in the block to the load of this table, unless an inner block has named another."""
    try:
        yield
    except HeadraceError as error:
        error.table = error.table or table.folded
        raise


def in_lock_order(names: Iterable[TableName]) -> list[TableName]:
    """Return the distinct names in the order in which every run locks them, so that none can deadlock."""
    return sorted(set(names), key=lambda name: name.folded)


class Store(ABC):
    """Reads and writes one database on one thread. Methods raise Headrace's errors, never a driver's.

    A load calls `describe` and `read_ledger` inside `lock`, and then `commit`, which uses the calls below it.
    """

    capabilities: Capabilities
    backslash_escapes = False

    def __init__(self, connection: Connection, context: Context) -> None:
        self.connection, self.context = connection, context

    @abstractmethod
    def connect(self, write: bool) -> AbstractContextManager[object]:
        """Connect, and disconnect when the block ends. Without `write`, nothing may be created or changed."""

    @abstractmethod
    def about(self) -> str:
        """Return the server's name and version."""

    @abstractmethod
    def table_name(self, text: str) -> TableName:
        """Parse a table name as a user writes it, and fill in the default schema."""

    @abstractmethod
    def literal(self, value: object) -> str:
        """Return text, a number, a boolean, a date, a time or None as a literal of the store's query language."""

    def bind(self, text: str) -> str:
        """Return a user's query or condition, with run values and templates filled in."""
        return bind(text, self, self.context)

    # Reading

    @abstractmethod
    def tables(self, schema: str) -> list[TableName]:
        """Return the schema's tables, without views."""

    @abstractmethod
    def describe(self, name: TableName) -> Table | None:
        """Return the table's columns and key, or None if it is missing. Its name is matched without regard to case."""

    def describe_all(self, schema: str, names: Sequence[str]) -> list[Table]:
        """Describe those of the tables that exist. The names are spelled as `tables` gave them."""
        return list(filter(None, (self.describe(TableName(schema, name)) for name in names)))

    @abstractmethod
    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        """Stream rows. There is always a batch, so that an empty result has its columns."""

    def applied_policies(self) -> dict[str, str]:
        """Return a hash of the row-level security on each table that `read` has just read through some."""
        return {}

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[object]:
        """Make the reads inside the block see one moment, if the store has snapshots."""

    @abstractmethod
    def table_checksum(self, table: Table, limit: int) -> str:
        """Return a checksum that changes when the table's rows do, or TOO_LARGE if that needs over `limit` rows."""

    @abstractmethod
    def count(self, table: Table) -> int:
        """Return how many rows the table has."""

    @abstractmethod
    def has_values(self, table: Table, column: str | None = None) -> bool:
        """Return whether the table has a row, or one where the column is not NULL."""

    def has_repeats(self, table: Table, key: Sequence[str]) -> bool:
        """Return whether the table has some key twice. A store that keeps every key unique need not override this."""
        return False

    # Committing

    @abstractmethod
    def lock(self, ledgers: Mapping[TableName, TableName]) -> AbstractContextManager[object]:
        """Lock tables against other loads, and create their ledgers. `ledgers` maps each table to its ledger."""

    def commit(self, writes: Sequence[Write]) -> list[Counts]:
        """Stage the writes, and commit them all together with their receipts. No two have the same table."""
        with ExitStack() as stack:
            staged = []
            for number, write in enumerate(writes):
                with self.writing(write):
                    staging = self.stage(write.change, write.rows, write.match, write.compares, number)
                    staged.append(stack.enter_context(staging))
            if not self.capabilities.transactional_ddl:
                self._alter_ahead(writes)
            stack.enter_context(self.transaction())
            for write in writes if self.capabilities.transactional_ddl else ():
                with self.writing(write):
                    self.alter(write.change)
            counts = self.write_rows(writes, staged)
            for write, own in zip(writes, counts, strict=True):
                with self.writing(write):
                    if write.change.create:
                        self.filled(write.change)
                    if receipts := write.receipts(own):
                        self.write_ledger(write.ledger, receipts)
        for write in writes if self.capabilities.transactional_ddl else ():
            write.on_altered()
        return counts

    def writing(self, write: Write) -> AbstractContextManager[object]:
        """Wrap one step of a write, so that an error in it belongs to that write's load."""
        return blaming(write.table)

    def _alter_ahead(self, writes: Sequence[Write]) -> None:
        for write in writes:
            with self.writing(write):
                if write.claim:
                    with self.transaction():
                        self.write_ledger(write.ledger, write.claim)
                self.alter(write.change)
            write.on_altered()

    def write_rows(self, writes: Sequence[Write], staged: Sequence[Staged]) -> list[Counts]:
        """Delete from the last table to the first, then add from the first to the last, as foreign keys need."""
        pairs, deleted, counts = list(zip(writes, staged, strict=True)), [], []
        for write, rows in reversed(pairs):
            with self.writing(write):
                deleted.append(self.remove_rows(write, rows))
        for write, rows in pairs:
            with self.writing(write):
                counts.append(self.add_rows(write, rows, deleted.pop()))
        return counts

    # The four modes

    def remove_rows(self, write: Write, staged: Staged) -> int:
        """Delete the rows that a `replace` removes, and return how many."""
        region, match = write.region, write.match
        if write.mode != "replace" or write.target_is_empty:
            return 0
        limits = [*region.scope, *(region.window[:1] if region.window else ())]
        missing = [str(name) for name in limits if name not in match.key]
        # Matching by key would overwrite rows of another window or group.
        if match.key and missing and self.has_keys_outside(staged, region, match):
            raise DataError(
                f"{staged.table.name} has some of these keys ({listed(match.key)}) in rows of another "
                f"{listed(missing)}, which this replace must leave alone.",
                f'Add {listed(missing)} to key= and drop the table, or use mode="upsert" if rows may move.',
            )
        # Where the table has a key twice, matching would keep both rows, so the region is written anew.
        has_repeats = match.key and self.has_repeats(staged.table, match.key)
        return self.delete(staged, region, Match() if has_repeats else match)

    def add_rows(self, write: Write, staged: Staged, deleted: int) -> Counts:
        """Insert and update rows as the mode says, and return the counts of the whole write."""
        match, updated = write.match, 0
        if write.target_is_empty or not match.key:
            inserted = self.insert(staged)
        elif write.mode == "append":
            inserted = self.insert_missing(staged, match)
        elif write.mode == "history":
            updated = self.close_versions(staged, match, write.at)
            inserted = self.insert_missing(staged, match, among_current=True)
        else:
            inserted, updated = self.merge(staged, match)
        return Counts(staged.rows.count, inserted, updated, deleted)

    # Loading

    def replace_key(self, table: Table) -> tuple[str, ...]:
        """Return the key by which a `replace` without `key=` matches rows. With none, it writes them all anew."""
        return ()

    @abstractmethod
    def storable(self, type_: pa.DataType) -> pa.DataType:
        """Return the type that `describe` would report for a column made for such values.

        It may be narrower than `type_`: the loader checks that each value survives.
        """

    @abstractmethod
    def stage(
        self, change: SchemaChange, rows: Rows, match: Match, compare: bool, number: int = 0
    ) -> AbstractContextManager[Staged]:
        """Copy rows into the store, out of readers' sight, and refuse any value that it could not keep exactly.

        `number` is the write's position in its commit. Rows staged under different numbers must not share a name.
        Without `compare` they will only be passed to `insert`, so they may wait and go straight to the target.
        """

    @abstractmethod
    def alter(self, change: SchemaChange) -> None:
        """Create the table with its schema and key, or add and change columns."""

    def filled(self, change: SchemaChange) -> None:  # noqa: B027 - most stores make the key with the table
        """Finish a new table in the transaction, once it has its rows. That is the cheap time to index them."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """Open a transaction that commits when the block ends, and rolls back if it raises."""

    @abstractmethod
    def insert(self, staged: Staged) -> int:
        """Insert all the staged rows, and return how many."""

    @abstractmethod
    def insert_missing(self, staged: Staged, match: Match, among_current: bool = False) -> int:
        """Insert the rows whose key the target lacks. `among_current` ignores target rows with a `valid_to`."""

    @abstractmethod
    def merge(self, staged: Staged, match: Match) -> tuple[int, int]:
        """Insert missing keys and update rows that differ. Return how many were inserted and updated."""

    @abstractmethod
    def delete(self, staged: Staged, region: Region, match: Match) -> int:
        """Delete the region's rows, except those whose key is staged, and return how many."""

    @abstractmethod
    def has_keys_outside(self, staged: Staged, region: Region, match: Match) -> bool:
        """Return whether some row that is not in the region has a staged key."""

    @abstractmethod
    def close_versions(self, staged: Staged, match: Match, at: datetime) -> int:
        """Set `valid_to` on the current rows that differ from every staged row, and return how many."""

    @abstractmethod
    def read_ledger(self, ledger: TableName, ids: Sequence[str]) -> list[LedgerRow]:
        """Return the ledger's rows with these ids. A ledger that does not exist has no rows."""

    @abstractmethod
    def write_ledger(self, ledger: TableName, rows: Sequence[LedgerRow]) -> None:
        """Replace all the ledger's rows that have these rows' ids."""
