"""Reads a text file as one row a line, blank lines included."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from headrace.formats.pieces import Piece, Places, Segment, Span, joined
from headrace.formats.streams import SourceFile, as_text, count_lines, line_chunks
from headrace.model.format_options import FormatOptions
from headrace.rows.arrays import binaries


def line_segments(index: int, file: SourceFile, options: FormatOptions) -> Iterator[Segment]:
    """Yield runs of lines, each ended by a line feed alone. UTF-8 is left for the parser to check."""
    line = 1
    for data, _ in line_chunks(file, options.encoding):
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        span = Span(index, file.name, line, count_lines(data))
        line += span.length
        yield Segment(data, span)


def lines_pieces(files: Sequence[SourceFile], options: FormatOptions) -> Iterator[Piece]:
    yield Piece({"line": pa.nulls(0, pa.string())}, Places.dense([Span(0, files[0].name, 1, 0)]))
    for group in joined(
        part for index, file in enumerate(files) for part in line_segments(index, file, options)
    ):
        for data, span, _ in group:
            as_text(data, span.name, span.first)
        whole = binaries([segment.data for segment in group])
        lines = pc.split_pattern(pc.binary_slice(whole, 0, -1), "\n").flatten()
        yield Piece({"line": lines.view(pa.string())}, Places.dense([segment.span for segment in group]))
