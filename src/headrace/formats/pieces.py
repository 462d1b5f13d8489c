"""Defines what a format's parser hands over: some rows, not yet typed, and where each came from."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise
from math import inf
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from headrace.formats.streams import CHUNK_BYTES
from headrace.rows.arrays import integers


class Span(NamedTuple):
    """Describes consecutive lines, or records, in one file."""

    file: int
    name: str
    first: int
    length: int


class Places:
    """Maps rows to their files and lines.

    `positions` tells where each row starts among the spans' lines, if it is not one row a line.
    """

    def __init__(
        self, spans: Sequence[Span], rows: int, positions: Callable[[], Sequence[int]], unit: str = "line"
    ) -> None:
        self.spans, self.rows, self._unit = spans, rows, unit
        self._find_positions = positions
        self._starts = list(accumulate((span.length for span in spans), initial=0))

    @classmethod
    def dense(cls, spans: Sequence[Span], unit: str = "line") -> "Places":
        rows = sum(span.length for span in spans)
        return cls(spans, rows, lambda: range(rows), unit)

    @cached_property
    def _positions(self) -> Sequence[int]:
        return range(self.rows) if self.rows == self._starts[-1] else self._find_positions()

    def counts(self) -> list[int]:
        """Return how many rows each span has."""
        if len(self.spans) == 1:
            return [self.rows]
        return [end - start for start, end in pairwise(bisect_left(self._positions, s) for s in self._starts)]

    def lines(self) -> pa.Array:
        if self.rows == self._starts[-1]:
            return pa.concat_arrays([pa.arange(span.first, span.first + span.length) for span in self.spans])
        numbers = list(
            chain.from_iterable(range(span.first, span.first + span.length) for span in self.spans)
        )
        return integers(map(numbers.__getitem__, self._positions))

    def span(self, row: int) -> int:
        return bisect_right(self._starts, self._positions[row]) - 1

    def where(self, row: int) -> str:
        span = self.spans[index := self.span(row)]
        return f"{span.name} {self._unit} {span.first + self._positions[row] - self._starts[index]}"


@dataclass
class Piece:
    columns: dict[str, Any]
    places: Places
    unnamed: Sequence[str] = ()
    """Lists the columns that the file gave no name. They are left out if they hold nothing."""


class Column(Protocol):
    """Infers one column's type, piece by piece."""

    stale: bool
    """Says whether arrays given earlier cannot simply be widened to the type it has now."""

    @property
    def type(self) -> pa.DataType: ...

    def take(self, values: Any, where: Callable[[int], str]) -> pa.Array: ...

    def finish(self) -> None:
        """Raise what only the whole column shows. It is called after the last piece."""


class Segment(NamedTuple):
    data: bytes
    span: Span
    layout: Any = None


def joined(
    segments: Iterable[Segment],
    size: int = CHUNK_BYTES // 2,
    *,
    scale: Callable[[Any], int] = lambda _: 1,
    enough_lines: Callable[[Any], float] = lambda _: inf,
) -> Iterator[list[Segment]]:
    """Group small segments of one layout, since each call to Arrow has a fixed cost."""
    groups: list[Segment] = []
    total = lines = 0
    for segment in segments:
        if groups and segment.layout != groups[0].layout:
            yield groups
            groups, total, lines = [], 0, 0
        groups.append(segment)
        total, lines = total + len(segment.data), lines + segment.span.length
        if total >= size * scale(segment.layout) or lines >= enough_lines(segment.layout):
            yield groups
            groups, total, lines = [], 0, 0
    if groups:
        yield groups
