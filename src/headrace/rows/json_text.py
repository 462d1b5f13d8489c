"""Writes values as JSON text, for targets that have no nested types."""

import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.rows.arrays import binaries, concatenated, constant, null_where
from headrace.rows.temporal_text import temporal_texts
from headrace.rows.types import INTERVAL, JSON


def to_json(array: pa.Array) -> pa.Array:
    return _texts(array).cast(JSON)


def check_json(texts: pa.Array) -> pa.Array:
    """Return the same text with the JSON type. Raises ValueError if any of it is not JSON."""
    import msgspec

    decode = msgspec.json.Decoder(msgspec.Raw).decode
    for text in texts.drop_null().to_pylist():
        decode(text)
    return texts.cast(JSON)


def json_values(array: pa.Array) -> list[Any]:
    """Return Python values that msgspec writes without loss, for a type that is not nested."""
    type_ = array.type
    if is_.is_floating(type_):
        return [_json_float(number) for number in array.to_pylist()]
    if type_ == INTERVAL:
        return [None if span is None else _iso_interval(*span) for span in array.to_pylist()]
    if type_ == pa.duration("ns"):  # Python's own stop at microseconds.
        return [None if n is None else _iso_interval(0, 0, n) for n in array.view(pa.int64()).to_pylist()]
    if is_.is_timestamp(type_) or is_.is_date(type_) or is_.is_time(type_):
        return [text and text.replace(" ", "T") for text in temporal_texts(array).to_pylist()]
    return list(array.to_pylist())


def _texts(array: pa.Array) -> pa.Array:
    type_ = array.type
    if type_ == JSON:
        return array.storage
    if is_.is_integer(type_) or is_.is_decimal(type_) or is_.is_boolean(type_):
        return array.cast(pa.string())
    if is_.is_struct(type_):
        keys = _encoded(type_.names)
        parts = [
            p for key, part in zip(keys, array.flatten(), strict=True) for p in (",", key, ":", _inner(part))
        ]
        texts = concatenated("{", *parts[1:], "}")
    elif is_.is_nested(type_):
        array = pa.concat_arrays([array])  # A slice still points into all of its parent's items.
        if is_.is_map(type_):
            marks, items = "{}", concatenated(_keys(array.keys), ":", _inner(array.items))
        else:
            marks, items = "[]", _inner(array.values)
        inside = pc.binary_join(pa.ListArray.from_arrays(array.offsets, items), constant(","))
        texts = concatenated(marks[:1], inside, marks[1:])
    else:
        texts = _encoded(json_values(array))
    return null_where(array.is_null(), texts)


def _inner(array: pa.Array) -> pa.Array:
    return _texts(array).fill_null(constant("null"))


def _keys(keys: pa.Array) -> pa.Array:
    values = _texts(keys).to_pylist() if is_.is_nested(keys.type) else json_values(keys)
    return _encoded(list(map(str, values)))


def _encoded(values: list[Any]) -> pa.Array:
    import msgspec

    lines = binaries([msgspec.json.Encoder().encode_lines(values)]).view(pa.string())
    return pc.split_pattern(lines, "\n").values[:-1]


def _json_float(number: float | None) -> float | str | None:
    # JSON has no such numbers, and an encoder would write null.
    if number is None or math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _iso_interval(months: int, days: int, nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    clock = f"{'-' if nanoseconds < 0 else ''}{seconds}.{fraction:09}".rstrip("0").rstrip(".")
    return f"P{months}M{days}DT{clock}S"
