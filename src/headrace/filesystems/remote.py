"""Parses the URLs of buckets and file servers, and finds the connection that goes with each."""

import mimetypes
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import PipelineError

_POINTERS = ("conn", "aws_conn_id", "gcp_conn_id")


def split_url(url: str) -> tuple[Connection, str]:
    """Return the login and host, and the path exactly as written: names may hold %, ? and #."""
    scheme, _, rest = url.partition("://")
    authority, _, path = rest.partition("/")
    name = f"{scheme}://{authority.rpartition('@')[2].partition(':')[0]}"
    return Connection.parse(name, f"{scheme.lower()}://{authority}"), f"/{path}"


def named(conn: str, kinds: Collection[str], context: Context) -> Connection:
    connection = context.connection(conn)
    if connection.kind not in kinds:
        raise PipelineError(
            f'Connection "{connection.name}" has the type "{connection.conn_type}".',
            f"This URL needs a connection of type {' or '.join(kinds)}.",
        )
    return connection


def bucket_connection(
    own: Connection, conn: str | None, kinds: Collection[str], default: str | None, context: Context
) -> Connection:
    """Return the named connection, else the URL's own login, else `default`; with its own extras on top."""
    if not own.host:
        raise PipelineError(f"{own.name} names no bucket.", f"Write it as {own.kind}://bucket/path.")
    conn = conn or next((own.extra[name] for name in _POINTERS if name in own.extra), None)
    base = named(conn, kinds, context) if conn else None
    if base is None and default and not own.login:
        base = context.find_connection(default)
    return replace(base, extra={**base.extra, **own.extra}) if base else own


def server_connection(
    own: Connection, conn: str | None, kinds: Collection[str], context: Context
) -> Connection:
    base = named(conn, kinds, context) if conn else own
    host, port = base.host or own.host, base.port or own.port
    if not host:
        raise PipelineError(f"{own.name} names no host.", "Put one in the URL, or give conn=.")
    if own.host and (own.host.lower(), own.port or port) != (host.lower(), port):
        raise PipelineError(
            f'{own.name} is not the host and port of connection "{base.name}".',
            f"Leave the host out, as in {own.kind}:///folder/file.csv, and the connection gives it.",
        )
    login = base if base.login else own
    return replace(base, host=host, port=port, login=login.login, password=login.password or base.password)


def new_file(scratch: Path) -> Path:
    """Return a path to download to. A name from a server is never used on this disk."""
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
        return Path(file.name)


def media_type(path: str) -> str:
    """Return a file's media type. A browser shows a page in a bucket only if the object says that it is one."""
    known, compression = mimetypes.guess_type(path)
    return known if known and not compression else "application/octet-stream"


def folder_prefix(folder: str) -> str:
    """Return what the keys of the objects under a folder start with."""
    return f"{folder.rstrip('/')}/"[1:]


def is_listed(key: str, prefix: str, depth: int | None) -> bool:
    """Say whether to list an object: not if it lies too deep, or is a console's empty marker of a folder."""
    return not key.endswith("/") and (depth is None or key.count("/", len(prefix)) < depth)
