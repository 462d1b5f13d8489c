"""Implements `headrace backfill`."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from datetime import timedelta

import click

from headrace.cli.output import say, show_error, with_log
from headrace.cli.progress import show_progress
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.results import RunResult
from headrace.runtime.project import find_pipelines


@click.command("backfill")
@click.argument("target")
@click.option("--start", metavar="TIME", required=True, help="The first window starts here or later.")
@click.option("--end", metavar="TIME", help="Windows that start here or later are left out. Default: now.")
@click.option("--again", is_flag=True, help="Run the windows that are done too.")
@click.option("--full", is_flag=True, help="Run each window as `run --full` does.")
@click.option("--keep-going", is_flag=True, help="Go on after a window that fails.")
@click.option("--json", "as_json", is_flag=True, help="Print each window's result as one line of JSON.")
@with_log
def command(
    target: str, start: str, end: str | None, again: bool, full: bool, keep_going: bool, as_json: bool
) -> None:
    """Run each window of a period that is not done yet, oldest first.

    TARGET is a pipeline's name or a file. After a stop, the same command goes on where it left off.
    """
    out, status = sys.stdout, 0
    # What a pipeline prints must not end up inside the JSON.
    with redirect_stdout(sys.stderr if as_json else out):
        for pipeline in find_pipelines(target):
            for result in _backfill(pipeline, start, end, again, full, keep_going):
                if as_json:
                    click.echo(json.dumps(result.as_json()), out)
                status = max([status, *(error.exit_status for error in result.errors)])
    sys.exit(status)


def _backfill(
    pipeline: PipelineSpec, start: str, end: str | None, again: bool, full: bool, keep_going: bool
) -> Iterator[RunResult]:
    from headrace.runtime.backfill import Backfill

    backfill = Backfill(pipeline, start, end, again)
    total, due = len(backfill.windows), len(backfill.due)
    click.echo(f"{pipeline.name}: {total:,} window{'s' * (total != 1)}, {due:,} to run")
    endings, started = Counter({"done before": total - due}), time.monotonic()
    for number, result in enumerate(backfill.run(show_progress, full), 1):
        endings[ending := _ending(result)] += 1
        left = timedelta(seconds=round((time.monotonic() - started) / number * (due - number)))
        click.echo(
            f"[{number:>{len(str(due))}}/{due}] {result.values.start:%Y-%m-%d %H:%M}  {ending}{_counts(result)}"
            + (f"  ({left} left)" if left else "")
        )
        yield result
        for error in result.errors:
            show_error(error)
        if result.errors and not keep_going:
            endings["not run"] = due - number
            say("The same command goes on from this window. With --keep-going it does not stop at a failure.")
            break
    click.echo(f"{pipeline.name}: {', '.join(f'{n:,} {ending}' for ending, n in endings.items() if n)}")


def _ending(result: RunResult) -> str:
    if result.errors:
        return "failed"
    return "skipped" if any(step.status == "skipped" for step in result.steps.values()) else "done"


def _counts(result: RunResult) -> str:
    steps = result.steps.values()
    sums = {
        name: sum(getattr(step, name) or 0 for step in steps) for name in ("inserted", "updated", "deleted")
    }
    return "".join(f", {count:,} {name}" for name, count in sums.items() if count)
