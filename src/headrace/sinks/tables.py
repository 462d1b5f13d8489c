"""The `tables` step reads many tables from one snapshot, and loads each like any other step's rows."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from headrace.model.context import Context
from headrace.model.errors import HeadraceError, PipelineError, TransientError, did_you_mean, listed
from headrace.model.fingerprint import Fingerprint
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.log import log
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.results import Counts, StepResult
from headrace.model.retries import with_retries
from headrace.model.step import Step
from headrace.model.table_step import TableStep
from headrace.model.tables_step import TablesStep
from headrace.nodes import Sink
from headrace.rows.collect import collect
from headrace.rows.rows import Rows
from headrace.rows.types import quoted
from headrace.sinks.table.commit import Prepared
from headrace.sinks.table.load import Load
from headrace.sinks.table.loader import Loader, commit_together, open_store_of
from headrace.sinks.table.prepare import prepare
from headrace.sources.tables import user_tables
from headrace.state.dataset import Inputs
from headrace.state.ledger import table_revisions
from headrace.stores.registry import is_server, open_store
from headrace.stores.shapes import Selection, Table

_CONNECTIONS, _MANY, _FEW_ROWS = 4, 12, 10_000


class TablesSink(Sink[TablesStep]):
    """A table that fails does not hold up the others. The first error is the step's."""

    def mostly_waits(self, with_rows: bool) -> bool:
        return (
            with_rows
            and not self.context.dry
            and all(is_server(conn, self.context) for conn in self.step.connections())
        )

    def prepare(self, inputs: Inputs) -> None:
        step, context = self.step, self.context
        self.result.target = context.connection(step.to).name
        schema, names = _matching_tables(step, context)
        with open_store(step.to, context) as store:
            into = context.render(step.schema) or store.table_name("any").schema
            revisions = table_revisions(store, into, names)
            is_many = len(names) >= _MANY and not context.dry and store.connection.kind == "postgres"
            self._existing = {name.lower() for name in user_tables(store, into)} if is_many else None
        self._parts: dict[str, StepResult] = {}
        self._loads: dict[str, tuple[Load, Rows]] = {}
        for table, rows, fingerprint in _read_all(step, schema, names, context):
            name = table.name.name
            target = f"{self.result.target}:{'.'.join(filter(None, (context.render(step.schema), name)))}"
            part = self._parts[name] = StepResult(name=f"{step.name}.{name}", kind="load", target=target)
            with _failing_alone(part, name):
                self._loads[name] = (
                    self._load_of(table, replace(fingerprint, revisions={part.name: revisions[name]})),
                    rows,
                )
        self.run.set_parts(step, list(self._parts.values()))

    def commit(self) -> None:
        settled = self._settle_side_by_side()
        for name in (name for name in self._loads if name not in settled):
            self._attempt(name, self._load)
        if errors := [part.error for part in self._parts.values() if part.error]:
            raise errors[0]
        wrote = any(part.status == "done" for part in self._parts.values())
        self.result.record(Counts(), "done" if wrote else "unchanged")

    def _load_of(self, table: Table, fingerprint: Fingerprint) -> Load:
        step = self.step
        if not table.key and step.mode != "replace":
            raise step.refuse(
                f'{table.name} has no primary key, which mode="{step.mode}" needs.',
                f'Add exclude=["{table.name.name}"], and copy it with p.table and p.load.',
            )
        source = TableStep(
            pipeline=step.pipeline, name=str(table.name), conn=step.conn, table=str(table.name)
        )
        options = {option: getattr(step, option) for option in ("mode", "takeover", "allow_empty", "evolve")}
        own = LoadStep(
            pipeline=step.pipeline,
            name="load",
            step=source.name,
            conn=step.to,
            table="",
            key=table.key,
            **options,
        )
        steps: dict[str, Step] = {source.name: source, own.name: own}
        graph = Graph(PipelineSpec(step.pipeline, renamed_from=self.graph.pipeline.renamed_from, steps=steps))
        own.name = f"{step.name}.{table.name.name}"
        load = Load(own, graph, self.context, fingerprint)
        # Set directly: a name from the source is never a template.
        load.table = ".".join(map(quoted, filter(None, (self.context.render(step.schema), table.name.name))))
        return load

    def _attempt(self, name: str, work: Callable[[str], bool]) -> bool:
        """Say whether the table is settled, which it also is if it fails."""
        with _failing_alone(self._parts[name], name):
            return with_retries(partial(work, name), self._loads[name][0].step.label)
        return True

    def _inspected(self, name: str) -> Loader | None:
        loader = Loader(self._loads[name][0], self._parts[name])
        with open_store_of([loader.load]) as store:
            return loader if loader.inspect(store) else None

    def _load(self, name: str) -> bool:
        if loader := self._inspected(name):
            loader.prepared = Prepared(prepare(loader.load.step, self._loads[name][1], self.context))
            commit_together([loader])
        return True

    def _settle_side_by_side(self) -> set[str]:
        """Make small new tables and find those with nothing new, on several connections, and return their names.

        That is mostly waiting for the server, and cannot depend on the order of the tables.
        """
        if (existing := self._existing) is None:
            return set()

        def settle(name: str) -> bool:
            try:
                if name.lower() in existing:
                    return self._inspected(name) is None
                return self._loads[name][1].count <= _FEW_ROWS and self._load(name)
            except TransientError as error:  # Such as a limit on connections, which loading in turn keeps to.
                log.debug("%s It will be loaded in its turn.", error.problem)
                return False

        pool = ThreadPoolExecutor(_CONNECTIONS)
        try:
            settled = pool.map(partial(self._attempt, work=settle), self._loads)
            return {name for name, is_settled in zip(self._loads, settled, strict=True) if is_settled}
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C does not wait for the tables that have not begun.
            self.context.pool.close()  # The threads' connections, which count towards that limit.


@contextmanager
def _failing_alone(part: StepResult, table: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    except HeadraceError as error:
        if "SQL" in error.fix:
            error.fix += f' For SQL, add exclude=["{table}"] and use p.table, p.sql and p.load.'
        part.status, part.error = "failed", error
    part.seconds += time.perf_counter() - started


def _matching_tables(step: TablesStep, context: Context) -> tuple[str, list[str]]:
    """Return the source's schema, and the names in it that the step asks for."""
    with open_store(step.conn, context) as store:
        wanted = store.table_name(context.render(step.pattern))
        if "*" in wanted.schema:
            raise step.refuse(
                f'the schema "{wanted.schema}" cannot be a pattern.', "Call p.tables for each schema."
            )
        names = user_tables(store, wanted.schema)
    chosen = [name for name in names if _is_like(name, wanted.name) and not _is_like(name, *step.exclude)]
    if not chosen:
        raise PipelineError(
            f"{step.label}: no table matches {wanted}.", did_you_mean(wanted.name, names, "tables")
        )
    folded = [name.lower() for name in chosen]
    if twins := [name for name in chosen if folded.count(name.lower()) > 1]:
        raise step.refuse(
            f"{listed(twins)} differ only in case, and would be loaded into one table.",
            f'Add exclude=["{twins[0]}"], which leaves out all of them, and copy each with p.table and p.load.',
        )
    return wanted.schema, chosen


def _read_all(
    step: TablesStep, schema: str, names: list[str], context: Context
) -> Iterator[tuple[Table, Rows, Fingerprint]]:
    read_at = time.time()
    with open_store(step.conn, context) as store:
        tables = store.describe_all(schema, names)
        with store.snapshot():
            read = [
                collect(store.read(Selection(one.name)), context.scratch(), str(one.name), context.progress)
                for one in tables
            ]
            policies = store.applied_policies()
    for table, rows in zip(tables, read, strict=True):
        own = {name: policy for name, policy in policies.items() if name == str(table.name)}
        yield table, rows, Fingerprint(rows.digest(), read_at, policies=own)


def _is_like(name: str, *patterns: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)
