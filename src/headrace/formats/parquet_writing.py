"""Writes Parquet whose bytes depend on the rows alone, not on how they came in batches."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types as is_

from headrace.formats.value_text import as_texts
from headrace.model.format_options import FormatOptions
from headrace.rows.json_text import to_json
from headrace.rows.rows import Rows
from headrace.rows.threads import prefetched
from headrace.rows.types import INTERVAL, JSON, has_leaf

_GROUP_ROWS = 122_880
_GROUP_BYTES = 32 << 20
# A column with more distinct values than fit in this is written plainly, which is faster and no larger.
_DICTIONARY_BYTES = 96 << 10


def write_parquet(rows: Rows, stream: IO[bytes], name: str, options: FormatOptions) -> None:
    schema = pa.schema((field.name, _stored_type(field.type)) for field in rows.schema)
    with pq.ParquetWriter(
        stream, schema, compression=options.compression, dictionary_pagesize_limit=_DICTIONARY_BYTES
    ) as writer:
        for group in prefetched(_groups(rows)):
            columns = [
                column if column.type == type_ else to_json(column) if type_ == JSON else as_texts(column)
                for column, type_ in zip(group.columns, schema.types, strict=True)
            ]
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))


def _stored_type(type_: pa.DataType) -> pa.DataType:
    """Return the type to store. Arrow cannot write intervals to Parquet, so they go as ISO 8601 text."""
    if not has_leaf(type_, lambda leaf: leaf == INTERVAL):
        return type_
    return JSON if is_.is_nested(type_) else pa.string()


def _groups(rows: Rows) -> Iterator[pa.RecordBatch]:
    pending: list[pa.RecordBatch] = []
    count = size = 0
    for batch in rows.batches():
        pending.append(batch)
        count, size = count + len(batch), size + _size([batch])
        while count >= _GROUP_ROWS or size > _GROUP_BYTES:
            table, length = pa.Table.from_batches(pending), _GROUP_ROWS
            while length > count or (_size(table[:length].to_batches()) > _GROUP_BYTES and length > 1):
                length //= 2
            group = pa.concat_batches(table[:length].to_batches())
            pending, count, size = table[length:].to_batches(), count - length, size - _size([group])
            yield group
    if count:
        yield pa.concat_batches(pending)


def _size(batches: list[pa.RecordBatch]) -> int:
    """Estimate `nbytes` in a way that does not depend on how the rows are batched."""
    return sum(_bytes(column) for batch in batches for column in batch.columns)


def _bytes(values: pa.Array) -> int:
    if values.type == JSON:
        values = values.storage
    elif is_.is_map(values.type):
        values = values.cast(pa.list_(values.type.field(0)))
    if values.type in (pa.string(), pa.binary()):
        return 4 * len(values) + int(pc.sum(pc.binary_length(values)).as_py() or 0)
    if is_.is_struct(values.type):
        return sum(map(_bytes, values.flatten()))
    if is_.is_nested(values.type):
        return 4 * len(values) + _bytes(values.flatten())
    return len(values) * (16 if is_.is_decimal(values.type) else 8)
