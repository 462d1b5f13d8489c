"""Reads Parquet, whose files bring their own types."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types as is_

from headrace.formats.declared import cast_error, parse_declared
from headrace.formats.limits import check_column_count, check_expansion
from headrace.formats.pieces import Piece, Places, Span
from headrace.formats.streams import CHUNK_BYTES, DAMAGED_FIX, SourceFile, refuse_empty, whole_file
from headrace.formats.value_text import as_texts
from headrace.model.errors import DataError, shown
from headrace.model.format_options import FormatOptions
from headrace.model.names import refuse_clashing_names
from headrace.rows.arrays import integers
from headrace.rows.collect import BATCH_ROWS
from headrace.rows.convert import CastError, convert
from headrace.rows.types import common_type, plain, type_name

_PROBE_ROWS = 64


class TypedColumn:
    def __init__(self, declared: pa.DataType | None, floor: pa.DataType) -> None:
        self.type: pa.DataType = floor if declared is None else declared
        self.stale = False
        self._declared = declared is not None

    def take(self, values: pa.Array, where: Callable[[int], str]) -> pa.Array:
        if self._declared and values.type == pa.string() != self.type:
            return parse_declared(values, self.type, FormatOptions(), where)
        if not self._declared and values.type != self.type:
            self._widen(values)
        try:
            return _as_text(values) if self.type == pa.string() != values.type else convert(values, self.type)
        except CastError as failure:
            if self._declared:
                raise cast_error(where(failure.index), failure.value, self.type) from None
            raise DataError(
                f"{where(failure.index)}: {shown(failure.value)} does not fit {type_name(self.type)}, "
                "which the column has in other files.",
                "Declare the column as VARCHAR in columns=, or read the files in separate steps.",
            ) from None

    def _widen(self, values: pa.Array) -> None:
        common = common_type(self.type, values.type)
        if common is None and pa.string() in (self.type, values.type):
            common = pa.string()
        # Without a common type, the first value that is not NULL will be refused.
        if common is not None and common != self.type:
            self.stale |= not is_.is_null(self.type)
            self.type = common

    def finish(self) -> None:
        """Do nothing: each value was checked as it came."""


def _as_text(values: pa.Array) -> pa.Array:
    if not is_.is_binary(values.type):
        return as_texts(values)
    # Old writers did not mark their text as text.
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        found = enumerate(values.to_pylist())
        raise next(
            CastError(n, v) for n, v in found if v and v.decode(errors="ignore").encode() != v
        ) from None


def parquet_pieces(files: Sequence[SourceFile], options: FormatOptions, folder: Path) -> Iterator[Piece]:
    pending: list[pa.RecordBatch] = []
    spans: list[Span] = []
    size = rows = 0
    for index, file in enumerate(files):
        first = 1
        for batch in _batches(file, options, folder):
            if pending and (
                size > CHUNK_BYTES // 2 or rows + len(batch) > BATCH_ROWS or batch.schema != pending[0].schema
            ):
                yield _piece(pending, spans)
                pending, spans, size, rows = [], [], 0, 0
            pending.append(batch)
            spans.append(Span(index, file.name, first, len(batch)))
            first, size, rows = first + len(batch), size + batch.get_total_buffer_size(), rows + len(batch)
    if pending:
        yield _piece(pending, spans)


def _piece(batches: list[pa.RecordBatch], spans: list[Span]) -> Piece:
    batch = pa.concat_batches(batches) if len(batches) > 1 else batches[0]
    refuse_clashing_names(batch.schema.names, spans[0].name)
    columns = [
        column if column.type == type_ else column.cast(type_)
        for column, type_ in zip(batch.columns, map(plain, batch.schema.types), strict=True)
    ]
    return Piece(dict(zip(batch.schema.names, columns, strict=True)), Places.dense(spans, "row"))


def _batches(file: SourceFile, options: FormatOptions, folder: Path) -> Iterator[pa.RecordBatch]:
    path = whole_file(file, folder)
    if not path.stat().st_size:
        refuse_empty(file.name, options)
        return
    try:
        with _opened(path, "us") as parquet:
            metadata, schema = parquet.metadata, parquet.schema_arrow
            check_column_count(metadata.num_columns, file.name)
            size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
            check_expansion(path.stat().st_size, size, file.name)
            if not (count := row_count(metadata)):
                yield pa.RecordBatch.from_arrays([pa.nulls(0, plain(t)) for t in schema.types], schema.names)
                return
            row_bytes = size // count
            if count > 16 * _PROBE_ROWS:
                # Repeated text is far larger in memory than in the file.
                row_bytes = max(row_bytes, next(parquet.iter_batches(_PROBE_ROWS)).nbytes // _PROBE_ROWS)
            rows = min(BATCH_ROWS, 2 * CHUNK_BYTES // max(row_bytes, 1) + 1)
            with _opened(path, "ns") if _has_nanoseconds(parquet, path, file.name) else parquet as source:
                for batch in source.iter_batches(rows, use_threads=False):
                    batch.validate(full=True)
                    yield batch
    except (OSError, pa.ArrowException) as error:
        reason = str(error).partition("\n")[0].replace(str(path), file.name).rstrip(".")
        raise DataError(f"{file.name}: it does not read as Parquet ({reason}).", DAMAGED_FIX) from None


def row_count(metadata: pq.FileMetaData) -> int:
    """Count the rows in the row groups. Some writers leave the footer's own total at 0."""
    return sum(metadata.row_group(n).num_rows for n in range(metadata.num_row_groups))


def _opened(path: Path, old_timestamp_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        path,
        buffer_size=1 << 18,
        pre_buffer=False,
        page_checksum_verification=True,
        arrow_extensions_enabled=True,
        coerce_int96_timestamp_unit=old_timestamp_unit,
    )


def _has_nanoseconds(parquet: pq.ParquetFile, path: Path, name: str) -> bool:
    """Say whether a timestamp column has nanoseconds.

    Arrow reads INT96 either cut to microseconds, or wrapped outside the years 1677 to 2262.
    """
    old = [column.path for column in parquet.schema if column.physical_type == "INT96"]
    if not old:
        return False
    thousand, cut, wrapped = integers([1_000])[0], False, False
    with _opened(path, "ns") as fine:
        for pair in zip(parquet.iter_batches(columns=old), fine.iter_batches(columns=old), strict=True):
            for micro, nano in zip(*(_timestamps(batch.columns) for batch in pair), strict=True):
                cut |= not pc.multiply(micro, thousand).equals(nano)
                wrapped |= (pc.max(pc.abs(micro)).as_py() or 0) >= 2**63 // 1_000
    if cut and wrapped:
        raise DataError(
            f"{name}: its INT96 timestamps have both nanoseconds and years outside 1677 to 2262.",
            "No type holds both: write the file with microseconds.",
        )
    return cut


def _timestamps(arrays: list[pa.Array]) -> Iterator[pa.Array]:
    for array in arrays:
        if is_.is_timestamp(array.type):
            yield array.view(pa.int64())
        elif is_.is_struct(array.type):
            yield from _timestamps(array.flatten())
        elif is_.is_nested(array.type):
            yield from _timestamps([array.values])
