"""Maps MySQL's column types to Arrow's and back."""

import re
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types as is_

from headrace.rows.types import INSTANT, INTERVAL, JSON, UUID, decimal, is_zoned
from headrace.stores.shapes import Column, Table

DURATION = pa.duration("us")
TIME_OF_DAY = pa.time64("us")
INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
EXACT_COLLATIONS = ("utf8mb4_0900_bin", "utf8mb4_nopad_bin")

# MySQL has no type that holds these exactly, so a comment on the column says what it is. Its TIMESTAMP
# ends in 2038, and its JSON rounds long numbers.
_MARKED = {
    INSTANT: ("datetime(6)", "UTC"),
    TIME_OF_DAY: ("time(6)", "time of day"),
    JSON: ("longtext", "JSON"),
    UUID: ("char(36)", "UUID"),
}
MARKS = [mark for _, mark in _MARKED.values()]
_PLAIN = {
    pa.bool_(): "tinyint(1)",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.date32(): "date",
    pa.timestamp("us"): "datetime(6)",
    DURATION: "time(6)",
    pa.string(): "longtext",
    pa.binary(): "longblob",
}
_READ_AS = {"float": pa.float32(), "double": pa.float64(), "date": pa.date32(), "year": pa.int16(),
            "time": DURATION, "json": JSON, "uuid": UUID}  # fmt: skip
_BYTES = re.compile(r"blob|binary|geom|point|linestring|polygon|vector")
_MOST_DIGITS, _MOST_SCALE = 65, 30
_KEY_BYTES, _FIXED_KEY_BYTES = 3072, 32


class Native(NamedTuple):
    """Holds the parts of a type as the server writes it."""

    kind: str
    sizes: tuple[int, ...]
    members: tuple[str, ...]
    unsigned: bool
    collation: str

    @classmethod
    def parse(cls, text: str) -> "Native":
        head, _, rest = text.partition("(")
        inside, _, tail = rest.rpartition(")")
        kind, *words = f"{head} {tail}".split()
        quoted = re.findall(r"'((?:[^']|'')*)'", inside)
        return cls(
            kind,
            () if quoted else tuple(map(int, re.findall(r"\d+", inside))),
            tuple(member.replace("''", "'").replace("\\\\", "\\") for member in quoted),
            "unsigned" in words,
            words[words.index("COLLATE") + 1] if "COLLATE" in words else "",
        )

    @property
    def size(self) -> int:
        return self.sizes[0] if self.sizes else 0

    @property
    def holds_bytes(self) -> bool:
        return bool(_BYTES.search(self.kind))

    @property
    def compares_loosely(self) -> bool:
        """Return whether `=` can be true of two values that differ."""
        return self.kind == "json" or self.collation not in ("", *EXACT_COLLATIONS)


def arrow_type(text: str, comment: str = "") -> pa.DataType:
    native = Native.parse(text)
    for type_, marked in _MARKED.items():
        if marked == (text.partition(" ")[0], comment):
            return type_
    if text == "tinyint(1)" or text == "bit(1)":
        return pa.bool_()
    if bits := INTEGER_BITS.get(native.kind):
        return pa.type_for_alias(f"{'u' * native.unsigned}int{32 if bits == 24 else bits}")
    if native.kind == "bit":
        return pa.uint64()
    if native.kind == "decimal":
        return decimal(native.sizes[0] - native.sizes[1], native.sizes[1])
    if native.kind in ("datetime", "timestamp"):
        unit = "us" if native.size > 3 else "ms" if native.size else "s"
        return pa.timestamp(unit, "UTC" if native.kind == "timestamp" else None)
    return pa.binary() if native.holds_bytes else _READ_AS.get(native.kind, pa.string())


def storable(type_: pa.DataType) -> pa.DataType:
    if is_.is_null(type_):
        return pa.string()
    if is_.is_nested(type_):
        return JSON
    if is_.is_timestamp(type_):
        return INSTANT if is_zoned(type_) else pa.timestamp("us")
    if is_.is_time(type_):
        return TIME_OF_DAY
    if is_.is_duration(type_) or type_ == INTERVAL:
        return DURATION
    if is_.is_decimal(type_):
        scale = min(type_.scale, _MOST_SCALE)
        return decimal(min(type_.precision - type_.scale, _MOST_DIGITS - scale), scale)
    return type_


def declared(column: Column, table: Table, collation: str) -> str:
    """Return the type to give a column of this table, with the comment that marks it, if any."""
    type_ = column.type
    if is_.is_integer(type_):
        kind = next(kind for kind, bits in INTEGER_BITS.items() if bits == type_.bit_width)
        return f"{kind} unsigned" if is_.is_unsigned_integer(type_) else kind
    if is_.is_decimal(type_):
        return f"decimal({type_.precision},{type_.scale})"
    text, mark = _MARKED.get(type_) or (_PLAIN[type_], "")
    if column.name in table.key and _is_long(type_):
        text = f"varbinary({key_bytes(table)})" if text == "longblob" else f"varchar({key_bytes(table) // 4})"
    if "char" in text or "text" in text:
        text += f" COLLATE {collation}"
    return f"{text} COMMENT '{mark}'" if mark else text


def key_bytes(table: Table) -> int:
    """Return how many bytes of an index entry each text or binary column of the key may take."""
    types = [table[name].type for name in table.key]
    fixed = sum(144 if type_ == UUID else _FIXED_KEY_BYTES for type_ in types if not _is_long(type_))
    return (_KEY_BYTES - fixed) // max(sum(map(_is_long, types)), 1)


def _is_long(type_: pa.DataType) -> bool:
    return type_ in (pa.string(), pa.binary(), JSON)
