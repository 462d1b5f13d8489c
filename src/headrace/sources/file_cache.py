"""A file source's parsed rows, kept in the lake so that only new files are fetched and parsed."""

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from headrace.filesystems.checksums import content_digest
from headrace.filesystems.documents import write_document
from headrace.filesystems.locate import Location
from headrace.model.context import Context
from headrace.model.errors import DataError
from headrace.rows.persisted import read_persisted, schema_from_text, schema_text, write_persisted
from headrace.rows.rows import Rows
from headrace.rows.spliced import Span, spliced
from headrace.sources.file_listing import FoundFile
from headrace.sources.file_memory import FORMAT, FileMemory
from headrace.sources.file_types import Parse, decided_by_few, empty_objects

_INDEX = "rows.json"
_ORPHAN_SECONDS = 3600


@dataclass(eq=False)
class _Part:
    """The rows of some files, in order of name. In the lake it is one file, which never changes."""

    counts: dict[str, int]
    """By `_key`."""
    rows: Rows
    stored: dict[str, str] | None = None
    """Its name and digest in the lake."""

    def spans(self) -> dict[str, Span]:
        ends = accumulate(self.counts.values())
        return {
            key: Span(self.rows, end - count, end)
            for (key, count), end in zip(self.counts.items(), ends, strict=True)
        }


@dataclass
class FileCache:
    """The index names the files of the last parse, and the parts. Whatever is missing is parsed again."""

    memory: FileMemory
    files: Sequence[FoundFile]
    parse: Parse
    how: str
    """A digest of the options that the rows depend on."""
    is_json: bool
    context: Context

    def rows(self, expects_reuse: bool) -> Rows:
        """Without `expects_reuse`, rows are stored only once the same files are parsed a second time."""
        self._keys = dict.fromkeys(map(_key, self.files))
        self._index: dict[str, Any] = {}
        with self.memory.guarded(), self.memory.folder() as folder:
            self._index = self.memory.read(folder, _INDEX)
        usable = self._index.get("how") == self.how and not self.context.full
        if usable and self._index["parts"] and (rows := self._extended()):
            return rows

        parsed = self.parse(self.files, None)
        if self.context.dry or not self.memory.is_on:
            return parsed.rows
        before = set(self._index.get("files", ()))
        again = sum(file.size for file in self.files if _key(file) in before)
        pays = 2 * again > sum(file.size for file in self.files) if before else expects_reuse
        blank = empty_objects(parsed.rows, self.is_json) if pays and parsed.rows.names else None
        # Files that come and go as they did this time must not void the cache on every run.
        if blank is not None and self._stays_exact(parsed.rows.schema, blank):
            self._store([_Part(dict(zip(self._keys, parsed.counts, strict=True)), parsed.rows)], blank)
        else:
            self._store([], set())
        return parsed.rows

    def _stays_exact(self, schema: pa.Schema, blank: set[str]) -> bool:
        """Given that every file fits the schema, and that the files of the last parse needed it."""
        before = self._index.get("files", [])
        if list(self._keys)[: len(before)] == before:
            return True
        known, edges = set(before), (self.files[0], self.files[-1])
        few = [file for file in self.files if _key(file) not in known or any(file is edge for edge in edges)]
        return decided_by_few(schema, blank, few, self.parse, self.is_json)

    def _extended(self) -> Rows | None:
        """The stored rows with those of the new files. None unless that is what parsing them all would give."""
        schema, blank = schema_from_text(self._index["schema"]), set(self._index["blank"])
        notes = [note for note in self._index["parts"] if not self._keys.keys().isdisjoint(note["counts"])]
        stored = {key for note in notes for key in note["counts"]}
        fresh = [file for file in self.files if _key(file) not in stored]
        if not notes:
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
        if not self._stays_exact(schema, blank) or not (parts := self._fetched(notes, schema)):
            return None
        parts += new
        if list(self._keys) != self._index["files"] and not self.context.dry:
            self._store(self._compacted(parts), blank)
        return self._joined(parts).rows

    def _blank(self, rows: Rows) -> set[str]:
        return empty_objects(rows, self.is_json) or set()

    def _fetched(self, notes: list[dict[str, Any]], schema: pa.Schema) -> list[_Part]:
        """All of the parts, or none."""
        parts = []
        with self.memory.guarded(), self.memory.folder() as folder:
            for note in notes:
                if not (local := self._own_copy(folder / note["stored"]["name"], note["stored"]["digest"])):
                    break
                rows = read_persisted([local], schema, sum(note["counts"].values()))
                parts.append(_Part(note["counts"], rows, note["stored"]))
        return parts if len(parts) == len(notes) else []

    def _own_copy(self, stored: Location, digest: str) -> Path | None:
        """Another run may tidy the part away while this one is reading it."""
        own = self.context.scratch() / stored.path.rpartition("/")[2]
        try:
            local = stored.files.fetch(stored.path, own.parent)
            try:
                own.hardlink_to(local)
            except OSError:
                shutil.copyfile(local, own)
        except FileNotFoundError:
            return None
        return own if content_digest(own)[0] == digest else None

    def _joined(self, parts: list[_Part]) -> _Part:
        """Of today's files only."""
        spans = {key: span for part in parts for key, span in part.spans().items()}
        wanted = {key: spans[key] for key in self._keys if key in spans}
        counts = {key: span.end - span.start for key, span in wanted.items()}
        return _Part(counts, spliced(parts[0].rows.schema, wanted.values()))

    def _compacted(self, parts: list[_Part]) -> list[_Part]:
        """Each part stays at least twice the next, so there are few, and a row is seldom written again."""
        kept: list[_Part] = []
        for part in parts:
            if 2 * (live := self._joined([part])).rows.count < part.rows.count:
                part = live
            while kept and kept[-1].rows.count <= 2 * part.rows.count:
                part = self._joined([kept.pop(), part])
            kept.append(part)
        return kept

    def _store(self, parts: list[_Part], blank: set[str]) -> None:
        index: dict[str, Any] = {"how": self.how, "files": list(self._keys), "parts": []}
        if parts:
            index |= {"schema": schema_text(parts[0].rows.schema), "blank": sorted(blank)}
        elif all(self._index.get(name) == value for name, value in index.items()):
            return
        with self.memory.guarded(), self.memory.folder() as folder:
            index["parts"] = [
                {"counts": part.counts, "stored": part.stored or self._put(part, folder)} for part in parts
            ]
            write_document(folder / _INDEX, FORMAT, index, self.context)
            self._tidy(folder, _stored_names(index))

    def _put(self, part: _Part, folder: Location) -> dict[str, str]:
        local = write_persisted(part.rows, self.context.scratch())
        name = os.urandom(8).hex() + local.suffix
        folder.files.put(local, (folder / name).path)
        return {"name": name, "digest": content_digest(local)[0]}

    def _tidy(self, folder: Location, used: set[str]) -> None:
        """A part that no index ever named may be that of a run which is about to, so it gets some time."""
        replaced, expired = _stored_names(self._index), time.time() - _ORPHAN_SECONDS
        for info in list(folder.files.walk(folder.path)):
            name = info.path.rpartition("/")[2]
            is_spare = name not in used and not name.endswith(".json")
            if is_spare and (name in replaced or (info.modified or expired) < expired):
                folder.files.remove(info.path)


def _key(file: FoundFile) -> str:
    return f"{file.digest} {file.url}"


def _stored_names(index: dict[str, Any]) -> set[str]:
    return {note["stored"]["name"] for note in index.get("parts", ())}
