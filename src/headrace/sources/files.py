"""Implements the `file` source."""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import SkipStep, TransientError
from headrace.model.file_step import FileStep
from headrace.model.fingerprint import Fingerprint, Inventory
from headrace.model.format_options import format_of, known_format, split_name
from headrace.model.log import log
from headrace.rows.rows import Rows
from headrace.sources.file_digests import DigestCache, is_worth_caching
from headrace.sources.file_listing import FoundFile, Listing, changed_error, list_files, missing_error
from headrace.sources.file_settling import Reading, wait_until_whole
from headrace.sources.kept_files import KeptFiles

if TYPE_CHECKING:
    from headrace.formats.reading import ParsedFiles, SourceFile

_POLL_SECONDS = 5
_MOST_BYTES_CACHED_AT_ONCE = 32 << 20


class FileSource:
    """Lists a source's files, which tells whether anything is new. They are parsed only if their rows are asked for."""

    def __init__(
        self, step: FileStep, origin_columns: Collection[str], context: Context, may_grow: bool = False
    ) -> None:
        """List the files.

        `may_grow` says that only appends by file read the rows, so a file may stay open, as a log does.
        """
        self._may_grow = may_grow
        self.step, self._origin_columns, self._context = step, sorted(origin_columns), context
        self._url: str = context.render(step.url)
        self._options: dict[str, Any] = context.render(dict(step.options))
        self._how = (step.format, step.columns, step.timezone, self._options, self._origin_columns)
        self._find(trusts_versions=not context.full)

    def _find(self, trusts_versions: bool) -> None:
        step, context, listed_at = self.step, self._context, time.time()
        self._listing = listing = list_files(self._url, step.conn, context)
        with listing.base:
            self._wait_for_files(listing)
            is_local, digests = listing.base.files.is_local, DigestCache(step, listing, context)
            if trusts_versions and is_worth_caching(listing.files, is_local, context):
                digests.look_up(listing.files)  # Known files need no wait.
            wait_until_whole(listing, step.settle, Reading(self._has_lines, self._may_grow))
            listing.refuse_tables(lambda path: known_format(path, step.format) == "parquet")
            read_at = time.time()
            self._kept = kept = KeptFiles(listing, context) if step.deletes == "keep" else None
            gone = kept.deleted_at_source() if kept else []
            self._gone = {file.url for file in gone}
            self.files = sorted([*listing.files, *gone], key=lambda file: file.info.path)
            if not self.files:
                raise SkipStep if step.if_missing == "skip" else missing_error(listing, step.label)

            self._digests = digests if is_worth_caching(self.files, is_local, context) else None
            if self._digests:
                digests.look_up([file for file in listing.files if trusts_versions and not file.digest])
            listing.fetch(
                [file for file in listing.files if not file.digest or (kept and not kept.has(file))]
            )
            if kept and not context.dry:
                kept.store([file for file in listing.files if not kept.has(file)])
            if self._digests:
                digests.store(listing.files, listed_at)
        inventory = Inventory(listing.url, tuple(file.url for file in self.files), step.deletes)
        self.fingerprint = Fingerprint(
            digest(self._how, [(file.url, file.digest) for file in self.files]),
            read_at,
            inventories={step.name: inventory} if listing.pattern else {},
        )

    def _wait_for_files(self, listing: Listing) -> None:
        deadline = time.monotonic() + self.step.wait
        if not listing.files and self.step.wait:
            log.info("Waiting up to %g s for %s.", self.step.wait, listing.url)
        pause = 0.1
        while not listing.files and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(pause, left))
            pause = min(2 * pause, _POLL_SECONDS)
            listing.look()

    def _has_lines(self, file: FoundFile) -> bool:
        is_text = known_format(file.url, self.step.format) in ("csv", "jsonl", "lines")
        return is_text and not split_name(file.url)[1]

    def _source_file(self, file: FoundFile, path: Path) -> "SourceFile":
        from headrace.formats.partitions import partition_of
        from headrace.formats.reading import SourceFile

        return SourceFile(file.url, path, partition=partition_of(self._listing.folders_of(file), file.url))

    @cached_property
    def in_place(self) -> Rows | None:
        """Return the rows, if they are Parquet that needs no work. Call `require_unchanged` after reading them."""
        from headrace.sources.in_place import parquet_in_place

        step = self.step
        if step.columns or step.timezone or step.deletes == "keep" or self._origin_columns or self._options:
            return None
        is_parquet = all(format_of(file.url, step.format) == "parquet" for file in self.files)
        if not is_parquet or not self._listing.base.files.is_local:
            return None
        return parquet_in_place([self._source_file(file, Path(file.info.path)) for file in self.files])

    def require_unchanged(self) -> None:
        self._listing.require_unchanged(self.files)

    def rows(self) -> Rows:
        digests, is_local = self._digests, self._listing.base.files.is_local
        formats = {format_of(file.url, self.step.format) for file in self.files}
        # Local Parquet reads as fast as its cache would, and any local file faster than a remote cache.
        no_gain = digests and is_local and (formats == {"parquet"} or not digests.is_local)
        if not digests or not digests.is_on or no_gain or len(formats) > 1:
            return self.parse(self.files).rows

        from importlib.metadata import version

        from headrace.sources.file_cache import FileCache

        # A remote glob is likely to be read again, unless each run has a URL of its own.
        is_dated = "{{" in re.sub(r"\{\{\s*(var|conn)\b", "", self.step.url)
        grows = bool(self._listing.pattern) and not is_local and not is_dated
        # Another release may parse differently.
        how = digest(self._how, self._listing.written_folders, version("headrace"))
        cache = FileCache(digests, self.files, self.parse, how, formats <= {"json", "jsonl"}, self._context)
        return cache.rows(grows and sum(file.size for file in self.files) <= _MOST_BYTES_CACHED_AT_ONCE)

    def parse(self, files: Sequence[FoundFile], floor: pa.Schema | None = None) -> "ParsedFiles":
        """Parse the files, fetching those that are not here yet."""
        with self._listing_again_if_changed():
            self._fetch([file for file in files if file.local is None])
            return self._read(files, floor)

    def fetch(self, files: Sequence[FoundFile]) -> None:
        """Bring those of the files to this machine that are not here yet."""
        with self._listing_again_if_changed():
            self._fetch([file for file in files if file.local is None])

    @contextmanager
    def _listing_again_if_changed(self) -> Iterator[None]:
        try:
            yield
        except TransientError:
            self._find(trusts_versions=False)  # So that the next attempt is of what is there now.
            raise

    def _fetch(self, files: list[FoundFile]) -> None:
        """Fetch files that were known only by their file versions, or as kept copies."""
        if self._kept and (gone := [file for file in files if file.url in self._gone]):
            self._kept.fetch(gone)
        if not (live := [file for file in files if file.url not in self._gone]):
            return
        expected = [file.digest for file in live]
        # The first listing's connection was closed, since the rows might never have been asked for.
        listing = list_files(self._url, self.step.conn, self._context)
        with listing.base:
            listing.fetch(live)
        for file, known in zip(live, expected, strict=True):
            if file.digest != known:
                raise changed_error(file)

    def _read(self, files: Sequence[FoundFile], floor: pa.Schema | None) -> "ParsedFiles":
        from headrace.formats.reading import read_files

        read = partial(
            read_files,
            format=self.step.format,
            columns=self.step.columns,
            options=self._options,
            origin=self._origin_columns,
            floor=floor,
            context=self._context,
        )
        here = [self._source_file(file, file.local) for file in files if file.local]
        try:
            if self.step.on_fail == "stop":
                return read(here)
            from headrace.sources.unreadable import read_what_can_be

            return read_what_can_be(here, read)
        finally:
            # Also when parsing failed: half a file is not the user's fault to fix.
            if self._listing.base.files.is_local:
                self._listing.require_unchanged([file for file in files if file.url not in self._gone])
