"""Define a computed report, from which pages, mail and Slack messages are rendered.

The field names are stored in the lake, and read by assets/report.js.
"""

import math
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

MISSING = "\N{EN DASH}"
NULL_LABEL = "(none)"


@dataclass
class Dropdown:
    """Holds a filter's options, and the index of the selected one."""

    label: str
    options: list[str]
    chosen: int
    is_period: bool


@dataclass
class Column:
    """Describes a column of a card's table."""

    key: str | int
    """Where a record holds it."""
    label: str
    numeric: bool = False


@dataclass
class Card:
    """Holds one part of a report, with its data."""

    kind: str
    """text, number, table, chart or picture."""
    title: str = ""
    wide: bool = False
    text: str = ""
    """A paragraph; a picture's data URL; or what a number or a table says when no row is selected."""
    columns: list[Column] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)
    spec: dict[str, Any] | None = None
    """Vega-Lite, whose data is the selected records."""
    menus: list[int] = field(default_factory=list)
    """The filters that apply to it."""
    tags: list[list[int]] = field(default_factory=list)
    """For each record, an option of each of those filters."""
    statuses: bool = False
    """Whether its number, or its Status column, is the status of a run or a check, and so has a colour."""
    grouped: bool = False
    """Whether each selection has records of its own. Else a record is in every selection that covers it."""


@dataclass
class ReportContent:
    """Holds all that a report shows."""

    title: str
    menus: list[Dropdown]
    cards: list[Card]
    note: str = ""

    def default_records(self, card: Card) -> list[Any]:
        """Return the card's records under the default filters. `selected` in report.js does so for any."""
        menus = [self.menus[index] for index in card.menus]

        def matches(tag: int, menu: Dropdown) -> bool:
            return tag == menu.chosen if card.grouped else not menu.is_period or tag <= menu.chosen

        if not menus:
            return card.records
        tagged = zip(card.records, card.tags, strict=True)
        return [record for record, tags in tagged if all(map(matches, tags, menus))]


def format_value(value: Any, format: str | None = None) -> str:
    """Format a value for display."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return MISSING
    if not isinstance(value, int | float | Decimal):
        return str(value)
    if format is None:
        format = "," if isinstance(value, int) else ",f"
        if isinstance(value, float):
            format = ",.2f" if abs(value) >= 1 else ".3g"
    return f"{value:{format if isinstance(value, int) else format.replace('d', '.0f')}}"


def json_value(value: Any) -> Any:
    """Convert a value for JSON, which has no decimals, NaN or infinity."""
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value
