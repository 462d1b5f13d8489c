"""Opens a connection as an Airflow `mysql` connection says."""

import json
import socket
import ssl
from typing import Any

import pymysql
from pymysql.constants import CLIENT

from headrace.model.connection import Connection
from headrace.model.errors import PipelineError, did_you_mean

_SSL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_SSL_PARTS = ("ca", "capath", "cert", "key", "cipher")
_CONNECT_SECONDS = 20
# A query may take hours, so a dead server is told by keepalives, within two minutes.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}


def open_link(connection: Connection) -> Any:
    """Open a PyMySQL connection that may announce local data, but that never opens a file for the server."""
    extra = connection.extra
    if connection.flag("iam"):
        raise _wrong(connection, 'the extra "iam" is not supported.', "Give a login and a password.")
    timeout = str(extra.get("connect_timeout", _CONNECT_SECONDS))
    if not timeout.isdecimal() or not 0 < int(timeout) <= 86_400:
        raise _wrong(connection, f'connect_timeout is "{timeout}".', "Give a whole number of seconds.")
    mode, context = _tls(connection)
    link: Any = pymysql.Connection(
        host=connection.host,
        port=connection.port or 0,
        unix_socket=extra.get("unix_socket"),
        user=connection.login,
        password=connection.password.encode(),
        database=connection.schema or None,
        charset="utf8mb4",
        init_command=extra.get("init_command"),
        autocommit=None,
        local_infile=False,
        client_flag=CLIENT.LOCAL_FILES,
        connect_timeout=int(timeout),
        read_timeout=int(timeout),
        ssl=context,
        ssl_disabled=context is None,
        program_name="headrace",
        defer_connect=True,
    )
    if mode == "PREFERRED":  # PyMySQL's own way to prefer TLS reads every CA of the system, for nothing.
        link._ssl_required = False
        link.client_flag &= ~CLIENT.SSL
    link.connect()
    link._read_timeout = None
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name) and not extra.get("unix_socket"):
            link._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return link


def _tls(connection: Connection) -> tuple[str, ssl.SSLContext | None]:
    extra = {name.replace("-", "_"): value for name, value in connection.extra.items()}
    try:
        given = extra.get("ssl") or {}
        given = json.loads(given) if isinstance(given, str) else given
        files = dict(given) if not isinstance(given, bool) else {}
    except (ValueError, TypeError):
        raise _wrong(connection, 'the extra "ssl" is not a JSON object.', 'Write {"ca": "ca.pem"}.') from None
    files |= {part: extra[f"ssl_{part}"] for part in _SSL_PARTS if extra.get(f"ssl_{part}")}
    has_authority = bool(files.get("ca") or files.get("capath"))
    if connection.flag("ssl_verify_identity") or files.get("check_hostname"):
        implied = "VERIFY_IDENTITY"
    elif has_authority or connection.flag("ssl_verify_cert"):
        implied = "VERIFY_CA"
    else:
        implied = "REQUIRED" if given or files else "PREFERRED"
    mode = str(extra.get("ssl_mode") or ("DISABLED" if connection.flag("ssl_disabled") else implied)).upper()
    if mode not in _SSL_MODES:
        raise _wrong(connection, f'there is no ssl_mode "{mode}".', did_you_mean(mode, _SSL_MODES, "modes"))
    if mode == "DISABLED" or (mode == "PREFERRED" and extra.get("unix_socket")):
        return "DISABLED", None

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "VERIFY_IDENTITY"
    try:
        if has_authority:
            context.load_verify_locations(files.get("ca"), files.get("capath"))
        elif mode.startswith("VERIFY"):
            context.load_default_certs()
        else:
            context.verify_mode = ssl.CERT_NONE
        if files.get("cert"):
            context.load_cert_chain(files["cert"], files.get("key"), files.get("password", ""))
        if files.get("cipher"):
            context.set_ciphers(files["cipher"])
    except OSError as error:
        raise _wrong(
            connection, f"its TLS settings cannot be used ({error}).", 'Check the paths in its "ssl" extra.'
        ) from None
    return mode, context


def _wrong(connection: Connection, problem: str, fix: str) -> PipelineError:
    return PipelineError(f'Connection "{connection.name}": {problem}', fix)
