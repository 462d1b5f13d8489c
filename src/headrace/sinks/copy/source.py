"""Reads the files that a `copy` step sends, each at most once, however many destinations want it."""

import shutil
import threading
from collections import Counter
from pathlib import Path, PurePosixPath

from headrace.filesystems.checksums import content_digest
from headrace.filesystems.remote import new_file
from headrace.model.errors import HeadraceError, TransientError
from headrace.sources.file_listing import FoundFile, Listing


class SharedFiles:
    """Shares the files among the destinations' threads."""

    def __init__(self, listing: Listing, sinks: int) -> None:
        self.listing, self.files = listing, listing.files
        self._reading, self._counting = threading.Lock(), threading.Lock()
        self._sinks, self._released = sinks, Counter[str]()
        self._copies: dict[str, Path] = {}
        self._failures: dict[str, HeadraceError] = {}
        self._scratch = listing.context.scratch()

    def relative_path(self, file: FoundFile) -> str:
        if not self.listing.pattern:
            return PurePosixPath(file.info.path).name
        return file.info.path.removeprefix(self.listing.base.path.rstrip("/") + "/")

    def content(self, file: FoundFile) -> Path:
        """Return a local copy that cannot change, and set the file's digest."""
        with self._reading:
            if file.url in self._failures:
                raise self._failures[file.url]
            if file.url not in self._copies:
                try:
                    self._copies[file.url] = self._snapshot(file)
                except HeadraceError as error:
                    self._failures[file.url] = error
                    raise
            return self._copies[file.url]

    def release(self, file: FoundFile) -> None:
        """Note that one more destination is finished with the file. After the last, remove its local copy."""
        with self._counting:
            self._released[file.url] += 1
            is_last = self._released[file.url] == self._sinks
        if is_last and file.url in self._copies:
            self._copies[file.url].unlink(missing_ok=True)

    def remove(self, file: FoundFile) -> bool:
        """Remove the file from the source, unless it has changed since it was listed. Say whether it was removed."""
        if not self._is_unchanged(file):
            return False
        self.listing.base.files.remove(file.info.path)
        return True

    def _snapshot(self, file: FoundFile) -> Path:
        system = self.listing.base.files
        try:
            local = system.fetch(file.info.path, self._scratch)
            if system.is_local:
                local = shutil.copyfile(local, new_file(self._scratch))
            if not system.has_folders or self._is_unchanged(file):
                file.digest, file.size = content_digest(local)
                return local
        except FileNotFoundError:
            pass
        raise TransientError(f"{file.url} changed while it was being read.", "Run again when it is whole.")

    def _is_unchanged(self, file: FoundFile) -> bool:
        before, now = file.info, self.listing.base.files.stat(file.info.path)
        if now is None or (now.size, now.modified) != (before.size, before.modified):
            return False
        return before.version in (None, now.version)
