"""Everything that one load needs to know from its run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NoReturn

from headrace.model.context import Context
from headrace.model.definition import definition_hash
from headrace.model.digest import digest
from headrace.model.float_sums import is_summed
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.origin import Origin
from headrace.model.sql_step import SqlStep
from headrace.model.table_step import TableStep
from headrace.rows.rows import Rows
from headrace.stores.shapes import Table


@dataclass(frozen=True)
class Taken:
    """Which parts of which files an append without a key has added. The file source gives the records meaning."""

    own: Mapping[str, Any] = field(default_factory=dict)
    others: Sequence[Mapping[str, Any]] = ()
    """Those of other pipelines' loads that may be this one under another name."""
    table: Table | None = None
    """The target, if it has rows."""
    is_first: bool = False
    """Whether no load of this pipeline is on record for the target."""


def _no_rows(*_: object) -> NoReturn:
    raise AssertionError("This job only looks in the ledger.")


@dataclass
class LoadJob:
    step: LoadStep
    graph: Graph
    context: Context
    origin: Origin = field(default_factory=lambda: Origin("", 0))
    rows: Callable[[], Rows] = _no_rows
    unseen_rows: Callable[[Taken], tuple[Rows | None, Taken]] = _no_rows
    """For an append by file: the rows that are not yet taken, and what will be taken with them."""
    unchecked_keys: Callable[[], Rows | None] = lambda: None
    """The key columns that its rows would have if none had been rejected, or None if there is no telling."""

    @cached_property
    def table(self) -> str:
        return str(self.context.render(self.step.table))

    @property
    def identity(self) -> str:
        return _identity(self.step)

    @property
    def by_file(self) -> bool:
        return self.graph.appends_by_file(self.step)

    @property
    def once_per_window(self) -> bool:
        return self.step.is_keyless_append and not self.by_file

    @cached_property
    def windowed(self) -> bool:
        """Whether what it writes depends on the run's window."""
        return bool(self.step.window) or self.origin.windowed or self.graph.follows_window(self.step)

    @property
    def windows_share_rows(self) -> bool:
        """Whether one window can change rows that another wrote, with nothing in them to tell which is newer."""
        step = self.step
        by_key = step.mode == "upsert" and not step.latest
        return self.windowed and (by_key or (bool(step.scope) and not step.window))

    @property
    def span(self) -> tuple[float, float]:
        return self.context.values.start.timestamp(), self.context.values.end.timestamp()

    @property
    def window(self) -> str | None:
        """Its name in the ledger, if loads of other windows must be told apart from this one."""
        values = self.context.values
        if self.once_per_window and not values.has_window:
            return f"run {values.id}"
        return window_name(values.start, values.end) if self.windowed or self.once_per_window else None

    @cached_property
    def version(self) -> str:
        """The same when loading again would write the same."""
        options = ("mode", "key", "types", "window", "scope", "latest")
        return digest(self.origin.version, self.window, [getattr(self.step, option) for option in options])

    @cached_property
    def definition(self) -> str:
        return definition_hash(self.graph.trunk(self.step))

    @property
    def reads_postgres(self) -> bool:
        tables = (step for step in self.graph.trunk(self.step) if isinstance(step, TableStep))
        return any(self.context.connection(step.conn).kind == "postgres" for step in tables)

    @property
    def method(self) -> str:
        if not self.step.is_keyless_append:
            return self.step.mode
        return "append by file" if self.by_file else "append by window"

    @cached_property
    def siblings(self) -> list[str]:
        """The identities of the pipeline's loads of this table, this one's too."""
        own = (self.step.conn, self.step.table.lower())
        loads = (step for step in self.graph.order if isinstance(step, LoadStep))
        return [_identity(load) for load in loads if (load.conn, load.table.lower()) == own]

    def is_summed(self, column: str) -> bool:
        return is_summed(
            column, [step.sql for step in self.graph.lineage(self.step) if isinstance(step, SqlStep)]
        )


def _identity(step: LoadStep) -> str:
    """How the ledger tells a load from others of the same table."""
    return f"{step.pipeline}/{step.step.lower()}"


def related(identity: str, identities: list[str]) -> list[str]:
    """Those that it could have come from by renaming its pipeline or its step, one at a time."""
    found = [identity]
    for name in found:
        pipeline, _, step = name.rpartition("/")
        near = (one for one in identities if one.startswith(f"{pipeline}/") or one.endswith(f"/{step}"))
        found += [one for one in near if one not in found]
    return [one for one in identities if one in found]


def window_name(start: datetime, end: datetime) -> str:
    return f"{start.astimezone(UTC).isoformat()}/{end.astimezone(UTC).isoformat()}"
