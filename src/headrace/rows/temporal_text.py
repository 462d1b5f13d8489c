"""Formats dates and times as text. Arrow alone writes "<value out of range>" for some that databases hold."""

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.rows.arrays import extremes
from headrace.rows.types import is_zoned

_TICKS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_DAYS_IN_400_YEARS = 146_097
_SURELY_SPELLED_DAYS = 10_000_000


def temporal_texts(values: pa.Array) -> pa.Array:
    """Format values as Arrow does, including infinity, 24:00 and distant years. An instant is in UTC, and ends in Z."""
    type_ = values.type
    ticks = values.view(pa.type_for_alias(f"int{type_.bit_width}"))
    texts = _cast(values)
    if all(_is_usual(edge or 0, type_) for edge in extremes(ticks)):
        return texts
    distinct = ticks.drop_null().unique().to_pylist()
    odd = [tick for tick in distinct if not _is_usual(tick, type_)]
    spelled = pa.array([_unusual(tick, type_) for tick in odd], pa.string())
    return pc.coalesce(spelled.take(pc.index_in(ticks, pa.array(odd, ticks.type))), texts)


def _cast(values: pa.Array) -> pa.Array:
    if not is_zoned(values.type):
        return values.cast(pa.string())
    # Without its zone an instant is printed many times faster.
    texts = values.view(pa.timestamp(values.type.unit)).cast(pa.string())
    return pc.binary_replace_slice(texts, 99, 99, "Z")


def _day(type_: pa.DataType) -> int:
    return 1 if is_.is_date(type_) else _TICKS_A_DAY[type_.unit]


def _is_infinite(tick: int, type_: pa.DataType) -> bool:
    return bool(abs(tick) >= 2 ** (type_.bit_width - 1) - 1)


def _is_usual(tick: int, type_: pa.DataType) -> bool:
    if is_.is_time(type_):
        return tick != _day(type_)
    return abs(tick) < _SURELY_SPELLED_DAYS * _day(type_) and not _is_infinite(tick, type_)


def _unusual(tick: int, type_: pa.DataType) -> str:
    if is_.is_time(type_):
        return "24:00:00"
    if _is_infinite(tick, type_):
        return "infinity" if tick > 0 else "-infinity"
    cycles, rest = divmod(tick, _DAYS_IN_400_YEARS * _day(type_))  # The calendar repeats itself.
    text: str = _cast(pa.array([rest], type_))[0].as_py()
    return f"{int(text[:4]) + 400 * cycles}{text[4:]}"
