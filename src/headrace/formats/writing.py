"""Writes rows as a file of any format."""

import codecs
import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.formats.streams import output
from headrace.formats.value_text import as_json, as_texts, holds_any
from headrace.model.errors import DataError, PipelineError, listed, shown
from headrace.model.format_options import FormatOptions, format_of, split_name, write_options
from headrace.rows.arrays import concatenated, constant, first_true, strings, text_bytes
from headrace.rows.rows import Rows
from headrace.rows.threads import ahead
from headrace.rows.types import type_name

_TEXT_ROWS, _TEXT_BYTES = 16_384, 6 << 20


def write_file(rows: Rows, path: Path, *, name: str, format: str | None, options: Mapping[str, Any]) -> None:
    """Stream rows to the local `path`. The extension of `name` gives the format and the compression."""
    format = format_of(name, format)
    settings = write_options(name, format, options)
    with output(path, name) as stream:
        if format == "parquet":
            from headrace.formats.parquet_writing import write_parquet

            write_parquet(rows, stream, name, settings)
        elif format == "xlsx":
            from headrace.formats.xlsx_writing import write_xlsx

            write_xlsx(rows, stream, name, settings)
        else:
            chunks = {"csv": _csv, "json": _json, "jsonl": _jsonl, "lines": _lines}[format](
                rows, name, settings
            )
            _write_text(chunks, stream, name, settings.encoding)


def _write_text(chunks: Iterator[bytes], stream: IO[bytes], name: str, encoding: str) -> None:
    encoder = codecs.getincrementalencoder(encoding)()
    for chunk in chunks:
        try:
            stream.write(chunk if encoding == "utf-8" else encoder.encode(chunk.decode()))
        except UnicodeEncodeError as error:
            raise DataError(
                f"{name}: {encoding} has no {shown(error.object[error.start])}, which is in "
                f"{shown(error.object[max(error.start - 20, 0) : error.end + 20])}.",
                "Leave encoding= out to write UTF-8, or replace the character in SQL.",
            ) from None


def _slices(rows: Rows) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, rows.batches()):
        length = min(_TEXT_ROWS, 1 + len(batch) * _TEXT_BYTES // max(batch.nbytes, 1))
        for start in range(0, len(batch), length):
            yield batch.slice(start, length)


def _texts(rows: Rows, spelled: Callable[[pa.RecordBatch], bytes]) -> Iterator[bytes]:
    return (chunk for _, chunk in ahead(spelled, _slices(rows)))


def _csv(rows: Rows, name: str, options: FormatOptions) -> Iterator[bytes]:
    delimiter = options.delimiter or ("\t" if split_name(name)[0] == "tsv" else ",")

    # A reader finds the delimiter in the header, or under it if there is one column.
    any_delimiter = delimiter + ",;\t|"

    def lines(fields: list[pa.Array]) -> bytes:
        fields[-1] = concatenated(fields[-1].fill_null(constant("")), "\n")
        return text_bytes(pc.binary_join_element_wise(*fields, constant(delimiter), null_handling="replace"))

    if options.header != 0 and rows.names:
        yield lines([_csv_field(strings([column]), any_delimiter, options) for column in rows.names])
    special = delimiter if len(rows.names) > 1 else any_delimiter
    yield from _texts(rows, lambda batch: lines([_csv_field(c, special, options) for c in batch.columns]))


def _csv_field(values: pa.Array, delimiters: str, options: FormatOptions) -> pa.Array:
    """Format CSV fields, quoting only what needs it. NULL is nothing at all, and the empty string is `""`."""
    texts, special = as_texts(values), delimiters + '"\r\n'
    if options.escape_formulas and is_.is_string(values.type):
        texts = pc.replace_substring_regex(texts, r"^([-+=@\t\r])", r"'\1")
    lengths = pc.binary_length(texts)
    needs = pc.invert(lengths.cast(pa.bool_()))
    data = text_bytes(texts)
    if present := [character for character in special if ord(character) in data]:
        needs = pc.or_(needs, pc.match_substring_regex(texts, f"[{re.escape(''.join(present))}]"))
    for space in (space for space in " \t\ufeff" if space.encode()[0] in data):
        needs = pc.or_(needs, pc.or_(pc.starts_with(texts, space), pc.ends_with(texts, space)))
    if not needs.true_count:
        return texts
    doubled = pc.replace_substring(texts, '"', '""') if '"' in present else texts
    return pc.if_else(needs, concatenated('"', doubled, '"'), texts)


def _objects(rows: Rows, before: str, after: str) -> Iterator[bytes]:
    keys = [json.dumps(name, ensure_ascii=False) + ":" for name in rows.names]

    def objects(batch: pa.RecordBatch) -> bytes:
        parts: list[Any] = []
        for key, column in zip(keys, batch.columns, strict=True):
            parts += [("," if parts else before + "{") + key, as_json(column)]
        return text_bytes(concatenated(*parts, "}" + after))

    return _texts(rows, objects)


def _jsonl(rows: Rows, name: str, options: FormatOptions) -> Iterator[bytes]:
    return _objects(rows, "", "\n")


def _json(rows: Rows, name: str, options: FormatOptions) -> Iterator[bytes]:
    chunks = _objects(rows, ",\n", "")
    yield b"[" + next(chunks, b"")[1:]
    yield from chunks
    yield b"\n]\n"


def _lines(rows: Rows, name: str, options: FormatOptions) -> Iterator[bytes]:
    if rows.schema.types not in ([pa.string()], [pa.null()]):
        found = listed(f"{field.name} {type_name(field.type)}" for field in rows.schema)
        raise PipelineError(
            f"{name}: the lines format needs one text column, and the rows have {found}.",
            'Select one VARCHAR column, or set format="csv".',
        )
    written = 0
    for batch in _slices(rows):
        lines = batch.column(0).cast(pa.string())
        if lines.null_count or holds_any(lines, b"\r\n"):
            index = first_true(pc.or_kleene(lines.is_null(), pc.match_substring_regex(lines, r"[\r\n]")))
            if index is not None:
                raise DataError(
                    f"{name} line {written + index + 1}: {shown(lines[index].as_py())} is not one line of text.",
                    'Replace line breaks and NULLs in SQL, or set format="csv" or "jsonl".',
                )
        written += len(lines)
        yield text_bytes(concatenated(lines, "\n"))
