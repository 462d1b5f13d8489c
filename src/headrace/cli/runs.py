"""Implements `headrace runs`."""

import json
import sys
from contextlib import redirect_stdout
from datetime import datetime

import click

from headrace.cli.output import Count, say, show_steps, show_table
from headrace.model.errors import HeadraceError


@click.command("runs")
@click.argument("pipeline", required=False)
@click.option("--limit", default=20, show_default=True, help="How many runs to show.")
@click.option("--steps", is_flag=True, help="Show each run's steps and errors.")
@click.option(
    "--gaps", is_flag=True, help="Show only the windows that are not done, of all pipelines or one."
)
@click.option("--json", "as_json", is_flag=True, help="Print each run, or each gap, as one line of JSON.")
def command(pipeline: str | None, limit: int, steps: bool, gaps: bool, as_json: bool) -> None:
    """List recent runs, newest first. With a PIPELINE, also its windows that are not done."""
    if gaps:
        if not _show_gaps(pipeline, as_json) and not as_json:
            click.echo("There are no gaps.")
        return
    _show_runs(pipeline, limit, steps, as_json)
    if pipeline and not as_json:
        try:
            _show_gaps(pipeline, as_json=False)
        except (
            HeadraceError
        ) as error:  # The history is most wanted when the pipeline or its target is broken.
            say(f"Gaps are not known: {error.problem}")


def _show_gaps(name: str | None, as_json: bool) -> int:
    from headrace.runtime.coverage import gaps
    from headrace.runtime.project import find_pipelines, load_file, pipeline_files, project_of

    with redirect_stdout(sys.stderr):
        every = (pipeline for path in pipeline_files(project_of()) for pipeline in load_file(path))
        pipelines = find_pipelines(name) if name else list(every)
    count = 0
    for pipeline in pipelines:
        found = [
            {
                "pipeline": pipeline.name,
                "start": start.isoformat(),
                "end": end.isoformat(),
                "windows": windows,
            }
            for start, end, windows in gaps(pipeline)
        ]
        count += len(found)
        if as_json:
            for gap in found:
                click.echo(json.dumps(gap))
        elif found:
            click.echo(f"\n{pipeline.name}: windows that are not done")
            show_table(("start", "end", "windows"), ([*gap.values()][1:] for gap in found))
            period = f"--start {found[0]['start']} --end {found[-1]['end']}"
            click.echo(f"To fill them: headrace backfill {pipeline.name} {period}")
    return count


def _show_runs(pipeline: str | None, limit: int, steps: bool, as_json: bool) -> None:
    from headrace.runtime.context import project_context
    from headrace.state.history import recent_runs

    with project_context() as context:
        runs = recent_runs(context, pipeline, limit)
    if as_json:
        for run in runs:
            click.echo(json.dumps(run))
    elif not runs:
        click.echo(f'"{pipeline}" has no runs yet.' if pipeline else "There are no runs yet.")
    elif steps:
        for run in runs:
            click.echo(f"{run['pipeline']}, {_local(run['started'])}: {run['status']}")
            show_steps(run["steps"])
            click.echo("".join(f"{step['error']}\n" for step in run["steps"] if step["error"]))
    else:
        counts = ("inserted", "updated", "deleted")
        show_table(
            ("started", "pipeline", "window", "status", "seconds", *counts, "error"),
            (
                (
                    _local(run["started"]),
                    run["pipeline"],
                    f"{datetime.fromisoformat(run['start']):%Y-%m-%d %H:%M}",
                    run["status"],
                    Count(f"{run['seconds']:.2f}"),
                    *(Count.of(sum(step[name] or 0 for step in run["steps"])) for name in counts),
                    next((step["error"].splitlines()[0] for step in run["steps"] if step["error"]), None),
                )
                for run in runs
            ),
        )


def _local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
