"""Implements what SFTP and FTP share: real folders, one connection, and uploads that are visible before they end."""

import posixpath
import time
import uuid
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from headrace.filesystems.base import TEMPORARY_SUFFIX, FileInfo, FileSystem, Selection
from headrace.filesystems.remote import new_file
from headrace.model.connection import Connection
from headrace.model.errors import AccessError, HeadraceError, StepError, TransientError

TIMEOUT_SECONDS = 60
_ABANDONED_SECONDS = 24 * 3600
# Times come in whole seconds, by another machine's clock: a file this new could change without a trace.
_RECENT_SECONDS = 120


class RefusedError(Exception):
    """Signals that the server refused a request, and that the connection is still good."""


class ServerFiles(FileSystem):
    """Is the base of SFTP and FTP.

    A subclass raises FileNotFoundError, PermissionError or RefusedError for what its server answers.
    """

    settle_seconds = 2.0

    def __init__(self, scheme: str, connection: Connection, default_port: int) -> None:
        self._connection, self._port = connection, connection.port or default_port
        # With the login, since each account may have a root of its own.
        login = f"{quote(connection.login, safe='')}@" if connection.login else ""
        port = "" if self._port == default_port else f":{self._port}"
        self._address = f"{scheme}://{login}{connection.host}{port}"
        self._connected = False
        self._leftovers: dict[str, list[str]] = {}

    @abstractmethod
    def _connect(self) -> None: ...

    @abstractmethod
    def _disconnect(self) -> None: ...

    @abstractmethod
    def _lost(self, where: str, error: Exception) -> HeadraceError | None:
        """Translate an error that ends the connection. Return None for any other."""

    @abstractmethod
    def _stat(self, path: str) -> FileInfo | None: ...

    @abstractmethod
    def _entries(self, folder: str, depth: int | None, wanted: Selection) -> Iterator[FileInfo | str]:
        """Yield at least the wanted files of a folder, and the paths of its wanted folders.

        Links to folders count only where `depth` is set, which ends any loop.
        """

    @abstractmethod
    def _names(self, folder: str) -> list[str]:
        """List a folder's names, or at least the temporary ones."""

    @abstractmethod
    def _download(self, path: str, file: BinaryIO) -> None: ...

    @abstractmethod
    def _upload(self, file: BinaryIO, path: str, replacing: str = "") -> None: ...

    @abstractmethod
    def _rename(self, old: str, new: str) -> None: ...

    @abstractmethod
    def _delete(self, path: str) -> None: ...

    @abstractmethod
    def _make_folder(self, path: str) -> None: ...

    def url(self, path: str) -> str:
        return self._address + path

    def sign_in(self) -> None:
        with self._session("/"):
            pass

    def stat(self, path: str) -> FileInfo | None:
        with self._session(path), suppress(FileNotFoundError):
            return self._stat(path)
        return None

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        return self.find(folder, depth, Selection())

    def find(self, folder: str, depth: int | None, wanted: Selection) -> Iterator[FileInfo]:
        entries = []
        with self._session(folder), suppress(FileNotFoundError):
            entries = list(self._entries(folder or "/", depth, wanted))
        for entry in entries:
            if isinstance(entry, FileInfo):
                if wanted.takes_file(entry.path):
                    yield entry
            elif depth != 1 and wanted.enters_folder(entry):
                yield from self.find(entry, depth and depth - 1, wanted)

    def fetch(self, path: str, scratch: Path) -> Path:
        local = new_file(scratch)
        with local.open("wb") as file, self._session(path):
            before = self._stat(path)
            self._download(path, file)
            if before and file.tell() < before.size:
                raise TransientError(f"{self.url(path)}: the download was cut short.", "Run again.")
        return local

    def put(self, local: Path, path: str) -> None:
        folder = posixpath.dirname(path)
        with local.open("rb") as file, self._session(path):
            self._prepare(folder)
            try:
                if self._connection.flag("temporary_name", True):
                    self._put_whole(file, path)
                else:
                    self._upload(file, path)
            except FileNotFoundError:
                # Another run has put the same file and removed our temporary one, or the folder is gone.
                del self._leftovers[folder]
                raise TransientError(
                    f"{self.url(path)}: the upload or its folder disappeared.",
                    "Check that this login may write there.",
                ) from None
            self._sweep(path)

    def remove(self, path: str) -> None:
        with self._session(path), suppress(FileNotFoundError):
            self._delete(path)

    def close(self) -> None:
        self._connected = False
        self._leftovers.clear()
        self._disconnect()

    def _put_whole(self, file: BinaryIO, path: str) -> None:
        temporary = _temporary(path)
        try:
            self._upload(file, temporary, replacing=path)
            with suppress(PermissionError):  # A drop box may show nothing.
                if (arrived := self._stat(temporary)) and arrived.size != file.tell():
                    raise RefusedError(f"it kept {arrived.size:,} of {file.tell():,} bytes")
            self._replace(temporary, path)
        except (PermissionError, RefusedError):
            with suppress(OSError, RefusedError):
                self._delete(temporary)
            raise

    def _replace(self, temporary: str, path: str) -> None:
        try:
            self._rename(temporary, path)
        except (PermissionError, RefusedError) as error:
            if self.stat(path) is None:
                raise RefusedError(f"renaming the upload failed ({error})") from None
            # Some servers will not rename over a file. It is set aside, to come back if this fails too.
            aside = _temporary(path)
            self._rename(path, aside)
            try:
                self._rename(temporary, path)
            except (FileNotFoundError, PermissionError, RefusedError):
                self._rename(aside, path)
                raise
            self._delete(aside)

    def _prepare(self, folder: str) -> None:
        """Make a folder and note what killed runs left in it, once for each connection."""
        if folder in self._leftovers:
            return
        names = []
        try:
            names = self._names(folder)
        except (FileNotFoundError, PermissionError, RefusedError):
            self._make_folders(folder)
        ours = [name for name in names if name.endswith(TEMPORARY_SUFFIX)]
        self._leftovers[folder] = [posixpath.join(folder, name) for name in ours]
        for leftover in self._leftovers[folder]:
            with suppress(FileNotFoundError, PermissionError, RefusedError):
                found = self._stat(leftover)
                if found and found.modified and found.modified < time.time() - _ABANDONED_SECONDS:
                    self._delete(leftover)

    def _make_folders(self, folder: str) -> None:
        parts = folder.strip("/").split("/")
        for count in range(1, len(parts) + 1):
            with suppress(FileNotFoundError, PermissionError, RefusedError):  # It may be there already.
                self._make_folder("/" + "/".join(parts[:count]))

    def _sweep(self, path: str) -> None:
        """Remove leftover temporary files. This follows the rename, so that of two racing runs one always wins."""
        for leftover in self._leftovers[posixpath.dirname(path)]:
            if leftover.startswith(_temporary_prefix(path)):
                with suppress(FileNotFoundError, PermissionError, RefusedError):
                    self._delete(leftover)

    @contextmanager
    def _session(self, path: str) -> Iterator[None]:
        where = self.url(path)
        try:
            if not self._connected:
                self._open()
            yield
        except FileNotFoundError:
            raise FileNotFoundError(where) from None
        except PermissionError:
            raise AccessError(f"{where}: permission denied.", "Give this login access to it.") from None
        except RefusedError as error:
            fix = "Check the path, this login's rights, and the space on the server."
            if "renaming" in str(error):
                fix = 'If the server forbids renaming, set the connection\'s extra "temporary_name" to false.'
            raise StepError(f"{where}: the server refused: {error}.", fix) from None
        except Exception as error:
            self.close()
            if isinstance(error, HeadraceError) or (ours := self._lost(where, error)) is None:
                raise
            raise ours from None

    def _open(self) -> None:
        self._connect()
        self._connected = True

    def _wrong_login(self) -> AccessError:
        return AccessError(
            f"{self._address} refused the login.",
            f'Check the user and the password or key of connection "{self._connection.name}".',
        )


def file_info(path: str, size: int, modified: float | None) -> FileInfo:
    settled = modified is not None and modified < time.time() - _RECENT_SECONDS
    return FileInfo(path, size, f"{size}-{modified}" if settled else None, modified)


def child(folder: str, name: str) -> str | None:
    """Join a listed name to its folder. Return None if it would lead out of the folder."""
    return None if name in ("", ".", "..") or "/" in name else posixpath.join(folder, name)


def cut_off(where: str, error: Exception) -> TransientError:
    reason = getattr(error, "strerror", None) or str(error) or "it was closed"
    return TransientError(f"{where}: the connection failed ({reason}).", "Check the host and the network.")


def _temporary_prefix(path: str) -> str:
    folder, name = posixpath.split(path)
    return posixpath.join(folder, f".{sha256(name.encode()).hexdigest()[:16]}-")


def _temporary(path: str) -> str:
    return f"{_temporary_prefix(path)}{uuid.uuid4().hex[:16]}{TEMPORARY_SUFFIX}"
