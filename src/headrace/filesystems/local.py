"""Accesses this machine's disk."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from headrace.filesystems.base import TEMPORARY_SUFFIX, FileInfo, FileSystem, Selection
from headrace.model.digest import digest
from headrace.model.errors import AccessError, StepError


class LocalFiles(FileSystem):
    is_local = True

    def __init__(self, project: Path) -> None:
        self._project = f"{project}/"

    def url(self, path: str) -> str:
        # Relative, so that a project that moves still knows the files it has loaded.
        return path.removeprefix(self._project)

    def stat(self, path: str) -> FileInfo | None:
        with self._errors(path):
            try:
                found = Path(path).stat()
            except (FileNotFoundError, NotADirectoryError):
                return None
        # Unlike the modification time, no program can set the change time back.
        version = f"{found.st_size}-{found.st_ino}-{found.st_mtime_ns}-{found.st_ctime_ns}"
        return FileInfo(path, found.st_size, version, found.st_mtime) if S_ISREG(found.st_mode) else None

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        return self.find(folder, depth, Selection())

    def find(self, folder: str, depth: int | None, wanted: Selection) -> Iterator[FileInfo]:
        with self._errors(folder):
            try:
                entries = list(os.scandir(folder))
            except (FileNotFoundError, NotADirectoryError):
                return
        for entry in entries:
            if not entry.is_dir():
                if wanted.takes_file(entry.path) and (found := self.stat(entry.path)):
                    yield found
            elif depth != 1 and (depth or not entry.is_symlink()) and wanted.enters_folder(entry.path):
                yield from self.find(entry.path, depth and depth - 1, wanted)

    def fetch(self, path: str, scratch: Path) -> Path:
        with self._errors(path), Path(path).open("rb"):
            return Path(path)

    def put(self, local: Path, path: str) -> None:
        final = Path(path)
        # The same name each time, so that the next run takes over what a killed one left.
        temporary = final.with_name(f".{digest(final.name)}{TEMPORARY_SUFFIX}")
        with self._errors(path):
            final.parent.mkdir(parents=True, exist_ok=True)
            with _exclusively(temporary) as locked:
                try:
                    _inherit_access(locked, final)
                    shutil.copyfile(local, temporary)
                    os.fsync(locked.fileno())
                    temporary.replace(final)
                except OSError:
                    temporary.unlink(missing_ok=True)
                    raise

    def remove(self, path: str) -> None:
        with self._errors(path):
            Path(path).unlink(missing_ok=True)

    def prune(self, folder: str) -> None:
        for child in Path(folder).glob("*/"):
            with suppress(OSError):
                child.rmdir()

    @contextmanager
    def _errors(self, path: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except PermissionError:
            raise AccessError(
                f"{self.url(path)}: permission denied.", "Give this user access to it."
            ) from None
        except OSError as error:
            raise StepError(f"{self.url(path)}: {error.strerror}.", "Check the path and the disk.") from None


def _inherit_access(new: BinaryIO, old: Path) -> None:
    """Copy the old file's permissions, so that a private file stays private when it is replaced."""
    with suppress(OSError):  # There is no old file, or the disk or this user cannot set these.
        found = old.stat()
        os.fchmod(new.fileno(), found.st_mode & 0o777 | 0o600)
        os.fchown(new.fileno(), -1, found.st_gid)


@contextmanager
def _exclusively(path: Path) -> Iterator[BinaryIO]:
    while True:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                # Whoever had the lock before has renamed the file.
                still_there = os.path.samestat(os.fstat(file.fileno()), path.stat())
            except FileNotFoundError:
                still_there = False
            if still_there:
                yield file
                return
