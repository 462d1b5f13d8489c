"""Converts BSON values to Extended JSON and back, without loss."""

import json
import math
from decimal import Decimal, DecimalException
from typing import Any

import bson
from bson import Decimal128, json_util
from bson.codec_options import CodecOptions, DatetimeConversion
from bson.errors import BSONError

Document = dict[str, Any]

EXPONENT_BIAS = 6176
CODEC: CodecOptions[Document] = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
_OPTIONS = json_util.RELAXED_JSON_OPTIONS.with_options(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
# What the library raises for a wrapper such as {"$oid": ...} that holds the wrong thing.
MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, BSONError)


def to_text(value: object) -> str:
    return json_util.dumps(value, json_options=_OPTIONS, ensure_ascii=False, separators=(",", ":"))


def from_text(text: str) -> Any:
    """Parse Extended JSON. Raises ValueError if BSON cannot hold it."""
    return _DECODER.decode(text)


def unwrapped(document: Document) -> Any:
    """Return the value that an Extended JSON wrapper stands for, or any other document as it is."""
    return json_util.object_hook(document, _OPTIONS)


def without_repeats(pairs: list[tuple[str, Any]]) -> Document:
    if len(document := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same field twice")
    return document


def decimal128(number: Decimal) -> Decimal128:
    try:
        return Decimal128(number)
    except DecimalException:
        raise ValueError("a Decimal128 holds 34 digits") from None


def to_decimal(value: Decimal128) -> Decimal:
    """Convert a Decimal128 to a Decimal. The driver's way goes digit by digit, and is far slower."""
    bits = int.from_bytes(value.bid, "little")
    if bits >> 125 & 3 == 3 or (digits := bits & (1 << 113) - 1) >= 10**34:  # NaN, infinity or malformed.
        return value.to_decimal()
    return Decimal(f"{'-' * (bits >> 127)}{digits}E{(bits >> 113 & 0x3FFF) - EXPONENT_BIAS}")


def _document(pairs: list[tuple[str, Any]]) -> Any:
    document = without_repeats(pairs)
    if not pairs or not pairs[0][0].startswith("$"):
        return document
    # Data may merely look like a wrapper. It is one if it would be read back as the same JSON.
    try:
        value = json_util.loads(text := to_text(document), json_options=_OPTIONS)
        stored = bson.decode(bson.encode({"v": value}), CODEC)["v"]
        return value if to_text(stored) == text else document
    except MALFORMED:
        return document


def _whole(text: str) -> int | Decimal128:
    return number if -(2**63) <= (number := int(text)) < 2**63 else decimal128(Decimal(text))


def _fraction(text: str) -> float | Decimal128:
    number = float(text)
    exact = repr(number) == text or (math.isfinite(number) and Decimal(repr(number)) == Decimal(text))
    return number if exact else decimal128(Decimal(text))


_DECODER = json.JSONDecoder(object_pairs_hook=_document, parse_int=_whole, parse_float=_fraction)
