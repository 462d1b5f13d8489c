"""Reads CSV as text. Arrow parses regular chunks as they are; the others are normalised first."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from headrace.formats.csv_header import Headers, Layout
from headrace.formats.csv_syntax import unclosed_quote
from headrace.formats.limits import check_record_size
from headrace.formats.pieces import Piece, Places, Segment, Span, joined
from headrace.formats.streams import SourceFile, count_lines, line_chunks, refuse_empty
from headrace.formats.table_layout import TOTAL_WORDS, Line, check_last_row
from headrace.model.errors import DataError
from headrace.model.format_options import FormatOptions
from headrace.rows.arrays import ZERO, null_where, text_bytes
from headrace.rows.threads import ahead, prefetched

_TOTAL = re.compile(TOTAL_WORDS.encode())
# Even an empty cell takes about 30 bytes on its way, so a piece is bounded in cells too.
_MOST_CELLS = 2 << 20
_SAMPLE_BYTES = 1 << 16


def csv_pieces(files: Sequence[SourceFile], options: FormatOptions) -> Iterator[Piece]:
    headers = Headers(options)
    segments = (part for index, file in enumerate(files) for part in _segments(index, file, headers, options))
    groups = joined(
        segments,
        # The fixed cost is for each column, so a wide table takes more at once.
        scale=lambda layout: min(1 + len(layout.names) // 100, 2),
        enough_lines=lambda layout: _MOST_CELLS / 2 / len(layout.names),
    )
    return (piece for _, piece in ahead(partial(_piece, files=files, options=options), prefetched(groups)))


def _segments(index: int, file: SourceFile, headers: Headers, options: FormatOptions) -> Iterator[Segment]:
    """Yield runs of whole records whose quotes Arrow will read correctly."""
    layout, line, unfinished = None, 1, b""
    for data, is_last in line_chunks(file, options.encoding):
        if layout is None:
            if (found := headers.read(data, file.name)) is None:
                continue
            layout, start = found
            line, data = count_lines(data[:start]) + 1, data[start:]
        for part, ends_file in _parts(data, is_last, len(layout.names)):
            data = unfinished + part
            if ends_file:
                data = _without_footer(data, layout, options, file.name, line)
            if (end := layout.dialect.regular_end(data)) is None:
                data, unfinished = _normalised(
                    Segment(data, Span(index, file.name, line, 0), layout), file, options
                )
            else:
                data, unfinished = data[:end], data[end:]
            span = Span(index, file.name, line, count_lines(data))
            line += span.length
            check_record_size(
                len(unfinished), f"{file.name} line {line}", "Look for a quote that never closes."
            )
            if ends_file and unfinished:
                raise unclosed_quote(f"{file.name} line {line}")
            yield Segment(data, span, layout)
    if layout is None:
        refuse_empty(file.name, options)


def _parts(chunk: bytes, is_last: bool, width: int) -> Iterator[tuple[bytes, bool]]:
    """Split a chunk that has too many cells into about equal runs of lines."""
    cells = chunk.count(b"\n", 0, _SAMPLE_BYTES) * width * len(chunk) // _SAMPLE_BYTES
    start = 0
    for left in range(min(cells, len(chunk)) // _MOST_CELLS + 1, 1, -1):
        if end := chunk.rfind(b"\n", start, start + (len(chunk) - start) // left) + 1:
            yield chunk[start:end], False
            start = end
    yield chunk[start:], is_last


def _without_footer(data: bytes, layout: Layout, options: FormatOptions, name: str, line: int) -> bytes:
    blank = b" \t\r\n" + layout.dialect.delimiter
    for _ in range(options.skip_footer or 0):
        data = data[: _last_line(data, blank)]
        data += b"\n" * data.endswith(b"\r")
    start = _last_line(data, blank)
    if options.skip_footer is None and _TOTAL.search(data[start:].lower()):
        cells = [cell.decode(errors="replace") for cell in next(layout.dialect.records(data, start))[0]]
        check_last_row(Line(line + count_lines(data[:start]), cells), options, f"{name} line")
    return data


def _last_line(data: bytes, blank: bytes) -> int:
    end = len(data.rstrip(blank))
    start = data.rfind(b"\n", 0, end) + 1
    return data.rfind(b"\r", start, end) + 1 or start


def _normalised(segment: Segment, file: SourceFile, options: FormatOptions) -> tuple[bytes, bytes]:
    layout: Layout = segment.layout
    data, shape = segment.data, (segment.span, layout.named, len(layout.names))
    try:
        return layout.dialect.normalise(data, *shape)
    except DataError:
        # A bad line leaves a blank one, which must not be taken for a row.
        if not file.on_bad_line or (options.keep_blank_rows and len(layout.names) == 1):
            raise
    return layout.dialect.normalise(layout.dialect.without_bad_lines(data, *shape, file.on_bad_line), *shape)


def _piece(group: list[Segment], files: Sequence[SourceFile], options: FormatOptions) -> Piece:
    layout: Layout = group[0].layout
    data = b"".join(segment.data for segment in group)
    keep_empty_lines = options.keep_blank_rows and len(layout.names) == 1
    try:
        columns = _parsed(data, layout, keep_empty_lines)
    except pa.ArrowInvalid:
        columns = []
    padded = [_is_padded(column, layout.dialect.spaces) for column in columns]
    if not columns or (any(padded) and layout.dialect.quote and layout.dialect.quote in data):
        data = b"".join(_normalised(segment, files[segment.span.file], options)[0] for segment in group)
        columns = _parsed(data, layout, keep_empty_lines)
    elif any(padded):
        columns = [_trimmed(c, layout) if pad else c for c, pad in zip(columns, padded, strict=True)]
    kept = None
    if not options.keep_blank_rows and all(column.null_count for column in columns):
        kept = columns[0].is_valid()
        for column in columns[1:]:
            kept = pc.or_(kept, column.is_valid())
    positions = partial(_positions, b"" if keep_empty_lines else data, columns, kept)
    if kept is not None and kept.false_count:
        columns = [column.filter(kept) for column in columns]
    places = Places([segment.span for segment in group], len(columns[0]), positions)
    return Piece(dict(zip(layout.names, columns, strict=True)), places, layout.unnamed)


def _parsed(data: bytes, layout: Layout, keep_empty_lines: bool) -> list[pa.Array]:
    if not data:
        return [pa.nulls(0, pa.string()) for _ in layout.names]
    # Arrow would take a first value's leading U+FEFF for a byte order mark.
    data = b"\xef\xbb\xbf" + data if data.startswith(b"\xef\xbb\xbf") else data
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=layout.names, block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=layout.dialect.delimiter.decode(),
            quote_char=layout.dialect.quote.decode() or False,
            ignore_empty_lines=not keep_empty_lines,
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(layout.names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=layout.quotes_everything,
        ),
    )
    return [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]


def _is_padded(column: pa.Array, spaces: bytes) -> bool:
    data = text_bytes(column)
    return any(
        pc.starts_with(column, chr(space)).true_count or pc.ends_with(column, chr(space)).true_count
        for space in spaces
        if space in data
    )


def _trimmed(column: pa.Array, layout: Layout) -> pa.Array:
    trimmed = pc.ascii_trim(column, layout.dialect.spaces.decode())
    return null_where(pc.equal(pc.binary_length(trimmed), ZERO), trimmed)


def _positions(data: bytes, columns: list[pa.Array], kept: pa.Array | None) -> list[int]:
    """Return the line on which each row starts, past the empty lines of `data` and the breaks inside values."""
    heights = [1] * len(columns[0])
    for column in columns:
        if count_lines(text_bytes(column)):
            for row, breaks in enumerate(pc.count_substring_regex(column, r"\r\n?|\n").to_pylist()):
                heights[row] += breaks or 0
    empty = {number for number, line in enumerate(data.splitlines()) if not line}
    starts, line = [], 0
    for height in heights:
        while line in empty:
            line += 1
        starts.append(line)
        line += height
    return starts if kept is None else list(compress(starts, kept.to_pylist()))
