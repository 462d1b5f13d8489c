"""Build a report's cards from its declared parts and its steps' rows."""

import mimetypes
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from headrace.model.context import Context
from headrace.model.errors import DataError, PipelineError
from headrace.model.log import log
from headrace.model.names import resolve_names
from headrace.model.report_parts import Part, label_of
from headrace.model.report_step import ReportStep
from headrace.model.secrets import redact
from headrace.reports import charts
from headrace.reports.content import NULL_LABEL, Card, Column, ReportContent, format_value, json_value
from headrace.reports.custom_dates import with_local_dates
from headrace.reports.queries import QueryResult, ReportQueries, last_day
from headrace.rows.rows import Rows
from headrace.stores.duckdb.session import Session

_MAX_CATEGORIES = 200
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif")
_NO_ROWS = "No rows."


def build_report(step: ReportStep, inputs: Mapping[str, Rows], context: Context) -> ReportContent:
    """Compute every card of the report."""
    if not step.parts and not step.attachments:
        raise step.refuse("it is empty.", 'Add something to it, such as .table("step").')
    with Session(context.scratch(), context.timezone) as session:
        queries = ReportQueries(step, inputs, session, context)
        cards = []
        for part in step.parts:
            card = _card(part, queries, inputs, context)
            cards.append(replace(card, title=redact(context.render(part.title)), wide=part.wide))
    note = f"Periods end on {last_day(context):%b %-d, %Y}." if any(one.days for one in step.filters) else ""
    return ReportContent(redact(context.render(step.title)), queries.menus, cards, note)


def _card(part: Part, queries: ReportQueries, inputs: Mapping[str, Rows], context: Context) -> Card:
    if part.kind == "text":
        return Card("text", text=redact(context.render(part.text)))
    if part.kind == "picture":
        return _picture(inputs[part.step], queries.where(part))
    if not part.values:
        result = queries.rows(part)
        card = _custom_chart(part, result, queries) if part.kind == "chart" else _rows(part, result, queries)
    else:
        result = queries.groups(
            part, largest_first={"table": True, "pie": True, "line": False}.get(part.kind)
        )
        card = {"number": _number, "table": _groups}.get(part.kind, _chart)(part, result, queries)
    tags = (card.tags or result.tags) if result.menus else []
    return replace(card, menus=result.menus, tags=tags, grouped=bool(part.values))


def _number(part: Part, result: QueryResult, queries: ReportQueries) -> Card:
    format_ = next(iter(part.formats.values()), None)
    records = [format_value(value, format_) for (value,) in result.rows]
    return Card("number", records=records, text=format_value(queries.value_of_no_rows(part), format_))


def _rows(part: Part, result: QueryResult, queries: ReportQueries) -> Card:
    """Return a table of the step's rows. A year or an id gets no commas unless a format asks for them."""
    names = resolve_names(tuple(part.formats), result.names, queries.where(part))
    by_name = dict(zip(names, part.formats.values(), strict=True))
    formats = [by_name.get(name) for name in result.names]
    records = [list(map(_cell, row, formats)) for row in result.rows]
    return _table([label_of(name) for name in result.names], result, records)


def _groups(part: Part, result: QueryResult, queries: ReportQueries) -> Card:
    labels = resolve_names(
        tuple(map(label_of, part.formats)), [*map(label_of, part.values)], queries.where(part)
    )
    by_label = dict(zip(labels, part.formats.values(), strict=True))
    keys, formats = len(result.names), [by_label.get(label_of(label)) for label in part.values]
    records = [[*map(_name, row[:keys]), *map(format_value, row[keys:], formats)] for row in result.rows]
    return _table([*map(label_of, result.names), *part.values], result, records)


def _table(labels: list[str], result: QueryResult, records: list[Any]) -> Card:
    columns = [Column(index, label, result.kinds[index] == "number") for index, label in enumerate(labels)]
    return Card("table", columns=columns, records=records, text=_NO_ROWS)


def _cell(value: Any, format: str | None) -> str:
    return "" if value is None else format_value(value, format) if format else str(value)


def _name(value: Any) -> str:
    return NULL_LABEL if value is None else str(value)


def _chart(part: Part, result: QueryResult, queries: ReportQueries) -> Card:
    keys, is_pie = len(result.names), part.kind == "pie"
    if set(result.kinds[keys:]) != {"number"}:
        raise PipelineError(
            f"{queries.where(part)}: its values are not numbers.", 'Give a number, such as "count(*)".'
        )
    has_by, format_ = keys > (not is_pie), next(iter(part.formats.values()), None)
    records: list[dict[str, Any]] = []
    tags = []
    for row, row_tags in zip(result.rows, result.tags, strict=True):
        x = "" if is_pie else _name(row[0])
        if part.kind == "line" and result.kinds[0] != "text":
            x = charts.axis_value(row[0], result.kinds[0])
        for label, value in zip(part.values, row[keys:], strict=True):
            series = _name(row[keys - 1]) if has_by else label
            point = {"name": "" if is_pie else _name(row[0]), "x": x, "series": series}
            records.append(point | {"value": json_value(value), "text": format_value(value, format_)})
            tags.append(row_tags)
    if is_pie or (part.kind == "bar" and result.kinds[0] == "text"):
        names = {(*tag, row[0]) for tag, row in zip(result.tags, result.rows, strict=True)}
        if max(Counter(name[:-1] for name in names).values(), default=0) > _MAX_CATEGORIES:
            raise queries.too_many(part, _MAX_CATEGORIES, "slices" if is_pie else "bars")
    series_names = list(dict.fromkeys(record["series"] for record in records))
    several = has_by or len(part.values) > 1
    columns = [] if is_pie else [Column("name", label_of(result.names[0]))]
    if several:
        columns.append(Column("series", label_of(result.names[-1]) if has_by else "Series"))
    columns.append(Column("text", "Value" if len(part.values) > 1 else next(iter(part.values)), True))
    if is_pie and any((record["value"] or 0) < 0 for record in records):
        log.warning(
            "%s has a negative value, which no slice can show, so it is drawn as bars.", queries.where(part)
        )
        records = [record | {"x": record["series"]} for record in records]
        spec = charts.spec("bar", "text", columns, [], format_)
    else:
        spec = charts.spec(part.kind, result.kinds[0], columns, series_names if several else [], format_)
    return Card("chart", columns=columns, records=records, tags=tags, spec=spec, text=_NO_ROWS)


def _custom_chart(part: Part, result: QueryResult, queries: ReportQueries) -> Card:
    columns = [
        Column(name, name, kind == "number") for name, kind in zip(result.names, result.kinds, strict=True)
    ]
    records = [dict(zip(result.names, map(json_value, row), strict=True)) for row in result.rows]
    dates = [name for name, kind in zip(result.names, result.kinds, strict=True) if kind == "date"]
    spec = with_local_dates(charts.custom_spec(part.chart, queries.where(part)), records, dates)
    return Card("chart", columns=columns, records=records, spec=spec, text=_NO_ROWS)


def _picture(rows: Rows, where: str) -> Card:
    [file] = rows.table().to_pylist() if rows.count == 1 and rows.names == ["name", "content"] else [{}]
    type_ = mimetypes.guess_type(str(file.get("name")))[0]
    if type_ not in _PICTURE_TYPES or not isinstance(file["content"], bytes):
        raise DataError(
            f"{where}: that step is not a picture.", "Name a command's .png, .jpg or .gif output."
        )
    return Card("picture", text=f"data:{type_};base64,{b64encode(file['content']).decode()}")
