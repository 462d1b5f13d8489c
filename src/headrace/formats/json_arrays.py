"""Converts parsed JSON values to Arrow arrays, one kind of value at a time."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace.formats.json_syntax import encode
from headrace.formats.limits import MAX_DEPTH, too_deep
from headrace.model.errors import DataError
from headrace.rows.arrays import binaries, constant, flags, null_where, strings
from headrace.rows.types import JSON

Where = Callable[[int], str]


def nulls_of(values: Sequence[Any]) -> pa.Array:
    return flags([value is None for value in values])


def field_values(objects: Sequence[dict[str, Any]], key: str) -> list[Any]:
    return list(map(dict.get, objects, repeat(key)))


def item_places(lengths: Sequence[int], where: Where) -> Where:
    """Map the position of a list item to that of its list."""
    return lambda index: where(bisect_right(list(accumulate(lengths)), index))


def scalar_texts(values: Sequence[Any]) -> pa.Array:
    """Return numbers and booleans as they were written."""
    written = binaries([encode(values)[1:-1].replace(b'"', b"")]).view(pa.string())
    texts = pc.split_pattern(written, ",").flatten()[: len(values)]
    return null_where(pc.equal(texts, constant("null")), texts)


def string_texts(values: Sequence[str | None], where: Where) -> pa.Array:
    try:
        return strings(values)
    except UnicodeEncodeError as error:
        raise _half_character(where(values.index(error.object))) from None


def json_texts(values: Sequence[Any], where: Where) -> pa.Array:
    written = []
    for index, value in enumerate(values):
        try:
            written.append(one := encode(value))
        except UnicodeEncodeError:
            raise _half_character(where(index)) from None
        except RecursionError:
            raise too_deep(where(index)) from None
        if len(one) > 2 * MAX_DEPTH and one.count(b"[") + one.count(b"{") > MAX_DEPTH and _is_too_deep(value):
            raise too_deep(where(index))
    return null_where(nulls_of(values), binaries(written).view(pa.string())).cast(JSON)


def check_keys(keys: Sequence[str], where: str) -> None:
    string_texts(keys, lambda _: where)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [
            item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)
        ]
        if not containers:
            return False
        level = list(chain.from_iterable(containers))
    return True


def _half_character(where: str) -> DataError:
    return DataError(
        f"{where}: a string holds half of a character (a lone \\ud800 to \\udfff escape).",
        "Fix the file: no database can hold such text.",
    )
