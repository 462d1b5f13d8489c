"""Normalises values that a database treats as equal, so that we see no change where it sees none."""

from collections.abc import Callable
from decimal import Decimal

import pyarrow as pa

from headrace.rows.types import JSON
from headrace.stores.base import Store
from headrace.stores.shapes import Column

_MOST_DIGITS_WRITTEN_OUT = 1000


def as_stored(values: pa.Array, column: Column, store: Store) -> pa.Array:
    native = column.native.lower()
    if column.type == pa.string() and native.startswith("character("):
        import pyarrow.compute as pc

        return pc.ascii_rtrim(values, " ")
    if column.type != JSON:
        return values
    if native == "jsonb":
        return _parsed(values, _as_numeric)
    is_parsed = native == "super" or (native, store.connection.kind) == ("json", "mysql")
    parses = is_parsed or not store.capabilities.fixed_schema
    return _parsed(values, _by_value) if parses else values


def _parsed(values: pa.Array, number: Callable[[str], object]) -> pa.Array:
    import msgspec

    decode = msgspec.json.Decoder(float_hook=number).decode
    encode = msgspec.json.Encoder(decimal_format="number", order="sorted").encode
    texts = [text and encode(decode(text)) for text in values.storage.to_pylist()]
    return pa.ExtensionArray.from_storage(JSON, pa.array(texts, pa.string()))


def _as_numeric(text: str) -> Decimal:
    """Parse a number as PostgreSQL does: it keeps the zeros of 1.50, and makes 100 of 1e2."""
    number = Decimal(text)
    return Decimal(f"{number:f}") if number.adjusted() < _MOST_DIGITS_WRITTEN_OUT else number


def _by_value(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number
