"""Reads files of any format into typed rows."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from headrace.formats.gather import Gatherer, MakeColumn
from headrace.formats.partitions import Partitions
from headrace.formats.pieces import Piece
from headrace.formats.streams import SourceFile
from headrace.formats.text_column import TextColumn
from headrace.model.context import Context
from headrace.model.errors import PipelineError
from headrace.model.format_options import FormatOptions, format_of, read_options
from headrace.rows.rows import Rows

__all__ = ["ParsedFiles", "SourceFile", "read_files"]


@dataclass
class ParsedFiles:
    rows: Rows
    """Holds the rows in the order of the files."""
    counts: list[int]
    """Says how many of the rows each file gave."""


def read_files(
    files: Sequence[SourceFile],
    *,
    format: str | None,
    columns: Mapping[str, str] | None,
    options: Mapping[str, Any],
    origin: Collection[str] = (),
    floor: pa.Schema | None = None,
    context: Context,
) -> ParsedFiles:
    """Read all of the files before returning, so that the rows no longer depend on them.

    `origin` asks for `_file` or `_line`. `floor` is the schema that earlier files of the source gave.
    """
    names = {format_of(file.name, format): file.name for file in files}
    if len(names) > 1:
        raise PipelineError(
            f"{' and '.join(list(names.values())[:2])} are of different formats.",
            "Narrow the pattern, or set format= if they are alike.",
        )
    format = next(iter(names), format or "csv")
    settings = read_options(files[0].name, format, options) if files else FormatOptions()
    partitions = Partitions(files, settings) if any(file.partition for file in files) else None
    gatherer = Gatherer(_column_maker(format, settings), columns, origin, floor, partitions)
    rows = gatherer.rows(_parser(format, files, settings, gatherer, context) if files else list, context)
    return ParsedFiles(rows, [gatherer.counts[index] for index in range(len(files))])


def _column_maker(format: str, options: FormatOptions) -> MakeColumn:
    if format == "parquet":
        from headrace.formats.parquet_file import TypedColumn

        return TypedColumn
    if format in ("json", "jsonl"):
        from headrace.formats.json_column import JsonColumn

        return partial(JsonColumn, options)
    if format == "lines":
        return lambda declared, _: TextColumn(options, declared, pa.string())
    return partial(TextColumn, options)


def _parser(
    format: str, files: Sequence[SourceFile], options: FormatOptions, gatherer: Gatherer, context: Context
) -> Callable[[], Iterable[Piece]]:
    """Return the format's parser. Only the format in use is imported."""
    if format == "csv":
        from headrace.formats.csv_file import csv_pieces

        return partial(csv_pieces, files, options)
    if format == "json":
        from headrace.formats.json_file import json_pieces

        return partial(json_pieces, files, options, gatherer)
    if format == "jsonl":
        from headrace.formats.jsonl_file import jsonl_pieces

        return partial(jsonl_pieces, files, options, gatherer)
    if format == "parquet":
        from headrace.formats.parquet_file import parquet_pieces

        return partial(parquet_pieces, files, options, context.scratch())
    if format == "xlsx":
        from headrace.formats.xlsx_file import xlsx_pieces

        return partial(xlsx_pieces, files, options, context.scratch())
    from headrace.formats.lines_file import lines_pieces

    return partial(lines_pieces, files, options)
