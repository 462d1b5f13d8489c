"""Declares the `tables` step."""

from dataclasses import dataclass

from headrace.model.load_step import MODES
from headrace.model.step import Step, as_names


@dataclass(kw_only=True, eq=False, repr=False)
class TablesStep(Step):
    kind = "tables"
    has_rows = False

    conn: str
    pattern: str
    to: str
    schema: str | None = None
    """Names the target's schema. The default is that of its connection."""
    mode: str = "replace"
    exclude: tuple[str, ...] = ()
    takeover: bool = False
    allow_empty: bool = False
    evolve: bool = False

    def __post_init__(self) -> None:
        self.exclude = as_names(self.exclude)
        self.require_choice("mode", MODES)

    def connections(self) -> tuple[str, ...]:
        return self.conn, self.to
