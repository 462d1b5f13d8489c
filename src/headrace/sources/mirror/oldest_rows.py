"""Finds the rows of a mirror with the lowest cursors, and counts how many older ones have gone."""

from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace.model.digest import digest
from headrace.rows.persisted import schema_from_text
from headrace.rows.rows import Rows
from headrace.sources.mirror.cursors import Cursor
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Baseline, Manifest

FEWEST = 3
"""One or two rows are an ordinary delete, however old they are and however small the table is."""


class OldestRows:
    def __init__(self, manifest: Manifest, key: list[str], folder: MirrorFolder, in_ranges: bool) -> None:
        self._manifest, self._key, self._folder = manifest, key, folder
        self._cursor = cursor = Cursor(
            manifest.cursor, _type_of(manifest.cursor, schema_from_text(manifest.schema))
        )
        self.cursor_type = str(cursor.type)
        self.found: list[list[Any]] = []
        """The position of each, with a digest of its key."""
        if pa.types.is_null(cursor.type):
            return
        parts = [part for part in manifest.parts[1:] if part.file][:FEWEST] if in_ranges else manifest.parts
        for batch in folder.rows(parts, manifest.schema).read([*dict.fromkeys([cursor.name, *key])]):
            first = batch.take(
                pc.array_sort_indices(batch[0])[: min(FEWEST, len(batch) - batch[0].null_count)]
            )
            positions = map(cursor.position, cursor.sortable(first[0]))
            self.found += map(list, zip(positions, _key_digests(first, key), strict=True))
        self.found = sorted(self.found)[:FEWEST]

    def have_passed(self, before: Baseline) -> bool:
        """Say whether nothing is left that is as old as the baseline's oldest row."""
        is_comparable = not self.found or before.cursor_type == self.cursor_type
        return bool(before.oldest) and is_comparable and self._is_older(before.oldest[0][0])

    def lost_since(self, before: Baseline) -> int:
        """Count the baseline's oldest rows that are gone, with nothing as old left. One whose key is here has moved."""
        keys = [key for at, key in before.oldest if self.have_passed(before) and self._is_older(at)]
        if keys and self._key and self._manifest.rows:
            for batch in self._folder.rows(self._manifest.parts, self._manifest.schema).read(self._key):
                moved = set(keys).intersection(_key_digests(batch, self._key))
                keys = [key for key in keys if key not in moved]
        return len(keys)

    def count_older(self, rows: Rows) -> int:
        """Count, up to FEWEST, those of `rows` that are older than all of the mirror's."""
        cursor = self._cursor
        if not self.found or _type_of(cursor.name, rows.schema) != cursor.type:
            return rows.count
        values = (one for batch in rows.read([cursor.name]) for one in cursor.sortable(batch[0]).drop_null())
        return len([*islice(filter(self._is_older, map(cursor.position, values)), FEWEST)])

    def add_up(self, before: Baseline, lost: int) -> int:
        """Add `lost` to the baseline's count. It starts again if the oldest row has moved, or an older one has come."""
        is_same = [at for at, _ in before.oldest[:1]] == [at for at, _ in self.found[:1]]
        return before.oldest_lost + lost if lost or is_same else 0

    def describe(self, baseline: Baseline) -> str:
        if not baseline.oldest or baseline.cursor_type != self.cursor_type:
            return "its oldest rows"
        return f"its rows from {self._cursor.name} {self._cursor.value(self._cursor.bound_at(baseline.oldest[0][0]))}"

    def _is_older(self, position: Any) -> bool:
        return not self.found or position < self.found[0][0]


def _type_of(name: str, schema: pa.Schema) -> pa.DataType:
    return schema.field(name).type if name in schema.names else pa.null()


def _key_digests(batch: pa.RecordBatch, key: list[str]) -> list[str]:
    # Python's times have no nanoseconds.
    arrays = [
        one.cast(pa.string()) if pa.types.is_timestamp(one.type) else one for one in batch.select(key).columns
    ]
    rows = zip(*(array.to_pylist() for array in arrays), strict=True)
    return [digest(*values)[:16] for values in rows] or [""] * len(batch)
