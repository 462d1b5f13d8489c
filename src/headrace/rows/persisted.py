"""Persists rows in files, to be read back exactly as they were."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import types as is_

from headrace.rows.collect import BATCH_ROWS
from headrace.rows.rows import Rows
from headrace.rows.threads import one_ahead
from headrace.rows.types import INTERVAL, has_leaf, is_zoned

_GROUP_BYTES = 32 << 20


def write_persisted(rows: Rows, folder: Path) -> Path:
    """Write rows as Parquet, which other engines read too, or as Arrow IPC for the few types that Parquet lacks."""
    if not rows.names or any(map(_is_beyond_parquet, rows.schema.types)):
        writer = pa.ipc.new_stream(path := folder / "rows.arrow", rows.schema)
    else:
        from pyarrow.parquet import ParquetWriter

        writer = ParquetWriter(path := folder / "rows.parquet", rows.schema, use_dictionary=False)
    with writer:
        for _ in one_ahead(writer.write_batch, _in_bulk(rows.batches())):
            pass
    return path


def _in_bulk(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches: each becomes a row group, which costs its readers as much as thousands of rows."""
    pending: list[pa.RecordBatch] = []
    count = size = 0
    for batch in filter(len, batches):
        if pending and (count + len(batch) > BATCH_ROWS or size + batch.nbytes > _GROUP_BYTES):
            yield pending[0] if len(pending) == 1 else pa.concat_batches(pending)
            pending, count, size = [], 0, 0
        pending.append(batch)
        count, size = count + len(batch), size + batch.nbytes
    if pending:
        yield pending[0] if len(pending) == 1 else pa.concat_batches(pending)


def read_persisted(paths: Sequence[Path], schema: pa.Schema, count: int) -> Rows:
    """Read persisted rows. The files must all have been written with this schema, and keep their suffixes."""

    def read(names: list[str]) -> Iterator[pa.RecordBatch]:
        wanted = pa.schema(map(schema.field, names))
        for path in paths:
            for batch in _batches(path, names):
                batch = batch.select(names)
                yield batch if batch.schema.equals(wanted) else batch.cast(wanted)

    scannable = all(path.suffix == ".parquet" for path in paths) and not any(
        has_leaf(type_, _reads_as_another_type) for type_ in schema.types
    )
    return Rows(schema, count, read, parquet=paths if scannable else ())


def schema_text(schema: pa.Schema) -> str:
    return str(schema.serialize().hex().decode())


def schema_from_text(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(text)))


def _batches(path: Path, names: list[str]) -> Iterator[pa.RecordBatch]:
    if path.suffix == ".arrow":
        with pa.OSFile(str(path)) as file:
            yield from pa.ipc.open_stream(file)
        return

    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, pre_buffer=False) as file:
        # Parquet takes a dot in a name as the way into a struct.
        yield from file.iter_batches(BATCH_ROWS, columns=None if "." in "".join(names) else names)


def _is_beyond_parquet(type_: pa.DataType) -> bool:
    inner = [type_.field(index).type for index in range(type_.num_fields)]
    return type_ in (INTERVAL, pa.struct([])) or any(map(_is_beyond_parquet, inner))


def _reads_as_another_type(type_: pa.DataType) -> bool:
    """Say whether other engines would read another type.

    Only Arrow's metadata names these types, and they ignore it.
    """
    odd_unit = is_.is_timestamp(type_) and type_.unit != "us" and (type_.unit == "ns" or not is_zoned(type_))
    return bool(odd_unit or is_.is_null(type_) or is_.is_duration(type_) or is_.is_decimal256(type_))
