"""Order the text labels along a line chart's axis."""

import re
from collections.abc import Collection, Sequence

from headrace.model.errors import DataError, shown

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_YEAR = re.compile(r"(?<!\d)[12]\d{3}(?!\d)")
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")
_DAY_AND_MONTH = re.compile(r"\d\d?[/.-]\d\d?[/.-]\d{4}\b")


def sorted_labels(labels: Collection[str], where: str) -> list[str]:
    """Sort by the year, English month or weekday that all labels hold, then by text, with numbers by value."""
    if all(map(_DECIMAL.fullmatch, labels)):
        return sorted(sorted(labels), key=float)
    if ambiguous := next(filter(_DAY_AND_MONTH.match, labels), None):
        raise DataError(
            f"{where}: {shown(ambiguous)} is text, and could begin with the day or the month.",
            "Make the column a date, with date_format= on its source or strptime in a p.sql step.",
        )
    fields = [
        [int(year[0]) if (year := _YEAR.search(label)) else None for label in labels],
        [_position(label, _MONTHS.split()) for label in labels],
    ]
    if None in fields[1]:
        fields.append([_position(label, _WEEKDAYS.split()) for label in labels])
    else:  # In "Mon 5 Jan", the day of the month decides.
        fields.append([int(day[0]) if (day := re.search(r"\b\d\d?(?!\d)", label)) else 0 for label in labels])
    common = [field for field in fields if None not in field]
    keys = {label: ([field[n] for field in common], _natural(label), label) for n, label in enumerate(labels)}
    return sorted(labels, key=keys.__getitem__)


def _position(label: str, names: Sequence[str]) -> int | None:
    """Return the index of the name that a word of the label spells, in full or in three letters or more."""
    words = re.findall(r"[a-z]{3,}", label.lower())
    return next((index for word in words for index, name in enumerate(names) if name.startswith(word)), None)


def _natural(label: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", label))]
