"""Caches the digests of a source's files by their versions, so that an unchanged file need not be read."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from headrace.filesystems.documents import read_replaceable, write_document
from headrace.filesystems.locate import Location, lake
from headrace.model.context import Context
from headrace.model.errors import HeadraceError
from headrace.model.file_step import FileStep
from headrace.model.log import log
from headrace.sources.file_listing import FoundFile, Listing
from headrace.state import garbage
from headrace.state.layout import file_cache_folder

FORMAT = 1
_DIGESTS = "stamps.json"
# Below this, local files are read and parsed sooner than anything about them is looked up.
SMALL_BYTES = 4 << 20
_BYTES_TO_OPEN_A_FILE = 16 << 10
_COLLECT_ONE_FOLDER_IN = 16
_NGINX_ETAG = re.compile(r'"([0-9a-f]{8})-[0-9a-f]+"')
_CLOCK_SKEW_SECONDS = 120


def is_worth_caching(files: Sequence[FoundFile], is_local: bool, context: Context) -> bool:
    """Say whether there is a lake, and reading the files would cost more than a look in it."""
    is_small = is_local and sum(file.info.size + _BYTES_TO_OPEN_A_FILE for file in files) < SMALL_BYTES
    return not is_small and context.find_connection("lake") is not None


class DigestCache:
    """Keeps a file source's cache folder in the lake. A fault there only turns the cache off."""

    def __init__(self, step: FileStep, listing: Listing, context: Context) -> None:
        self._label, self._listing, self._context = step.label, listing, context
        self._path = file_cache_folder(context.pipeline_name, step.name, step.conn, listing.url)
        self._entries: dict[str, list[Any]] | None = None
        self.is_on, self.is_local = True, False

    @contextmanager
    def off_on_error(self) -> Iterator[None]:
        """End the block with a warning, and turn the cache off, if the lake fails."""
        try:
            yield
        except (HeadraceError, OSError) as error:
            log.warning("%s goes on without its cache in the lake: %s", self._label, error)
            self.is_on = False

    @contextmanager
    def folder(self) -> Iterator[Location]:
        with lake(self._context) as root:
            self.is_local = root.files.is_local
            yield root / self._path

    def look_up(self, files: Sequence[FoundFile]) -> None:
        """Set the digests of the files whose versions are in the cache."""
        if self._entries is None and self.is_on:
            with self.off_on_error(), self.folder() as folder:
                self._entries = (read_replaceable(folder / _DIGESTS, FORMAT, self._context) or {}).get(
                    "files"
                )
        for file in files if self._entries else ():
            version, known, size = (self._entries or {}).get(file.url, (None, "", 0))
            if version == _version(file):
                file.digest, file.size = known, size

    def store(self, files: Sequence[FoundFile], listed_at: float) -> None:
        """Cache the digests of the files whose versions can be relied on."""
        entries = {
            file.url: [_version(file), file.digest, file.size]
            for file in files
            if file.local is None or self._has_reliable_version(file, listed_at)
        }
        if entries == self._entries or self._context.dry or not self.is_on:
            return
        with self.off_on_error(), self.folder() as folder:
            write_document(folder / _DIGESTS, FORMAT, {"files": entries}, self._context)
            # A URL with a date in it makes a folder each day.
            if self._entries is None and int(self._path[-1], 16) % _COLLECT_ONE_FOLDER_IN == 0:
                every = Location(folder.files, folder.path.rpartition("/")[0])
                garbage.collect(every, garbage.live_cache_files, self._context)

    def _has_reliable_version(self, file: FoundFile, listed_at: float) -> bool:
        """Say whether the version is sure to change with the content: not if the file was written in the same tick."""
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


def _version(file: FoundFile) -> str:
    return f"{file.info.version} {file.info.modified}"
