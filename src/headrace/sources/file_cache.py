"""Caches a file source's parsed rows in the lake, so that only new files are fetched and parsed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import pyarrow as pa

from headrace.filesystems.documents import DamagedFileError, read_replaceable, write_document
from headrace.model.context import Context
from headrace.model.errors import DataError
from headrace.model.log import log
from headrace.rows.persisted import schema_from_text, schema_text
from headrace.rows.rows import Rows
from headrace.rows.spliced import Span, spliced
from headrace.sources.file_digests import DigestCache
from headrace.sources.file_listing import FoundFile
from headrace.sources.file_types import Parse, decided_by_few, empty_objects
from headrace.state import garbage, migrations
from headrace.state.layout import FILE_CACHE_FORMAT, FILE_CACHE_INDEX
from headrace.state.stored_rows import StoredRows, open_rows, store_rows


@dataclass(eq=False)
class _Part:
    """Holds the rows of some files, in order of name. A stored part never changes."""

    counts: dict[str, int]
    """How many rows each file has, by `_key`."""
    rows: Rows
    stored: StoredRows | None = None

    def spans(self) -> dict[str, Span]:
        ends = accumulate(self.counts.values())
        return {
            key: Span(self.rows, end - count, end)
            for (key, count), end in zip(self.counts.items(), ends, strict=True)
        }


@dataclass
class FileCache:
    """Keeps parts, and an index of them and of the last parse's files. Whatever is missing is parsed again."""

    digests: DigestCache
    files: Sequence[FoundFile]
    parse: Parse
    options: str
    """A digest of the options that the rows depend on."""
    is_json: bool
    context: Context

    def rows(self, expects_reuse: bool) -> Rows:
        """Return all the files' rows. Without `expects_reuse`, they are cached only when parsed a second time."""
        self._keys = dict.fromkeys(map(_key, self.files))
        self._index: dict[str, Any] = {}
        with self.digests.off_on_error(), self.digests.folder() as folder:
            if index := read_replaceable(folder / FILE_CACHE_INDEX, FILE_CACHE_FORMAT, self.context):
                self._index = migrations.file_cache_index(index)
        usable = self._index.get("how") == self.options and not self.context.full
        if usable and self._index["parts"] and (rows := self._extended()):
            return rows

        parsed = self.parse(self.files, None)
        if self.context.dry or not self.digests.is_on:
            return parsed.rows
        before = set(self._index.get("files", ()))
        again = sum(file.size for file in self.files if _key(file) in before)
        is_worth_storing = 2 * again > sum(file.size for file in self.files) if before else expects_reuse
        blank = empty_objects(parsed.rows, self.is_json) if is_worth_storing and parsed.rows.names else None
        # Files that come and go as they did this time must not void the cache on every run.
        if blank is not None and self._needs_schema(parsed.rows.schema, blank):
            self._store([_Part(dict(zip(self._keys, parsed.counts, strict=True)), parsed.rows)], blank)
        else:
            self._store([], set())
        return parsed.rows

    def _needs_schema(self, schema: pa.Schema, blank: set[str]) -> bool:
        """Say whether today's files still need `schema`, given that all fit it and the last parse needed it."""
        before = self._index.get("files", [])
        if list(self._keys)[: len(before)] == before:
            return True
        known, edges = set(before), (self.files[0], self.files[-1])
        few = [file for file in self.files if _key(file) not in known or any(file is edge for edge in edges)]
        return decided_by_few(schema, blank, few, self.parse, self.is_json)

    def _extended(self) -> Rows | None:
        """Return the cached rows and those of the new files, or None if parsing them all could give others."""
        schema, blank = schema_from_text(self._index["schema"]), set(self._index["blank"])
        entries = [
            entry for entry in self._index["parts"] if not self._keys.keys().isdisjoint(entry["counts"])
        ]
        stored = {key for entry in entries for key in entry["counts"]}
        fresh = [file for file in self.files if _key(file) not in stored]
        if not entries:
            return None
        new = []
        if fresh:
            try:
                parsed = self.parse(fresh, schema)
            except DataError:  # It may be no error among all the files, and else they will report it.
                return None
            if parsed.rows.schema != schema or (blank and not blank <= self._blank(parsed.rows)):
                return None
            new = [_Part(dict(zip(map(_key, fresh), parsed.counts, strict=True)), parsed.rows)]
        if not self._needs_schema(schema, blank) or not (parts := self._fetched(entries)):
            return None
        parts += new
        if list(self._keys) != self._index["files"] and not self.context.dry:
            self._store(self._compacted(parts), blank)
        return self._joined(parts).rows

    def _blank(self, rows: Rows) -> set[str]:
        return empty_objects(rows, self.is_json) or set()

    def _fetched(self, entries: list[dict[str, Any]]) -> list[_Part]:
        """Return all of the parts, or none if one is damaged or another run has removed it."""
        with self.digests.off_on_error(), self.digests.folder() as folder:
            try:
                return [
                    _Part(entry["counts"], open_rows(entry["stored"], folder, self.context), entry["stored"])
                    for entry in entries
                ]
            except DamagedFileError as error:
                log.info("%s The files are parsed again.", error.problem)
        return []

    def _joined(self, parts: list[_Part]) -> _Part:
        """Join parts into one, without the rows of files that the source no longer has."""
        spans = {key: span for part in parts for key, span in part.spans().items()}
        wanted = {key: spans[key] for key in self._keys if key in spans}
        counts = {key: span.end - span.start for key, span in wanted.items()}
        return _Part(counts, spliced(parts[0].rows.schema, wanted.values()))

    def _compacted(self, parts: list[_Part]) -> list[_Part]:
        """Merge parts until each is at least twice the next, so there are few, and a row is seldom rewritten."""
        kept: list[_Part] = []
        for part in parts:
            if 2 * (live := self._joined([part])).rows.count < part.rows.count:
                part = live
            while kept and kept[-1].rows.count <= 2 * part.rows.count:
                part = self._joined([kept.pop(), part])
            kept.append(part)
        return kept

    def _store(self, parts: list[_Part], blank: set[str]) -> None:
        index: dict[str, Any] = {"how": self.options, "files": list(self._keys), "parts": []}
        if parts:
            index |= {"schema": schema_text(parts[0].rows.schema), "blank": sorted(blank)}
        elif all(self._index.get(name) == value for name, value in index.items()):
            return
        with self.digests.off_on_error(), self.digests.folder() as folder:
            index["parts"] = [
                {"counts": part.counts, "stored": part.stored or store_rows(part.rows, folder, self.context)}
                for part in parts
            ]
            write_document(folder / FILE_CACHE_INDEX, FILE_CACHE_FORMAT, index, self.context)
            superseded = _stored_names(self._index) - _stored_names(index)
            garbage.collect(folder, garbage.live_cache_files, self.context, superseded)


def _key(file: FoundFile) -> str:
    return f"{file.digest} {file.url}"


def _stored_names(index: dict[str, Any]) -> set[str]:
    return {name for entry in index.get("parts", ()) for name in entry["stored"].files}
