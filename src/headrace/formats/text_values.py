"""Recognises numbers, dates and booleans in text, and finds the types that hold them exactly."""

import re

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.rows.arrays import ONE, ZERO, all_match, byte_range, extremes, text_bytes
from headrace.rows.types import MAX_DIGITS, common_type, digits, is_number

INTEGER = r"-?(?:0|[1-9][0-9]*)"
DECIMAL = rf"{INTEGER}(?:\.[0-9]+)?|-?\.[0-9]+"
NOT_FINITE = r"-?(?:NaN|nan|Infinity|inf|Inf)"
NUMBER = rf"(?:{DECIMAL})(?:[eE][-+]?[0-9]{{1,3}})?|{NOT_FINITE}"
BOOLEAN = "true|false|True|False|TRUE|FALSE"
DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
CLOCK = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)?"
ZONELESS = rf"{DATE}(?:[T ]{CLOCK})?"
ZONED = rf"{DATE}[T ]{CLOCK}(?:Z| UTC| ?[-+][0-9]{{2}}(?::?[0-9]{{2}})?)"

_SHORT_DIGITS = 18


def first_value(texts: pa.Array) -> str:
    return str((texts[0] if texts[0].is_valid else texts.drop_null()[0]).as_py())


def _all_like(texts: pa.Array, first: str, pattern: str, sure_from: int = 0) -> bool:
    """Say whether all values have the first one's form.

    Arrow's date parser is strict enough where values are as long as one that matches.

    It also takes an hour without minutes, but no such value is `sure_from` long.
    """
    if not re.fullmatch(pattern, first):
        return False
    shortest, longest = extremes(pc.binary_length(texts))
    return shortest == longest or 0 < sure_from <= shortest or all_match(texts, pattern)


def _cast(texts: pa.Array, type_: pa.DataType) -> pa.Array | None:
    try:
        # Arrow goes on to the end after a value fails, and slowly.
        texts[:16].cast(type_)
        return texts.cast(type_)
    except pa.ArrowInvalid:
        return None


def parse_booleans(texts: pa.Array) -> pa.Array | None:
    if not re.fullmatch(BOOLEAN, first_value(texts)):
        return None
    # Arrow also takes 0, 1 and mixed case, all of which need a byte below "a".
    return _cast(texts, pa.bool_()) if byte_range(texts) >= b"a" or all_match(texts, BOOLEAN) else None


def parse_times(texts: pa.Array) -> pa.Array | None:
    """Parse texts as dates, zoneless timestamps or instants."""
    first = first_value(texts)
    if _all_like(texts, first, DATE):
        return _cast(texts, pa.date32())
    if _all_like(texts, first, ZONELESS, sure_from=len("2000-01-01 00:00")):
        zone = None
    elif _all_like(texts, first, ZONED):
        zone = "UTC"
    else:
        return None
    if (times := _cast(texts, pa.timestamp("us", zone))) is not None:
        return times
    if not all_match(texts, ZONED if zone else ZONELESS):
        return None
    texts = pc.replace_substring(texts, " UTC", "Z")
    for spaced in (" +", " -"):
        texts = pc.replace_substring(texts, spaced, spaced[1])
    texts = pc.replace_substring_regex(texts, r"(\.[0-9]{6})0+([^0-9]|$)", r"\1\2")
    times = _cast(texts, pa.timestamp("us", zone))
    return _cast(texts, pa.timestamp("ns", zone)) if times is None else times


class Numbers:
    """Tracks the narrowest type for all of a column's numbers so far."""

    def __init__(self, floor: pa.DataType) -> None:
        self._floor = floor
        self._whole, self._scale = 0, 0
        self._integers = not is_.is_decimal(floor)
        self._double = is_.is_floating(floor)

    def parse(self, texts: pa.Array) -> pa.Array | None:
        if not re.fullmatch(NUMBER, first_value(texts)):
            return None
        if not self._double and (shape := _plain_shape(texts.drop_null())):
            self._whole, self._scale = max(self._whole, shape[0]), max(self._scale, shape[1])
            if self._integers and not shape[1] and (parsed := _cast(texts, pa.int64())) is not None:
                return parsed
            self._integers = False
            if self._whole + self._scale <= MAX_DIGITS:
                return _cast(texts, self._decimal())
        self._double = True
        return _exact_doubles(texts) if all_match(texts, NUMBER) else None

    def saw(self, values: pa.Array) -> None:
        for extreme in extremes(values):
            self._whole = max(self._whole, len(str(abs(int(extreme or 0)))))

    def _decimal(self) -> pa.DataType:
        whole, scale = self._whole, self._scale
        if is_number(self._floor):
            floor_whole, floor_scale = digits(self._floor)
            whole, scale = max(whole, floor_whole), max(scale, floor_scale)
        if self._whole + scale > MAX_DIGITS:
            return pa.decimal256(76, scale)
        return pa.decimal128(_SHORT_DIGITS if whole + scale <= _SHORT_DIGITS else MAX_DIGITS, scale)


def _plain_shape(texts: pa.Array) -> tuple[int, int] | None:
    """Return the most digits before and after the point.

    Values that have a shape and that Arrow parses match DECIMAL.
    """
    if not (bounds := byte_range(texts)) or bounds[:1] < b"-" or bounds[1:] > b"9":
        return None
    wholes, scale, zeros = pc.binary_length(texts), 0, pc.starts_with(texts, "0")
    if bounds[:1] < b"0" and b"." in text_bytes(texts):
        lengths, points = wholes, pc.find_substring(texts, ".")
        wholes = pc.if_else(pc.less(points, ZERO), lengths, points)
        from_point = pc.subtract(lengths, wholes)
        if pc.equal(from_point, ONE).true_count:
            return None
        scale = extremes(from_point)[1] - 1
    if bounds[:1] == b"-":
        wholes = pc.subtract(wholes, pc.starts_with(texts, "-").cast(pa.int32()))
        zeros = pc.or_(zeros, pc.starts_with(texts, "-0"))
    return None if pc.and_(zeros, pc.greater(wholes, ONE)).true_count else (extremes(wholes)[1], scale)


def _exact_doubles(texts: pa.Array) -> pa.Array | None:
    doubles = texts.cast(pa.float64())
    shortest = doubles.cast(pa.string())
    differs = pc.not_equal(texts, shortest)
    # Both name the same double, so with the same digits they are the same number.
    written, kept = (_significant_digits(values.filter(differs)) for values in (texts, shortest))
    return doubles if written.equals(kept) else None


def _significant_digits(numbers: pa.Array) -> pa.Array:
    """Return each number's significant digits. Zero, NaN and infinity have none."""
    mantissas = pc.list_element(pc.split_pattern(pc.ascii_lower(numbers), "e"), ZERO)
    return pc.ascii_trim(pc.replace_substring(mantissas, ".", ""), "-0nanfity")


def wider(old: pa.DataType, new: pa.DataType) -> pa.DataType:
    """Return a type for the values of both. `Numbers` has taken the old numbers into account already."""
    if is_number(old) and is_number(new):
        return new
    common = common_type(old, new)
    return pa.string() if common is None else common


def widens_simply(old: pa.DataType, new: pa.DataType) -> bool:
    """Say whether each value of the old type that led to the new one is sure to convert."""
    if is_.is_null(old) or old == new:
        return True
    return bool(is_.is_decimal(new) or (is_.is_date(old) and is_.is_timestamp(new) and new.unit == "us"))
