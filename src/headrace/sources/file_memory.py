"""A file source's folder in the lake, and the stamps in it that spare a look at a file's content."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from headrace.filesystems.documents import read_replaceable, write_document
from headrace.filesystems.locate import Location, lake
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import HeadraceError
from headrace.model.file_step import FileStep
from headrace.model.log import log
from headrace.sources.file_listing import FoundFile, Listing

FORMAT = 1
_STAMPS = "stamps.json"
# Below this, local files are read and parsed sooner than anything about them is looked up.
SMALL_BYTES = 4 << 20
_BYTES_TO_OPEN_A_FILE = 16 << 10
_UNUSED_SECONDS = 30 * 86_400
_TIDY_ONE_FOLDER_IN = 16
_NGINX_ETAG = re.compile(r'"([0-9a-f]{8})-[0-9a-f]+"')
_CLOCK_SKEW_SECONDS = 120


def is_worth_remembering(files: Sequence[FoundFile], is_local: bool, context: Context) -> bool:
    is_small = is_local and sum(file.info.size + _BYTES_TO_OPEN_A_FILE for file in files) < SMALL_BYTES
    return not is_small and context.find_connection("lake") is not None


class FileMemory:
    """All that is in it can be found again in the files, so a fault in the lake only turns it off."""

    def __init__(self, step: FileStep, listing: Listing, context: Context) -> None:
        self._label, self._listing, self._context = step.label, listing, context
        self._name = digest(step.name, step.conn, listing.url)[:16]
        self._stamps: dict[str, list[Any]] | None = None
        self.is_on, self.is_local = True, False

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (HeadraceError, OSError) as error:
            log.warning("%s goes on without its cache in the lake: %s", self._label, error)
            self.is_on = False

    @contextmanager
    def folder(self) -> Iterator[Location]:
        with lake(self._context) as root:
            self.is_local = root.files.is_local
            yield root / f"_headrace/files/{self._context.pipeline_name}/{self._name}"

    def read(self, folder: Location, name: str) -> dict[str, Any]:
        return read_replaceable(folder / name, FORMAT, self._context) or {}

    def recall(self, files: Sequence[FoundFile]) -> None:
        """Sets the digests of the files whose stamps are as they were."""
        if self._stamps is None and self.is_on:
            with self.guarded(), self.folder() as folder:
                self._stamps = self.read(folder, _STAMPS).get("files")
        for file in files if self._stamps else ():
            stamp, known, size = (self._stamps or {}).get(file.url, (None, "", 0))
            if stamp == _stamp(file):
                file.digest, file.size = known, size

    def remember(self, files: Sequence[FoundFile], listed_at: float) -> None:
        stamps = {
            file.url: [_stamp(file), file.digest, file.size]
            for file in files
            if file.local is None or self._vouches(file, listed_at)
        }
        if stamps == self._stamps or self._context.dry or not self.is_on:
            return
        with self.guarded(), self.folder() as folder:
            write_document(folder / _STAMPS, FORMAT, {"files": stamps}, self._context)
            # A URL with a date in it makes a folder each day.
            if self._stamps is None and int(self._name, 16) % _TIDY_ONE_FOLDER_IN == 0:
                _remove_unused(Location(folder.files, folder.path.rpartition("/")[0]))

    def _vouches(self, file: FoundFile, listed_at: float) -> bool:
        """Whether the stamp is sure to change with the content: not if the file was written in the same tick."""
        stamp = file.info.version
        if stamp is None or file.size != file.info.size:
            return False
        if self._listing.base.files.is_local:
            try:
                changed_ns = Path(file.info.path).stat().st_ctime_ns
            except OSError:
                return False
            tick = 0.05 if changed_ns % 10**9 else 2
            return changed_ns / 1e9 + tick < listed_at
        # nginx makes its ETag of the size and the second. SFTP and FTP give no stamp for a recent file.
        second = _NGINX_ETAG.fullmatch(stamp)
        return not second or abs(int(second[1], 16) - listed_at) > _CLOCK_SKEW_SECONDS


def _stamp(file: FoundFile) -> str:
    return f"{file.info.version} {file.info.modified}"


def _remove_unused(folders: Location) -> None:
    files = list(folders.files.walk(folders.path))
    expired = time.time() - _UNUSED_SECONDS
    used = {info.path.rpartition("/")[0] for info in files if (info.modified or expired) >= expired}
    for info in files:
        if info.path.rpartition("/")[0] not in used:
            folders.files.remove(info.path)
    folders.files.prune(folders.path)
