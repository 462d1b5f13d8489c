"""Translates the server's errors and warnings into Headrace's errors."""

import ssl

import pymysql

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

NO_SUCH_TABLE = (1049, 1146)
LOCAL_DATA_FORBIDDEN = (1148, 3948, 4166)

_TRANSIENT = {
    0,  # The connection was lost earlier.
    *(1040, 1203, 1226),  # Too many connections or queries.
    *(1053, 1317, 1927, 4031),  # Shut down, killed or idle.
    *(1020, 1047, 1180, 1213, 1412, 1615, 3058, 3101),  # Locks, conflicts and clusters.
    *range(1152, 1162),  # The network.
    *(2002, 2003, 2006, 2013, 2014, 2055),
} - {1153}
_DENIED = {1044, 1045, 1129, 1130, 1142, 1143, 1227, 1370, 1698, 1820, 1862, 2026, 2059, 3118, 3159, 4151}
_FULL = {1021, 1037, 1038, 1041, 1114, 1197, 1206, 1969, 3024}
_BAD_VALUES = {1153, 1265, 1267, 1364, 1366, 1367, 1644, 1906, 3105, 3819, 4025}
_READ_ONLY = (1036, 1290, 1836, 1874)
_READ_ONLY_TRANSACTION, _LOCK_TIMEOUT = 1792, 1205
_NEEDS_KEY = "This server wants a primary key on each table: give the load a key=[...]."
_FIXES = {
    1049: "Check the database's name in the connection.",
    1062: "Fix the rows or the table's unique keys. If these keys differ only in case, accents or trailing "
    "spaces, the column's collation merges them: change it to utf8mb4_0900_bin (utf8mb4_nopad_bin on MariaDB).",
    1118: "Load fewer columns, or pack some into one struct in SQL.",
    1153: "Raise max_allowed_packet on the server.",
    1173: _NEEDS_KEY,
    1273: "Loading needs MySQL 8.0.17 or MariaDB 10.3, or later.",
    1301: "Raise max_allowed_packet on the server.",
    1906: "Leave the generated column out of the step.",
    3105: "Leave the generated column out of the step.",
    3750: _NEEDS_KEY,
}


def translated(error: pymysql.MySQLError, where: str, is_loading: bool) -> HeadraceError:
    code, text = error.args if len(error.args) == 2 else (None, " ".join(map(str, error.args)))
    problem = f"{where}: {str(text).rstrip('.') or 'the connection was lost'}."
    cause = getattr(error, "original_exception", None)
    if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
        return AccessError(problem, 'Check the "ssl_mode" and "ssl" extras of the connection.')
    if code in _DENIED:
        return AccessError(
            problem, "Check the connection's login, password and TLS extras, and the user's grants."
        )
    if code == _LOCK_TIMEOUT:
        return LockTimeoutError(problem, "End the transaction that holds the lock, and run again.")
    if code in _READ_ONLY or (code == _READ_ONLY_TRANSACTION and is_loading):  # As in a failover.
        return TransientError(problem, "Check that the connection names the primary, and run again.")
    if code in _TRANSIENT or code is None:
        return TransientError(problem, "Check that the server is up and can be reached, and run again.")
    if code in _FULL:
        return StepError(problem, "Check the server's space and limits, and run again.")
    state = str(getattr(error, "sqlstate", ""))[:2]
    if state != "42":  # Any but an error in a name or a query may quote a row.
        problem = f"{where}: {sensitive(str(text).rstrip('.'))}."
    if code in _BAD_VALUES or state in ("22", "23"):
        return bad_data(code, problem)
    return PipelineError(problem, _FIXES.get(code, "Fix the name or the query."))


def bad_data(code: int, problem: str) -> DataError:
    return DataError(problem, _FIXES.get(code, "Fix the rows or the table."))
