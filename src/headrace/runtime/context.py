"""Provides a run's values, connections, variables and temporary space."""

import json
import os
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from copy import copy
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, cast

from headrace.model.connection import Connection, is_plain_name, require_name_or_url, unknown_connection
from headrace.model.context import STATE_FOLDER, Context, RunValues, Shared
from headrace.model.errors import PipelineError
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.pool import ConnectionPool
from headrace.model.schedule import Window, moment, zone
from headrace.model.secrets import keep_secrets_in
from headrace.runtime.environment import (
    CONNECTION_PREFIX,
    VARIABLE_PREFIX,
    Environment,
    LocalEnvironment,
    embedded_connection,
)
from headrace.runtime.project import project_of, protect_state
from headrace.runtime.scratch import Scratch

When = str | date | None


def run_values(
    pipeline: PipelineSpec,
    start: When = None,
    end: When = None,
    now: datetime | None = None,
    run_id: str = "",
) -> RunValues:
    now, timezone = now or datetime.now(UTC), pipeline.timezone
    schedule = pipeline.windows
    if start is not None:
        first = moment(start, timezone)
        window = Window(first, schedule.after(first) if end is None else moment(end, timezone))
    elif end is not None:
        raise PipelineError("A window with an end needs a start.", "Add --start.")
    else:
        window = schedule.last_window(now if pipeline.schedule else schedule.after(now))
    if window.start >= window.end:
        raise PipelineError(
            f"The window from {start} to {end} is empty.", "The end is not part of it: make it later."
        )
    local = zone(timezone)
    return RunValues(
        id=run_id or f"{now.astimezone(UTC):%Y%m%dT%H%M%S}-{os.urandom(3).hex()}",
        start=window.start.astimezone(local),
        end=window.end.astimezone(local),
        now=now.astimezone(local),
        has_window=start is not None or pipeline.schedule is not None,
    )


class RunContext:
    """Implements the `Context` that steps are given. Use it in a `with` block."""

    def __init__(
        self,
        pipeline: PipelineSpec,
        values: RunValues | None = None,
        environment: Environment | None = None,
        *,
        full: bool = False,
        dry: bool = False,
        takeover: bool = False,
    ) -> None:
        self.project = project_of(pipeline.file)
        self.pipeline_name, self.timezone = pipeline.name, pipeline.timezone
        self.values = values or run_values(pipeline)
        self.environment = environment or LocalEnvironment(self.project)
        self.full, self.dry, self.takeover, self.embedded = full, dry, takeover, self.environment.embedded
        self.pool, self.cancelled = ConnectionPool(), threading.Event()
        self._lookup = threading.RLock()
        """Serialises lookups, since Airflow answers one at a time."""
        self.rows_seen = 0
        self.lake_redirects: Mapping[str, Any] = {}
        self._shared: dict[object, Any] = {}
        self._closing = ExitStack()
        self._connections: dict[str, Connection | None] = {}
        self._variables: dict[str, str | None] = {}
        # Not the system's folder where there is a choice: that is often memory.
        own_disk = self.environment.embedded and not dry and os.access(self.project, os.W_OK)
        if self.environment.embedded:
            protect_state(self.project, create=own_disk)
        self._scratch = Scratch(
            self.project / STATE_FOLDER / "tmp" if own_disk else Path(tempfile.gettempdir())
        )

    def __enter__(self) -> "RunContext":
        return self

    def __exit__(self, *_: object) -> None:
        with closing(self._scratch):
            self.pool.close()
            self._closing.close()

    def for_step(self) -> "RunContext":
        """Return a view of the run that counts one step's rows, and shares all else."""
        return copy(self)

    def shared(self, make: Callable[[Context], Shared]) -> Shared:
        if make not in self._shared:
            self._shared[make] = make(self)
            self._closing.callback(self._shared[make].close)
        return cast(Shared, self._shared[make])

    def find_connection(self, name: str) -> Connection | None:
        with self._lookup:
            if name not in self._connections:
                default = embedded_connection(name, self.project) if self.embedded else None
                self._connections[name] = self.environment.connection(name) or default
        return self._connections[name]

    def connection(self, conn: str) -> Connection:
        require_name_or_url(conn)
        conn = self.render(conn)
        require_name_or_url(conn)
        if "://" in conn:
            return Connection.from_url(conn)
        if found := self.find_connection(conn):
            return found
        raise (
            self.environment.missing(CONNECTION_PREFIX, conn) if is_plain_name(conn) else unknown_connection()
        )

    def find_variable(self, name: str) -> str | None:
        with self._lookup:
            if name not in self._variables:
                value = self._variables[name] = self.environment.variable(name)
                keep_secrets_in(value, name)
                with suppress(ValueError):
                    keep_secrets_in(json.loads(value or ""), name)
        return self._variables[name]

    def variable(self, name: str) -> str:
        if (value := self.find_variable(name)) is None:
            raise self.environment.missing(VARIABLE_PREFIX, name)
        return value

    def render(self, value: Any, **names: Any) -> Any:
        if isinstance(value, str) and ("{{" in value or "{%" in value):
            from headrace.runtime.templates import render_text

            return render_text(value, self, names)
        if isinstance(value, Mapping):
            return {key: self.render(item, **names) for key, item in value.items()}
        return [self.render(item, **names) for item in value] if isinstance(value, list | tuple) else value

    def scratch(self) -> Path:
        return self._scratch.folder()

    def progress(self, rows: int) -> None:
        if self.cancelled.is_set():
            raise KeyboardInterrupt
        self.rows_seen += rows


def project_context() -> RunContext:
    """Return a context for commands that work on the project around the current folder, and on no pipeline."""
    return RunContext(PipelineSpec("project"), dry=True)
