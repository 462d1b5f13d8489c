"""Detects numbers and dates in locale formats. They are never guessed at, nor left as text unasked."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from headrace.formats.normalisation import normalise_numbers, normalise_times
from headrace.formats.text_values import DATE, NUMBER, ZONED, ZONELESS, first_value
from headrace.model.errors import shown
from headrace.model.format_options import FormatOptions
from headrace.rows.arrays import all_match, first_true, matches

_MARKS = r"(?:[,.' ]|\x{a0}|\x{202f}|\x{2019})"
_MONTH = r"(?:[Jj]an|[Ff]eb|[Mm]ar|[Aa]pr|[Mm]ay|[Jj]u[nl]|[Aa]ug|[Ss]ep|[Oo]ct|[Nn]ov|[Dd]ec)[a-z]{0,6}"
_MONTH = rf"(?:{_MONTH}|JAN|FEB|MAR|APR|MAY|JU[NL]|AUG|SEP|OCT|NOV|DEC)"
_DAY = r"(?:0?[1-9]|[12][0-9]|3[01])"
_YEAR = r"[12][0-9]{3}"
_TIME = (
    r"(?:,?[ T][0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[AaPp][Mm])?(?:Z| ?[-+][0-9:]{2,5})?)?"
)

_GROUPED = (
    rf"[1-9][0-9]{{0,2}}(?:{_MARKS}[0-9]{{3}})+(?:[.,][0-9]+)?|(?:0|[1-9][0-9]*),[0-9]+"
    r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}(?:\.[0-9]+)?"
)
_UNSIGNED = rf"(?:{_GROUPED}|(?:0|[1-9][0-9]*)(?:\.[0-9]+)?)"
_LOCAL_NUMBER = rf"(?:-|\x{{2212}})?(?:{_GROUPED})|\({_UNSIGNED}\)|{_UNSIGNED}-"
_LOCAL_DATE = (
    rf"(?:{_DAY}[-./]{_DAY}[-./]{_YEAR}|{_DAY}/{_DAY}/[0-9]{{2}}|[0-3][0-9]\.[01][0-9]\.[0-9]{{2}}"
    rf"|{_YEAR}[-/]{_DAY}[-/]{_DAY}|{_YEAR}\.[01][0-9]\.[0-3][0-9]"
    rf"|{_DAY}[- ]{_MONTH}[- ](?:{_YEAR}|[0-9]{{2}})|{_MONTH} {_DAY},? {_YEAR}){_TIME}"
)
_ADDRESS = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
_ISO = f"{ZONELESS}|{ZONED}"
_FIGURE = f"{NUMBER}|{_ISO}|{_LOCAL_NUMBER}|{_LOCAL_DATE}"


def _for_python(pattern: str) -> str:
    return re.sub(r"\\x\{(\w+)\}", lambda code: chr(int(code[1], 16)), pattern)


def has_locale_format(texts: pa.Array, numbers: bool) -> bool:
    """Say whether all of the values are numbers, or all are dates, however they are written."""
    first = first_value(texts)
    if not re.match(rf"[-(\u2212]?\.?[0-9]|{_MONTH} |{NUMBER}", first):
        return False
    kinds = [f"{_LOCAL_DATE}|{_ISO}", rf"{_LOCAL_NUMBER}|{NUMBER}|\x{{2212}}{_UNSIGNED}"][: 1 + numbers]
    return any(
        re.fullmatch(_for_python(kind), first) and pc.all(matches(texts, kind)).as_py() for kind in kinds
    ) and not all_match(texts, _ADDRESS)


def mostly_figures(texts: pa.Array) -> bool:
    sample = texts.drop_null()[:64]
    return bool(2 * matches(sample, _FIGURE).true_count > len(sample))


def first_outlier(texts: pa.Array) -> int | None:
    """Return the first value that is no number or date. Leading zeros and plus signs are meant as text."""
    return first_true(pc.invert(matches(texts, f"{_FIGURE}|[-+]?[0-9][0-9.]*")))


def first_in_locale_format(texts: pa.Array, options: FormatOptions) -> int | None:
    """Return the first value that the options do not explain."""
    number = matches(normalise_numbers(texts, options), NUMBER)
    return first_true(pc.invert(pc.or_(number, matches(normalise_times(texts, options), _ISO))))


def explain(value: str) -> tuple[str, str] | None:
    """Return what a value in a locale format is, and the options that read it."""
    if re.fullmatch(_LOCAL_DATE, value) and not re.fullmatch(_ISO, value):
        options = " or ".join(f'date_format="{candidate}"' for candidate in _date_formats(value))
        return (
            f"{shown(value)} looks like a date, but not one in ISO form",
            f"Set {options or 'date_format='}",
        )
    if not re.fullmatch(_for_python(_LOCAL_NUMBER), value):
        return None
    if value[-1] in ")-":
        style = "brackets" if value[-1] == ")" else "trailing"
        return f"{shown(value)} looks like a negative number", f'Set negatives="{style}"'
    marks = re.sub("[-\u2212\\d]", "", value).replace("\u2019", "'")
    first, last = (" " if mark.isspace() else mark for mark in (marks[0], marks[-1]))
    as_decimal, as_thousands = f'decimal="{last}"', f'thousands="{first}"'
    if first != last:
        options = as_thousands + (f", {as_decimal}" if last == "," else "")
    elif first == ".":
        options = f'{as_thousands}, decimal=","'
    elif len(marks) > 1 or first != ",":
        options = as_thousands
    else:
        options = as_decimal + (f" or {as_thousands}" if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", value) else "")
    return f"{shown(value)} looks like a number with a decimal comma or separators", f"Set {options}"


def _date_formats(value: str) -> list[str]:
    """Return each common format that reads the value."""
    from datetime import datetime

    days = [
        mark.join(parts.replace("Y", year).split())
        for parts in ("%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y")
        for mark in "/.- "
        for year in "Yy"
    ]
    days += ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"]
    clocks = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S,%f", " %I:%M %p", " %I:%M:%S %p"]
    if re.match(DATE, value):
        days = ["%Y-%m-%d"]
    found = []
    for candidate in (day + clock for day in days for clock in clocks):
        try:
            datetime.strptime(value, candidate)
        except ValueError:
            continue
        found.append(candidate)
    return found[:2]
