"""Keeps a copy in the lake of every file that a source with `deletes="keep"` has had. The copies never expire."""

import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from headrace.filesystems.base import FileInfo
from headrace.filesystems.checksums import content_digest
from headrace.filesystems.documents import read_document
from headrace.filesystems.locate import Location, lake
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import DataError, TransientError
from headrace.sources.file_listing import FoundFile, Listing, changed_error
from headrace.state.layout import folder_of

FORMAT = 1
_NAME = re.compile(r"(.+)/([0-9]{20})-([0-9a-f]{32})")


class KeptFiles:
    """Stores a file as `<its path>/<number>-<digest>`. With no index, concurrent runs cannot lose each other's."""

    def __init__(self, listing: Listing, context: Context) -> None:
        self._listing, self._context = listing, context
        # Not by step or pattern, which may be renamed or widened.
        self._path = f"{folder_of('kept files', context.pipeline_name)}/{digest(listing.base.url)[:16]}"
        self._copies: dict[str, list[tuple[int, str, FileInfo]]] = {}
        """By the file's path below the base, oldest first."""
        self._verified: set[str] = set()
        with lake(context) as root:
            prefix = f"{(root / self._path).path}/"
            for info in sorted(root.files.walk(prefix[:-1]), key=lambda info: info.path):
                if found := _NAME.fullmatch(info.path.removeprefix(prefix)):
                    self._copies.setdefault(found[1], []).append((int(found[2]), found[3], info))
                elif info.path == f"{prefix}format.json":  # Left by a release that has moved the copies on.
                    read_document(Location(root.files, info.path), FORMAT, context)

    def _name(self, file: FoundFile) -> str:
        base = self._listing.base.path.rstrip("/")
        return file.info.path.removeprefix(f"{base}/") if self._listing.pattern else "file"

    def has(self, file: FoundFile) -> bool:
        """Say whether the file's newest copy has its content. Only --full reads the copy to see that it is whole."""
        if not (copies := self._copies.get(self._name(file))):
            return False
        _, content, copy = copies[-1]
        if (content, copy.size) != (file.digest, file.size):
            return False
        if self._context.full and copy.path not in self._verified:
            try:
                self.fetch([replace(file)])
            except (DataError, TransientError):
                return False
            self._verified.add(copy.path)
        return True

    def deleted_at_source(self) -> list[FoundFile]:
        """Return the kept files that the source no longer has."""
        listing, files = self._listing, []
        for name in self._copies.keys() - set(map(self._name, listing.files)):
            if listing.matches(name) if listing.pattern else name == "file":
                place = listing.base / name if listing.pattern else listing.base
                _, content, copy = self._copies[name][-1]
                files.append(
                    FoundFile(place.url, FileInfo(place.path, copy.size, None), None, content, copy.size)
                )
        return files

    def store(self, files: Sequence[FoundFile]) -> None:
        """Store copies of fetched files, in place of any older ones."""
        if not files:
            return
        with lake(self._context) as root:
            for file in files:
                older = self._copies.get(name := self._name(file), [])
                number = max([time.time_ns(), *(earlier + 1 for earlier, _, _ in older)])
                copy = root / f"{self._path}/{name}/{number:020}-{file.digest}"
                root.files.put(self._snapshot(file), copy.path)
                for _, _, info in older:
                    root.files.remove(info.path)
                self._copies[name] = [(number, file.digest, FileInfo(copy.path, file.size, None))]

    def _snapshot(self, file: FoundFile) -> Path:
        """Return a file that is sure to match the digest: a local original may change at any moment."""
        assert file.local
        if not self._listing.base.files.is_local:
            return file.local
        copy = Path(shutil.copyfile(file.local, self._snapshot_path))
        if content_digest(copy)[0] != file.digest:
            raise changed_error(file)
        return copy

    @cached_property
    def _snapshot_path(self) -> Path:
        return self._context.scratch() / "file"

    def fetch(self, files: Sequence[FoundFile]) -> None:
        """Bring the files' copies to this machine. Raises if one is damaged."""
        with lake(self._context) as root:
            for file in files:
                copy = Location(root.files, self._copies[self._name(file)][-1][2].path)
                try:
                    local = copy.files.fetch(copy.path, self._context.scratch())
                except FileNotFoundError:
                    raise TransientError(f"{copy.url} has gone from the lake.", "Run again.") from None
                if content_digest(local)[0] != file.digest:
                    raise DataError(
                        f"{copy.url}, the kept copy of {file.url}, is damaged.",
                        "Restore the copy or the file.",
                    )
                file.local = local
