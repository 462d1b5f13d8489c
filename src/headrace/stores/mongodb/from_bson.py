"""Converts BSON documents to Arrow rows. Every document is seen before any column's type is chosen."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import bson
import pyarrow as pa
from bson import Binary, DatetimeMS, Decimal128, Int64, ObjectId
from pyarrow import types as is_

from headrace.rows.convert import CastError, convert
from headrace.rows.types import INSTANT, INTERVAL, JSON, MAX_DIGITS, UUID, decimal
from headrace.stores.mongodb.extended_json import CODEC, to_decimal, to_text
from headrace.stores.mongodb.spill import Chunks
from headrace.stores.mongodb.types import INTERVAL_PARTS

OBJECT_ID = {b"headrace.bson": b"objectId"}
"""On a text column's field, it says that the texts stand for ObjectIds."""

_WHOLE: set[type] = {int, Int64}
_DATES: set[type] = {datetime, DatetimeMS}
_SIMPLE: dict[pa.DataType, set[type]] = {
    pa.null(): set(),
    pa.bool_(): {bool},
    pa.int64(): _WHOLE,
    pa.string(): {str},
    pa.binary(): {bytes},
}
_SPECIAL: dict[pa.DataType, set[type]] = {pa.string(): {ObjectId}, UUID: {Binary}, INSTANT: _DATES}
_CAST_FAILURES = (ValueError, OverflowError, CastError)


def batches(
    raw_batches: Iterable[bytes], names: Sequence[str], written: Mapping[str, pa.DataType], folder: Path
) -> Iterator[pa.RecordBatch]:
    """Yield the fields `names`, or all. A field keeps the type it was `written` with, if all its values fit."""
    spilled: Chunks[tuple[bytes, int, dict[str, pa.Array]]] = Chunks(folder / "documents")
    surveys = {name: _Survey(written.get(name)) for name in names or written}
    for raw in raw_batches:
        documents, drafts = bson.decode_all(raw, CODEC), {}
        for name in names or dict.fromkeys(chain.from_iterable(documents)):
            survey = surveys.setdefault(name, _Survey(None))
            drafts[name] = survey.see([document.get(name) for document in documents])
        spilled.add([(raw, len(documents), drafts)])
    order = names or sorted(surveys, key=lambda name: name != "_id")
    schema = pa.schema(surveys[name].field(name) for name in order)
    yield pa.RecordBatch.from_arrays([pa.nulls(0, type_) for type_ in schema.types], schema=schema)
    for [(raw, count, drafts)] in spilled:
        documents, arrays = [], []
        for field in schema:
            draft = drafts.get(field.name, pa.nulls(count))
            if draft.null_count == count:
                draft = pa.nulls(count, field.type)
            elif draft.type != field.type:  # Later documents have changed it.
                documents = documents or bson.decode_all(raw, CODEC)
                draft = _array([document.get(field.name) for document in documents], field.type)
            arrays.append(draft)
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)


class _Survey:
    """Infers one field's type from the values seen so far."""

    def __init__(self, written: pa.DataType | None) -> None:
        self._written = written
        self._kinds: set[type] = set()
        self._largest_whole = self._whole_digits = self._scale = 0
        self._irregular = False

    def see(self, values: list[Any]) -> pa.Array:
        """Take in more values, and return them in the type that the field has so far."""
        kinds = _kinds(values)
        self._kinds |= kinds
        if kinds & _WHOLE and kinds <= _WHOLE | {float, Decimal128}:
            wholes = (abs(value) for value in values if isinstance(value, int))
            self._largest_whole = max(self._largest_whole, max(wholes, default=0))
        if Decimal128 in kinds:
            for number in (to_decimal(value) for value in values if type(value) is Decimal128):
                self._see_decimal(number)
        elif Binary in kinds:
            self._irregular |= not all(_is_uuid(value) for value in values if value is not None)
        elif DatetimeMS in kinds:
            self._irregular |= any(
                abs(int(value)) * 1000 >= 2**63 for value in values if type(value) is DatetimeMS
            )
        if self._written is not None:
            try:
                return _array(values, self._written)
            except _CAST_FAILURES:
                self._written = None
        return _array(values, self._inferred())

    def _see_decimal(self, number: Decimal) -> None:
        if isinstance(exponent := number.as_tuple().exponent, int):
            self._whole_digits = max(self._whole_digits, number.adjusted() + 1)
            self._scale = max(self._scale, -exponent)
        else:  # NaN or infinity.
            self._irregular = True

    def field(self, name: str) -> pa.Field:
        type_ = self._inferred() if self._written is None else self._written
        if type_ == pa.string() and ObjectId in self._kinds:
            return pa.field(name, JSON) if str in self._kinds else pa.field(name, type_, metadata=OBJECT_ID)
        return pa.field(name, type_)

    def _inferred(self) -> pa.DataType:
        kinds = self._kinds
        if self._irregular:
            return JSON
        for type_, allowed in (*_SIMPLE.items(), *_SPECIAL.items()):
            if kinds <= allowed:
                return type_
        if kinds <= _WHOLE | {float} and self._largest_whole <= 2**53:
            return pa.float64()
        whole_digits = max(self._whole_digits, len(str(self._largest_whole)) if self._largest_whole else 0)
        if kinds <= _WHOLE | {Decimal128} and whole_digits + self._scale <= MAX_DIGITS:
            return decimal(MAX_DIGITS - self._scale, self._scale)
        return JSON


def _kinds(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _is_uuid(value: object) -> bool:
    return isinstance(value, Binary) and value.subtype == bson.UUID_SUBTYPE and len(value) == 16


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _array(values: list[Any], type_: pa.DataType) -> pa.Array:
    """Convert the values to an array. Raises one of _CAST_FAILURES unless all are of this type."""
    kinds = _kinds(values)
    if not kinds:
        return pa.nulls(len(values), type_)
    if type_ == JSON:
        return pa.array([None if value is None else to_text(value) for value in values], pa.string()).cast(
            JSON
        )
    if type_ == pa.string() and ObjectId in kinds:
        return _array([str(value) if type(value) is ObjectId else value for value in values], type_)
    if type_ in _SIMPLE or type_ == pa.float64():
        _require(kinds <= _SIMPLE.get(type_, _WHOLE | {float}))
        return pa.array(values, type_)
    if type_ == UUID:
        _require(all(_is_uuid(value) for value in values if value is not None))
        return pa.array([value and bytes(value) for value in values], pa.binary(16)).cast(UUID)
    if is_.is_decimal(type_):
        _require(kinds <= _WHOLE | {Decimal128})
        numbers = [to_decimal(value) if type(value) is Decimal128 else value for value in values]
        _require(all(number.is_finite() for number in numbers if isinstance(number, Decimal)))
        return pa.array(numbers, type_)
    if is_.is_timestamp(type_) or is_.is_date(type_):
        _require(kinds <= _DATES)
        moments = [int(value) if type(value) is DatetimeMS else value for value in values]
        return convert(pa.array(moments, pa.timestamp("ms")), type_)
    if is_.is_time(type_):
        _require(kinds == {str})
        moments = [None if value is None else f"1970-01-01 {value}" for value in values]
        moments = ["1970-01-02" if moment == "1970-01-01 24:00:00" else moment for moment in moments]
        ticks = pa.array(moments, pa.string()).cast(pa.timestamp(type_.unit)).view(pa.int64())
        return ticks.cast(f"int{type_.bit_width}").view(type_)
    if type_ == INTERVAL:
        _require(
            kinds == {dict} and all(tuple(value) == INTERVAL_PARTS for value in values if value is not None)
        )
        _require(_kinds([part for value in values if value for part in value.values()]) <= _WHOLE)
        return pa.array([value and tuple(value.values()) for value in values], type_)
    return _nested(values, kinds, type_)


def _nested(values: list[Any], kinds: set[type], type_: pa.DataType) -> pa.Array:
    nulls = pa.array([value is None for value in values])
    if is_.is_list(type_):
        _require(kinds == {list})
        offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
        items = _array([item for value in values for item in value or ()], type_.value_type)
        return pa.ListArray.from_arrays(offsets, items, type_, mask=nulls)
    _require(is_.is_struct(type_) and kinds == {dict})
    _require({name for value in values for name in value or ()} <= set(type_.names))
    parts = [_array([(value or {}).get(part.name) for value in values], part.type) for part in type_]
    return (
        pa.StructArray.from_arrays(parts, fields=list(type_), mask=nulls)
        if parts
        else pa.array(values, type_)
    )
