"""Reads text as the type that `columns=` declares."""

import base64
import re
from collections.abc import Callable
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.formats.locale_formats import explain
from headrace.formats.normalisation import normalise_numbers, normalise_times
from headrace.formats.text_values import CLOCK, NOT_FINITE, parse_times
from headrace.model.errors import DataError, shown
from headrace.model.format_options import FormatOptions
from headrace.rows.arrays import all_match, constant, strings
from headrace.rows.convert import CastError, convert
from headrace.rows.types import INTERVAL, is_number, is_zoned, type_name

# Declaring a number says that a plus sign and leading zeros mean nothing.
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?"
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_INTERVAL = r"P(?:(-?\d+)M)?(?:(-?\d+)D)?(?:T(-?\d+(?:\.\d{1,9})?)S)?"


def parse_declared(
    texts: pa.Array,
    type_: pa.DataType,
    options: FormatOptions,
    where: Callable[[int], str],
    in_cells: bool = False,
) -> pa.Array:
    """Parse text as a declared type.

    Only formats with cells have options for how numbers and missing values are written.
    """
    if (parsed := _attempt(texts, type_, options)) is not None:
        return parsed
    low, high = 0, len(texts)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _attempt(texts[low:middle], type_, options) is None else (middle, high)
    raise cast_error(where(low), texts[low].as_py(), type_, in_cells)


def cast_error(where: str, value: object, type_: pa.DataType, in_cells: bool = False) -> DataError:
    name = type_name(type_)
    fix = "Fix the value, or declare another type, such as VARCHAR."
    if in_cells:
        fix = "Fix the file, declare another type, such as VARCHAR, or list the value in null_values=."
    if isinstance(value, str) and (in_cells or not is_number(type_)) and (local := explain(value)):
        fix = f"{local[1]}, or declare the column as VARCHAR."
    elif is_.is_timestamp(type_) and isinstance(value, str) and parse_times(strings([value])) is not None:
        fix = (
            "Declare times with a zone as TIMESTAMPTZ, others as TIMESTAMP, and nanoseconds as TIMESTAMP_NS."
        )
    return DataError(f"{where}: {shown(value)} is not {'an' if name[0] == 'I' else 'a'} {name}.", fix)


def _attempt(texts: pa.Array, type_: pa.DataType, options: FormatOptions) -> pa.Array | None:
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), type_)
    try:
        return _parse(texts, type_, options)
    except (ValueError, ArithmeticError, CastError):
        return None


def _parse(texts: pa.Array, type_: pa.DataType, options: FormatOptions) -> pa.Array | None:
    if is_number(type_):
        return _numbers(normalise_numbers(texts, options), type_)
    if is_.is_boolean(type_):
        lower = pc.ascii_lower(texts)
        truths = pc.match_substring_regex(lower, f"^(?:{'|'.join(_TRUE)})$")
        return truths if all_match(lower, "|".join(_TRUE + _FALSE)) else None
    if is_.is_date(type_) or is_.is_timestamp(type_):
        times = parse_times(normalise_times(texts, options))
        return None if times is None or is_zoned(times.type) != is_zoned(type_) else convert(times, type_)
    if is_.is_time(type_):
        on_a_day = pc.binary_join_element_wise(constant("1970-01-01"), texts, constant("T"))
        return on_a_day.cast(pa.timestamp("ns")).cast(type_) if all_match(texts, CLOCK) else None
    if is_.is_binary(type_):
        return pa.array(
            [value and base64.b64decode(value, validate=True) for value in texts.to_pylist()], type_
        )
    if type_ == INTERVAL:
        return pa.array([value and _interval(value) for value in texts.to_pylist()], type_)
    return convert(texts, type_)


def _numbers(texts: pa.Array, type_: pa.DataType) -> pa.Array | None:
    if is_.is_integer(type_) and all_match(texts, "-?[0-9]+"):
        return texts.cast(type_)
    if is_.is_floating(type_):
        if not all_match(texts, f"{_NUMBER}|{NOT_FINITE}"):
            return None
        floats = texts.cast(type_)
        return floats if all_match(texts.filter(pc.is_inf(floats)), NOT_FINITE) else None
    if not all_match(texts, _NUMBER):
        return None
    exact = type_ if is_.is_decimal(type_) else pa.decimal128(38, 0)
    if all_match(texts, rf"[-+]?[0-9]{{0,{exact.precision - exact.scale}}}(?:\.[0-9]{{0,{exact.scale}}})?"):
        return texts.cast(exact).cast(type_)
    # Arrow's own parser can overflow unnoticed on long numbers, so these are first cut to their digits.
    plain = [value and f"{Decimal(value):f}" for value in texts.to_pylist()]
    short = strings([value and (value.rstrip("0") if "." in value else value) for value in plain])
    fits = rf"-?(?:0|[0-9]{{0,{exact.precision - exact.scale}}})(?:\.[0-9]{{0,{exact.scale}}})?"
    return short.cast(exact).cast(type_) if all_match(short, fits) else None


def _interval(value: str) -> tuple[int, int, int]:
    if not (parts := re.fullmatch(_INTERVAL, value)):
        raise ValueError
    return int(parts[1] or 0), int(parts[2] or 0), int(Decimal(parts[3] or 0) * 10**9)
