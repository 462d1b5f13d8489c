"""Locks a table for a change of its columns without making its readers queue for long."""

from headrace.model.errors import StepError
from headrace.stores.postgres.wire_store import WireStore
from headrace.stores.shapes import TableName
from headrace.stores.table_locks import LOCK_TIMEOUT_SECONDS, LockTimeoutError, retry_lock

_ATTEMPT_MILLISECONDS = 2000
_HOLDERS = """
SELECT DISTINCT l.pid FROM pg_catalog.pg_locks l
JOIN pg_catalog.pg_database d ON d.oid = l.database
JOIN pg_catalog.pg_class c ON c.oid = l.relation
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE d.datname = current_database() AND n.nspname = {} AND c.relname = {}
  AND l.granted AND l.pid <> pg_backend_pid()"""


def lock_when_free(store: WireStore, table: TableName) -> None:
    """Wait for the table's present users outside the queue, then lock it under a short timeout.

    Redshift has no lock timeout and no savepoint, so an attempt that fails starts the whole load again.
    """
    query = _HOLDERS.format(*map(store.literal, table))
    holders = set(store.fetch(query))

    def poll() -> None:
        holders.intersection_update(store.fetch(query))
        if holders:
            raise LockTimeoutError(f"{table} is in use.")

    retry_lock(table, poll, lambda: [f"process {pid}" for (pid,) in sorted(holders)], LOCK_TIMEOUT_SECONDS)
    store.execute(f"SET statement_timeout TO {_ATTEMPT_MILLISECONDS}")
    try:
        store.execute(f"LOCK {store.qualified(table)}")
    except StepError as error:
        raise LockTimeoutError(f"{table} could not be locked. {error.marked_problem}", "Run again.") from None
    store.execute("RESET statement_timeout")
