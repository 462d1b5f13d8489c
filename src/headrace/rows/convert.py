"""Changes an array's type only if every value stays the same."""

import re
from decimal import Decimal

import pyarrow as pa
from pyarrow import types as is_

from headrace.rows.types import INTERVAL, has_leaf


class CastError(Exception):
    """Signals that the value at `index` would change if it were cast."""

    def __init__(self, index: int, value: object) -> None:
        self.index, self.value = index, value


def convert(array: pa.Array, to: pa.DataType) -> pa.Array:
    """Cast an array without loss, or raise CastError. Both types are `plain`. A zoneless timestamp counts as UTC."""
    if array.type == to:
        return array
    from headrace.rows.exact_casts import attempt

    if (converted := attempt(array, to)) is not None:
        return converted
    low, high = 0, len(array)
    while high - low > 1:
        middle = (low + high) // 2
        if attempt(array[low:middle], to) is None:
            high = middle
        else:
            low = middle
    raise CastError(low, value_at(array, low))


def value_at(array: pa.Array, index: int) -> object:
    """Return a value to show in a message. Python's own dates and times cannot hold every Arrow one."""
    one = array[index : index + 1]
    if not one[0].is_valid or not has_leaf(one.type, is_.is_temporal):
        return one[0].as_py()
    if one.type == INTERVAL:
        months, days, nanoseconds = one[0].as_py()
        return f"{months} months {days} days {_seconds(nanoseconds, 'ns')}"
    if is_.is_duration(one.type):
        return _seconds(one[0].value, one.type.unit)
    if is_.is_nested(one.type):
        from headrace.rows.json_text import to_json

        return to_json(one).storage[0].as_py()
    from headrace.rows.temporal_text import temporal_texts

    return re.sub(r"\.0+(Z?)$", r"\1", temporal_texts(one)[0].as_py())


def _seconds(ticks: int, unit: str) -> str:
    return f"{Decimal(ticks).scaleb(-3 * ('s', 'ms', 'us', 'ns').index(unit)).normalize():f} seconds"
