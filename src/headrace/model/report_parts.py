"""Defines the declared parts and filters of a report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Filter:
    column: str
    label: str
    days: tuple[int, ...] = ()
    """Holds the lengths of a period filter, shortest first. Without them it offers the column's values."""
    default: int = 0
    """Holds the option that a page opens on, and that mail and chat show."""


@dataclass(frozen=True, kw_only=True)
class Part:
    kind: str
    """Is one of text, number, bar, line, pie, table, chart and picture."""
    title: str = ""
    step: str = ""
    text: str = ""
    columns: tuple[str, ...] = ()
    """Names the columns to group by if the part has `values`, and otherwise those to show."""
    values: Mapping[str, str] = field(default_factory=dict)
    """Maps each label to an SQL aggregate or a column."""
    formats: Mapping[str, str] = field(default_factory=dict)
    """Maps labels or columns to number formats."""
    top: int | None = None
    chart: Any = field(default=None, repr=False)
    wide: bool = False


def label_of(column: str) -> str:
    """Return a column's name as a heading: `event_date` becomes `Event date`."""
    return (column[:1].upper() + column[1:]).replace("_", " ")
