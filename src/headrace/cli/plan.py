"""Implements `headrace plan`."""

import json
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from headrace.cli.output import Count, show_error, show_table, with_log
from headrace.cli.progress import show_progress
from headrace.model.errors import listed
from headrace.runtime.project import find_pipelines

if TYPE_CHECKING:
    from headrace.runtime.plan import Plan

_VERBS = {"inserted": "insert", "updated": "update", "deleted": "delete"}
_ENDINGS = {"done": "would write", "unchanged": "nothing new", "failed": "would fail"}


@click.command("plan")
@click.argument("target")
@click.option("--full", is_flag=True, help="Plan a run with --full.")
@click.option("--start", metavar="TIME", help="Start of the window, as for run.")
@click.option("--end", metavar="TIME", help="End of the window, not included.")
@click.option("--takeover", is_flag=True, help="Plan a run with --takeover.")
@click.option(
    "--samples",
    default=5,
    show_default=True,
    type=click.IntRange(0, 10_000),
    help="Rows to show of each kind.",
)
@click.option("--json", "as_json", is_flag=True, help="Print each plan as one line of JSON.")
@with_log
def command(
    target: str, full: bool, start: str | None, end: str | None, takeover: bool, samples: int, as_json: bool
) -> None:
    """Show what a run would change, and change nothing.

    TARGET is a pipeline's name or a file. The exit status is the one that the run would have.
    """
    from headrace.runtime.plan import plan_pipeline

    with redirect_stdout(sys.stderr):  # What a pipeline prints is no part of its plan.
        plans = [
            plan_pipeline(
                pipeline,
                start=start,
                end=end,
                full=full,
                takeover=takeover,
                samples=samples,
                watch=show_progress,
            )
            for pipeline in find_pipelines(target)
        ]
    for plan in plans:
        if as_json:
            click.echo(json.dumps(plan.as_json()))
        else:
            _show(plan)
        for error in plan.errors:
            show_error(error)
    sys.exit(max((error.exit_status for plan in plans for error in plan.errors), default=0))


def _show(plan: "Plan") -> None:
    steps = plan.as_json()["steps"]
    for step in steps:
        _show_schema(step)
        _show_samples(step)
        for kind, urls in (step["files"] or {}).items():
            if urls:
                click.echo(f"{step['name']}: files to be {kind}: {listed(urls)}\n")
    show_table(
        ("step", "status", "read", *_VERBS.values(), "target"),
        (
            (
                step["name"],
                _status(step),
                *(Count.of(step[count]) for count in ("read", *_VERBS)),
                step["target"],
            )
            for step in steps
        ),
    )
    for name, reason in plan.unplanned.items():
        click.echo(f"{name} is not planned: {reason}.")
    partial = plan.unplanned and plan.status == "unchanged"
    click.echo(
        f"{plan.pipeline}: {_ENDINGS[plan.status]}{' in the planned steps' if partial else ''}. "
        "Nothing was changed."
    )


def _status(step: Mapping[str, Any]) -> str:
    if step["unplanned"]:
        return "not planned"
    writes = step["status"] == "failed" or (step["status"] == "done" and step["target"])
    return _ENDINGS[step["status"]] if writes else str(step["status"])


def _show_schema(step: Mapping[str, Any]) -> None:
    if changes := step["schema"]:
        click.echo(f"{step['target']}: {'new table' if changes[0]['change'] == 'create' else 'new schema'}")
        show_table(("change", "column", "from", "to"), (list(change.values()) for change in changes))
        click.echo()


def _show_samples(step: Mapping[str, Any]) -> None:
    for kind, verb in _VERBS.items():
        if not (samples := step["samples"][kind]):
            continue
        count = step[kind]
        some = f", such as these {len(samples)}" if len(samples) < count else ""
        click.echo(f"{step['target']}: {verb} {count:,} row{'' if count == 1 else 's'}{some}")
        if kind == "updated":
            header = [*samples[0]["key"], "column", "old", "new"]
            rows = [
                [*sample["key"].values(), name, old, sample["new"][name]]
                for sample in samples
                for name, old in sample["old"].items()
            ]
        else:
            header, rows = list(samples[0]), [list(sample.values()) for sample in samples]
        show_table(header, rows, null="NULL")
        click.echo()
