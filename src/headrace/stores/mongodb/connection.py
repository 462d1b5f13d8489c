"""Opens a PyMongo client for a connection, and translates PyMongo's errors into Headrace's."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import quote_plus

from bson.errors import BSONError
from pymongo import MongoClient, errors

from headrace.model.connection import Connection
from headrace.model.digest import digest
from headrace.model.errors import (
    AccessError,
    DataError,
    HeadraceError,
    PipelineError,
    TransientError,
    sensitive,
)
from headrace.model.pool import ConnectionPool
from headrace.stores.mongodb.extended_json import Document

_OWN_EXTRAS = ("srv", "allow_insecure", "transactions")
_DEFAULTS = {
    "appname": "headrace",
    "connecttimeoutms": 10_000,
    "serverselectiontimeoutms": 15_000,
    "servermonitoringmode": "poll",
}
_REFUSED = (13, 18, 8000)  # Unauthorized, AuthenticationFailed, and Atlas's code for both.
# Locks and conflicts, lost cursors and sessions, shutdowns, elections and throttling.
_TRANSIENT = {6, 7, 24, 43, 46, 64, 89, 91, 112, 133, 134, 175, 189, 237, 246, 251, 262, 462, 9001, 10107, 11600, 11601,
            11602, 13388, 13435, 13436, 16500}  # fmt: skip
_NOT_IN_A_TRANSACTION = 263
_READ_PREFERENCES = ("readpreference", "readpreferencetags", "maxstalenessseconds")
_WIRE_OF_5_0 = 13
_POOLED_SECONDS = 2
_SNAPSHOT_TOO_OLD = 239


@contextmanager
def open_client(connection: Connection, write: bool, pool: ConnectionPool) -> Iterator[MongoClient[Document]]:
    """Borrow a client from the run's pool, or open one. Logging in takes several round trips and a costly hash."""
    options = _options(connection, write)
    key = digest(_url(connection), options)
    kept: MongoClient[Document] | None = pool.take(key)
    client = _new_client(connection, options) if kept is None else kept
    with ExitStack() as ending:
        ending.callback(client.close)
        if kept is None or not client.topology_description.has_known_servers:
            _wait_for_an_answer(client)
            client.admin.command("ping")
        _refuse_old_servers(client, connection)
        yield client
        pool.put(key, client, ending.pop_all().close, _POOLED_SECONDS)


def _refuse_old_servers(client: MongoClient[Document], connection: Connection) -> None:
    if any(
        0 < server.max_wire_version < _WIRE_OF_5_0 for server in client.topology_description.known_servers
    ):
        raise PipelineError(
            f'Connection "{connection.name}": the server is older than MongoDB 5.0.', "Upgrade it."
        )


def _new_client(connection: Connection, options: dict[str, Any]) -> MongoClient[Document]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # PyMongo would only warn, and drop the option.
            return MongoClient(_url(connection), connect=True, **options)
    except (errors.ConfigurationError, ValueError, TypeError, OSError, UserWarning) as error:
        raise PipelineError(
            f'Connection "{connection.name}" cannot be used: {error}',
            "Check its host, and its extras, which are MongoDB's connection options.",
        ) from None


def _url(connection: Connection) -> str:
    srv = connection.flag("srv") or connection.conn_type.lower().endswith("+srv")
    host = connection.host or "localhost"
    if host.count(":") > 1 and "," not in host and "[" not in host:
        host = f"[{host}]"
    port = f":{connection.port}" if connection.port else ""
    return f"mongodb{'+srv' if srv else ''}://{host}{port}/{quote_plus(connection.schema)}"


def _options(connection: Connection, write: bool) -> dict[str, Any]:
    given = {name.lower(): value for name, value in connection.extra.items() if name not in _OWN_EXTRAS}
    options = _DEFAULTS | given
    for name in ("tls", "ssl"):  # Airflow's form writes them as "True" or "False".
        if name in options:
            options[name] = str(options[name]).lower() in ("true", "1", "yes")
    if connection.flag("allow_insecure") and options.get("tls", options.get("ssl", connection.flag("srv"))):
        options["tlsallowinvalidcertificates"] = True
    if connection.login:
        options |= {"username": connection.login, "password": connection.password or None}
    if write:  # A load must see its own writes.
        options = {name: value for name, value in options.items() if name not in _READ_PREFERENCES}
    return options | {"w": "majority"}


def _wait_for_an_answer(client: MongoClient[Document]) -> None:
    """Wait until a server answers or all refuse. PyMongo would keep trying until its timeout."""
    deadline = time.monotonic() + client.options.server_selection_timeout
    while not client.topology_description.has_known_servers and time.monotonic() < deadline:
        faults = [server.error for server in client.topology_description.server_descriptions().values()]
        if not faults:
            return
        if all(faults):
            raise errors.ConnectionFailure(str(faults[0]))
        time.sleep(0.001)


@contextmanager
def own_errors(connection: Connection) -> Iterator[None]:
    try:
        yield
    except (errors.PyMongoError, BSONError) as error:
        raise _translated(error, f'Connection "{connection.name}"') from None


def code_of(error: Exception) -> int | None:
    return _details(error).get("code")


def _details(error: Exception) -> dict[str, Any]:
    details = dict(getattr(error, "details", None) or {})
    return dict(next(iter(details.get("writeErrors") or details.get("writeConcernErrors") or ()), details))


def _translated(error: Exception, where: str) -> HeadraceError:
    details, code = _details(error), code_of(error)
    said = details.get("errmsg") or str(error).partition(" (configured timeouts")[0]
    problem = f"{where}: {said}"
    if "CERTIFICATE_VERIFY_FAILED" in problem:
        return AccessError(
            problem, 'If a private authority signed it, name its CA file in the "tlsCAFile" extra.'
        )
    if code in _REFUSED:
        return AccessError(
            problem, 'Check the login, the password, the "authSource" extra and the user\'s roles.'
        )
    labelled = isinstance(error, errors.PyMongoError) and any(
        map(error.has_error_label, ("TransientTransactionError", "UnknownTransactionCommitResult"))
    )
    if (
        labelled
        or code in _TRANSIENT
        or isinstance(error, errors.ConnectionFailure | errors.WriteConcernError)
    ):
        return TransientError(problem, "Check that the server is up, and whether it needs tls=true.")
    if code == _NOT_IN_A_TRANSACTION:  # A capped or a time series collection.
        return PipelineError(problem, "Give the load a key, and add transactions=false to the connection.")
    if code == _SNAPSHOT_TOO_OLD:
        return DataError(
            problem, "Read less at once, or raise the server's minSnapshotHistoryWindowInSeconds."
        )
    if isinstance(error, errors.BulkWriteError | errors.WriteError | errors.DocumentTooLarge | BSONError):
        rules = details.get("errInfo", {}).get("details")
        said = f"{said}: {rules!s:.600}" if rules else said
        return DataError(f"{where}: {sensitive(said)}", "Fix the rows or the collection.")
    return PipelineError(f"{where}: {sensitive(said)}", "Fix the name, the query or the connection.")
