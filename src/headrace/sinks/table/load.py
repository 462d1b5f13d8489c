"""A load step as it applies to one run."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property

from headrace.model.context import Context
from headrace.model.definition import definition_hash
from headrace.model.digest import digest
from headrace.model.fingerprint import Fingerprint
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.names import bare_table_name
from headrace.model.table_step import TableStep
from headrace.state.periods import window_name
from headrace.state.receipts import Offer


@dataclass
class Load:
    step: LoadStep
    graph: Graph
    context: Context
    fingerprint: Fingerprint = field(default_factory=lambda: Fingerprint("", 0))

    @cached_property
    def table(self) -> str:
        return str(self.context.render(self.step.table))

    # Its names in the ledger

    @property
    def name(self) -> str:
        """Return the name that tells this load from others of the same table."""
        return f"{self.step.pipeline}/{self.step.step.lower()}"

    @cached_property
    def former_names(self) -> list[str]:
        """Return the names that `renamed_from=` says it has had."""
        step, pipeline = self.step, self.graph.pipeline
        steps = [step.step, *self.graph.provider(step.step).renamed_from]
        steps += [name.removeprefix("load_") for name in step.renamed_from]
        names = (f"{one}/{name.lower()}" for one in (pipeline.name, *pipeline.renamed_from) for name in steps)
        return [name for name in dict.fromkeys(names) if name not in self.siblings]

    @cached_property
    def siblings(self) -> set[str]:
        """Return the names of the pipeline's loads of a table with this name, in any schema or connection."""

        def bare(table: str) -> str:
            return bare_table_name(str(self.context.render(table)))

        loads = [step for step in self.graph.order if isinstance(step, LoadStep)]
        same = (load for load in loads if load is self.step or bare(load.table) == bare(self.step.table))
        return {f"{load.pipeline}/{load.step.lower()}" for load in same}

    @property
    def window(self) -> str | None:
        """Return the name of the run's window, if the load tells it from others."""
        values = self.context.values
        if self.by_window and not values.has_window:
            return f"run {values.id}"
        return window_name(values.period) if self.windowed or self.by_window else None

    # What kind of load it is

    @property
    def takes_over(self) -> bool:
        """Say whether the user has accepted the table as it is."""
        return self.step.takeover or self.context.takeover

    @property
    def by_file(self) -> bool:
        """Say whether it is a keyless append that adds each file once."""
        return self.graph.appends_by_file(self.step)

    @property
    def by_window(self) -> bool:
        """Say whether it is a keyless append that adds each window once, or each run if there is no schedule."""
        return self.step.is_keyless_append and not self.by_file

    @property
    def method(self) -> str:
        return "append by file" if self.by_file else "append by window" if self.by_window else self.step.mode

    @cached_property
    def windowed(self) -> bool:
        """Say whether what it writes depends on the run's window."""
        return bool(self.step.window) or self.fingerprint.windowed or self.graph.follows_window(self.step)

    @property
    def shared_columns(self) -> tuple[str, ...]:
        """Return the columns by which two windows can meet in one row, with nothing in it to say which should win."""
        step = self.step
        if not self.windowed or step.window or (step.mode == "upsert" and step.latest):
            return ()
        return step.scope if step.removes_rows else step.key

    # What it would write

    @property
    def offer(self) -> Offer:
        has_window = self.context.values.has_window if self.by_window else self.windowed
        return Offer.of(self.step.name, self.version(self.window), self.fingerprint, has_window, self.context)

    def version(self, window: str | None) -> str:
        """Return a digest of the load's inputs, window and options."""
        options = ("mode", "key", "types", "window", "scope", "latest")
        return digest(self.fingerprint.version, window, [getattr(self.step, option) for option in options])

    @cached_property
    def definition(self) -> str:
        return definition_hash(self.graph.trunk(self.step))

    @property
    def reads_postgres(self) -> bool:
        tables = (step for step in self.graph.trunk(self.step) if isinstance(step, TableStep))
        return any(self.context.connection(step.conn).kind == "postgres" for step in tables)

    def is_summed(self, column: str) -> bool:
        return column in self._summed

    def varies_by_run(self, column: str) -> bool:
        return column in self._varying

    @cached_property
    def _summed(self) -> Container[str]:
        from headrace.model.column_origins import summed_columns

        return summed_columns(self.graph, self.step)

    @cached_property
    def _varying(self) -> Container[str]:
        from headrace.model.column_origins import varying_columns

        return varying_columns(self.graph, self.step)
