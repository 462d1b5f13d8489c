"""Concatenates ranges of other rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from headrace.rows.rows import Rows


class Span(NamedTuple):
    """Is a half-open range of rows."""

    rows: Rows
    start: int
    end: int


def spliced(schema: pa.Schema, spans: Iterable[Span]) -> Rows:
    """Concatenate spans, whose rows all have this schema. Spans of the same rows go forward, so each is read once."""
    joined: list[Span] = []
    for span in spans:
        if joined and joined[-1].rows is span.rows and joined[-1].end == span.start:
            joined[-1] = joined[-1]._replace(end=span.end)
        elif span.start < span.end:
            joined.append(span)

    def read(names: list[str]) -> Iterator[pa.RecordBatch]:
        readers = {rows: iter(rows.read(names)) for rows, _, _ in joined}
        current: dict[Rows, tuple[int, pa.RecordBatch]] = {}
        for rows, start, end in joined:
            offset, batch = current.get(rows) or (0, next(readers[rows]))
            while start < end:
                while offset + len(batch) <= start:
                    offset, batch = offset + len(batch), next(readers[rows])
                yield (part := batch.slice(start - offset, end - start))
                start += len(part)
            current[rows] = offset, batch

    return Rows(schema, sum(end - start for _, start, end in joined), read)
