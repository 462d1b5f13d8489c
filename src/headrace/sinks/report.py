"""The `report` step: keeps the latest page in the lake, and sends each mail and message once."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from headrace.filesystems.documents import read_replaceable, write_document
from headrace.filesystems.locate import Location, lake, locate
from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import DataError, HeadraceError, how_to_install
from headrace.model.fingerprint import Fingerprint
from headrace.model.graph import Graph
from headrace.model.log import log
from headrace.model.report_parts import label_of
from headrace.model.report_step import ReportStep
from headrace.model.results import Counts, Status
from headrace.model.sql_tokens import StandardDialect, bind
from headrace.nodes import Sink
from headrace.reports import charts
from headrace.reports.cards import build_report
from headrace.reports.content import ReportContent
from headrace.reports.queries import last_day
from headrace.rows.rows import Rows
from headrace.rows.zones import refuse_zoneless
from headrace.state import migrations
from headrace.state.dataset import Inputs
from headrace.state.lake_receipts import read_receipt, recorded_version, write_receipt
from headrace.state.receipts import Decision, Offer, Receipt, decide

FORMAT = 1
_MOST_BYTES = 20_000_000


def report_folder(pipeline: str, report: str, context: Context) -> Location:
    """Return the folder that holds <report>.html, sheet.json with the same figures, and their receipt."""
    return lake(context) / f"_headrace/reports/{pipeline}/{report}"


def latest_receipt(folder: Location, context: Context) -> Receipt | None:
    return read_receipt(folder / "latest.json", migrations.report_receipt, context)


def report_content(
    step: ReportStep, inputs: dict[str, Rows], graph: Graph, context: Context
) -> ReportContent:
    for name, rows in inputs.items():
        refuse_zoneless(step, graph.provider(name), rows, context.timezone)
    return build_report(step, inputs, context)


def check_report(step: ReportStep, context: Context) -> None:
    """Raise what can be found wrong without any rows."""
    context.render([[part.title, part.text] for part in step.parts] + [list(step.attachments)])
    for way, to in _destinations(step, context):
        _connection(way, to, context)


def _destinations(step: ReportStep, context: Context) -> list[tuple[str, str]]:
    """Return each way and destination. One whose template gives nothing is left out, so a variable can turn it off."""
    recipients = ", ".join(filter(None, map(str.strip, context.render(step.mail))))
    every = [("mail", recipients), *(("slack", to.strip()) for to in context.render(step.slack))]
    return [(way, to) for way, to in dict.fromkeys(every) if to]


def _connection(way: str, to: str, context: Context) -> Connection:
    from headrace.reports.mail import DEFAULT_CONNECTION
    from headrace.reports.slack import slack_connection

    if way == "mail":
        return context.connection(DEFAULT_CONNECTION)
    return slack_connection(to, context)


class ReportSink(Sink[ReportStep]):
    def receipts(self) -> dict[str, Receipt]:
        with report_folder(self.step.pipeline, self.step.name, self.context) as folder:
            return {self.step.name: latest_receipt(folder, self.context) or Receipt()}

    def inspect(self, inputs: Inputs) -> bool:
        with self._open(inputs.fingerprints) as decision:
            self.result.target = self._page.url
            return decision != "skip" or bool(self._last and any(self._unsent(self._last.target["content"])))

    def prepare(self, inputs: Inputs) -> None:
        self._fingerprints, self._rows = inputs.fingerprints, inputs.rows()
        self._sheet = report_content(self.step, self._rows, self.graph, self.context)
        if (size := len(json.dumps(asdict(self._sheet)))) > _MOST_BYTES:
            raise DataError(
                f"{self.step.label}: it would hold {size // 10**6:,} MB, and a page takes {_MOST_BYTES // 10**6}.",
                "Aggregate in a p.sql step, show fewer columns, or shorten long texts.",
            )

    def commit(self) -> None:
        step, sheet, rows = self.step, self._sheet, self._rows
        figures = asdict(sheet)
        attached = {name: rows[source].digest() for name, source in step.attachments.items()}
        content = digest(figures, attached)
        with self._open(self._fingerprints) as decision:
            # The default title follows the step's name, and a new name is no reason to send it again.
            retitled = [digest(figures | {"title": label_of(name)}, attached) for name in step.renamed_from]
            self._save_sent({to: content for to, sent in self._sent.items() if sent in retitled})
            if is_latest := decision == "write":
                self._write_page(sheet, figures, content)
            elif decision == "stale" and not self._offer.is_before(self._last):
                self.result.record(Counts(), "stale")
                return
            elif (
                self._last and step.url and digest(self.context.render(step.url)) != self._last.target["url"]
            ):
                self._write_page(sheet, figures, None)
            was_sent = self._send(sheet, rows, content)
        status: Status = "done" if is_latest or was_sent else "stale" if decision == "stale" else "unchanged"
        self.result.record(Counts(sum(one.count for one in rows.values())), status)

    @contextmanager
    def _open(self, inputs: list[Fingerprint]) -> Iterator[Decision]:
        """Read the receipts of the page and of the day's messages, and give the decision for the page."""
        step, context = self.step, self.context
        version = digest([one.version for one in inputs], self._definition())
        fingerprint = replace(Fingerprint.derived(version, time.time(), inputs), inventories={})
        windowed = (
            fingerprint.windowed or self.graph.follows_window(step) or any(one.days for one in step.filters)
        )
        self._offer = Offer.of(
            step.name, version, fingerprint, windowed and context.values.has_window, context
        )
        # People wait for a daily mail even when its figures stand still, but not for one every ten minutes.
        day = last_day(context) if context.values.has_window else "unscheduled"
        with report_folder(step.pipeline, step.name, context) as self._folder:
            self._page, self._sent_record = (
                self._folder / f"{step.name}.html",
                self._folder / f"sent/{day}.json",
            )
            self._last = latest_receipt(self._folder, context)
            self._sent: dict[str, str] = (read_replaceable(self._sent_record, FORMAT, context) or {}).get(
                "sent", {}
            )
            yield decide(self._last, self._offer, self._is_intact)

    def _definition(self) -> list[Any]:
        """Return all that the page depends on, besides its rows."""
        step, context = self.step, self.context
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

    def _is_intact(self) -> bool:
        assert self._last
        versions = self._page_versions()
        return all(versions) and versions == self._last.target.get("pages", versions)

    def _page_versions(self) -> list[str | None]:
        infos = [self._page.files.stat(self._page.path)]
        if self.step.url:
            with locate(self.context.render(self.step.url), None, self.context) as copy:
                infos.append(copy.files.stat(copy.path))
        return list(map(recorded_version, infos))

    def _write_page(self, sheet: ReportContent, figures: dict[str, Any], content: str | None) -> None:
        """Write the page. Without `content` it is a past window's, and goes only to that window's own `url`."""
        from headrace.reports.page import render_page

        context, made = self.context, datetime.now(UTC).isoformat()
        if any(card.spec for card in sheet.cards) and not charts.can_draw():
            log.warning("%s shows its charts as tables. %s", self.step.label, how_to_install("reports"))
        local = context.scratch() / "page.html"
        local.write_text(render_page(sheet, made), encoding="utf-8")
        if url := context.render(self.step.url):
            with locate(url, None, context) as copy:
                copy.files.put(local, copy.path)
        if content:
            self._page.files.put(local, self._page.path)
            write_document(self._folder / "sheet.json", FORMAT, figures | {"made": made}, context)
            receipt = self._offer.receipt(
                self._last,
                content=content,
                url=digest(url),
                title=sheet.title,
                made=made,
                pages=self._page_versions(),
            )
            write_receipt(self._folder / "latest.json", receipt, context)

    def _unsent(self, content: str) -> Iterator[tuple[str, str]]:
        for way, to in _destinations(self.step, self.context):
            if self._sent.get(digest(way, to)) != content:
                yield way, to

    def _send(self, sheet: ReportContent, inputs: dict[str, Rows], content: str) -> bool:
        """Send to each destination that lacks this content. One that fails holds up no other."""
        errors, due = [], list(self._unsent(content))
        for way, to in due:
            try:
                self._send_one(way, to, sheet, inputs, content)
            except HeadraceError as error:
                errors.append(error)
                continue
            self._record_sent(way, [to], content)
            log.info("%s: sent to %s.", self.step.name, to if "://" not in to else "Slack")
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

        context = self.context
        if way == "slack":
            send_slack(sheet.title, as_text(sheet), to, context)
            return
        named = {context.render(name): inputs[step] for name, step in self.step.attachments.items()}
        files = {name: as_attachment(name, rows, context) for name, rows in named.items()}
        mail = as_mail(sheet, [to], files)
        delivered = {one for one in recipients([to]) if self._sent.get(digest(way, one)) == content}
        try:
            send_mail(mail, _connection(way, to, context), delivered)
        finally:  # The server may have taken it for some recipients only.
            self._record_sent(way, delivered, content)

    def _record_sent(self, way: str, destinations: Iterable[str], content: str) -> None:
        self._save_sent({digest(way, to): content for to in destinations})

    def _save_sent(self, updates: dict[str, str]) -> None:
        if not updates.items() <= self._sent.items():
            self._sent.update(updates)
            write_document(self._sent_record, FORMAT, {"sent": self._sent}, self.context)
