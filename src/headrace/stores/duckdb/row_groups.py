"""Cuts rows into DuckDB's row groups. It writes such a batch at once, where smaller ones wait to be merged."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from headrace.rows.rows import Rows

_GROUP_ROWS = 122_880
_MOST_BYTES = 32 << 20


def in_row_groups(rows: Rows) -> Rows:
    def read(names: list[str]) -> Iterator[pa.RecordBatch]:
        buffered: list[pa.RecordBatch] = []
        room = _GROUP_ROWS
        for batch in filter(len, rows.read(names)):
            if batch.nbytes * _GROUP_ROWS > _MOST_BYTES * len(batch):  # A group of these is too much to hold.
                yield from buffered
                yield batch
                buffered, room = [], _GROUP_ROWS
                continue
            while len(batch) >= room:
                yield pa.concat_batches([*buffered, batch[:room]])
                buffered, batch, room = [], batch[room:], _GROUP_ROWS
            buffered.append(batch)
            room -= len(batch)
        yield from buffered

    return rows if rows.count < _GROUP_ROWS else replace(rows, read=read)
