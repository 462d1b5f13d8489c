"""Refuses values that BigQuery would change, or would refuse without saying where they are."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.model.errors import DataError, shown
from headrace.rows.convert import value_at
from headrace.rows.types import INTERVAL, JSON
from headrace.stores.bigquery.types import native
from headrace.stores.json_loss import JSON_LIMIT, lossy_rows
from headrace.stores.shapes import TableName

_FIRST_DAY, _DAY_AFTER_LAST = -719_162, 2_932_897


def refuse_unfit(values: pa.Array, field: Any, table: TableName, rows_before: int) -> None:
    for row, limit in _broken(values, field):
        raise DataError(
            f'{table} row {rows_before + row + 1}, column "{field.name}": {shown(value_at(values, row))} does not '
            f"fit {native(field)}, which holds {limit}.",
            "Fix the data, convert the column in SQL, or change the column's type in the target.",
        )


def _first(wrong: pa.Array, limit: str) -> Iterator[tuple[int, str]]:
    if wrong.true_count:
        yield wrong.to_pylist().index(True), limit


def _broken(values: pa.Array, field: Any) -> Iterator[tuple[int, str]]:
    type_ = values.type
    if is_.is_list(type_):
        yield from _first(values.is_null(), "[] but no NULL")
        items, parents = values.flatten(), pc.list_parent_indices(values)
        for item, limit in (*_first(items.is_null(), "no NULL item"), *_broken(items, field)):
            yield parents[item].as_py(), limit
    elif is_.is_struct(type_):
        present = pc.indices_nonzero(values.is_valid())
        for parts, part in zip(values.drop_null().flatten(), field.fields, strict=True):
            nulls = _first(parts.is_null(), f'no NULL in "{part.name}"') if part.mode == "REQUIRED" else ()
            for row, limit in (*nulls, *_broken(parts, part)):
                yield present[row].as_py(), limit
    elif is_.is_date(type_) or is_.is_timestamp(type_):
        day, ticks = (
            (1, values.view(pa.int32())) if is_.is_date(type_) else (86_400 * 10**6, values.view(pa.int64()))
        )
        outside = pc.or_(pc.less(ticks, _FIRST_DAY * day), pc.greater_equal(ticks, _DAY_AFTER_LAST * day))
        yield from _first(outside, "the years 1 to 9999")
    elif field.max_length:
        length, unit = (pc.utf8_length, "characters") if type_ == pa.string() else (pc.binary_length, "bytes")
        yield from _first(pc.greater(length(values), field.max_length), f"{field.max_length} {unit}")
    elif type_ == JSON:
        yield from ((row, JSON_LIMIT) for row in lossy_rows(values, lambda texts: list(map(_kept, texts))))
    elif type_ == INTERVAL:
        spans = enumerate(values.to_pylist())
        yield from ((row, "microseconds") for row, span in spans if span and span.nanoseconds % 1000)


def _kept(number: str) -> Decimal:
    exact = number.lstrip("-").isdigit() and -(2**63) <= Decimal(number) < 2**64
    return Decimal(number if exact else repr(float(number)))
