"""Defines what a step may ask of the run that it is part of."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol, TypeVar

from headrace.model.connection import Connection
from headrace.model.pool import ConnectionPool
from headrace.model.schedule import Window

STATE_FOLDER = ".headrace"
Shared = TypeVar("Shared")


@dataclass(frozen=True)
class RunValues:
    """Holds the values that are fixed when a run starts, and stay across retries. Times are in the pipeline's zone."""

    id: str
    start: datetime
    end: datetime
    now: datetime
    has_window: bool
    """Is false for an unscheduled run without --start and --end, whose window is merely today."""

    @property
    def period(self) -> tuple[float, float]:
        """Return the window in seconds since 1970."""
        return Window(self.start, self.end).period


class Context(Protocol):
    project: Path
    pipeline_name: str
    timezone: str
    values: RunValues
    full: bool
    """Says whether sources must be read again, whatever is cached."""
    dry: bool
    """Says whether the run must leave nothing behind."""
    takeover: bool
    """Says whether every load is to act as if it had `takeover=True`."""
    embedded: bool
    """Says whether this machine keeps the project's state, in its STATE_FOLDER."""
    pool: ConnectionPool
    cancelled: threading.Event
    """Is set when the run is interrupted, so that steps on other threads stop."""
    rows_seen: int
    lake_redirects: Mapping[str, Any]
    """In a dry run, maps the new path of each lake file that a rename has yet to move to its `FileInfo`."""

    def shared(self, make: Callable[["Context"], Shared]) -> Shared:
        """Return something that the run's steps share. It is made once, and closed when the run ends."""

    def connection(self, conn: str) -> Connection:
        """Return a connection by name or URL. Raises PipelineError if there is none."""

    def find_connection(self, name: str) -> Connection | None:
        """Return a connection that may not exist, such as `aws_default`."""

    def variable(self, name: str) -> str:
        """Return a variable's value. Raises PipelineError if it is not set."""

    def find_variable(self, name: str) -> str | None: ...

    def render(self, value: Any, **names: Any) -> Any:
        """Fill the templates in a text, or in the texts inside a list or dict. They may use `names` too."""

    def scratch(self) -> Path:
        """Create an empty folder that is removed when the run ends."""

    def progress(self, rows: int) -> None:
        """Count rows for the progress display. Raises KeyboardInterrupt if the run was cancelled."""
