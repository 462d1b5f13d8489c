"""Converts a cursor's values to positions: integers or texts that sort as the values do and fit in JSON."""

from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types as is_

from headrace.model.step import Step
from headrace.rows.types import type_name

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
# From the year 1000 to 9999, which every database can name.
_FIRST_DAY, _LAST_DAY = -354_285, 2_932_895
_EXACT = Context(prec=100)


class Cursor:
    def __init__(self, name: str, type_: pa.DataType) -> None:
        self.name, self.type = name, type_
        self.ticks_a_day = 0
        """0 unless the cursor is a date or a timestamp."""
        if is_.is_timestamp(type_) or is_.is_date(type_):
            self.ticks_a_day = _TICKS_A_SECOND[type_.unit] * _DAY if is_.is_timestamp(type_) else 1

    @classmethod
    def of(cls, step: Step, name: str, type_: pa.DataType) -> "Cursor":
        kinds = (is_.is_timestamp, is_.is_date, is_.is_integer, is_.is_decimal, is_.is_string, is_.is_null)
        if not any(kind(type_) for kind in kinds):
            raise step.refuse(
                f'its cursor "{name}" is {type_name(type_)}.',
                "Name a column that holds timestamps, dates, integers, decimals or text.",
            )
        return cls(name, type_)

    def sortable(self, array: pa.Array) -> pa.Array:
        """Return the values as an array whose scalars `position` takes."""
        return (
            array.view(pa.int64() if is_.is_timestamp(self.type) else pa.int32())
            if self.ticks_a_day
            else array
        )

    def position(self, scalar: pa.Scalar) -> Any:
        value = scalar.as_py()
        return int(value.scaleb(self.type.scale, _EXACT)) if isinstance(value, Decimal) else value

    def bound_at(self, position: Any) -> Any:
        """Return the position, or one just below it that a query can name. There is None for infinity."""
        if isinstance(position, str):
            return position.partition("\0")[0][:200].rstrip(" ")
        if self.ticks_a_day and not _FIRST_DAY <= position // self.ticks_a_day <= _LAST_DAY:
            return None
        return position - position % 1000 if self.ticks_a_day == _DAY * 10**9 else position

    def at_time(self, seconds: float) -> int:
        return int(seconds) * self.ticks_a_day // _DAY

    def value(self, position: Any) -> object:
        """Return the Python value at a bound."""
        if position is None:
            return None
        if is_.is_date(self.type):
            return date(1970, 1, 1) + timedelta(days=position)
        if is_.is_timestamp(self.type):
            moment = _EPOCH + timedelta(microseconds=position * _DAY * 10**6 // self.ticks_a_day)
            return moment.replace(tzinfo=UTC if self.type.tz else None)
        return Decimal(position).scaleb(-self.type.scale, _EXACT) if is_.is_decimal(self.type) else position
