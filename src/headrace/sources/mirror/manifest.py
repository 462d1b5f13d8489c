"""One version of a mirror: which files hold its rows, and what is known of the source."""

import os
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

from headrace.stores.range_checksums import RangeChecksum

FORMAT = 1


class Part(NamedTuple):
    """A file of rows. In a table's mirror it is one range of the cursor, which ends where the next starts."""

    file: str | None = None
    rows: int = 0
    checksum: int = 0
    low: int | str | None = None
    """As `cursors` spells it."""

    @property
    def range_checksum(self) -> RangeChecksum:
        return RangeChecksum(self.rows, self.checksum)


@dataclass(frozen=True)
class Oldest:
    """What is remembered of the source's oldest rows, to tell when it loses them."""

    held: list[str] = field(default_factory=list)
    """Names for what the source holds, as the ledger records them."""
    lost: list[str] = field(default_factory=list)
    witnesses: list[list[Any]] = field(default_factory=list)
    """The cursors of the oldest rows, each with a digest of its key."""
    kind: str = ""
    """The type of those cursors."""
    streak: int = 0
    """How many rows went lately, oldest first, with no others."""
    keeper: str = ""
    """Set once the mirror has kept a deleted row. No other mirror can have the same."""


@dataclass(frozen=True)
class Manifest:
    scope: str
    """A digest of which rows the step asks for."""
    source: str
    """A digest of that, and of all else that a mirror cannot outlive: connection, columns, their types."""
    version: str
    """Equal versions mean equal rows."""
    read_schema: str
    schema: str
    """As stored, with the source's time zone applied."""
    cursor: str = ""
    key: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """Columns that only the mirror needs."""
    parts: list[Part] = field(default_factory=list)
    """For a table: the rows with a NULL cursor, and then the ranges in order."""

    verified_at: float = 0
    recent_from: int | str | None = None
    """Until all ranges are due again, only those from this bound are compared."""
    older_count: int | None = None
    prompted: list[float] = field(default_factory=list)
    """When, in the last day, a change in that count had all ranges compared early."""
    content: str = ""
    """For a source without tallies: a digest of the rows last read."""
    policies: dict[str, str] = field(default_factory=dict)
    """By source table, a hash of the row-level security that it was read through."""
    since: int | str | None = None
    """For an API: where the next run asks from."""
    parents: Part | None = None
    """For `each=`: the parent rows whose children are held."""
    parents_schema: str = ""

    deleted: list[Part] = field(default_factory=list)
    """Rows that the source no longer has."""
    deleted_schema: str = ""
    shows_deleted: bool = False
    oldest: Oldest = field(default_factory=Oldest)

    def files(self) -> set[str]:
        return {part.file for part in (*self.parts, *self.deleted, self.parents) if part and part.file}

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"oldest": asdict(self.oldest)}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        values = {name: value for name, value in document.items() if name != "format"}
        values |= {name: [Part(*part) for part in values[name]] for name in ("parts", "deleted")}
        values["parents"] = values["parents"] and Part(*values["parents"])
        values["oldest"] = Oldest(**values["oldest"])
        return cls(**values)


def new_name() -> str:
    return os.urandom(8).hex()
