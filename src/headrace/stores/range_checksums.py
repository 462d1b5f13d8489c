"""Has a source's own server count and checksum its rows, for each range of the cursor.

Rows are read together with their checksums. So the checksum that is stored for a range is that of exactly the rows
that were read, whatever commits meanwhile.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple, cast

import pyarrow as pa

from headrace.stores.base import Store
from headrace.stores.shapes import Column, Selection, Table
from headrace.stores.sql_store import SqlStore

CHECKSUM = "headrace_checksum"


class RangeChecksum(NamedTuple):
    """The number of rows in a range, and the sum of their checksums."""

    rows: int = 0
    checksum: int = 0


class RangeFilter(NamedTuple):
    """Selects the rows whose cursor is between any pair of bounds, and perhaps those where it is NULL."""

    between: Sequence[tuple[object, object]]
    """Each pair includes its lower bound only. None means unbounded."""
    nulls: bool


class RangeChecksums(ABC):
    """Computes the range checksums of one table or query, and reads its ranges.

    A store's package has a subclass, named StoreRangeChecksums, in its module `range_checksums`.
    Text is compared byte by byte, whatever the column's collation, because that is how the mirror sorts it.
    """

    def __init__(self, store: Store, selection: Selection, table: Table | None, cursor: str) -> None:
        self.store, self.selection, self.table, self.cursor = store, selection, table, cursor

    @abstractmethod
    def compute(self, bounds: Sequence[object], ranges: RangeFilter | None) -> dict[int, RangeChecksum]:
        """Return each range's checksum. Range 0 has the NULL cursors, 1 is below the first bound, 2 starts at it."""

    @abstractmethod
    def read(self, ranges: RangeFilter | None) -> Iterator[pa.RecordBatch]:
        """Return the rows with a column CHECKSUM: an integer of about 32 bits that changes when its row does."""

    def layout(self) -> object:
        """Return whatever else affects the values read, and shows in neither the checksums nor `describe`."""
        return None

    def count_before(self, bound: object) -> int | None:
        """Return the number of rows below the bound, if it is known without scanning them."""
        return None


class SqlRangeChecksums(RangeChecksums):
    """Computes range checksums with one grouped SQL query."""

    store: SqlStore

    def __init__(self, store: Store, selection: Selection, table: Table | None, cursor: str) -> None:
        super().__init__(store, selection, table, cursor)
        assert table, "A query's columns come as a table with no name."
        self.columns = [table[name] for name in selection.columns or table.names]
        self.position = self.store.quote(cursor)
        if table[cursor].type == pa.string():
            self.position = self.bytewise(self.position)

    @abstractmethod
    def checksum(self) -> str:
        """Return the SQL expression for one row's checksum, over `self.columns`."""

    def bytewise(self, text: str) -> str:
        """Return an expression that compares `text` byte by byte."""
        return text

    def name(self, column: Column) -> str:
        return self.store.quote(column.name)

    def range_number(self, bounds: Sequence[str]) -> str:
        """Return the SQL expression for a row's range. It is a binary search, so many ranges cost little."""

        def search(first: int, last: int) -> str:
            if first == last:
                return str(first + 1)
            middle = (first + last) // 2
            below, above = search(first, middle), search(middle + 1, last)
            return f"CASE WHEN {self.position} < {bounds[middle]} THEN {below} ELSE {above} END"

        return f"CASE WHEN {self.store.quote(self.cursor)} IS NULL THEN 0 ELSE {search(0, len(bounds))} END"

    def grouped(self, numbered: str) -> str:
        return f"SELECT r, count(*), sum(c) FROM ({numbered}) AS numbered GROUP BY r"

    def compute(self, bounds: Sequence[object], ranges: RangeFilter | None) -> dict[int, RangeChecksum]:
        number = self.range_number(list(map(self.store.literal, bounds)))
        found = self.store.fetch(self.grouped(self.select(f"{number} AS r, {self.checksum()} AS c", ranges)))
        return {int(index): RangeChecksum(int(rows), int(checksum)) for index, rows, checksum in found}

    def read(self, ranges: RangeFilter | None) -> Iterator[pa.RecordBatch]:
        values = f"{', '.join(map(self.name, self.columns))}, {self.checksum()} AS {CHECKSUM}"
        return self.store.read(Selection(query=self.select(values, ranges)))

    def select(self, values: str, ranges: RangeFilter | None) -> str:
        selection = self.selection
        source = (
            self.store.qualified(selection.table)
            if selection.table
            else f"({selection.query}) AS headrace_query"
        )
        conditions = [f"({part})" for part in (selection.where, ranges and self.within(ranges)) if part]
        return f"SELECT {values} FROM {source} WHERE {' AND '.join(conditions) or 'TRUE'}"

    def within(self, ranges: RangeFilter) -> str:
        cursor = self.store.quote(self.cursor)
        choices = [f"{cursor} IS NULL"] * ranges.nulls
        for pair in ranges.between:
            tests = [
                f"{self.position} {sign} {self.store.literal(bound)}"
                for sign, bound in zip((">=", "<"), pair, strict=True)
                if bound is not None
            ]
            choices.append(f"({' AND '.join(tests) or f'{cursor} IS NOT NULL'})")
        return " OR ".join(choices)


def range_checksums_for(
    store: Store, selection: Selection, table: Table | None, cursor: str
) -> RangeChecksums | None:
    """Return the store's implementation, or None if it has none and its tables must be read whole."""
    package = type(store).__module__.rpartition(".")[0]
    if not package or not find_spec(f"{package}.range_checksums"):
        return None
    kind = cast(
        "type[RangeChecksums] | None",
        getattr(import_module(f"{package}.range_checksums"), "StoreRangeChecksums", None),
    )
    return kind(store, selection, table, cursor) if kind else None
