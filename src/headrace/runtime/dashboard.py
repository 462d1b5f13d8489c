"""Answers requests for `headrace dashboard` and for the tab in Airflow. It runs no pipeline file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.parse import quote

from headrace.checks.rejects import read_rejects
from headrace.filesystems.documents import DamagedFileError, read_replaceable
from headrace.formats.value_text import as_texts
from headrace.model.errors import HeadraceError
from headrace.reports.charts import vega_script
from headrace.reports.content import Card, Column
from headrace.reports.health import health_report, latest_steps
from headrace.reports.page import POLICY, asset
from headrace.runtime.context import RunContext
from headrace.sinks.report import FORMAT, latest_receipt, report_folder
from headrace.state.history import recent_runs
from headrace.state.receipts import Receipt

_RUNS_SHOWN = 30
_REJECTS_SHOWN = 20
_LONGEST_CELL = 300
_ASSETS = {"report.css": "text/css", "report.js": "text/javascript", "dashboard.js": "text/javascript"}


@dataclass
class Answer:
    body: bytes | str
    type: str = "text/plain"
    status: int = 200
    own_headers: dict[str, str] = field(default_factory=dict)

    @property
    def headers(self) -> dict[str, str]:
        return {
            "Content-Type": f"{self.type}; charset=utf-8",
            "Content-Security-Policy": f"{POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'self'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        } | self.own_headers


NOT_FOUND = Answer("There is no such page.", status=404)


def answer(
    path: str, query: Mapping[str, str], pipelines: Sequence[str], context: RunContext, refresh: int
) -> Answer:
    """Answer one request. `pipelines` are all that this visitor may see, and `refresh` is in seconds."""
    if not path:
        return Answer(asset("dashboard.html"), "text/html")
    if path in _ASSETS:
        return Answer(asset(path), _ASSETS[path])
    if path == "vega.js":
        return Answer(
            vega_script(), "text/javascript", own_headers={"Cache-Control": "private, max-age=3600"}
        )
    try:
        if path == "pipelines":
            return _json({"refresh": refresh, "pipelines": [_summary(name, context) for name in pipelines]})
        if (pipeline := query.get("pipeline")) in pipelines:
            return _of_pipeline(path, str(pipeline), query.get("report", ""), context)
    except HeadraceError as error:
        return Answer(str(error), status=503)
    return NOT_FOUND


def _json(value: object) -> Answer:
    return Answer(json.dumps(value), "application/json")


def _summary(pipeline: str, context: RunContext) -> dict[str, Any]:
    runs = recent_runs(context, pipeline, 2)
    has_reports = any(step["kind"] == "report" for step in latest_steps(runs).values())
    return {"name": pipeline, "status": runs[0]["status"] if runs else "new", "has_reports": has_reports}


def _of_pipeline(path: str, pipeline: str, report: str, context: RunContext) -> Answer:
    runs = recent_runs(context, pipeline, _RUNS_SHOWN)
    steps = latest_steps(runs)
    names = [name for name, step in steps.items() if step["kind"] == "report"]
    if path == "pipeline":
        reports = [
            {"name": name, "title": latest.target["title"], "made": latest.target["made"]}
            for name in names
            if (latest := _latest(pipeline, name, context))
        ]
        sheet = health_report(pipeline, runs, _rejected(pipeline, runs, context))
        return _json({"reports": reports, "runs": asdict(sheet)})
    if path == "sheet" and report in names and (found := _document(pipeline, report, "sheet.json", context)):
        return _json(found)
    if path == "page" and report in names:
        with report_folder(pipeline, report, context) / f"{report}.html" as page:
            if page.files.stat(page.path):
                # Only ever a download: whoever can write to the lake must not run code at Airflow's address.
                saved = f"attachment; filename*=UTF-8''{quote(report)}.html"
                headers = {"Content-Disposition": saved, "Content-Security-Policy": "sandbox allow-downloads"}
                return Answer(
                    page.files.fetch(page.path, context.scratch()).read_bytes(), "text/html", 200, headers
                )
    return NOT_FOUND


def _latest(pipeline: str, report: str, context: RunContext) -> Receipt | None:
    with report_folder(pipeline, report, context) as folder:
        return latest_receipt(folder, context)


def _document(pipeline: str, report: str, name: str, context: RunContext) -> dict[str, Any] | None:
    with report_folder(pipeline, report, context) / name as location:
        return read_replaceable(location, FORMAT, context)


def _rejected(pipeline: str, runs: list[dict[str, Any]], context: RunContext) -> list[Card]:
    ever = {step["name"] for run in runs for step in run["steps"] if step.get("rejected") is not None}
    steps = ever.intersection(latest_steps(runs))
    sets = read_rejects(pipeline, steps, context) if steps else []
    cards = []
    for step, newest in {one.step: one for one in sets}.items():
        try:
            rows, count = newest.rows(context), sum(one.count for one in sets if one.step == step)
        except DamagedFileError as error:
            cards.append(Card("table", f"Rejected by {step}", True, str(error), [], []))
            continue
        batch = next(batch for batch in rows.batches() if len(batch)).slice(0, _REJECTS_SHOWN)
        texts = [[(text or "")[:_LONGEST_CELL] for text in as_texts(c).to_pylist()] for c in batch.columns]
        title = f"Rejected by {step}: " + (f"{len(batch)} of " if len(batch) < count else "") + f"{count:,}"
        columns = [Column(index, name) for index, name in enumerate(rows.names)]
        cards.append(Card("table", title, True, "", columns, list(zip(*texts, strict=True))))
    return cards
