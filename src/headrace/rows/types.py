"""Defines the Arrow types that rows travel in, and which of them holds the values of two others."""

from collections.abc import Callable

import pyarrow as pa
from pyarrow import types as is_

JSON = pa.json_()
UUID = pa.uuid()
INTERVAL = pa.month_day_nano_interval()
INSTANT = pa.timestamp("us", "UTC")
MAX_DIGITS = 38

_UNITS = ("s", "ms", "us", "ns")
_SIGNED = {8: pa.int8(), 16: pa.int16(), 32: pa.int32(), 64: pa.int64()}
_PLAIN = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.time32("s"): pa.time64("us"),
    pa.time32("ms"): pa.time64("us"),
}
_SQL_NAMES = {
    "null": '"NULL"', "bool": "BOOLEAN", "string": "VARCHAR", "binary": "BLOB", "float": "FLOAT",
    "double": "DOUBLE", "int8": "TINYINT", "int16": "SMALLINT", "int32": "INTEGER", "int64": "BIGINT",
    "uint8": "UTINYINT", "uint16": "USMALLINT", "uint32": "UINTEGER", "uint64": "UBIGINT",
    "date32[day]": "DATE", "time64[us]": "TIME", "time64[ns]": "TIME_NS", str(JSON): "JSON",
    str(UUID): "UUID", str(INTERVAL): "INTERVAL", "timestamp[s]": "TIMESTAMP_S",
    "timestamp[ms]": "TIMESTAMP_MS", "timestamp[us]": "TIMESTAMP", "timestamp[ns]": "TIMESTAMP_NS",
}  # fmt: skip


def is_number(type_: pa.DataType) -> bool:
    return bool(is_.is_integer(type_) or is_.is_floating(type_) or is_.is_decimal(type_))


def is_zoneless(type_: pa.DataType) -> bool:
    return bool(is_.is_timestamp(type_) and type_.tz is None)


def is_zoned(type_: pa.DataType) -> bool:
    return bool(is_.is_timestamp(type_) and type_.tz is not None)


def map_leaves(type_: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Return the same nesting, with `change` applied to each type that is not nested."""
    if is_.is_struct(type_):
        return pa.struct([(part.name, map_leaves(part.type, change)) for part in type_])
    if is_.is_map(type_):
        return pa.map_(map_leaves(type_.key_type, change), map_leaves(type_.item_type, change))
    if is_.is_list(type_) or is_.is_large_list(type_) or is_.is_fixed_size_list(type_):
        return pa.list_(map_leaves(type_.value_type, change))
    return change(type_)


def has_leaf(type_: pa.DataType, test: Callable[[pa.DataType], bool]) -> bool:
    if is_.is_nested(type_):
        return any(has_leaf(type_.field(index).type, test) for index in range(type_.num_fields))
    return test(type_)


def plain(type_: pa.DataType) -> pa.DataType:
    """Return the canonical type for this kind of value, so that no other code meets Arrow's many layouts."""
    return map_leaves(type_, _plain_leaf)


def _plain_leaf(type_: pa.DataType) -> pa.DataType:
    if is_.is_dictionary(type_):
        return plain(type_.value_type)
    if isinstance(type_, pa.BaseExtensionType):
        known = {JSON.extension_name: JSON, UUID.extension_name: UUID}
        return known.get(type_.extension_name) or plain(type_.storage_type)
    if is_zoned(type_):
        return pa.timestamp(type_.unit, "UTC")
    if is_.is_decimal(type_):
        return decimal(type_.precision - type_.scale, max(type_.scale, 0))
    if is_.is_fixed_size_binary(type_):
        return pa.binary()
    return _PLAIN.get(type_, type_)


def decimal(whole_digits: int, scale: int) -> pa.DataType:
    precision = max(whole_digits + scale, scale, 1)
    return (pa.decimal128 if precision <= MAX_DIGITS else pa.decimal256)(precision, scale)


def digits(type_: pa.DataType) -> tuple[int, int]:
    """Return how many digits an integer or decimal type has before and after the point."""
    if is_.is_decimal(type_):
        return type_.precision - type_.scale, type_.scale
    return len(str(2 ** (type_.bit_width - is_.is_signed_integer(type_)))), 0


def common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """Return the type meant to hold values of both, or None. `convert` still checks each value."""
    if a == b or is_.is_null(b):
        return a
    if is_.is_null(a):
        return b
    if JSON in (a, b):
        return JSON
    if is_number(a) and is_number(b):
        return _common_number(a, b)
    if is_.is_timestamp(a) and is_.is_timestamp(b):
        return pa.timestamp(max(a.unit, b.unit, key=_UNITS.index), a.tz) if a.tz == b.tz else None
    if (is_.is_date(a) and is_zoneless(b)) or (is_zoneless(a) and is_.is_date(b)):
        return b if is_.is_date(a) else a
    if (is_.is_time(a) and is_.is_time(b)) or (is_.is_duration(a) and is_.is_duration(b)):
        return max(a, b, key=lambda type_: _UNITS.index(type_.unit))
    return _common_nested(a, b)


def _common_number(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    if is_.is_floating(a) or is_.is_floating(b):
        return pa.float64()
    if is_.is_integer(a) and is_.is_integer(b):
        if is_.is_signed_integer(a) == is_.is_signed_integer(b):
            return max(a, b, key=lambda type_: type_.bit_width)
        bits = max(type_.bit_width * (1 + is_.is_unsigned_integer(type_)) for type_ in (a, b))
        if bits in _SIGNED:
            return _SIGNED[bits]
    whole, scale = map(max, digits(a), digits(b))
    most = MAX_DIGITS if max(sum(digits(a)), sum(digits(b))) <= MAX_DIGITS else 76
    return decimal(min(whole, most - scale), scale)


def _common_nested(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    if is_.is_struct(a) and is_.is_struct(b):
        parts = {part.name: part.type for part in a}
        for part in b:
            parts[part.name] = common_type(parts.get(part.name, pa.null()), part.type)
        return None if any(type_ is None for type_ in parts.values()) else pa.struct(parts)
    if is_.is_map(a) and is_.is_map(b):
        keys, items = common_type(a.key_type, b.key_type), common_type(a.item_type, b.item_type)
        return None if keys is None or items is None else pa.map_(keys, items)
    if is_.is_list(a) and is_.is_list(b):
        items = common_type(a.value_type, b.value_type)
        return None if items is None else pa.list_(items)
    return None


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def type_name(type_: pa.DataType) -> str:
    """Return the type as users write it, which is as DuckDB does."""
    if is_.is_struct(type_):
        return f"STRUCT({', '.join(f'{quoted(part.name)} {type_name(part.type)}' for part in type_)})"
    if is_.is_map(type_):
        return f"MAP({type_name(type_.key_type)}, {type_name(type_.item_type)})"
    if is_.is_list(type_):
        return f"{type_name(type_.value_type)}[]"
    if is_.is_decimal(type_):
        return f"DECIMAL({type_.precision},{type_.scale})"
    if is_zoned(type_):
        return "TIMESTAMPTZ_NS" if type_.unit == "ns" else "TIMESTAMPTZ"
    return "INTERVAL" if is_.is_duration(type_) else _SQL_NAMES.get(str(type_), str(type_))
