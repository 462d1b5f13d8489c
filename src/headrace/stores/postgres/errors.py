"""Translates the server's and libpq's errors into Headrace's."""

import re

import psycopg

from headrace.model.errors import (
    AccessError,
    DataError,
    HeadraceError,
    PipelineError,
    StepError,
    TransientError,
    sensitive,
)
from headrace.stores.table_locks import LockTimeoutError

# libpq gives no SQLSTATE for a failed login, only words.
_REFUSED_LOGIN = re.compile(
    r"authentication|password|pg_hba|certificate|not permitted to log in|permission denied for database"
    r"|(role|user) \".*\" does not exist|does not support SSL|channel binding|private key",
    re.IGNORECASE,
)
_WRONG_SETTING = re.compile(
    r"database \".*\" does not exist|no such database|invalid .*(value|option|port)|configuration parameter"
    r"|unsupported startup parameter|could not match|definition of service|bad value"
)
# Redshift reports the first three as internal errors. The last is two new tables' keys taking one name at once.
_CLASH = re.compile(
    "Serializable isolation violation|concurrent transaction|could not open relation with OID"
    '|unique constraint "pg_(class_relname|type_typname)_nsp_index"'
)
_BAD_VALUE = re.compile("Cannot insert a NULL value|Numeric data overflow|Value too long|JSON_PARSE")
# By SQLSTATE or its class; the first that matches counts.
_KINDS: list[tuple[tuple[str, ...], type[HeadraceError], str]] = [
    (("42501", "28"), AccessError, "Grant the user that right, or connect as another."),
    (("25006",), PipelineError, "A source or a query can only read."),
    (("55P03",), LockTimeoutError, "Run again."),
    (("08", "40", "53300", "57P", "25P03"), TransientError, "Run again."),
    (("57014",), StepError, "If it ran out of time, raise the user's statement_timeout."),
    (("21", "22", "23", "27", "44", "54", "P0"), DataError, "Fix the rows or the table."),
    (("42", "0A", "3D", "3F", "2B", "55"), PipelineError, "Fix the name, the query or the table."),
]


def login_error(where: str, error: psycopg.Error) -> HeadraceError:
    # The last line is about the last address tried, and the first ones repeat it.
    text = " ".join(str(error).partition("\nMultiple connection attempts")[0].split())
    problem = f"{where}: {text.removeprefix('connection failed: ').removeprefix('connection is bad: ')}"
    if _REFUSED_LOGIN.search(text):
        return AccessError(problem, "Check the connection's login, password and TLS options.")
    if _WRONG_SETTING.search(text) or isinstance(error, psycopg.ProgrammingError):
        return PipelineError(problem, "Correct the connection.")
    return TransientError(problem, "Check the host and the port, and that the server is running.")


def statement_error(where: str, error: psycopg.Error, is_loading: bool) -> HeadraceError:
    problem, state = f"{where}: {explained(error)}", error.sqlstate
    hint = error.diag.message_hint
    # Only errors about names, rights, locks and connections are known to quote no row.
    if state and not state.startswith(
        ("08", "0A", "25", "28", "2B", "3D", "3F", "40", "42", "53", "55", "57")
    ):
        problem, hint = f"{where}: {sensitive(explained(error))}", hint and sensitive(hint)
    if not state or _CLASH.search(problem):
        return TransientError(problem, "Run again.")
    if state == "25006" and is_loading:  # The old primary, after a failover.
        return TransientError(problem, "Check that the connection names the primary, and run again.")
    if state == "XX000" and _BAD_VALUE.search(problem):
        return DataError(problem, "Fix the rows or the table.")
    if state == "XX000" and re.search("not authorized to assume|Access ?Denied|default IAM role", problem):
        return AccessError(problem, 'Attach a role that may read the bucket, and name it in "iam_role".')
    for states, kind, fix in _KINDS:
        if state.startswith(states):
            return kind(problem, hint or fix)
    return StepError(problem, hint or "See the server's log.")


def explained(error: psycopg.Error) -> str:
    parts = [error.diag.message_primary or str(error), error.diag.message_detail]
    return " ".join(" ".join(part.split())[:600].rstrip(".") + "." for part in parts if part)
