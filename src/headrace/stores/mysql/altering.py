"""Alters or drops a table without making its readers queue for long."""

from contextlib import suppress

from headrace.model.errors import AccessError, HeadraceError
from headrace.model.sql_tokens import standard_literal
from headrace.stores.mysql.session import LOCK_WAIT_SECONDS, Session
from headrace.stores.shapes import TableName
from headrace.stores.table_locks import LOCK_TIMEOUT_SECONDS, retry_lock

_HOLDERS = """
SELECT DISTINCT processlist_id, processlist_user
FROM performance_schema.metadata_locks JOIN performance_schema.threads ON thread_id = owner_thread_id
WHERE object_schema = {} AND object_name = {} AND lock_status = 'GRANTED' AND processlist_id <> connection_id()
ORDER BY 1"""
_OPEN_TRANSACTIONS = """
SELECT id, user FROM information_schema.innodb_trx JOIN information_schema.processlist ON id = trx_mysql_thread_id
WHERE id <> connection_id() ORDER BY trx_started LIMIT 3"""


def execute_if_free(session: Session, statement: str) -> None:
    """Run a statement that locks a table, and give up if the lock takes over a second to get."""
    session.execute("SET lock_wait_timeout = 1")
    try:
        session.execute(statement)
    finally:
        with suppress(HeadraceError):  # A lost connection must not hide the first error.
            session.execute(f"SET lock_wait_timeout = {LOCK_WAIT_SECONDS}")


def alter_when_free(session: Session, table: TableName, statement: str) -> None:
    retry_lock(
        table,
        lambda: execute_if_free(session, statement),
        lambda: _holders(session, table),
        LOCK_TIMEOUT_SECONDS,
    )


def _holders(session: Session, table: TableName) -> list[str]:
    """Name the lock's holders, or the oldest transactions where the Performance Schema is off or closed to us."""
    exact = _HOLDERS.format(*(standard_literal(part, backslash_escapes=True) for part in table))
    for query, doubt in ((exact, ""), (_OPEN_TRANSACTIONS, "perhaps ")):
        with suppress(AccessError):
            if found := session.fetch(query, unless=(1146,)):  # Before 10.5, MariaDB has no such table.
                return [f"{doubt}connection {id_} (user {user})" for id_, user in found]
    return []
