"""A manifest describes one version of a mirror: which files hold its rows, and what is known of the source."""

import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

from headrace.filesystems.documents import DamagedFileError, read_document, write_document
from headrace.filesystems.locate import Location
from headrace.model.context import Context
from headrace.state import migrations
from headrace.stores.range_checksums import RangeChecksum

FORMAT = 2


class Part(NamedTuple):
    """A file of rows. In a table's mirror it is one range of the cursor, which ends where the next starts."""

    file: str | None = None
    rows: int = 0
    checksum: int = 0
    """The sum of the checksums that the source's server gave for its rows."""
    low: int | str | None = None
    """The position at which the range starts: see `Cursor`."""

    @property
    def range_checksum(self) -> RangeChecksum:
        return RangeChecksum(self.rows, self.checksum)


@dataclass(frozen=True)
class Baseline:
    """The state of a source that the retention guard compares a later one with. Receipts hold a copy."""

    names: list[str] = field(default_factory=list)
    """The parts of the source's inventory. They are replaced after a loss, which is what stops the sinks."""
    rows: int = 0
    oldest: list[list[Any]] = field(default_factory=list)
    """The cursor's position in each of the oldest rows, with a digest of the row's key."""
    oldest_lost: int = 0
    """How many rows that were older still have been deleted."""
    cursor_type: str = ""
    key: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Manifest:
    scope: str
    """A digest of which rows the step asks for."""
    source: str
    """A digest of that, and of all else that invalidates a mirror: the connection, the columns and their types."""
    version: str
    """Equal versions mean equal rows."""
    read_schema: str
    schema: str
    """The schema as stored, with the source's time zone applied."""
    cursor: str = ""
    key: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """Columns that only the mirror needs."""
    parts: list[Part] = field(default_factory=list)
    """For a table: the rows with a NULL cursor, and then the ranges in order."""
    file_checksums: dict[str, str] = field(default_factory=dict)
    """By file name, filled in by the commit. A file from 0.1 has an empty checksum."""

    verified_at: float = 0
    recent_from: int | str | None = None
    """Until the next verification, only the ranges from this bound are compared."""
    older_count: int | None = None
    """The number of rows below that bound, where counting them is free."""
    early_verifications: list[float] = field(default_factory=list)
    """When, in the last day, a change in that count had all ranges compared early."""
    content: str = ""
    """For a source without range checksums: a digest of the rows last read."""
    policies: dict[str, str] = field(default_factory=dict)
    """By source table, a hash of the row-level security that it was read through."""
    since: int | str | None = None
    """For an API: where the next run asks from."""
    salt: str = ""
    """For an API: the salt of `scope` and `source`, which stays the same when the step is renamed."""
    parents: Part | None = None
    """For `each=`: the parent rows whose children are stored."""
    parents_schema: str = ""

    deleted: list[Part] = field(default_factory=list)
    """Rows that the source no longer has."""
    deleted_schema: str = ""
    shows_deleted: bool = False
    kept_id: str = ""
    """Set once `deletes="keep"` has kept a row. Receipts record it, so that losing those rows is noticed."""
    baseline: Baseline = field(default_factory=Baseline)
    before_loss: Baseline | None = None
    """While the retention guard stops sinks: the source as it was before the loss."""
    loss: str = ""
    """What was lost, in the words of the error."""

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def has_checksums(self) -> bool:
        return all(self.file_checksums.values())

    def files(self) -> set[str]:
        return {part.file for part in (*self.parts, *self.deleted, self.parents) if part and part.file}

    def as_json(self) -> dict[str, Any]:
        before_loss = self.before_loss and asdict(self.before_loss)
        return vars(self) | {"baseline": asdict(self.baseline), "before_loss": before_loss}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        values = migrations.mirror_manifest(document)
        values |= {name: [Part(*part) for part in values[name]] for name in ("parts", "deleted")}
        values["parents"] = values["parents"] and Part(*values["parents"])
        values |= {name: values[name] and Baseline(**values[name]) for name in ("baseline", "before_loss")}
        return cls(**values)


def read_manifest(location: Location, context: Context) -> Manifest | None:
    """Return a stored manifest, or None if there is none. Raises DamagedFileError if it is not as it was written."""
    if not (document := read_document(location, FORMAT, context)):
        return None
    with suppress(ValueError, LookupError, TypeError):
        return Manifest.from_json({name: value for name, value in document.items() if name != "format"})
    raise DamagedFileError(f"{location.url} is damaged.")


def write_manifest(location: Location, manifest: Manifest, context: Context) -> None:
    write_document(location, FORMAT, manifest.as_json(), context)


def new_name() -> str:
    return os.urandom(8).hex()
