"""Maps Arrow's types to those that BSON can store."""

import pyarrow as pa
from pyarrow import types as is_

from headrace.rows.types import INTERVAL, JSON, UUID, is_zoned, map_leaves

INTERVAL_PARTS = ("months", "days", "nanoseconds")


def storable(type_: pa.DataType) -> pa.DataType:
    return JSON if _has_map(type_) else map_leaves(type_, _storable_leaf)


def _has_map(type_: pa.DataType) -> bool:
    return is_.is_map(type_) or any(_has_map(type_.field(index).type) for index in range(type_.num_fields))


def _storable_leaf(type_: pa.DataType) -> pa.DataType:
    if is_.is_integer(type_):
        return pa.decimal128(20, 0) if type_ == pa.uint64() else pa.int64()
    if is_.is_floating(type_):
        return pa.float64()
    return INTERVAL if is_.is_duration(type_) else type_


def native_name(type_: pa.DataType) -> str:
    if is_.is_decimal(type_):
        return f"decimal({type_.precision},{type_.scale})"
    if is_.is_timestamp(type_):
        return "date" if is_zoned(type_) else "date (without a time zone)"
    if is_.is_nested(type_):
        return "array" if is_.is_list(type_) else "object"
    names = {
        pa.int64(): "long",
        pa.binary(): "binData",
        pa.date32(): "date (a day)",
        UUID: "UUID",
        JSON: "JSON",
    }
    return names.get(type_, str(type_))
