"""Selects rows by position, so that their values and types stay exactly as they were."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence

import pyarrow as pa

from headrace.rows.rows import Rows

POSITION = "_headrace_row"


def numbered(rows: Rows) -> Rows:
    """Add a column that numbers the rows from 0."""

    def read(names: list[str]) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in rows.read([name for name in names if name != POSITION] or rows.names[:1]):
            yield batch.append_column(POSITION, pa.arange(start, start + len(batch))).select(names)
            start += len(batch)

    return Rows(rows.schema.append(pa.field(POSITION, pa.int64())), rows.count, read)


def positions_in(rows: Rows) -> "array[int]":
    """Return the values of the column that `numbered` added."""
    found = array("q")
    for batch in rows.read([POSITION]):
        found.extend(batch.column(0).to_pylist())
    return found


def only(rows: Rows, positions: Sequence[int]) -> Rows:
    """Keep the rows at `positions`, which must ascend, here and below."""
    return Rows(rows.schema, len(positions), lambda names: _picked(rows, names, positions, wanted=1))


def without(rows: Rows, positions: Sequence[int]) -> Rows:
    if not positions:
        return rows
    return Rows(rows.schema, rows.count - len(positions), lambda names: _picked(rows, names, positions, 0))


def among(positions: Sequence[int], first: int, count: int) -> list[int]:
    """Return the positions that fall in a range of rows, counted from its first."""
    return [
        at - first for at in positions[bisect_left(positions, first) : bisect_left(positions, first + count)]
    ]


def ascends(keys: Rows) -> bool:
    """Say whether the first column holds rising integers, which need no hash table to be shown unique."""
    import pyarrow.compute as pc

    if not pa.types.is_integer(keys.schema.types[0]):
        return False
    last = None
    for batch in filter(len, keys.batches()):
        ids = batch.column(0)
        if (last is not None and ids[0].as_py() <= last) or pc.less_equal(ids[1:], ids[:-1]).true_count:
            return False
        last = ids[-1].as_py()
    return True


def _picked(rows: Rows, names: list[str], positions: Sequence[int], wanted: int) -> Iterator[pa.RecordBatch]:
    start = 0
    for batch in rows.read(names):
        if inside := among(positions, start, len(batch)):
            mask = bytearray([1 - wanted]) * len(batch)
            for position in inside:
                mask[position] = wanted
            flags = pa.Array.from_buffers(pa.uint8(), len(mask), [None, pa.py_buffer(mask)])
            yield batch.filter(flags.cast(pa.bool_()))
        elif not wanted:
            yield batch
        start += len(batch)
