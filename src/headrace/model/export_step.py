"""Declares the `export` step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from headrace.model.format_options import check_write_options
from headrace.model.step import Step, as_names


@dataclass(kw_only=True, eq=False, repr=False)
class ExportStep(Step):
    kind = "export"
    has_rows = False

    step: str
    url: str
    conn: str | None = None
    format: str | None = None
    partition_by: tuple[str, ...] = ()
    old_partitions: str | None = None
    """Says what to do with partitions that the step no longer has: "remove" or "keep"."""
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.partition_by = as_names(self.partition_by)
        self.require_choice("old_partitions", (None, "remove", "keep"))
        check_write_options(self.label, self.url, self.format, self.options)

    def reads(self) -> tuple[str, ...]:
        return (self.step,)

    def connections(self) -> tuple[str, ...]:
        return (self.conn,) if self.conn else ()

    def mentions(self, column: str) -> bool:
        return column in self.partition_by
