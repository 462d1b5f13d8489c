"""Gathers batches into rows, and gives rows other types."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import xxhash

from headrace.model.errors import DataError, shown
from headrace.model.names import refuse_clashing_names
from headrace.rows.convert import CastError, convert
from headrace.rows.rows import Rows
from headrace.rows.spool import Spool
from headrace.rows.types import common_type, plain, type_name

BATCH_ROWS = 65_536
_MIXED_FIX = "Give the column one type in every row."


def collect(
    batches: Iterable[pa.RecordBatch], folder: Path, where: str, progress: Callable[[int], None] | None = None
) -> Rows:
    """Read a stream to its end. Batches may differ in columns and types: they are matched by name."""
    spool, hashed = Spool(folder), xxhash.xxh3_128()
    columns: dict[str, pa.Field] = {}
    seen, schema = None, pa.schema([])
    for batch in batches:
        if seen is None or not batch.schema.equals(seen):
            seen = batch.schema
            refuse_clashing_names(seen.names, where)
            schema = pa.schema([_merge(columns, field, where) for field in seen])
            hashed.update(schema.serialize())
        for start in range(0, batch.num_rows, BATCH_ROWS):
            part = batch.slice(start, BATCH_ROWS)
            arrays = list(map(_as_plain, part.columns, schema.types))
            hashed.update(spool.add(pa.RecordBatch.from_arrays(arrays, schema=schema)))
        if progress:
            progress(batch.num_rows)
    whole = pa.schema(columns.values())
    read = partial(_conformed, spool, whole, where=where, fix=_MIXED_FIX)
    return Rows(whole, spool.count, read, values_digest=hashed.digest())


def conform(rows: Rows, schema: pa.Schema, where: str, fix: str) -> Rows:
    """Cast the rows to another schema, with NULL for columns they lack. A value that would change is an error."""
    if rows.schema.equals(schema):
        return rows

    def read(names: list[str]) -> Iterator[pa.RecordBatch]:
        present = [name for name in names if name in rows.names] or rows.names[:1]
        return _conformed(rows.read(present), schema, names, where, fix)

    return Rows(schema, rows.count, read)


def _as_plain(array: pa.Array, type_: pa.DataType) -> pa.Array:
    return array if array.type == type_ else array.cast(type_)


def _merge(columns: dict[str, pa.Field], field: pa.Field, where: str) -> pa.Field:
    """Merge a batch's column into the schema so far, and give it the spelling that came first."""
    first = columns.get(field.name.lower(), field.with_type(pa.null()))
    name, so_far, type_ = first.name, first.type, plain(field.type)
    if (common := common_type(so_far, type_)) is None:
        raise DataError(
            f'{where}, column "{name}": it holds both {type_name(so_far)} and {type_name(type_)} values.',
            _MIXED_FIX,
        )
    columns[name.lower()] = pa.field(name, common, metadata=_kept_metadata(first))
    return pa.field(name, type_)


def _kept_metadata(field: pa.Field) -> dict[bytes, bytes] | None:
    """Return the field metadata to keep.

    A source may note its values' native type, so that a target of its kind can restore them.
    """
    return {key: note for key, note in (field.metadata or {}).items() if key.startswith(b"headrace.")} or None


def _conformed(
    batches: Iterable[pa.RecordBatch], whole: pa.Schema, names: list[str], where: str, fix: str
) -> Iterator[pa.RecordBatch]:
    schema = pa.schema(map(whole.field, names))
    rows_before = 0
    for batch in batches:
        arrays = []
        for field in schema:
            index = batch.schema.get_field_index(field.name)
            try:
                arrays.append(
                    convert(batch.column(index) if index >= 0 else pa.nulls(len(batch)), field.type)
                )
            except CastError as failure:
                raise DataError(
                    f'{where} row {rows_before + failure.index + 1}, column "{field.name}": '
                    f"{shown(failure.value)} does not fit {type_name(field.type)}.",
                    fix,
                ) from None
        rows_before += len(batch)
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)
