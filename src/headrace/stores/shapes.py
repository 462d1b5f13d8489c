"""Defines the values that pass between the loader and a store."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa

from headrace.model.errors import PipelineError
from headrace.model.names import find_name
from headrace.model.results import Counts
from headrace.rows.rows import Rows

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|([^."][^.]*)')


class TableName(NamedTuple):
    schema: str
    name: str

    @classmethod
    def parse(cls, text: str, default_schema: str) -> "TableName":
        """Parse `name` or `schema.name`. A part that holds a dot goes in double quotes."""
        parts = [quoted.replace('""', '"') or bare for quoted, bare in _NAME_PART.findall(text)]
        if not parts or "\0" in text:
            raise PipelineError(f"{text!r} is not a table name.", 'Write "name" or "schema.name".')
        return cls(".".join(parts[:-1]) or default_schema, parts[-1])

    @property
    def folded(self) -> str:
        """Return the name in lower case, which is the same however a load spells it."""
        return str(self).lower()

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    """The plain Arrow type that holds exactly what the column can, or the nearest wider one."""
    nullable: bool = True
    native: str = ""
    """The type in the store's own words. Empty for a column that is yet to be made or changed."""


@dataclass(frozen=True)
class Table:
    name: TableName
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def column(self, name: str) -> Column | None:
        found = find_name(name, self.names)
        return next((column for column in self.columns if column.name == found), None)

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.names.index(name)]


@dataclass(frozen=True)
class SchemaChange:
    table: Table
    """The target as it will be."""
    create: bool = False
    added: tuple[Column, ...] = ()
    widened: tuple[Column, ...] = ()
    """Their values are known to fit the new type."""
    retyped: tuple[Column, ...] = ()
    """They hold only NULLs, so the old type need not cast to the new."""
    may_alter: bool = False
    """Whether the store may make other changes that the load needs: Headrace made the table, or it may evolve."""

    def __bool__(self) -> bool:
        return bool(self.create or self.added or self.widened or self.retyped)


@dataclass(frozen=True)
class Match:
    """Says how staged rows are paired with the target's, and when a pair counts as the same."""

    key: tuple[str, ...] = ()
    approximate: tuple[str, ...] = ()
    """Sums of floats: the same when within FLOAT_NOISE of each other, relative to their size."""
    latest: str | None = None
    """A target row that is later in this column is not overwritten."""


FLOAT_NOISE = 1e-12


class ForeignKey(NamedTuple):
    table: TableName
    """The table whose rows refer to the target's."""
    columns: tuple[str, ...]
    referenced: tuple[str, ...]
    """The target's columns."""
    on_delete: str
    is_readable: bool = True
    """False if the user cannot see all the referring rows, in which case any row may be referred to."""

    @property
    def cascades(self) -> bool:
        return self.on_delete in ("CASCADE", "SET NULL", "SET DEFAULT")


@dataclass(frozen=True)
class Region:
    """Describes the part of a target that a `replace` covers, which by default is all of it."""

    window: tuple[str, object, object] | None = None
    """A column, and half-open bounds as Python values of that column's type."""
    scope: tuple[str, ...] = ()
    """Only rows that equal some staged row in these columns."""
    unreferenced_by: tuple[ForeignKey, ...] = ()
    """Only rows that nothing refers to through these foreign keys."""


@dataclass(frozen=True)
class Staged:
    table: Table
    rows: Rows
    """They have the target's spelling and types, and no key twice. They may lack some of its columns."""
    name: str | None = None
    """Where the store has put them, if anywhere."""


@dataclass(frozen=True)
class Selection:
    """Says what to read. `query` and `where` are in the store's own language, with values already bound."""

    table: TableName | None = None
    query: str | None = None
    columns: tuple[str, ...] = ()
    where: str | None = None


class LedgerRow(NamedTuple):
    """Holds one part of an entry's JSON state, which is cut to fit any store's text column. (id, part) is unique."""

    id: str
    part: int
    target: str
    entry: str
    format: int
    state: str


@dataclass(frozen=True)
class Write:
    """Describes what one load asks a store to commit."""

    change: SchemaChange
    rows: Rows
    mode: str
    match: Match
    region: Region
    at: datetime
    """When versions of a history begin and end."""
    target_is_empty: bool
    ledger: TableName
    receipts: Callable[[Counts], Sequence[LedgerRow]]
    """Called in the transaction once the rows are written. It raises if they must be rolled back."""
    claim: Sequence[LedgerRow]
    """Ledger rows to commit first, where a new table or the rows themselves commit before the receipts do."""
    on_altered: Callable[[], None]
    """Called once the change of schema is committed."""

    @property
    def table(self) -> TableName:
        return self.change.table.name

    @property
    def compares(self) -> bool:
        """Say whether staged rows must be compared with the target's, or can simply be added."""
        return not self.target_is_empty and bool(self.match.key or self.region.scope)
