"""Accesses files on an FTP server, in the clear or with explicit TLS."""

import ftplib
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import BinaryIO

from headrace.filesystems.base import TEMPORARY_SUFFIX, FileInfo, FileSystem, Selection
from headrace.filesystems.ftp_listing import TruncatedListingError, list_folder
from headrace.filesystems.remote import server_connection, split_url
from headrace.filesystems.server import TIMEOUT_SECONDS, RefusedError, ServerFiles, child, cut_off, file_info
from headrace.filesystems.tls import tls_context, untrusted
from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import AccessError, DataError, HeadraceError, PipelineError

KINDS = ("ftp", "ftps")
_BLOCK = 1 << 16
_DENIED = re.compile(r"denied|permission|privilege|not allowed|not permitted", re.IGNORECASE)
_CROWDED = re.compile(r"maximum number of|too many (connections|users|clients)", re.IGNORECASE)


def open_url(url: str, conn: str | None, context: Context) -> tuple[FileSystem, str]:
    own, path = split_url(url)
    return FtpFiles(server_connection(own, conn, KINDS, context), secure=own.kind == "ftps"), path


class NoTlsError(AccessError):
    """Signals that the server speaks only plain FTP."""


class _SecureFtp(ftplib.FTP_TLS):
    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, int | None]:
        """Open a data connection that resumes the control connection's TLS session, as most servers demand."""
        plain, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        assert isinstance(self.sock, ssl.SSLSocket)
        return self.context.wrap_socket(plain, server_hostname=self.host, session=self.sock.session), size


class FtpFiles(ServerFiles):
    def __init__(self, connection: Connection, secure: bool = False) -> None:
        self._secure = secure or connection.kind == "ftps"
        super().__init__("ftps" if self._secure else "ftp", connection, ftplib.FTP_PORT)
        self._ftp = ftplib.FTP()
        self._home = ""

    def _connect(self) -> None:
        connection = self._connection
        self._ftp = ftp = _SecureFtp(context=tls_context(connection)) if self._secure else ftplib.FTP()
        ftp.encoding = connection.extra.get("encoding") or "utf-8"
        ftp.connect(connection.host, self._port, float(connection.extra.get("timeout") or TIMEOUT_SECONDS))
        try:
            if isinstance(ftp, _SecureFtp):
                ftp.auth()
        except ftplib.error_perm:
            raise NoTlsError(f"{self._address} does not offer TLS.", "Check the host and the port.") from None
        try:
            ftp.login(connection.login, connection.password)
        except ftplib.error_perm as error:
            if not self._secure and re.search("SSL|TLS|encrypt", str(error)):
                raise AccessError(f"{self._address} demands TLS.", "Start the URL with ftps://.") from None
            if _CROWDED.search(str(error)):
                raise cut_off(self._address, error) from None
            raise self._wrong_login() from None
        if ftp.encoding == "utf-8":
            with suppress(ftplib.error_perm):  # Until asked, IIS writes names in its own code page.
                ftp.sendcmd("OPTS UTF8 ON")
        with _answers():
            if isinstance(ftp, _SecureFtp):
                ftp.prot_p()
            ftp.set_pasv(connection.flag("passive", True))
            self._home = ftp.pwd().rstrip("/")

    def _disconnect(self) -> None:
        self._ftp.close()

    def _lost(self, where: str, error: Exception) -> HeadraceError | None:
        if isinstance(error, ssl.SSLCertVerificationError):
            return untrusted(self._address, error.verify_message)
        if isinstance(error, TruncatedListingError):
            return DataError(
                f"{where}: the server lists only {error.args[0]:,} of the folder's names, so files would be missed.",
                "Move old files to another folder, or have the server's limit raised (LimitRecursion in Pure-FTPd).",
            )
        if isinstance(error, UnicodeError | LookupError):
            return PipelineError(
                f"{where}: a name is not {self._ftp.encoding}.", 'Set the connection\'s extra "encoding".'
            )
        if isinstance(error, ValueError):
            return PipelineError(f"{where!r}: FTP cannot take this name or login.", "Remove its line break.")
        return cut_off(where, error) if isinstance(error, ftplib.all_errors) else None

    def _stat(self, path: str) -> FileInfo | None:
        self._use_binary_mode()
        return self._described(path)

    def _use_binary_mode(self) -> None:
        """Switch to binary mode. A listing leaves the connection in text mode, where SIZE is refused."""
        with _answers():
            self._ftp.voidcmd("TYPE I")

    def _described(self, path: str) -> FileInfo | None:
        with _answers():
            size, modified = self._ftp.size(self._native(path)), None
            with suppress(ftplib.error_perm):
                modified = _moment(self._ftp.voidcmd(f"MDTM {self._native(path)}")[4:])
        return None if size is None else file_info(path, size, modified)

    def _entries(self, folder: str, depth: int | None, wanted: Selection) -> Iterator[FileInfo | str]:
        with _answers():
            self._ftp.cwd(self._native(folder))
            listed = list_folder(self._ftp)
        self._use_binary_mode()
        for name, facts in listed.items():
            kind = facts.get("type", "").lower()
            if (path := child(folder, name)) is None or kind in ("cdir", "pdir"):
                continue
            as_file = kind != "dir" and wanted.takes_file(path)
            as_folder = kind != "file" and depth != 1 and wanted.enters_folder(path)
            if not as_file and not as_folder:
                continue
            if kind == "dir" or (kind != "file" and self._is_folder(path)):
                if as_folder and (depth or "link" not in kind):
                    # vsftpd has the same words for a missing folder and a forbidden one.
                    if kind == "dir" and not self._is_folder(path):
                        raise RefusedError(f'this login cannot enter its folder "{name}"')
                    yield path
            elif kind == "file" and "size" in facts:
                yield file_info(path, int(facts["size"]), _moment(facts.get("modify", "")))
            elif as_file:
                with suppress(FileNotFoundError):
                    yield from filter(None, [self._described(path)])

    def _is_folder(self, path: str) -> bool:
        with suppress(ftplib.error_perm):
            self._ftp.cwd(self._native(path))
            return True
        return False

    def _names(self, folder: str) -> list[str]:
        lines: list[str] = []
        with _answers():
            self._ftp.cwd(self._native(folder))
            # Other listings may hide names that start with a dot.
            self._ftp.retrlines("LIST -a", lines.append)
        return [line.split()[-1] for line in lines if line.endswith(TEMPORARY_SUFFIX)]

    def _download(self, path: str, file: BinaryIO) -> None:
        try:
            with _answers():
                self._ftp.retrbinary(f"RETR {self._native(path)}", file.write, _BLOCK)
        except FileNotFoundError:
            self._stat(path)  # vsftpd has the same words for a file that is there, and may not be read.
            raise PermissionError from None

    def _upload(self, file: BinaryIO, path: str, replacing: str = "") -> None:
        with _answers(may_be_missing=False):
            self._ftp.storbinary(f"STOR {self._native(path)}", file, _BLOCK)

    def _rename(self, old: str, new: str) -> None:
        try:
            with _answers(may_be_missing=False):
                self._ftp.rename(self._native(old), self._native(new))
        except RefusedError:
            self._stat(old)  # Raises FileNotFoundError if that is why.
            raise

    def _delete(self, path: str) -> None:
        try:
            with _answers(may_be_missing=False):
                self._ftp.delete(self._native(path))
        except RefusedError:
            self._stat(path)
            raise

    def _make_folder(self, path: str) -> None:
        with _answers():
            self._ftp.mkd(self._native(path))

    def _native(self, path: str) -> str:
        return (self._home + path[2:] or "/") if f"{path}/".startswith("/~/") else path


@contextmanager
def _answers(may_be_missing: bool = True) -> Iterator[None]:
    """Translate FTP's error replies. It has one code, 550, for a missing file, a forbidden one and much else."""
    try:
        yield
    except ftplib.error_perm as error:
        if _DENIED.search(str(error)):
            raise PermissionError from None
        if may_be_missing and str(error).startswith("550"):
            raise FileNotFoundError from None
        raise RefusedError(str(error).rstrip(".")) from None


def _moment(text: str) -> float | None:
    with suppress(ValueError):
        return datetime.strptime(text.strip()[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()
    return None
