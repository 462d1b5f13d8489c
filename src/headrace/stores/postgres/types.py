"""Maps PostgreSQL's types to Arrow's and back."""

from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types as is_

from headrace.rows.types import INSTANT, INTERVAL, JSON, UUID, decimal, is_zoned

MOST_DIGITS = 76
# The name in the catalog, its OID, and its values. Of those with the same values, we create the first.
BUILT_IN = {
    "bool": (16, pa.bool_()),
    "int2": (21, pa.int16()),
    "int4": (23, pa.int32()),
    "int8": (20, pa.int64()),
    "float4": (700, pa.float32()),
    "float8": (701, pa.float64()),
    "numeric": (1700, pa.decimal256(MOST_DIGITS, MOST_DIGITS // 2)),
    "text": (25, pa.string()),
    "varchar": (1043, pa.string()),
    "bpchar": (1042, pa.string()),
    "bytea": (17, pa.binary()),
    "date": (1082, pa.date32()),
    "time": (1083, pa.time64("us")),
    "timestamp": (1114, pa.timestamp("us")),
    "timestamptz": (1184, INSTANT),
    "interval": (1186, INTERVAL),
    "uuid": (2950, UUID),
    "jsonb": (3802, JSON),
    "json": (114, JSON),
}
_WIDER = {
    pa.null(): pa.string(),
    pa.int8(): pa.int16(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.time64("ns"): pa.time64("us"),
}
_NOT_PLAINLY_EQUAL = {"float4", "float8", "interval", "json", "jsonb", "other"}


@dataclass(frozen=True)
class PgType:
    """Describes a type, with any domains resolved to their base types."""

    kind: str
    """A name in BUILT_IN, or array, enum, money or other."""
    oid: int = 0
    """What an array of these calls its items, which may be a domain."""
    modifier: int = -1
    item: "PgType | None" = None
    bare: str = ""
    """Its name in SQL without a length, for the kinds that are not built in."""

    @property
    def leaf(self) -> "PgType":
        return self.item.leaf if self.item else self

    @property
    def digits(self) -> tuple[int, int] | None:
        """Return a numeric's declared precision and scale. The scale may be negative."""
        if self.kind != "numeric" or self.modifier < 0:
            return None
        packed = self.modifier - 4
        return packed >> 16, ((packed & 0x7FF) ^ 1024) - 1024

    @property
    def loose(self) -> bool:
        """Return whether this is a numeric that can hold more digits than any Arrow type."""
        return self.kind == "numeric" and (not self.digits or sum(self._whole_and_scale) > MOST_DIGITS)

    @property
    def _whole_and_scale(self) -> tuple[int, int]:
        precision, scale = self.digits or (2 * MOST_DIGITS, MOST_DIGITS)
        return max(precision - scale, 0), max(scale, 0)

    @property
    def arrow(self) -> pa.DataType:
        if self.item:
            return pa.list_(self.item.arrow)
        if self.kind == "money":  # Its modifier is the currency's decimal places.
            return pa.decimal128(19, self.modifier)
        if self.kind == "numeric":
            whole, scale = self._whole_and_scale
            scale = min(scale, max(MOST_DIGITS // 2, MOST_DIGITS - whole))
            return decimal(min(whole, MOST_DIGITS - scale), scale)
        return BUILT_IN.get(self.kind, BUILT_IN["text"])[1]

    @property
    def plainly_equal(self) -> bool:
        """Return whether `=` exists and tells all values apart. It equates 0 with -0, and a month with 30 days."""
        return self.leaf.kind not in _NOT_PLAINLY_EQUAL

    @property
    def sql(self) -> str:
        if self.item:
            return f"{self.item.sql}[]"
        return "numeric({},{})".format(*self.digits) if self.digits else self.bare or self.kind


def built_in(kind: str, modifier: int = -1) -> PgType:
    return PgType(kind, BUILT_IN[kind][0], modifier)


def storable(type_: pa.DataType) -> pa.DataType:
    if is_.is_list(type_) and not is_.is_nested(type_.value_type):
        return pa.list_(storable(type_.value_type))
    if is_.is_nested(type_):
        return JSON
    if is_.is_timestamp(type_):
        return INSTANT if is_zoned(type_) else pa.timestamp("us")
    return INTERVAL if is_.is_duration(type_) else _WIDER.get(type_, type_)


def made_for(type_: pa.DataType) -> PgType:
    """Return the type of a new column for storable values."""
    if is_.is_list(type_):
        return PgType("array", item=made_for(type_.value_type))
    if is_.is_decimal(type_):
        return built_in("numeric", (type_.precision << 16 | type_.scale) + 4)
    return built_in(next(kind for kind, (_, arrow) in BUILT_IN.items() if arrow == type_))
