"""Declares the `file` step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from headrace.model.format_options import check_read_options
from headrace.model.rejecting import check_on_fail
from headrace.model.step import Source, as_span

ORIGIN_COLUMNS = ("_file", "_line")
UNREADABLE_COLUMNS = PROBLEM, TEXT = ("_problem", "_text")
"""Hold why a row could not be read and its original text, with on_fail="reject"."""


@dataclass(kw_only=True, eq=False, repr=False)
class FileStep(Source):
    kind = "file"

    url: str
    format: str | None = None
    columns: Mapping[str, str] | None = None
    if_missing: str = "fail"
    wait: float = 0
    """Says how many seconds to wait for a file that is due."""
    settle: float | None = None
    """Says for how many seconds a new file must stay the same to count as complete."""
    on_fail: str = "stop"
    """Says what to do with lines and files that cannot be read."""
    max_rejected: int | float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Holds options of the format, such as `encoding`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_choice("if_missing", ("fail", "skip"))
        check_on_fail(self, self.on_fail, self.max_rejected)
        self.wait = as_span(self.wait, "wait").total_seconds()
        check_read_options(self.label, self.url, self.format, self.columns, self.options)
