"""Build the dashboard's report of a pipeline's recent runs, freshness, checks and rejected rows."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from headrace.reports import charts
from headrace.reports.content import MISSING, Card, Column, ReportContent, format_value

Run = Mapping[str, Any]
_WRITTEN = ("inserted", "updated", "deleted")


def health_report(pipeline: str, runs: Sequence[Run], rejected: Sequence[Card]) -> ReportContent:
    """Build the report from `runs`, which are newest first, in the form of `headrace run --json`."""
    good = [run for run in runs if run["status"] in ("done", "unchanged")]
    changed = [run for run in runs if any(s["status"] == "done" and s["target"] for s in run["steps"])]
    cards = [
        Card("number", "Last run", text=runs[0]["status"] if runs else MISSING, statuses=True),
        Card("number", "Last success", text=_age(good)),
        Card("number", "Last new data", text=_age(changed)),
        Card("number", "Runs that succeeded", text=f"{len(good)} of {len(runs)}"),
        *_errors(runs),
        _row_counts(runs),
        _freshness(runs),
        *_checks(runs),
        *rejected,
        _history(runs),
    ]
    return ReportContent(pipeline, [], cards, "Recent runs. Times are in UTC.")


def latest_steps(runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """Return the pipeline's current steps: those of its last whole run, and of any run since."""
    steps: dict[str, dict[str, Any]] = {}
    for number, run in enumerate(runs):
        steps |= {step["name"]: step for step in run["steps"] if step["name"] not in steps}
        # Under Airflow the newest run can look whole while some of its tasks are still to come.
        if number and run["status"] in ("done", "unchanged"):
            break
    return steps


def _table(title: str, labels: str, rows: list[list[Any]], wide: bool = False) -> Card:
    """Return a table card. `labels` are separated by |, and one that starts with # heads numbers."""
    columns = [Column(n, label.lstrip("#"), label[0] == "#") for n, label in enumerate(labels.split("|"))]
    return Card("table", title, wide, "None yet.", columns, rows, statuses=True)


def _errors(runs: Sequence[Run]) -> list[Card]:
    rows = [[step["name"], step["error"]] for run in runs[:1] for step in run["steps"] if step["error"]]
    return [_table("Why the last run failed", "Step|Error", rows, wide=True)] if rows else []


def _row_counts(runs: Sequence[Run]) -> Card:
    records = [
        {"name": _time(run), "x": run["started"], "series": step["name"], "value": step["read"]}
        | {"text": format_value(step["read"])}
        for run in reversed(runs)
        for step in run["steps"]
        if step["target"] and step["read"] is not None and step["kind"] != "report"
    ]
    columns = [Column("name", "Run"), Column("series", "Step"), Column("text", "Rows", True)]
    spec = charts.spec("line", "time", columns, list(dict.fromkeys(r["series"] for r in records)), None)
    spec["encoding"]["y"]["scale"] = {"zero": True}
    spec["encoding"]["y"]["axis"] |= {"tickMinStep": 1, "format": ",d"}
    spec["encoding"]["x"]["axis"] |= {"format": "%b %d %H:%M", "tickCount": 3}
    spec["encoding"].get("color", {"legend": {}})["legend"] |= {"columns": 2, "labelLimit": 220}
    return Card("chart", "Rows in each output", False, "None yet.", columns, records, spec)


def _freshness(runs: Sequence[Run]) -> Card:
    rows = []
    for name, step in latest_steps(runs).items():
        if step["target"] or step["kind"] in ("load", "export", "report"):
            wrote = [r for r in runs if any(s["name"] == name and s["status"] == "done" for s in r["steps"])]
            rows.append([name, step["status"], _age(wrote)])
    return _table("Freshness", "Output|Status|Last written", rows)


def _checks(runs: Sequence[Run]) -> list[Card]:
    rows = [
        [
            name,
            rule,
            "passed" if not count else "failed" if step["error"] else "rejected",
            format_value(count),
        ]
        for name, step in latest_steps(runs).items()
        for rule, count in (step.get("checks") or {}).items()
    ]
    return [_table("Checks", "Check|Rule|Status|#Failures", rows, wide=True)] if rows else []


def _history(runs: Sequence[Run]) -> Card:
    rows = [
        [
            *(_time(run), run["status"], f"{datetime.fromisoformat(run['start']).astimezone(UTC):%F %H:%M}"),
            f"{run['seconds']:.1f}",
            *(format_value(sum(step[count] or 0 for step in run["steps"])) for count in _WRITTEN),
            next((step["error"].splitlines()[0] for step in run["steps"] if step["error"]), ""),
        ]
        for run in runs
    ]
    return _table("History", "Started|Status|Window|#Seconds|#Inserted|#Updated|#Deleted|Error", rows, True)


def _time(run: Run) -> str:
    return f"{datetime.fromisoformat(run['started']).astimezone(UTC):%F %T}"


def _age(runs: Sequence[Run]) -> str:
    if not runs:
        return "Not lately"
    seconds = (datetime.now(UTC) - datetime.fromisoformat(runs[0]["started"])).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if (count := int(seconds // length)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "Just now"
