"""Maps BigQuery's column types to Arrow's and back."""

import re
from typing import Any

import pyarrow as pa
from google.cloud.bigquery import SchemaField
from pyarrow import types as is_

from headrace.rows.types import INSTANT, INTERVAL, JSON, UUID, decimal, is_zoned, map_leaves
from headrace.stores.shapes import Column

NUMERIC, BIGNUMERIC = pa.decimal128(38, 9), pa.decimal256(76, 38)

_TYPES = {
    "BOOL": pa.bool_(), "INT64": pa.int64(), "FLOAT64": pa.float64(), "NUMERIC": NUMERIC,
    "BIGNUMERIC": BIGNUMERIC, "STRING": pa.string(), "BYTES": pa.binary(), "DATE": pa.date32(),
    "TIME": pa.time64("us"), "DATETIME": pa.timestamp("us"), "TIMESTAMP": INSTANT, "INTERVAL": INTERVAL,
    "JSON": JSON,
}  # fmt: skip
_NAMES = {type_: name for name, type_ in _TYPES.items()}
_OLD_NAMES = {"BOOLEAN": "BOOL", "INTEGER": "INT64", "FLOAT": "FLOAT64", "RECORD": "STRUCT"}
_PLAIN_NAME = re.compile(r"[A-Za-z]\w{0,299}", re.ASCII)
_DEEPEST = 15


def kind(field: Any) -> str:
    return str(_OLD_NAMES.get(field.field_type, field.field_type))


def arrow_type(field: Any) -> pa.DataType:
    if kind(field) == "STRUCT":
        type_ = pa.struct([(part.name, arrow_type(part)) for part in field.fields])
    elif kind(field) == "RANGE":
        type_ = pa.struct([(end, _TYPES[field.range_element_type.element_type]) for end in ("start", "end")])
    elif field.precision and "NUMERIC" in kind(field):
        type_ = decimal(field.precision - (field.scale or 0), field.scale or 0)
    else:
        type_ = _TYPES.get(kind(field), pa.string())
    return pa.list_(type_) if field.mode == "REPEATED" else type_


def native(field: Any, sized: bool = True) -> str:
    text, sizes = kind(field), [field.max_length, field.precision, field.scale]
    if field.fields:
        text += f"<{', '.join(f'`{part.name}` {native(part, sized)}' for part in field.fields)}>"
    elif sized and any(sizes):
        text += f"({', '.join(str(size) for size in sizes if size)})"
    if collation := field.to_api_repr().get("collation"):
        text += f" COLLATE '{collation}'"
    return f"ARRAY<{text}>" if field.mode == "REPEATED" else text


def column_of(field: Any) -> Column:
    return Column(field.name, arrow_type(field), field.mode != "REQUIRED", native(field))


def field_of(name: str, type_: pa.DataType, nullable: bool = True) -> SchemaField:
    mode = "NULLABLE" if nullable else "REQUIRED"
    if is_.is_list(type_):
        mode, type_ = "REPEATED", type_.value_type
    if is_.is_struct(type_):
        return SchemaField(name, "RECORD", mode, fields=[field_of(part.name, part.type) for part in type_])
    if type_ in _NAMES:
        return SchemaField(name, _NAMES[type_], mode)
    return SchemaField(name, "BIGNUMERIC", mode, precision=type_.precision, scale=type_.scale)


def storable(type_: pa.DataType) -> pa.DataType:
    if is_.is_nested(type_) and not _is_record(type_):
        return JSON
    return map_leaves(type_, _storable_leaf)


def _is_record(type_: pa.DataType, depth: int = 1) -> bool:
    """Return whether the type can be stored as a RECORD.

    Lists are left to JSON: an ARRAY can neither be NULL nor hold one.
    """
    if not is_.is_nested(type_):
        return type_ not in (JSON, INTERVAL) and not is_.is_duration(type_)
    if not is_.is_struct(type_) or depth >= _DEEPEST:
        return False
    names = {name.lower() for name in type_.names if _PLAIN_NAME.fullmatch(name)}
    return 0 < len(names) == type_.num_fields and all(_is_record(part.type, depth + 1) for part in type_)


def _storable_leaf(type_: pa.DataType) -> pa.DataType:
    if is_.is_null(type_) or type_ == UUID:
        return pa.string()
    if is_.is_integer(type_):
        return NUMERIC if type_ == pa.uint64() else pa.int64()
    if is_.is_floating(type_):
        return pa.float64()
    if is_.is_decimal(type_):
        whole = type_.precision - type_.scale
        return NUMERIC if whole <= 29 and type_.scale <= 9 else decimal(min(whole, 38), min(type_.scale, 38))
    if is_.is_timestamp(type_):
        return INSTANT if is_zoned(type_) else pa.timestamp("us")
    if is_.is_time(type_):
        return pa.time64("us")
    return INTERVAL if is_.is_duration(type_) else type_
