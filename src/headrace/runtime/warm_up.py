"""Speeds up a run, without any change to what it does."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from headrace.model.errors import HeadraceError
from headrace.model.pipeline_spec import PipelineSpec
from headrace.runtime.context import RunContext

_OBJECTS_A_COLLECTION = 50_000
_FILE_KINDS = ("file", "export")
_PLAIN_KINDS = (*_FILE_KINDS, "table", "tables", "sql", "check", "load")


def plain_databases(pipeline: PipelineSpec, context: RunContext) -> set[str] | None:
    """Return the kinds of database that it uses, if it only moves rows among files, DuckDB and PostgreSQL."""
    steps = pipeline.steps.values()
    if any(step.kind not in _PLAIN_KINDS or getattr(step, "engine", None) == "spark" for step in steps):
        return None
    names = {name for step in steps if step.kind not in _FILE_KINDS for name in step.connections()}
    try:
        kinds = {context.connection(name).kind for name in names}
    except HeadraceError:  # For the step to report.
        return None
    return kinds if kinds <= {"duckdb", "postgres"} else None


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Collect garbage less often.

    Most new objects are modules or rows, and Python would spend up to a fifth of a run on them.
    """
    before = gc.get_threshold()
    if raises := 0 < before[0] < _OBJECTS_A_COLLECTION:
        gc.set_threshold(_OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        if raises:
            gc.set_threshold(*before)


@contextmanager
def drivers_starting(databases: set[str]) -> Iterator[None]:
    """Start a driver in another thread, while this one hashes a file or waits for a server."""
    if len(databases) > 1:  # First, or the two imports would wait for each other, and the server start late.
        _start("postgres")
    elif databases == {"duckdb"}:  # First, so that DuckDB starts while this thread imports the steps.
        import_module("headrace.stores.duckdb.instances")
    starting = threading.Thread(target=_start, args=[min(databases, default="")])
    starting.start()
    try:
        yield
    finally:
        starting.join()


def _start(database: str) -> None:
    with suppress(Exception):  # The step that needs it will fail in the same way, and say so.
        if database == "duckdb":
            import_module("headrace.stores.duckdb.instances").start_one()
        elif database == "postgres":
            import_module("headrace.stores.postgres.store")
