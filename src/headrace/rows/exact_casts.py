"""Implements each cast that can be exact, with the proof that it was."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.rows import uuids
from headrace.rows.json_text import check_json, to_json
from headrace.rows.temporal_text import temporal_texts
from headrace.rows.types import INTERVAL, JSON, UUID, decimal, digits, is_number

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DAY = 86_400 * 10**9
# Beyond this Arrow reads past its table of powers of ten, and gives zero or crashes.
_DECIMAL_IN_RANGE = r"^-?[0-9]{1,38}(\.[0-9]{1,38})?([eE]([-+]?([0-2]?[0-9]|3[0-7])|-38))?$"


def attempt(array: pa.Array, to: pa.DataType) -> pa.Array | None:
    try:
        return _convert(array, to)
    except (ValueError, OverflowError, pa.ArrowNotImplementedError):
        return None


def _convert(array: pa.Array, to: pa.DataType) -> pa.Array:
    source = array.type
    if source == to:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), to)
    if source == pa.string():
        return _from_text(array, to)
    if to == JSON:
        return to_json(array)
    if to == pa.string():
        return _to_text(array)
    if is_number(source) and is_number(to):
        return _number(array, to)
    if is_.is_nested(source):
        return _nested(array, to)
    return _temporal(array, to)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _each(array: pa.Array, change: Callable[[Any], Any], to: pa.DataType) -> pa.Array:
    return pa.array([None if value is None else change(value) for value in array.to_pylist()], to)


def _to_text(array: pa.Array) -> pa.Array:
    if array.type == JSON:
        return array.storage
    if array.type == UUID:
        return uuids.as_text(array)
    # Only these have one spelling: 1.5 may have been written 1.50.
    _require(is_.is_integer(array.type) or is_.is_date(array.type))
    return temporal_texts(array) if is_.is_date(array.type) else array.cast(pa.string())


def _from_text(array: pa.Array, to: pa.DataType) -> pa.Array:
    if to == JSON:
        return check_json(array)
    if to == UUID:
        return uuids.from_text(array)
    if is_.is_timestamp(to) or is_.is_date(to):
        return array.cast(to)
    _require(is_number(to))
    numbers = _decimals(array, to) if is_.is_decimal(to) else array.cast(to)
    _require(numbers.cast(pa.string()).equals(array))
    return numbers


def _decimals(texts: pa.Array, to: pa.DataType) -> pa.Array:
    _require(not pc.match_substring_regex(texts, _DECIMAL_IN_RANGE).false_count)
    return texts.cast(pa.decimal256(76, to.scale)).cast(to)


def _number(array: pa.Array, to: pa.DataType) -> pa.Array:
    source = array.type
    if is_.is_floating(source) and is_.is_floating(to):
        converted = array.cast(to)
        if to.bit_width < source.bit_width:
            back, texts = converted.cast(source).cast(pa.string()), array.cast(pa.string())
            _require(back.equals(texts) or converted.cast(pa.string()).equals(texts))
        return converted
    if is_.is_floating(source):
        if is_.is_integer(to):
            # The direct cast refuses fractions but clips at the edge of the range; the other is the reverse.
            converted = array.cast(to)
            _require(array.cast(pa.decimal128(38, 0)).cast(to).equals(converted))
            return converted
        # A float stands for the shortest decimal that names it, which is what its text is.
        return _decimals(array.cast(pa.string()), to)
    if is_.is_floating(to):
        converted = array.cast(pa.string()).cast(to)
        _require(_number(converted, source).equals(array))
        return converted
    if is_.is_integer(source) and is_.is_decimal(to):
        array = array.cast(decimal(*digits(source)))
    return array.cast(to)


def _temporal(array: pa.Array, to: pa.DataType) -> pa.Array:
    source = array.type
    if is_.is_duration(source) and to == INTERVAL:
        return _each(array.cast(pa.int64()), lambda count: _interval(count * _NANOSECONDS[source.unit]), to)
    if source == INTERVAL and is_.is_duration(to):
        return _each(array, lambda interval: _duration(interval, to.unit), pa.int64()).cast(to)
    if is_.is_time(source) and is_.is_duration(to):  # MySQL's TIME is both.
        return _convert(array.view(pa.duration(source.unit)), to)
    kinds = (lambda t: is_.is_timestamp(t) or is_.is_date(t), is_.is_time, is_.is_duration)
    _require(any(kind(source) and kind(to) for kind in kinds))
    converted = array.cast(to)
    _require(converted.cast(source).equals(array))
    return converted


def _interval(nanoseconds: int) -> tuple[int, int, int]:
    _require(nanoseconds % 1000 == 0)  # No database's interval holds less than a microsecond.
    days = 0 if abs(nanoseconds) < 2**63 else nanoseconds // _DAY
    return 0, days, nanoseconds - days * _DAY


def _duration(interval: pa.MonthDayNano, unit: str) -> int:
    count, rest = divmod(interval.days * _DAY + interval.nanoseconds, _NANOSECONDS[unit])
    _require(not interval.months and not rest)
    return int(count)


def _nested(array: pa.Array, to: pa.DataType) -> pa.Array:
    source, nulls = array.type, array.is_null()
    if is_.is_struct(source) and is_.is_struct(to):
        parts = {part.name: values for part, values in zip(source, array.flatten(), strict=True)}
        kept = [_convert(parts.pop(part.name, pa.nulls(len(array))), part.type) for part in to]
        _require(all(dropped.null_count == len(array) for dropped in parts.values()))
        return pa.StructArray.from_arrays(kept, fields=list(to), mask=nulls)
    # A slice still points into all of its parent's items.
    array = pa.concat_arrays([array])
    if is_.is_map(source) and is_.is_map(to):
        keys, items = _convert(array.keys, to.key_type), _convert(array.items, to.item_type)
        return pa.MapArray.from_arrays(array.offsets, keys, items, type=to, mask=nulls)
    _require(is_.is_list(source) and is_.is_list(to))
    return pa.ListArray.from_arrays(array.offsets, _convert(array.values, to.value_type), to, mask=nulls)
