"""Sends rows to a table: as CSV for LOAD DATA LOCAL, or in long INSERTs where that is forbidden."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from pyarrow import types as is_

from headrace.rows.arrays import constant
from headrace.rows.convert import convert
from headrace.rows.temporal_text import temporal_texts
from headrace.rows.types import JSON, UUID, is_zoned
from headrace.stores.mysql.catalog import backticked
from headrace.stores.mysql.session import Session
from headrace.stores.mysql.types import Native

# Small enough for the socket's buffer, so that the server works on one while the next is made.
_CHUNK_BYTES = 1 << 19
_STATEMENT_BYTES = 1 << 20
_CSV = csv.WriteOptions(include_header=False, null_string="NULL", batch_size=4096)


def normalised(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Convert a batch to the types that `load_data` and `insert_values` take."""
    return pa.RecordBatch.from_arrays(list(map(_normalised, batch.columns)), batch.schema.names)


def load_data(
    session: Session, table: str, natives: dict[str, str], batches: Iterable[pa.RecordBatch]
) -> int | None:
    """Send the rows with LOAD DATA LOCAL, and return their count. If that is forbidden, take none and return None."""
    targets, decoded = [], []
    for index, (name, native) in enumerate(natives.items()):
        decoding = _decoding(native)
        targets.append(f"@v{index}" if decoding else backticked(name))
        if decoding:
            decoded.append(f"{backticked(name)} = {decoding[0]}@v{index}{decoding[1]}")
    # With no escape character a backslash is text, and only a bare NULL is NULL.
    return session.load_data(
        f"LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4 "
        f"""FIELDS TERMINATED BY ',' ENCLOSED BY '"' ESCAPED BY '' ({", ".join(targets)})"""
        + (f" SET {', '.join(decoded)}" if decoded else ""),
        map(_as_csv, _pieces(batches, _CHUNK_BYTES)),
    )


def insert_values(
    session: Session, table: str, natives: dict[str, str], batches: Iterable[pa.RecordBatch]
) -> int:
    head = f"INSERT INTO {table} ({', '.join(map(backticked, natives))}) VALUES ("
    decodings, count = [_decoding(native) or ("", "") for native in natives.values()], 0
    for piece in _pieces(batches, _STATEMENT_BYTES):
        literals = []
        for values, (before, after) in zip(piece.columns, decodings, strict=True):
            texts = values.cast(pa.string())
            if values.type == pa.string():
                texts = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), "'", "''")
            quoted = pc.binary_join_element_wise(
                constant(f"{before}'"), texts, constant(f"'{after}"), constant("")
            )
            literals.append(pc.coalesce(quoted, constant("NULL")))
        rows = pc.binary_join_element_wise(*literals, constant(","))
        count += session.execute(f"{head}{'),('.join(rows.to_pylist())})")
    return count


def _decoding(native: str) -> tuple[str, str] | None:
    """Return the SQL that goes around a value's text, if the server would not take it as it is."""
    parsed = Native.parse(native)
    return (
        ("UNHEX(", ")")
        if parsed.holds_bytes
        else ("CAST(", " AS UNSIGNED)")
        if parsed.kind == "bit"
        else None
    )


def _pieces(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from _cut(batch, size)


def _cut(batch: pa.RecordBatch, size: int) -> Iterator[pa.RecordBatch]:
    if len(batch) == 1 or (whole := batch.nbytes) <= size:
        yield batch
        return
    length = max(1, len(batch) * size * 3 // (4 * whole))  # With room for rows longer than the average.
    for start in range(0, len(batch), length):
        yield from _cut(batch.slice(start, length), size)


def _as_csv(batch: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    csv.write_csv(batch, sink, _CSV)
    return memoryview(sink.getvalue())


def _normalised(values: pa.Array) -> pa.Array:
    """Convert values to a type whose text the server reads as the same value."""
    type_ = values.type
    if type_ in (JSON, UUID):
        return convert(values, pa.string())
    if is_zoned(type_):
        return values.cast(pa.timestamp(type_.unit))
    if is_.is_time(type_):
        return temporal_texts(values)
    if is_.is_boolean(type_):
        return values.cast(pa.int8())
    if is_.is_float32(type_):  # The server reads a double first, and the shortest text might round twice.
        return values.cast(pa.float64())
    if is_.is_duration(type_):
        return pa.array([None if span is None else _clock(span) for span in values.cast(pa.int64()).to_pylist()],
                        pa.string())  # fmt: skip
    if is_.is_binary(type_):
        values = pa.concat_arrays([values])  # A slice still points into all of its parent's bytes.
        valid, edges, data = values.buffers()
        doubled = np.frombuffer(edges, np.int32, len(values) + 1) * 2
        return pa.Array.from_buffers(
            pa.string(), len(values), [valid, *map(pa.py_buffer, (doubled, data.hex()))]
        )
    return values


def _clock(microseconds: int) -> str:
    seconds, fraction = divmod(abs(microseconds), 10**6)
    return (
        f"{'-' * (microseconds < 0)}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"
    )
