"""Implements `headrace run`."""

import json
import sys
from contextlib import redirect_stdout

import click

from headrace.cli.output import show_error, show_steps, with_log
from headrace.cli.process import OwnProcess
from headrace.cli.progress import show_progress
from headrace.model.results import RunResult
from headrace.runtime.project import find_pipelines

_ENDINGS = {"done": "done", "unchanged": "nothing new", "failed": "failed"}


@click.command("run")
@click.argument("target")
@click.option("--full", is_flag=True, help="Read every source again, and compare with the real targets.")
@click.option(
    "--start", metavar="TIME", help="Start of the window, such as 2025-03-31, in the pipeline's zone."
)
@click.option(
    "--end", metavar="TIME", help="End of the window, not included. Default: the schedule's next tick."
)
@click.option("--takeover", is_flag=True, help="For this run, let every load accept its table as it is.")
@click.option("--json", "as_json", is_flag=True, help="Print each result as one line of JSON.")
@with_log
def command(
    target: str, full: bool, start: str | None, end: str | None, takeover: bool, as_json: bool
) -> None:
    """Run a pipeline, here and now.

    TARGET is a pipeline's name, or a file, whose pipelines all run. Running again is always safe.
    """
    status = 0
    # What a pipeline prints must not end up inside the JSON.
    printed = sys.stderr if as_json else sys.stdout
    with redirect_stdout(printed):
        pipelines = find_pipelines(target)
    if process := click.get_current_context().find_object(OwnProcess):
        process.prepare_for(pipelines)

    from headrace.runtime.launch import run_pipeline

    for pipeline in pipelines:
        with redirect_stdout(printed):
            result = run_pipeline(
                pipeline, start=start, end=end, full=full, takeover=takeover, watch=show_progress
            )
        if as_json:
            click.echo(json.dumps(result.as_json()))
        else:
            show_result(result)
        for error in result.errors:
            show_error(error)
            status = max(status, error.exit_status)
    sys.exit(status)


def show_result(result: RunResult) -> None:
    show_steps(step.as_json() for step in result.steps.values())
    values = result.values
    window = (
        f" (window {values.start:%Y-%m-%d %H:%M} to {values.end:%Y-%m-%d %H:%M})" if values.has_window else ""
    )
    click.echo(f"{result.pipeline}: {_ENDINGS[result.status]} in {result.seconds:.2f} s{window}")
