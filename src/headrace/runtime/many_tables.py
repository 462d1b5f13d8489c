"""The `tables` step: reads many tables from one snapshot, and loads each like any other step's rows."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING

from headrace.loading.job import LoadJob
from headrace.loading.loader import is_current, run_load
from headrace.model.context import Context
from headrace.model.errors import HeadraceError, PipelineError, TransientError, did_you_mean, listed
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.log import log
from headrace.model.origin import Origin
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.results import Counts, Status, StepResult
from headrace.model.table_step import TableStep
from headrace.model.tables_step import TablesStep
from headrace.rows.collect import collect
from headrace.rows.rows import Rows
from headrace.rows.types import quoted
from headrace.runtime.attempts import with_retries
from headrace.sources.tables import user_tables
from headrace.stores.idle import close_idle
from headrace.stores.registry import open_store
from headrace.stores.shapes import Selection, Table

if TYPE_CHECKING:
    from headrace.runtime.runner import Runner

_CONNECTIONS, _MANY, _FEW_ROWS = 4, 12, 10_000
_Outcome = tuple[Counts, Status]


def copy_tables(step: TablesStep, runner: "Runner", result: StepResult) -> None:
    """A table that fails does not hold up the others. The first error is the step's."""
    context = runner.context
    result.target = context.connection(step.to).name
    schema = context.render(step.schema)
    jobs: dict[str, LoadJob] = {}
    parts: dict[str, StepResult] = {}
    for table, rows, origin in _read_all(step, context):
        name = table.name.name
        target = f"{result.target}:{'.'.join(filter(None, (schema, name)))}"
        part = parts[name] = StepResult(name=f"{step.name}.{name}", kind="load", target=target)
        runner.result.steps[part.name] = part
        with _failing_alone(part, name):
            jobs[name] = _job(step, table, rows, origin, context)

    early = _side_by_side(step, jobs, context)
    for name, part in parts.items():
        if job := jobs.get(name):
            with _failing_alone(part, name):
                outcome = early[name].result() if early else None
                part.record(*outcome or with_retries(partial(run_load, job), job.step.label))
        if runner.is_task:  # A whole run shows them in its table of steps.
            _log(part)
    if errors := [part.error for part in parts.values() if part.error]:
        raise errors[0]
    result.record(Counts(), "done" if any(part.status == "done" for part in parts.values()) else "unchanged")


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


def _side_by_side(
    step: TablesStep, jobs: dict[str, LoadJob], context: Context
) -> dict[str, Future[_Outcome | None]]:
    """Does on several connections what is mostly waiting for the server, and cannot hang on the order of tables.

    That is to make small new tables, and to find those with nothing new. None is for those left to load in turn.
    """
    if len(jobs) < _MANY or context.dry or context.connection(step.to).kind != "postgres":
        return {}
    with open_store(step.to, context) as store:
        schema = context.render(step.schema) or store.table_name("any").schema
        existing = {name.lower() for name in user_tables(store, schema)}

    def settle(name: str, job: LoadJob) -> _Outcome | None:
        try:
            if name.lower() not in existing:
                return run_load(job) if job.rows().count <= _FEW_ROWS else None
            return (Counts(None, 0, 0, 0), "unchanged") if is_current(job) else None
        except TransientError as error:  # Such as a limit on connections, which loading in turn keeps to.
            log.debug("%s It will be loaded in its turn.", error.problem)
            return None

    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        early = {
            name: pool.submit(with_retries, partial(settle, name, job), job.step.label)
            for name, job in jobs.items()
        }
        wait(early.values())
        return early
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C does not wait for the tables that have not begun.
        close_idle()  # The threads' connections, which count towards that limit.


def _log(part: StepResult) -> None:
    if part.error:
        log.error("%s: failed. %s", part.target, part.error)
    else:
        counts = (part.inserted, part.updated, part.deleted)
        log.info("%s: %s, %s inserted, %s updated, %s deleted.", part.target, part.status, *counts)


def _read_all(step: TablesStep, context: Context) -> list[tuple[Table, Rows, Origin]]:
    read_at = time.time()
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
        tables = store.describe_all(wanted.schema, chosen)
        with store.snapshot():
            read = [
                collect(
                    store.read(Selection(table.name)), context.scratch(), str(table.name), context.progress
                )
                for table in tables
            ]
            policies = store.applied_policies()

    def origin(name: str, rows: Rows) -> Origin:
        return Origin(rows.digest(), read_at, policies={name: policies[name]} if name in policies else {})

    return [(table, rows, origin(str(table.name), rows)) for table, rows in zip(tables, read, strict=True)]


def _is_like(name: str, *patterns: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _job(step: TablesStep, table: Table, rows: Rows, origin: Origin, context: Context) -> LoadJob:
    if not table.key and step.mode != "replace":
        raise step.refuse(
            f'{table.name} has no primary key, which mode="{step.mode}" needs.',
            f'Add exclude=["{table.name.name}"], and copy it with p.table and p.load.',
        )
    source = TableStep(pipeline=step.pipeline, name=str(table.name), conn=step.conn, table=str(table.name))
    load = LoadStep(
        pipeline=step.pipeline,
        name="load",
        step=source.name,
        conn=step.to,
        table="",
        key=table.key,
        **{option: getattr(step, option) for option in ("mode", "takeover", "allow_empty", "evolve")},
    )
    graph = Graph(PipelineSpec(step.pipeline, steps={source.name: source, load.name: load}))
    load.name = table.name.name
    job = LoadJob(load, graph, context, origin, lambda: rows)
    # Set directly: a name from the source is never a template.
    job.table = ".".join(map(quoted, filter(None, (context.render(step.schema), table.name.name))))
    return job
