"""Accesses files on an SFTP server."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from stat import S_IFDIR, S_IFLNK, S_IFREG
from typing import Any, BinaryIO

from headrace.filesystems import ssh
from headrace.filesystems.base import FileInfo, FileSystem, Selection
from headrace.filesystems.remote import server_connection, split_url
from headrace.filesystems.server import TIMEOUT_SECONDS, RefusedError, ServerFiles, child, cut_off, file_info
from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import AccessError, HeadraceError, needs_extra

with needs_extra("sftp", "SFTP"):
    import paramiko

KINDS = ("sftp", "ssh")
_READS_AHEAD = 256  # Of 32 KB each.


def open_url(url: str, conn: str | None, context: Context) -> tuple[FileSystem, str]:
    own, path = split_url(url)
    return SftpFiles(server_connection(own, conn, KINDS, context)), path


class SftpFiles(ServerFiles):
    def __init__(self, connection: Connection) -> None:
        super().__init__("sftp", connection, ssh.PORT)
        self._ssh = paramiko.SSHClient()
        self._sftp: Any = None

    def _connect(self) -> None:
        self._ssh = paramiko.SSHClient()
        ssh.connect(self._ssh, self._connection, TIMEOUT_SECONDS)
        self._sftp = self._ssh.open_sftp()
        self._sftp.get_channel().settimeout(TIMEOUT_SECONDS)

    def _disconnect(self) -> None:
        self._ssh.close()

    def _lost(self, where: str, error: Exception) -> HeadraceError | None:
        said = str(error).lower()
        if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
            return AccessError(
                f"{where}: {error}.", "The server offers only algorithms that are no longer safe."
            )
        refused = isinstance(error, paramiko.AuthenticationException) or "no authentication methods" in said
        if refused and "timeout" not in said and "eof" not in said:
            return self._wrong_login()
        cut = isinstance(error, OSError | EOFError | paramiko.SSHException | paramiko.SFTPError)
        return cut_off(where, error) if cut else None

    def _stat(self, path: str) -> FileInfo | None:
        with self._answers():
            found = self._sftp.stat(_native(path))
        return _as_file(path, found)

    def _entries(self, folder: str, depth: int | None, wanted: Selection) -> Iterator[FileInfo | str]:
        with self._answers():
            if _type(self._sftp.stat(_native(folder))) not in (S_IFDIR, None):
                return
            for listed in self._sftp.listdir_attr(_native(folder)):
                if path := child(folder, listed.filename):
                    with suppress(FileNotFoundError):  # A link to nothing.
                        is_link = _type(listed) == S_IFLNK
                        found = self._sftp.stat(_native(path)) if is_link else listed
                        if file := _as_file(path, found):
                            yield file
                        elif _type(found) == S_IFDIR and (depth or not is_link):
                            yield path

    def _names(self, folder: str) -> list[str]:
        with self._answers():
            return list(self._sftp.listdir(_native(folder)))

    def _download(self, path: str, file: BinaryIO) -> None:
        with self._answers():
            self._sftp.getfo(_native(path), file, max_concurrent_prefetch_requests=_READS_AHEAD)

    def _upload(self, file: BinaryIO, path: str, replacing: str = "") -> None:
        with self._answers(), self._sftp.open(_native(path), "wb") as remote:
            with suppress(OSError):  # There may be no old file, and some servers have no modes.
                if mode := replacing and (self._sftp.stat(_native(replacing)).st_mode or 0) & 0o777:
                    remote.chmod(mode)
            remote.set_pipelined(True)
            shutil.copyfileobj(file, remote)
            remote.flush()
            # Closing drops the answers to pipelined writes, failures included.
            while remote._reqs:
                self._sftp._read_response(remote._reqs.popleft())

    def _rename(self, old: str, new: str) -> None:
        with suppress(RefusedError), self._answers():  # Only this extension replaces a file in one step.
            self._sftp.posix_rename(_native(old), _native(new))
            return
        with self._answers():
            self._sftp.rename(_native(old), _native(new))

    def _delete(self, path: str) -> None:
        with self._answers():
            self._sftp.remove(_native(path))

    def _make_folder(self, path: str) -> None:
        with self._answers():
            self._sftp.mkdir(_native(path))

    @contextmanager
    def _answers(self) -> Iterator[None]:
        """Translate paramiko's errors.

        It raises a bare OSError both for a server's "failure" and for a closed socket.
        """
        try:
            yield
        except UnicodeDecodeError:
            raise RefusedError("it lists a name that is not UTF-8") from None
        except OSError as error:
            if type(error) is OSError and error.errno is None and not self._sftp.get_channel().closed:
                raise RefusedError(error) from None
            raise


def _type(found: Any) -> int | None:
    """Return a file's type.

    Some servers leave it out of the mode, and show it only at the start of a listing's line.
    """
    shown = {"d": S_IFDIR, "l": S_IFLNK}.get(getattr(found, "longname", "")[:1])
    return (found.st_mode or 0) & 0o170000 or shown


def _as_file(path: str, found: Any) -> FileInfo | None:
    if _type(found) not in (S_IFREG, None):
        return None
    if found.st_size is None:
        raise RefusedError(f"it gives no size for {path}")
    return file_info(path, found.st_size, found.st_mtime)


def _native(path: str) -> str:
    """Return the path as the server takes it. One that starts with /~ is under the login's home folder."""
    return f".{path[2:]}" if f"{path}/".startswith("/~/") else path
