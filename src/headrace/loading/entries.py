"""What the ledger holds about a target and its loads."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class TableEntry:
    revision: int = 0
    generation: int = 0
    """Goes up when the table is found dropped or emptied, which voids all that was recorded before."""
    filled: bool = False
    created: bool = False
    versioned: bool = False
    """It holds a history."""
    loads: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    """Every column that some load has written. Any others are the user's."""
    begun_by: str = ""
    """Without transactions: a load that has started on its first rows, and not finished."""


@dataclass(frozen=True)
class LoadEntry:
    """A load's last commit, or its last for one window."""

    generation: int
    version: str
    read_at: float
    written_at: float = 0
    newest_window: float = 0
    stamp: str = ""
    stamp_limit: int = 0
    method: str = ""
    """The mode, and for an append without a key, what it goes by."""
    siblings: list[str] = field(default_factory=list)
    """The pipeline's loads of this table at the time."""
    revision: int = 0
    """The table's, with this commit."""
    rows: int | None = None
    """How many rows the window has added to the table, in all its runs."""
    spans: list[list[float]] = field(default_factory=list)
    """The time that its windows cover, where one window can change another's rows."""
    shared_until: float = 0
    """The end of the latest window that has keys in common with another."""
    rewound: list[float] = field(default_factory=list)
    """The end and the revision of a window that was loaded over later ones."""
    columns: list[str] | None = None
    """The columns that the step had. None in an entry that 0.1 wrote."""
    definition: str = ""
    """A hash of the code and options that chose those columns."""
    policies: dict[str, str] | None = None
    """The row-level security that its sources were read through. None in an entry that 0.1 wrote."""

    def undoes(self, window: "LoadEntry", end: float) -> bool:
        """Whether the window that ends then must be loaded again, since an earlier one was loaded over it."""
        return bool(self.rewound) and end > self.rewound[0] and window.revision < self.rewound[1]
