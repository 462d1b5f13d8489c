"""Encodes Arrow rows as BSON documents, a column at a time. An object for each value would cost ten times more."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import bson
import pyarrow as pa
import pyarrow.compute as pc
from bson import ObjectId
from bson.errors import BSONError
from pyarrow import types as is_

from headrace.model.errors import DataError, sensitive, shown
from headrace.rows.arrays import concatenated, constant, integers, number, offsets
from headrace.rows.convert import value_at
from headrace.rows.rows import Rows
from headrace.rows.temporal_text import temporal_texts
from headrace.rows.types import INTERVAL, JSON, UUID
from headrace.stores.mongodb.extended_json import EXPONENT_BIAS, decimal128, from_text
from headrace.stores.mongodb.spill import CHUNK, CHUNK_BYTES
from headrace.stores.mongodb.types import INTERVAL_PARTS

_LARGEST_DOCUMENT = 16 * 2**20 - 17  # Less an _id that the server adds.
_OBJECT_ID = re.compile(r"[0-9a-f]{24}")
_UNFIT = (ValueError, OverflowError, RecursionError, BSONError)

Typed = tuple[Any, pa.Array]
"""The byte that gives each value's type, and the value's own bytes, which are NULL where it is."""


class _TooFineError(ValueError):
    pass


def encoded_chunks(
    rows: Rows, key: Sequence[str], object_ids: Collection[str], where: str
) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """Yield chunks of documents, each with the same documents cut down to their keys. NULL fields are left out."""
    names, rows_before = sorted(rows.names, key=lambda name: name != "_id"), 0  # As the server keeps them.
    for batch in filter(len, rows.batches()):
        size = max(1, min(CHUNK, CHUNK_BYTES * len(batch) // max(batch.nbytes, 1)))
        for start in range(0, len(batch), size):
            part, fields = batch.slice(start, size), {}
            for name in names:
                try:
                    fields[name] = _field(name, part[name], name in object_ids)
                except _UNFIT:
                    _refuse_unfit(name, part[name], rows_before, where)
                    raise
            encoded = _document(list(fields.values())).to_pylist()
            if (largest := max(map(len, encoded))) > _LARGEST_DOCUMENT:
                row = rows_before + list(map(len, encoded)).index(largest) + 1
                raise DataError(
                    f"{where}, row {row}: it takes {largest:,} bytes, and a document holds 16 MiB.",
                    "Split the row, or leave its largest column out.",
                )
            yield encoded, _document([fields[n] for n in names if n in key]).to_pylist() if key else []
            rows_before += len(part)


def _refuse_unfit(name: str, column: pa.Array, rows_before: int, where: str) -> None:
    for index in range(len(column)):
        try:
            _field(name, column[index : index + 1])
        except _UNFIT as error:
            raise DataError(
                f'{where}, row {rows_before + index + 1}, column "{name}": '
                f"{shown(value_at(column, index))} cannot be stored in MongoDB: {sensitive(error)}.",
                f"Round it in SQL with date_trunc('millisecond', \"{name}\"), or cast it to VARCHAR."
                if isinstance(error, _TooFineError)
                else "Round it, or cast the column to VARCHAR, in SQL.",
            ) from None


def _field(name: str, values: pa.Array, object_ids: bool = False) -> pa.Array:
    kind, payload = _each(values, _object_id) if object_ids else _typed(values)
    return concatenated(kind, _label(name), payload)


def _label(name: str) -> bytes:
    if "\0" in name:
        raise ValueError("a field's name cannot hold a NUL")
    return name.encode() + b"\0"


def _member(label: Any, values: pa.Array) -> pa.Array:
    """Encode a member of a document or an array, where a NULL is kept."""
    kind, payload = _typed(values)
    return pc.coalesce(concatenated(kind, label, payload), concatenated(b"\x0a", label))


def _document(fields: list[pa.Array]) -> pa.Array:
    return _sized(pc.binary_join_element_wise(*fields, constant(b""), null_handling="replace"), 5, b"", b"\0")


def _typed(values: pa.Array) -> Typed:
    type_ = values.type
    if values.null_count == len(values):
        return b"\x0a", pa.nulls(len(values), pa.binary())
    if is_.is_integer(type_):
        whole, short = _bytes(values), values.cast(pa.int32(), safe=False)
        fits = pc.equal(short, values)
        return pc.if_else(fits, constant(b"\x10"), constant(b"\x12")), pc.if_else(fits, _bytes(short), whole)
    if is_.is_floating(type_):
        return b"\x01", _bytes(values)
    if is_.is_boolean(type_):
        return b"\x08", _bytes(values.cast(pa.int8()))
    if is_.is_time(type_):
        return _typed(temporal_texts(values))
    if type_ == pa.string():
        return b"\x02", _sized(values.view(pa.binary()), 1, b"", b"\0")
    if type_ == pa.binary():
        return b"\x05", _sized(values, 0, b"\0", b"")
    if type_ == UUID:
        return b"\x05", _sized(_bytes(values.storage), 0, bytes([bson.UUID_SUBTYPE]), b"")
    if is_.is_timestamp(type_) or is_.is_date(type_):
        try:
            return b"\x09", _bytes(values.cast(pa.timestamp("ms")))
        except pa.ArrowInvalid:
            raise _TooFineError("a date holds milliseconds") from None
    if is_.is_decimal(type_):
        return _decimals(values)
    if type_ == JSON:
        return _each(values.storage, from_text)
    if type_ == INTERVAL:
        return _each(values, lambda span: dict(zip(INTERVAL_PARTS, span, strict=True)))
    return _structs(values) if is_.is_struct(type_) else _lists(values)


def _decimals(values: pa.Array) -> Typed:
    scale = values.type.scale
    with suppress(pa.ArrowInvalid):  # Up to 33 digits lie in 14 bytes. The other two have the sign and scale.
        signed = values.cast(pa.decimal128(33, scale))
        digits, exponent = pc.abs(signed), (EXPONENT_BIAS - scale) << 1
        plus, minus = (constant((exponent | sign).to_bytes(2, "little")) for sign in (0, 1 << 15))
        head = pc.if_else(pc.equal(signed, digits), plus, minus)
        return b"\x13", concatenated(pc.binary_slice(_bytes(digits), 0, 14), head)
    return _each(values, decimal128)


def _structs(values: pa.Array) -> Typed:
    members = list(map(_member, map(_label, values.type.names), values.flatten()))
    absent = pc.if_else(values.is_valid(), constant(b""), pa.nulls(1, pa.binary())[0])
    return b"\x03", _sized(concatenated(absent, *members), 5, b"", b"\0")


def _lists(values: pa.Array) -> Typed:
    """Encode lists as BSON arrays, which are documents whose fields are named 0, 1, 2 and so on."""
    items, lengths = values.flatten(), values.value_lengths().to_pylist()
    labels = integers(index for length in lengths for index in range(length or 0)).cast(pa.string())
    members = _member(concatenated(labels.view(pa.binary()), b"\0"), items)
    edges = offsets(length or 0 for length in lengths)
    lists = pa.ListArray.from_arrays(edges, members, mask=values.is_null())
    return b"\x04", _sized(pc.binary_join(lists, constant(b"")), 5, b"", b"\0")


def _each(values: pa.Array, change: Callable[[Any], Any]) -> Typed:
    """Encode values one at a time, for the types that only the driver can."""
    changed = (None if value is None else change(value) for value in values.to_pylist())
    fields = pa.array([None if v is None else bson.encode({"": v})[4:-1] for v in changed], pa.binary())
    return pc.binary_slice(fields, 0, 1), pc.binary_slice(fields, 2, 2**31)


def _object_id(text: str) -> ObjectId | str:
    return ObjectId(text) if _OBJECT_ID.fullmatch(text) else text


def _bytes(values: pa.Array) -> pa.Array:
    return values.view(pa.binary(values.type.byte_width)).cast(pa.binary())


def _sized(values: pa.Array, more: int, before: bytes, after: bytes) -> pa.Array:
    return concatenated(_bytes(pc.add(pc.binary_length(values), number(more, 32))), before, values, after)
