"""Make a user's chart show the same dates in every reader's time zone.

JavaScript reads `2026-07-01` as midnight UTC, and Vega shows local time, which west of UTC is the day before.
So the chart is made to read and to show every time as local: that gives back the text that the row holds.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_DATE = r"\d{4}-\d\d-\d\d"
_FORMATS = {_DATE: "%Y-%m-%d", r"\d{4}-\d\d": "%Y-%m", r"\d{4}": "%Y"}
_UNITS = "year|quarter|month|week|date|day|dayofyear|hours|minutes|seconds|milliseconds"
_UTC_CALL = re.compile(rf"\butc(?:({_UNITS})|(Format|Parse|Offset|Sequence))(?=\()")
_DATE_ARGUMENT = re.compile(rf"""\b((?:toDate|datetime|time)\(\s*['"]{_DATE})(?=['"])""")
_EXPRESSIONS = ("calculate", "filter", "test", "expr", "labelExpr")
_TAKE_DATE_OBJECTS = ("equal", "lt", "lte", "gt", "gte", "range", "oneOf", "domain", "datum", "values")
_TEXTS = ("title", "text", "field", "as", "name", "description")


def with_local_dates(
    spec: dict[str, Any], records: Sequence[Mapping[str, Any]], date_columns: Sequence[str]
) -> dict[str, Any]:
    """Return the spec with `data.format`, which parses as local time the columns that it uses as dates."""
    parse = {
        name: f"date:'{format}'"
        for name in (records[0] if records else ())
        if (format := _format_of([record[name] for record in records]))
        and _is_used_as_time(spec, name, name in date_columns)
    }
    local: dict[str, Any] = _localized(spec, set(parse), "", has_dates=bool(parse))
    fields = {re.sub(r"([.\[\]])", r"\\\1", name): format for name, format in parse.items()}
    return local | {"data": {"format": {"parse": fields}} if parse else {}}


def _format_of(values: list[Any]) -> str | None:
    """Return the format of a column whose values JavaScript would read as UTC."""
    given = [value for value in values if value is not None]
    for pattern, format in _FORMATS.items():
        if given and all(isinstance(value, str) and re.fullmatch(pattern, value) for value in given):
            return format
    return None


def _is_used_as_time(spec: dict[str, Any], name: str, is_date: bool) -> bool:
    nodes = list(_nodes(spec))
    uses = [node for node in nodes if _field(node) == name]
    if any(use.get("type") == "temporal" or "timeUnit" in use for use in uses):
        return True
    expressions = " ".join(
        str(node[key]) for node in nodes for key in _EXPRESSIONS if isinstance(node.get(key), str)
    )
    datum = rf"""datum(\.{re.escape(name)}\b|\[['"]{re.escape(name)}['"]\])"""
    if re.search(rf"\b((utc)?({_UNITS})|time|toDate|datetime|(time|utc)Format)\(\s*{datum}", expressions):
        return True
    # A date can also reach an axis through a transform or a repeat. One used as a label or as text stays text.
    is_label = any(use.get("type") in ("nominal", "ordinal") for use in uses) or re.search(datum, expressions)
    return is_date and not is_label and json.dumps(name) in json.dumps(spec)


def _nodes(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _nodes(item)


def _field(node: dict[str, Any]) -> str | None:
    return node["field"].replace("\\", "") if isinstance(node.get("field"), str) else None


def _localized(value: Any, parsed: set[str], key: str, has_dates: bool) -> Any:
    """Turn UTC scales, time units and functions into local ones, and so the dates that the spec compares with."""
    if isinstance(value, dict):
        if field := _field(value):
            has_dates = field in parsed or value.get("type") == "temporal"
        kept = ((name, item) for name, item in value.items() if (name, item) != ("utc", True))
        return {name: _localized(item, parsed, name, has_dates) for name, item in kept}
    if isinstance(value, list):
        return [_localized(item, parsed, key, has_dates) for item in value]
    if not isinstance(value, str) or key in _TEXTS:
        return value
    if key in ("timeUnit", "unit"):
        return value.replace("utc", "")
    if key in ("type", "formatType") and value == "utc":
        return "time"
    if key in _EXPRESSIONS:
        return _DATE_ARGUMENT.sub(r"\1T00:00", _UTC_CALL.sub(lambda call: call[1] or f"time{call[2]}", value))
    if not (has_dates and re.fullmatch(_DATE, value)):
        return value
    if key in _TAKE_DATE_OBJECTS:
        return dict(zip(("year", "month", "date"), map(int, value.split("-")), strict=True))
    return f"{value}T00:00"  # A row of data in the spec itself.
