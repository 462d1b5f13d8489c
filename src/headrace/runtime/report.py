"""The `report` step: keeps the latest page in the lake, and sends each mail and message once."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from headrace.filesystems.documents import read_document, write_document
from headrace.filesystems.locate import Location, lake, locate
from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import DataError, HeadraceError, how_to_install
from headrace.model.log import log
from headrace.model.report_step import ReportStep
from headrace.model.results import Counts, Status
from headrace.model.sql_tokens import StandardDialect, bind
from headrace.reports import charts
from headrace.reports.cards import build_report
from headrace.reports.content import ReportContent
from headrace.reports.queries import last_day
from headrace.rows.rows import Rows
from headrace.sources.zones import refuse_zoneless

if TYPE_CHECKING:
    from headrace.runtime.runner import Runner

FORMAT = 1
_MOST_BYTES = 20_000_000


def report_folder(pipeline: str, report: str, context: Context) -> Location:
    """It holds <report>.html, sheet.json with the same figures, and latest.json, which says what they are of."""
    return lake(context) / f"_headrace/reports/{pipeline}/{report}"


def checked_sheet(step: ReportStep, inputs: dict[str, Rows], runner: "Runner") -> ReportContent:
    for name, rows in inputs.items():
        refuse_zoneless(step, runner.graph.provider(name), rows, runner.context.timezone)
    return build_report(step, inputs, runner.context)


def check_report(step: ReportStep, context: Context) -> None:
    """What can be found wrong without any rows."""
    context.render([[part.title, part.text] for part in step.parts] + [list(step.attachments)])
    for way, to in _destinations(step, context):
        _connection(way, to, context)


def _destinations(step: ReportStep, context: Context) -> list[tuple[str, str]]:
    """One whose template gives nothing is left out, so that a variable can turn it off."""
    recipients = ", ".join(filter(None, map(str.strip, context.render(step.mail))))
    every = [("mail", recipients), *(("slack", to.strip()) for to in context.render(step.slack))]
    return [(way, to) for way, to in dict.fromkeys(every) if to]


def _connection(way: str, to: str, context: Context) -> Connection:
    from headrace.reports.mail import DEFAULT_CONNECTION
    from headrace.reports.slack import slack_connection

    if way == "mail":
        return context.connection(DEFAULT_CONNECTION)
    return slack_connection(to, context)


class Report:
    def __init__(self, step: ReportStep, runner: "Runner") -> None:
        self._step, self._runner, self._context = step, runner, runner.context
        context, origins = runner.context, [product.origin for product in runner.input_products(step)]
        self._folder = report_folder(step.pipeline, step.name, context)
        self.page = self._folder / f"{step.name}.html"
        self._version = digest([origin.version for origin in origins], self._definition())
        windowed = any(origin.windowed for origin in origins) or runner.graph.follows_window(step)
        windowed = windowed or any(one.days for one in step.filters)
        values = context.values
        # A run of some future window must not keep the page for itself until then.
        self._window = min(values.end, values.now).timestamp() if windowed and values.has_window else None
        self._read_at = min((origin.read_at for origin in origins), default=0)
        self._last = read_document(self._folder / "latest.json", FORMAT, context) or {}
        # People wait for a daily mail even when its figures stand still, but not for one every ten minutes.
        day = last_day(context) if context.values.has_window else "unscheduled"
        self._sent_record = self._folder / f"sent/{day}.json"

    def __enter__(self) -> "Report":
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.files.close()

    def is_current(self) -> bool:
        return self._page_is_current() and not any(self._unsent(self._last["content"]))

    def run(self) -> tuple[Counts, Status]:
        if self.is_current():
            return Counts(), "unchanged"
        inputs = self._runner.input_rows(self._step)
        sheet = checked_sheet(self._step, inputs, self._runner)
        figures = asdict(sheet)
        if (size := len(json.dumps(figures))) > _MOST_BYTES:
            raise DataError(
                f"{self._step.label}: it would hold {size // 10**6:,} MB, and a page takes {_MOST_BYTES // 10**6}.",
                "Aggregate in a p.sql step, show fewer columns, or shorten long texts.",
            )
        attached = {name: inputs[step].digest() for name, step in self._step.attachments.items()}
        content = digest(figures, attached)
        self._last = read_document(self._folder / "latest.json", FORMAT, self._context) or {}
        written = False
        if not self._page_is_current():
            newest = self._last.get("window")
            if self._window and newest and self._window < newest:
                if self._step.url and digest(self._context.render(self._step.url)) != self._last["url"]:
                    self._write_page(sheet, figures, None)
            elif self._window == newest and 0 < self._read_at < self._last.get("read_at", 0):
                return Counts(), "stale"
            else:
                self._write_page(sheet, figures, content)
                written = True
        sent = self._send(sheet, inputs, content)
        return Counts(sum(rows.count for rows in inputs.values())), "done" if written or sent else "stale"

    def _definition(self) -> list[Any]:
        """All that the page depends on, besides its rows."""
        step, context = self._step, self._context
        parts = [
            (
                repr(part),
                context.render([part.title, part.text]),
                [bind(value, StandardDialect(), context) for value in part.values.values()],
                part.chart is not None and charts.custom_spec(part.chart, step.label),
            )
            for part in step.parts
        ]
        day = any(one.days for one in step.filters) and last_day(context)
        texts = context.render([step.title, step.url, list(step.attachments)])
        fixes = [charts.VERSIONS[part.kind] for part in step.parts if part.kind in charts.VERSIONS]
        return [
            parts,
            texts,
            step.filters,
            step.attachments,
            day,
            context.timezone,
            charts.can_draw(),
            *fixes,
        ]

    def _page_is_current(self) -> bool:
        if self._context.full or self._last.get("version") != self._version:
            return False
        if self._step.url:
            with locate(self._context.render(self._step.url), None, self._context) as copy:
                if not copy.files.stat(copy.path):
                    return False
        return self.page.files.stat(self.page.path) is not None

    def _write_page(self, sheet: ReportContent, figures: dict[str, Any], content: str | None) -> None:
        """Without `content` it is a past window's page, which goes only to that window's own `url`."""
        from headrace.reports.page import render_page

        context, made = self._context, datetime.now(UTC).isoformat()
        if any(card.spec for card in sheet.cards) and not charts.can_draw():
            log.warning("%s shows its charts as tables. %s", self._step.label, how_to_install("reports"))
        local = context.scratch() / "page.html"
        local.write_text(render_page(sheet, made), encoding="utf-8")
        if url := context.render(self._step.url):
            with locate(url, None, context) as copy:
                copy.files.put(local, copy.path)
        if content:
            self.page.files.put(local, self.page.path)
            write_document(self._folder / "sheet.json", FORMAT, figures | {"made": made}, context)
            latest: dict[str, Any] = {"version": self._version, "content": content, "url": digest(url)}
            latest |= {"window": self._window, "read_at": self._read_at, "title": sheet.title, "made": made}
            write_document(self._folder / "latest.json", FORMAT, latest, context)

    @cached_property
    def _sent(self) -> dict[str, str]:
        """What each destination last got on this day."""
        return dict((read_document(self._sent_record, FORMAT, self._context) or {}).get("sent", {}))

    def _unsent(self, content: str) -> Iterator[tuple[str, str]]:
        for way, to in _destinations(self._step, self._context):
            if self._sent.get(digest(way, to)) != content:
                yield way, to

    def _send(self, sheet: ReportContent, inputs: dict[str, Rows], content: str) -> bool:
        """One that fails holds up no other, and is the only one that the next try sends."""
        errors, due = [], list(self._unsent(content))
        for way, to in due:
            try:
                self._send_one(way, to, sheet, inputs, content)
            except HeadraceError as error:
                errors.append(error)
                continue
            self._record_sent(way, [to], content)
            log.info("%s: sent to %s.", self._step.name, to if "://" not in to else "Slack")
        for other in errors[1:]:
            log.error("%s", other)
        if errors:
            raise errors[0]
        return bool(due)

    def _send_one(
        self, way: str, to: str, sheet: ReportContent, inputs: dict[str, Rows], content: str
    ) -> None:
        from headrace.reports.mail import recipients, send_mail
        from headrace.reports.messages import as_attachment, as_mail, as_text
        from headrace.reports.slack import send_slack

        context = self._context
        if way == "slack":
            send_slack(sheet.title, as_text(sheet), to, context)
            return
        named = {context.render(name): inputs[step] for name, step in self._step.attachments.items()}
        files = {name: as_attachment(name, rows, context) for name, rows in named.items()}
        mail = as_mail(sheet, [to], files)
        delivered = {one for one in recipients([to]) if self._sent.get(digest(way, one)) == content}
        try:
            send_mail(mail, _connection(way, to, context), delivered)
        finally:  # The server may have taken it for some recipients only.
            self._record_sent(way, delivered, content)

    def _record_sent(self, way: str, destinations: Iterable[str], content: str) -> None:
        updates = {digest(way, to): content for to in destinations}
        if not updates.items() <= self._sent.items():
            self._sent.update(updates)
            write_document(self._sent_record, FORMAT, {"sent": self._sent}, self._context)
