"""Maps Redshift's types to Arrow's and back."""

import re
from collections.abc import Iterable

import pyarrow as pa
from pyarrow import types as is_

from headrace.rows.types import INSTANT, INTERVAL, JSON, MAX_DIGITS, UUID, is_zoned, quoted
from headrace.stores.postgres.types import BUILT_IN, PgType
from headrace.stores.shapes import Column

LONGEST_TEXT = 65_535
_SMALL_DECIMAL = 18
_KINDS = {"super": "json", "varbyte": "bytea", "varbinary": "bytea"}
_NATIVE = {
    pa.bool_(): "BOOLEAN",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float32(): "REAL",
    pa.float64(): "DOUBLE PRECISION",
    pa.string(): f"VARCHAR({LONGEST_TEXT})",
    pa.binary(): "VARBYTE(1024000)",
    pa.date32(): "DATE",
    pa.time64("us"): "TIME",
    pa.timestamp("us"): "TIMESTAMP",
    INSTANT: "TIMESTAMPTZ",
    JSON: "SUPER",
}


def catalogued(name: str, modifier: int) -> PgType:
    kind = _KINDS.get(name, name)
    return PgType(kind if kind in BUILT_IN else "other", modifier=modifier)


def storable(type_: pa.DataType) -> pa.DataType:
    """Return a type that is wide from the start, since Redshift cannot change a column's type."""
    if is_.is_nested(type_) or is_.is_duration(type_) or type_ == INTERVAL:
        return JSON
    if is_.is_null(type_) or type_ == UUID:
        return pa.string()
    if is_.is_integer(type_):
        return pa.decimal128(MAX_DIGITS, 0) if type_ == pa.uint64() else pa.int64()
    if is_.is_decimal(type_):
        scale = min(type_.scale, MAX_DIGITS - 1 if type_.precision <= MAX_DIGITS else MAX_DIGITS // 2)
        small = type_.precision <= _SMALL_DECIMAL
        return pa.decimal128(_SMALL_DECIMAL if small else MAX_DIGITS, scale)
    if is_.is_timestamp(type_):
        return INSTANT if is_zoned(type_) else pa.timestamp("us")
    return pa.time64("us") if is_.is_time(type_) else type_


def native_type(column: Column) -> str:
    type_ = column.type
    return column.native or (
        f"DECIMAL({type_.precision},{type_.scale})" if is_.is_decimal(type_) else _NATIVE[type_]
    )


def is_text(column: Column) -> bool:
    """Return whether the column holds text, unlike types that only travel as text, such as TIMETZ."""
    return "char" in native_type(column).lower()


def longest(column: Column) -> int:
    """Return how many bytes a text or binary value may have."""
    declared = re.search(r"\((\d+)\)", native_type(column))
    return int(declared[1]) if declared and (is_text(column) or column.type == pa.binary()) else LONGEST_TEXT


def cased(text: str) -> str:
    """Return SQL that compares the text by its bytes, even in a database or column that ignores case."""
    return f"COLLATE({text}, 'case_sensitive')"


def checksum(columns: Iterable[Column]) -> str:
    """Return SQL for a row's checksum, leaving out the types that FNV_HASH does not take."""
    unhashable = (JSON, INTERVAL, pa.string(), pa.binary(), pa.time64("us"))
    hashes = [
        f"coalesce(FNV_HASH({quoted(column.name)})::varchar, '')"
        for column in columns
        if is_text(column) or column.type not in unhashable
    ]
    row = " || ',' || ".join(hashes) or "''::varchar"
    return f"FNV_HASH({row}) % 2147483647"
