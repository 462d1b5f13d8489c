"""Parses many JSON records at once with Arrow, where they keep to the types that earlier ones showed.

Arrow cannot be left to find types: it rounds numbers and stops at mixed kinds. So it is given a schema in
which any surprise fails, and those records are then parsed as Python values.
"""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.formats.json_column import JsonColumn
from headrace.rows.arrays import binaries, count_byte, text_bytes
from headrace.rows.convert import CastError, convert
from headrace.rows.types import map_leaves

# Arrow makes 0.01 of 1e-41 in a decimal, without an error.
_TINY_NUMBER = r"(?i)e-0*(?:[2-9][0-9]|[1-9][0-9]{2,})\s*[,}\]]"


class BulkParser:
    def __init__(self, types: Mapping[str, pa.DataType]) -> None:
        self.types = dict(types)
        self._record = pa.struct({name: map_leaves(type_, _exact) for name, type_ in types.items()})
        parts = [part for field in self._record for part in _fields(field)]
        self.width = len(parts)
        self._has_decimals = any(is_.is_decimal(part.type) for part in parts)
        self._has_plain_keys = not any(":" in part.name or '"' in part.name for part in parts)

    @classmethod
    def following(cls, columns: Mapping[str, JsonColumn]) -> "BulkParser | None":
        """Return a parser for more values like those that the columns have seen, if Arrow can read such values."""
        types = {name: column.parser_type() for name, column in columns.items()}
        return cls(types) if types and all(type_ is not None for type_ in types.values()) else None

    def lines(self, data: bytes) -> dict[str, pa.Array] | None:
        columns = _parse(data, pa.schema(self._record))
        return self._checked(data, columns) if columns else None

    def items(self, items: bytes) -> dict[str, pa.Array] | None:
        """Parse objects that have commas between them."""
        columns = _parse(b'{"":[%b]}' % items, pa.schema({"": pa.list_(self._record)}))
        fits = columns and len(columns[0]) == 1
        return self._checked(items, columns[0].flatten().flatten()) if fits else None

    def _checked(self, data: bytes, columns: list[pa.Array]) -> dict[str, pa.Array] | None:
        if self._has_decimals and not (
            self._has_plain_keys and _quotes_add_up(data, columns) and not _holds(data, _TINY_NUMBER)
        ):
            return None
        try:
            return dict(zip(self.types, map(convert, columns, self.types.values()), strict=True))
        except CastError:
            return None


def _exact(type_: pa.DataType) -> pa.DataType:
    """Return the type to parse as.

    Doubles go through decimals, to see that every digit survives. Long decimals wrap in 128 bits.
    """
    if is_.is_floating(type_):
        return pa.decimal256(76, 45)
    is_long = is_.is_decimal(type_) and type_.precision > 18
    return pa.decimal256(type_.precision, type_.scale) if is_long else type_


def _parse(data: bytes, schema: pa.Schema) -> list[pa.Array]:
    from pyarrow import json

    try:
        table = json.read_json(
            pa.BufferReader(data),
            json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        # The parser lets overlong decimals through.
        table.validate(full=True)
    except pa.ArrowException:
        return []
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table]


def _holds(data: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(binaries([data]), pattern).true_count)


def _quotes_add_up(data: bytes, columns: list[pa.Array]) -> bool:
    """Say whether each quote belongs to a key or a string. Arrow takes the string "007" for a decimal too."""
    texts = [part for column in columns for part in _texts(column)]
    insides = list(map(text_bytes, texts))
    keys = count_byte(data, b":") - sum(count_byte(inside, b":") for inside in insides)
    inner_quotes = sum(count_byte(inside, b'"') for inside in insides)
    if inner_quotes and _holds(data, r"\\u0022"):
        inner_quotes -= data.count(rb"\u0022")
    strings = sum(len(part) - part.null_count for part in texts)
    return count_byte(data, b'"') == 2 * (keys + strings) + inner_quotes


def _fields(field: pa.Field) -> Iterator[pa.Field]:
    yield field
    for index in range(field.type.num_fields):
        yield from _fields(field.type.field(index))


def _texts(values: pa.Array) -> Iterator[pa.Array]:
    if isinstance(values, pa.StringArray):
        yield values
    elif isinstance(values, pa.StructArray):
        for part in values.flatten():
            yield from _texts(part)
    elif isinstance(values, pa.ListArray):
        yield from _texts(values.flatten())
