"""What the ledger holds about a table and its loads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from headrace.state.receipts import Receipt


@dataclass(frozen=True)
class TableRecord:
    """What all loads of one table share."""

    revision: int = 0
    generation: int = 0
    """Rises when the table is found dropped or emptied, which voids all receipts from before."""
    filled: bool = False
    created: bool = False
    """Whether a load made the table, so that loads may change its columns."""
    versioned: bool = False
    """Whether it holds a history."""
    loads: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    """Every column that some load has written. Any others are the user's."""
    begun_by: str = ""
    """Without transactions: a load that has started on its first rows, and not finished."""
    unrecorded_until: float = 0
    """When a load found rows in it that the ledger knew nothing of. They may be of any earlier window."""

    # Only for a table with a keyless append.
    rows: int | None = None
    """How many rows the loads have left in it."""
    counted_at: float = 0
    is_restored: bool = False
    """Whether a refill has left some of those rows missing."""
    newest_rows: Mapping[str, Any] = field(default_factory=dict)
    """By load: the "columns" and "digests" of a few of the rows that it appended last."""


@dataclass(frozen=True)
class LoadReceipt(Receipt):
    """A load's last commit, or its last for one window."""

    generation: int = 0
    method: str = ""
    """The mode, and for a keyless append, what it goes by."""
    first_revision: int = 0
    former_names: list[str] = field(default_factory=list)
    written_at: float = 0
    checksum: str = ""
    checksum_limit: int = 0
    columns: list[str] | None = None
    """The columns that the step had, or None if 0.1 wrote the receipt."""
    definition: str = ""
    """A digest of the code and options that chose those columns."""
    not_null: list[str] = field(default_factory=list)

    # Where one window can change another's rows.
    keys_folder: str = ""
    keys: list[list[Any]] = field(default_factory=list)
    """For a window: the manifests of the keys that it has written, which are in the lake."""

    # For a keyless append.
    appended: int | None = None
    departed: int = 0
    """For a window: how many of those rows the source no longer gave."""
    files: Mapping[str, list[Any]] = field(default_factory=dict)
    """By URL, the fields of a `LoadedFile`."""
    left_out: Mapping[str, Any] = field(default_factory=dict)
    """By URL: the positions of a file's rejected "rows", and a digest of the "rest" in their "schema"."""
    schema: str | None = None
    """The schema that the files gave together."""
    recipe: str = ""
    """A digest of the options and SQL that make rows of the files."""
    unfiltered_recipe: str = ""
    """The same without any WHERE clause."""
    is_mixed: bool = False
    """Whether a takeover has left rows in the table that an earlier recipe made."""
