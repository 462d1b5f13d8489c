"""`deletes="keep"`: a copy in the lake of every file that a source has had. These are data, and never expire."""

import re
import shutil
import time
from collections.abc import Sequence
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

FORMAT = 1
_NAME = re.compile(r"(.+)/([0-9]{20})-([0-9a-f]{32})")


class KeptFiles:
    """A copy is at `<the file's path>/<time>-<digest>`. With no index, runs at once cannot lose each other's."""

    def __init__(self, listing: Listing, context: Context) -> None:
        self._listing, self._context = listing, context
        # Not by step or pattern, which may be renamed or widened.
        self._path = f"_headrace/kept-files/{FORMAT}/{context.pipeline_name}/{digest(listing.base.url)[:16]}"
        self._copies: dict[str, list[tuple[int, str, FileInfo]]] = {}
        """By the file's path below the base, oldest first."""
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
        copies = self._copies.get(self._name(file))
        return bool(copies and copies[-1][1] == file.digest)

    def gone(self) -> list[FoundFile]:
        """The kept files that the source no longer has."""
        listing, files = self._listing, []
        for name in self._copies.keys() - set(map(self._name, listing.files)):
            if listing.matches(name) if listing.pattern else name == "file":
                place = listing.base / name if listing.pattern else listing.base
                _, content, copy = self._copies[name][-1]
                files.append(
                    FoundFile(place.url, FileInfo(place.path, copy.size, None), None, content, copy.size)
                )
        return files

    def keep(self, files: Sequence[FoundFile]) -> None:
        """The files have been fetched."""
        if not files:
            return
        with lake(self._context) as root:
            for file in files:
                older = self._copies.get(name := self._name(file), [])
                number = max([time.time_ns(), *(earlier + 1 for earlier, _, _ in older)])
                copy = root / f"{self._path}/{name}/{number:020}-{file.digest}"
                root.files.put(self._steady(file), copy.path)
                for _, _, info in older:
                    root.files.remove(info.path)
                self._copies[name] = [(number, file.digest, FileInfo(copy.path, file.size, None))]

    def _steady(self, file: FoundFile) -> Path:
        """The content that the digest is of, which a local file may lose at any moment."""
        assert file.local
        if not self._listing.base.files.is_local:
            return file.local
        copy = Path(shutil.copyfile(file.local, self._spare))
        if content_digest(copy)[0] != file.digest:
            raise changed_error(file)
        return copy

    @cached_property
    def _spare(self) -> Path:
        return self._context.scratch() / "file"

    def fetch(self, files: Sequence[FoundFile]) -> None:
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
