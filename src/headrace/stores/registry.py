"""Finds the store for a connection."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import cast

from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import HeadraceError, PipelineError, did_you_mean, needs_extra
from headrace.stores.base import Store
from headrace.stores.duckdb.pooling import pooled_file

# Connection type: the package under `stores`, which is also the name of its extra, and its class.
BUILT_IN = {
    "duckdb": ("duckdb", "DuckDbStore"),
    "postgres": ("postgres", "PostgresStore"),
    "mysql": ("mysql", "MySqlStore"),
    "mongo": ("mongodb", "MongoStore"),
    "redshift": ("redshift", "RedshiftStore"),
    "google_cloud_platform": ("bigquery", "BigQueryStore"),
}
ENTRY_POINTS = "headrace.stores"


def store_class(connection: Connection) -> type[Store]:
    if connection.kind in BUILT_IN:
        package, name = BUILT_IN[connection.kind]
        purpose = f'Connection "{connection.name}"'
        with nullcontext() if package == "duckdb" else needs_extra(package, purpose):
            return cast(type[Store], getattr(import_module(f"headrace.stores.{package}.store"), name))

    from importlib.metadata import entry_points

    added = entry_points(group=ENTRY_POINTS)
    if connection.kind not in added.names:
        raise PipelineError(
            f'Connection "{connection.name}" has the type "{connection.conn_type}", which is not a database '
            "that Headrace knows.",
            did_you_mean(connection.kind, [*BUILT_IN, *added.names], "types"),
        )
    return cast(type[Store], added[connection.kind].load())


def is_server(conn: str, context: Context) -> bool:
    """Say whether a connection's work is done by another process, so that this one only waits."""
    with suppress(HeadraceError):  # Its step reports that.
        return context.connection(conn).kind != "duckdb"
    return False


@contextmanager
def open_store(conn: str, context: Context, write: bool = False) -> Iterator[Store]:
    connection = context.connection(conn)
    if connection.kind == "duckdb":
        context.pool.close(only_files=True)  # This may be one of them.
    store = store_class(connection)(connection, context)
    with store.connect(write):
        yield store


def open_target(conn: str, context: Context, write: bool = False) -> AbstractContextManager[Store]:
    """Open a store for a load's own statements only: even without `write`, it may be open for writing."""
    connect = partial(open_store, conn, context, write)
    return (
        pooled_file(context.pool, conn, write, connect)
        if context.connection(conn).kind == "duckdb"
        else connect()
    )
