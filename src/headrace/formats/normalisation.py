"""Normalises numbers and dates that are written as the options say."""

import re
from datetime import datetime
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from headrace.formats.text_values import DATE, NOT_FINITE, first_value
from headrace.model.format_options import FormatOptions
from headrace.rows.arrays import byte_range, constant, map_distinct, matches

MINUS_SIGN = "\u2212"
_NEGATIVES = {"brackets": r"^\((.+)\)$", "trailing": r"^(.+)-$"}
_GROUP_MARKS = {" ": " \u00a0\u202f", "'": "'\u2019"}
# A format's ending after the hour: what matches it, and its least value.
_WITHIN_HOUR = {
    ":%M": (":[0-5][0-9]", ":00"),
    ":%M:%S": (":[0-5][0-9]:[0-5][0-9]", ":00:00"),
    ":%M:%S.%f": (r":[0-5][0-9]:[0-5][0-9]\.[0-9]{1,6}", ":00:00.0"),
}
_HOUR_ENDS, _SECOND_ENDS = len("2000-01-01T00"), len("2000-01-01T00:00:00")


def normalise_numbers(texts: pa.Array, options: FormatOptions) -> pa.Array:
    """Normalise the numbers that are written as `decimal=`, `thousands=` and `negatives=` say."""
    if options.negatives:
        texts = pc.replace_substring_regex(texts, _NEGATIVES[options.negatives], r"-\1")
    if not byte_range(texts).isascii():
        texts = pc.replace_substring(texts, MINUS_SIGN, "-")
    if options.decimal in (None, ".") and not options.thousands:
        return texts
    point = re.escape(options.decimal or ".")
    whole, normalised = "[0-9]*", texts
    if options.thousands:
        marks = _GROUP_MARKS.get(options.thousands, options.thousands)
        whole += rf"|[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{2,3}})*[{marks}][0-9]{{3}}"
        for mark in marks:
            normalised = pc.replace_substring(normalised, mark, "")
    fits = matches(texts, rf"[-+]?(?:{whole})(?:{point}[0-9]+)?(?:[eE][-+]?[0-9]+)?|{NOT_FINITE}")
    # With a decimal comma, 1.234 must not pass for a number as it stands.
    return pc.if_else(fits, pc.replace_substring(normalised, options.decimal or ".", "."), constant("?"))


def normalise_times(texts: pa.Array, options: FormatOptions) -> pa.Array:
    """Normalise the dates that are written as `date_format=` says."""
    formats = options.date_format
    if not formats or not re.match(DATE, _as_iso(formats, first := first_value(texts)) or first):
        return texts
    normalised = _by_hour(texts, formats)
    if normalised is None:
        normalised = map_distinct(texts, partial(_as_iso, formats))
    return pc.coalesce(normalised, texts)


def _by_hour(texts: pa.Array, formats: tuple[str, ...]) -> pa.Array | None:
    """Normalise times by parsing only their distinct hours, which are few.

    `strptime` is slow, and most times differ.
    """
    clock = re.fullmatch(r"[^:]*%[HI](:%M(?::%S(?:\.%f)?)?)(?: ?%[pz])*", formats[0])
    if not clock:
        return None
    pattern, least = _WITHIN_HOUR[clock[1]]
    parts = pc.extract_regex(texts, f"^(?P<before>[^:]*)(?P<within>{pattern})(?P<after>(?:[^0-9].*)?)$")
    before, within, after = parts.flatten()
    hours = map_distinct(
        pc.binary_join_element_wise(before, after, constant(least)), partial(_as_iso, formats[:1])
    )
    if hours.null_count > texts.null_count:
        return None
    start, zone = pc.utf8_slice_codeunits(hours, 0, _HOUR_ENDS), pc.utf8_slice_codeunits(hours, _SECOND_ENDS)
    return pc.binary_join_element_wise(start, zone, within)


@lru_cache(maxsize=1 << 16)
def _as_iso(formats: tuple[str, ...], value: str) -> str | None:
    for date_format in formats:
        try:
            moment = datetime.strptime(value, date_format)
        except ValueError:
            continue
        return (moment if re.search("%[HIXc]", date_format) else moment.date()).isoformat()
    return None
