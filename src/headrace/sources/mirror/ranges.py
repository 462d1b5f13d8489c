"""Cuts rows into ranges of their cursor, and merges ranges that are small."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace.rows.rows import Rows
from headrace.sources.mirror.cursors import Cursor
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Part
from headrace.stores.range_checksums import CHECKSUM, RangeChecksum

# A late row costs reading its range again, and each range costs a file.
LEAST_ROWS = 16_384
_RANGES = 512
_SAMPLES_A_RANGE = 32
_SMALL_FILES = 8


def range_size(total: int) -> int:
    return max(LEAST_ROWS, total // _RANGES)


def new_bounds(rows: Rows, cursor: Cursor, size: int) -> set[Any]:
    """Return bounds with about `size` rows between them, and one at the highest value, where new rows come."""
    if pa.types.is_null(cursor.type):
        return set()
    stride = max(size // _SAMPLES_A_RANGE, 1)
    sample, highest, seen = [], [], 0
    for batch in rows.read([cursor.name]):
        if len(values := cursor.sortable(batch.column(0)).drop_null()):
            sample += [cursor.position(values[at]) for at in range(-seen % stride, len(values), stride)]
            highest.append(cursor.position(pc.max(values)))
            seen += len(values)
    step = size // stride
    found = [*sorted(sample)[step::step], *sorted(highest)[-1:]]
    return {cursor.bound_at(position) for position in found} - {None}


class RowsByRange:
    """Groups rows on disk by range number, as `RangeChecksums` counts them, and sums their checksums."""

    def __init__(self, rows: Rows, cursor: Cursor, bounds: Sequence[Any], scratch: Path) -> None:
        self._path = str(scratch / "ranges.arrow")
        self._schema = pa.schema(field for field in rows.schema if field.name != CHECKSUM)
        self._batches: dict[int, list[int]] = defaultdict(list)
        self.checksums: dict[int, RangeChecksum] = defaultdict(RangeChecksum)
        written = 0
        with pa.ipc.new_file(self._path, self._schema) as writer:
            for batch in filter(len, rows.batches()):
                for number, piece in _pieces(batch, cursor, bounds):
                    writer.write_batch(piece.select(self._schema.names))
                    self._batches[number].append(written)
                    written += 1
                    count, checksum = self.checksums[number]
                    added = pc.sum(piece[CHECKSUM]).as_py() if CHECKSUM in rows.names else 0
                    self.checksums[number] = RangeChecksum(count + len(piece), checksum + int(added))

    def close(self) -> None:
        Path(self._path).unlink()

    def rows(self, number: int) -> Rows:
        def read(names: list[str]) -> Iterator[pa.RecordBatch]:
            with pa.OSFile(self._path) as file:
                reader = pa.ipc.open_file(file)
                for index in self._batches[number]:
                    yield reader.get_batch(index).select(names)

        return Rows(self._schema, self.checksums[number].rows, read)


def range_numbers(rows: Rows, cursor: Cursor, bounds: Sequence[Any]) -> set[int]:
    batches = filter(len, rows.read([cursor.name]))
    return {number for batch in batches for number, _ in _pieces(batch, cursor, bounds)}


def _pieces(
    batch: pa.RecordBatch, cursor: Cursor, bounds: Sequence[Any]
) -> Iterator[tuple[int, pa.RecordBatch]]:
    values = cursor.sortable(batch[cursor.name])
    if not (filled := len(values) - values.null_count):
        yield 0, batch
        return
    if values.null_count or pc.any(pc.less(values[1:], values[:-1])).as_py():
        batch = batch.take(pc.array_sort_indices(values))  # NULLs go last.
        values = cursor.sortable(batch[cursor.name])
    start = 0
    while start < filled:
        index = bisect_right(bounds, cursor.position(values[start]))
        end = filled
        if index < len(bounds):
            end = bisect_left(values, bounds[index], start, filled, key=cursor.position)
        yield index + 1, batch.slice(start, end - start)
        start = end
    if filled < len(batch):
        yield 0, batch.slice(filled)


def compacted(
    parts: Sequence[Part], size: int, folder: MirrorFolder | None, schema: str, fence: object = None
) -> list[Part]:
    """Merge neighbouring parts up to `size`, but not across the bound `fence`. The newest wait to be several."""
    groups: list[list[Part]] = []
    for part in parts:
        fenced = fence is not None and part.low == fence
        if groups and not fenced and sum(other.rows for other in groups[-1]) + part.rows <= size:
            groups[-1].append(part)
        else:
            groups.append([part])
    waiting = groups.pop() if groups and len(groups[-1]) < _SMALL_FILES else []
    return [*(_merged(group, folder, schema) for group in groups), *waiting]


def _merged(group: list[Part], folder: MirrorFolder | None, schema: str) -> Part:
    filled = [part for part in group if part.file]
    file = next(iter(filled), Part()).file
    if folder and len(filled) > 1:
        file = folder.stage(folder.rows(filled, schema)).file
    return Part(file, sum(part.rows for part in group), sum(part.checksum for part in group), group[0].low)
