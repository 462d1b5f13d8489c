"""Converts Python dicts to Arrow batches. Arrow's own inference looks at some values and coerces the rest."""

import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from itertools import accumulate, chain
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace.model.errors import DataError, sensitive, shown
from headrace.rows.convert import CastError, convert
from headrace.rows.types import INSTANT, UUID, common_type, plain, type_name


def batch_from_records(records: Sequence[Mapping[str, Any]], where: str) -> pa.RecordBatch:
    columns = _columns(records, f"{where}, column ")
    return pa.RecordBatch.from_arrays(list(columns.values()), names=list(columns))


def _columns(records: Sequence[Mapping[str, Any]], where: str) -> dict[str, pa.Array]:
    names = dict.fromkeys(next(filter(None, records), ()))
    if len(set().union(*records)) > len(names):  # A set is much the quicker, but has no order.
        names = dict.fromkeys(chain.from_iterable(records))
    for name in names:
        if not isinstance(name, str):
            raise DataError(f"{where}{shown(name)}: a name must be text.", "Give the dicts text keys.")
    return {name: _array([record.get(name) for record in records], f'{where}"{name}"') for name in names}


def _array(values: list[Any], where: str) -> pa.Array:
    kinds = set(map(type, values))
    has_nulls = NoneType in kinds
    kinds.discard(NoneType)
    if not kinds:
        return pa.nulls(len(values))
    if len(kinds) > 1:
        return _mixed(values, where)
    (kind,) = kinds
    if issubclass(kind, Mapping | list | tuple) and kind is not pa.MonthDayNano:
        return _nested(values, issubclass(kind, Mapping), has_nulls, where)
    try:
        return _flat(values, kind)
    except (ValueError, TypeError, pa.ArrowNotImplementedError) as error:
        raise DataError(
            f"{where}: its {kind.__name__} values cannot be held in a table ({sensitive(error)}).",
            "Turn them into text, numbers, dates, lists or dicts.",
        ) from None


def _flat(values: list[Any], kind: type) -> pa.Array:
    if issubclass(kind, uuid.UUID):
        return pa.array([value and value.bytes for value in values], pa.binary(16)).cast(UUID)
    if issubclass(kind, datetime | time):
        zoned = {value.tzinfo is not None for value in values if value is not None}
        if True in zoned and (False in zoned or issubclass(kind, time)):
            raise ValueError("some have a time zone that would be lost")
        if hasattr(kind, "nanosecond"):  # pandas
            return pa.array(values, pa.timestamp("ns", "UTC" if True in zoned else None))
        if True in zoned:
            return pa.array(values, INSTANT)
    try:
        array = pa.array(values)
    except OverflowError:
        array = pa.array([value if value is None else Decimal(value) for value in values])
    return array.cast(plain(array.type))


def _nested(values: list[Any], are_records: bool, has_nulls: bool, where: str) -> pa.Array:
    nulls = pa.array([value is None for value in values]) if has_nulls else None
    filled = [value or {} for value in values] if has_nulls else values
    if are_records:
        parts = _columns(filled, f"{where}.")
        if not parts:
            return pa.array(values, pa.struct([]))
        return pa.StructArray.from_arrays(list(parts.values()), names=list(parts), mask=nulls)
    offsets = pa.array(list(accumulate(map(len, filled), initial=0)), pa.int32())
    items = _array(list(chain.from_iterable(filled)), where)
    return pa.ListArray.from_arrays(offsets, items, mask=nulls)


def _mixed(values: list[Any], where: str) -> pa.Array:
    """Build each Python type's values apart, then join them in a type that holds them all."""
    positions: dict[type, list[int]] = defaultdict(list)
    for position, kind in enumerate(map(type, values)):
        positions[kind].append(position)
    groups = [_array([values[position] for position in group], where) for group in positions.values()]
    fix = "Give the column one type in every row."
    type_ = pa.null()
    for group in groups:
        if (common := common_type(type_, group.type)) is None:
            problem = (
                f"{shown(group[0].as_py())} is {type_name(group.type)}, and others are {type_name(type_)}"
            )
            raise DataError(f"{where}: {problem}.", fix)
        type_ = common
    try:
        joined = pa.concat_arrays([convert(group, type_) for group in groups])
    except CastError as failure:
        raise DataError(f"{where}: {shown(failure.value)} does not fit {type_name(type_)}.", fix) from None
    return joined.take(pc.sort_indices(pa.array(list(chain.from_iterable(positions.values())))))
