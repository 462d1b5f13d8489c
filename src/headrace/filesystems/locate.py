"""Resolves a path or URL to a file system and a path on it."""

import os.path
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from headrace.filesystems.base import FileSystem
from headrace.filesystems.local import LocalFiles
from headrace.filesystems.redirected import RedirectedFiles
from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import PipelineError, did_you_mean

# Each module has `open_url(url, conn, context) -> tuple[FileSystem, str]`.
_MODULES = {
    "http": "http",
    "https": "http",
    "s3": "s3",
    "gs": "gcs",
    "sftp": "sftp",
    "ftp": "ftp",
    "ftps": "ftp",
}
# The connections that have a host, so that a bare path is enough.
_SERVERS = {"sftp": "sftp", "ssh": "sftp", "ftp": "ftp", "ftps": "ftps"}


@dataclass(frozen=True)
class Location:
    files: FileSystem
    path: str

    @property
    def url(self) -> str:
        return self.files.url(self.path)

    def __truediv__(self, name: str) -> "Location":
        return Location(self.files, f"{self.path.rstrip('/')}/{name}")

    def __enter__(self) -> "Location":
        return self

    def __exit__(self, *_: object) -> None:
        self.files.close()


def locate(url: str, conn: str | None, context: Context) -> Location:
    """Resolve a URL whose templates are filled. Use the result in a `with` block, which closes its connection."""
    scheme, separator, rest = url.partition("://")
    scheme = scheme.lower() if separator else "file"
    if conn and not separator:
        return _under_connection(url, conn, context)
    if scheme == "file":
        return _local(rest if separator else url, context)
    if scheme == "lake":
        return lake(context) / rest
    if scheme not in _MODULES:
        raise PipelineError(
            f'{url}: "{scheme}" is not a kind of URL that Headrace knows.',
            did_you_mean(scheme, ["file", "lake", *_MODULES], "kinds"),
        )
    return Location(*_module(scheme).open_url(url, conn, context))


def lake(context: Context) -> Location:
    root = connection_folder(context.connection("lake"), context)
    if context.lake_redirects:
        return Location(RedirectedFiles(root.files, context.lake_redirects), root.path)
    return root


def connection_folder(connection: Connection, context: Context) -> Location:
    """Return the folder that a `file`, `s3` or `gs` connection points at."""
    if connection.kind in ("s3", "gs"):
        files = _module(connection.kind).open_connection(connection, None, context)
        return Location(files, f"/{connection.schema.strip('/')}")
    if connection.kind == "file":
        return _local(f"{connection.host or ''}/{connection.schema}", context)
    raise PipelineError(
        f'Connection "{connection.name}" has the type "{connection.conn_type}".',
        "Point it at a file, s3 or gs URL.",
    )


def _under_connection(path: str, conn: str, context: Context) -> Location:
    connection = context.connection(conn)
    if connection.kind in ("http", "https"):
        return Location(*_module("http").open_url(path, conn, context))
    if connection.kind in _SERVERS:
        return locate(
            f"{_SERVERS[connection.kind]}://{'' if path.startswith('/') else '/~/'}{path}", conn, context
        )
    if connection.kind in ("file", "s3", "gs"):
        return connection_folder(connection, context) / path.lstrip("/")
    raise PipelineError(
        f'{path}: a connection of type "{connection.conn_type}" does not say where that is.',
        "Give a whole URL, such as s3://bucket/path, or leave conn= out for a local file.",
    )


def _module(scheme: str) -> ModuleType:
    return import_module(f"headrace.filesystems.{_MODULES[scheme]}")


def _local(path: str, context: Context) -> Location:
    absolute = os.path.normpath(context.project / os.path.expanduser(path))  # noqa: PTH111 - "~$book.xlsx"
    return Location(LocalFiles(context.project), absolute)
