"""Render a report as a mail or as plain text, under its default filters."""

from base64 import b64decode
from collections.abc import Mapping, Sequence
from typing import Any

from headrace.model.context import Context
from headrace.model.format_options import format_of
from headrace.reports import charts
from headrace.reports.content import Card, ReportContent
from headrace.reports.mail import Mail
from headrace.reports.page import render_template
from headrace.rows.rows import Rows

_ROWS_IN_MAIL = 100
_ROWS_IN_TEXT = 5


def as_text(report: ReportContent) -> str:
    """Return the report's texts, numbers and first table rows as plain text."""
    lines = [_period_note(report)]
    for card in report.cards:
        records = report.default_records(card)
        if card.kind == "number":
            lines.append(f"{card.title}: {_one_line(records[0] if records else card.text)}")
        elif card.kind == "text":
            lines += [card.title, card.text]
        elif card.kind == "table":
            rows = [[column.label for column in card.columns], *records[:_ROWS_IN_TEXT]]
            table = [card.title, *(" | ".join(map(_one_line, row)) for row in rows)]
            lines.append("\n" + "\n".join(filter(None, table)))
            lines.append(_truncation_note(len(records), _ROWS_IN_TEXT))
    return "\n".join(filter(None, lines))


def as_mail(report: ReportContent, to: Sequence[str], attachments: Mapping[str, bytes]) -> Mail:
    """Return the report as an HTML mail, with its charts as inline images."""
    pictures: dict[str, bytes] = {}
    blocks: list[dict[str, Any]] = []
    for number, card in enumerate(report.cards):
        records, name = report.default_records(card), None
        if card.kind == "picture":
            type_, _, content = card.text.removeprefix("data:image/").partition(";base64,")
            pictures[name := f"picture{number}.{type_}"] = b64decode(content)
        elif card.spec and records and charts.can_draw():
            pictures[name := f"chart{number}.png"] = charts.render_png(
                card.spec, records, _where(report, card)
            )
        more = _truncation_note(len(records), _ROWS_IN_MAIL)
        blocks.append({"card": card, "records": records[:_ROWS_IN_MAIL], "picture": name, "more": more})
    html = render_template("mail.html", title=report.title, scope=_period_note(report), blocks=blocks)
    return Mail(to, report.title, as_text(report), html, pictures, attachments)


def as_attachment(name: str, rows: Rows, context: Context) -> bytes:
    """Return the rows as a file. CSV text is escaped, so that no spreadsheet runs it as a formula."""
    from headrace.formats.writing import write_file

    file = context.scratch() / "attachment"
    options = {"escape_formulas": True} if format_of(name, None) == "csv" else {}
    write_file(rows, file, name=name, format=None, options=options)
    return file.read_bytes()


def _period_note(report: ReportContent) -> str:
    periods = [f"{menu.options[menu.chosen]}." for menu in report.menus if menu.is_period]
    return " ".join([*periods, report.note]).strip()


def _truncation_note(count: int, shown: int) -> str:
    return f"The first {shown} of {count:,} rows." if count > shown else ""


def _one_line(text: str) -> str:
    """Collapse whitespace, so that a value cannot pose as the next line of the message."""
    return " ".join(text.split())


def _where(report: ReportContent, card: Card) -> str:
    return f'Report "{report.title}", chart "{card.title}"'
