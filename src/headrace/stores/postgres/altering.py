"""Alters an existing table without making its readers queue for long."""

from collections.abc import Callable

from headrace.model.sql_tokens import standard_literal
from headrace.stores.postgres.wire_store import WireStore
from headrace.stores.shapes import TableName
from headrace.stores.table_locks import LockTimeoutError, retry_lock

# Longer than the default deadlock_timeout, after which autovacuum gives way.
_ATTEMPT_MILLISECONDS = 1200
_HOLDERS = """
SELECT DISTINCT format('process %s (user %s, application "%s")', pid, usename, application_name)
FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
WHERE relation = to_regclass({}) AND datname = current_database() AND granted AND pid <> pg_backend_pid()
ORDER BY 1"""
_LACKS_IDENTITY = """
SELECT 1 FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = to_regclass({}) AND relreplident = 'd' AND EXISTS (
  SELECT FROM pg_catalog.pg_publication_tables JOIN pg_catalog.pg_publication USING (pubname)
  WHERE schemaname = n.nspname AND tablename = c.relname AND (pubupdate OR pubdelete))"""


def alter_when_free(store: WireStore, table: TableName, alter: Callable[[], object]) -> None:
    """Call `alter` under a short lock timeout, again and again for as long as the session's own allows."""
    [(timeout,)] = store.fetch("SELECT setting::int FROM pg_catalog.pg_settings WHERE name = 'lock_timeout'")

    def attempt() -> None:
        store.execute(f"SAVEPOINT altering; SET LOCAL lock_timeout = {min(timeout, _ATTEMPT_MILLISECONDS)}")
        try:
            alter()
        except LockTimeoutError:
            store.execute("ROLLBACK TO altering; RELEASE altering")
            raise
        store.execute(f"RELEASE altering; SET LOCAL lock_timeout = {timeout}")

    def holders() -> list[str]:
        query = _HOLDERS.format(standard_literal(store.qualified(table)))
        return [holder for (holder,) in store.fetch(f"SELECT pg_stat_clear_snapshot(); {query}")]

    retry_lock(table, attempt, holders, timeout / 1000)


def lacks_replica_identity(store: WireStore, table: TableName) -> bool:
    """Return whether a publication makes the server refuse updates and deletes in this keyless table."""
    return bool(store.fetch(_LACKS_IDENTITY.format(standard_literal(store.qualified(table)))))
