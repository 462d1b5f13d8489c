"""Implements `headrace state`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from headrace.cli.output import Count, say, show_table, with_log
from headrace.model.errors import PipelineError, did_you_mean

if TYPE_CHECKING:
    from headrace.model.pipeline_spec import PipelineSpec
    from headrace.runtime.stored_state import PipelineState


@click.command("state")
@click.argument("pipeline", required=False)
@click.option(
    "--reset", metavar="LOAD", help="Make this load's next run treat it as new. Its table is not changed."
)
@click.option("--gc", is_flag=True, help="Remove the stored files that nothing needs. Data is never removed.")
@click.option("--json", "as_json", is_flag=True, help="Print each pipeline as one line of JSON.")
@with_log
def command(pipeline: str | None, reset: str | None, gc: bool, as_json: bool) -> None:
    """List what is stored for each pipeline, reset a load, or collect garbage."""
    from headrace.runtime import stored_state
    from headrace.runtime.context import project_context
    from headrace.runtime.project import find_pipelines

    if bool(reset) + gc + as_json > 1:
        raise click.UsageError("Give only one of --reset, --gc and --json.")
    if reset:
        if not pipeline:
            raise click.UsageError("--reset needs the load's pipeline: headrace state PIPELINE --reset LOAD")
        with redirect_stdout(sys.stderr):
            spec, *others = find_pipelines(pipeline)
        if others:
            raise PipelineError(f"{pipeline} declares several pipelines.", f"Name one, such as {spec.name}.")
        click.echo(stored_state.reset_load(spec, reset))
        return

    every, is_whole = _project_pipelines()
    chosen = [one for one in every if pipeline in (None, one.name)]
    with project_context() as context:
        if pipeline and not chosen:
            known = [one.name for one in every] + [one.pipeline for one in stored_state.describe([], context)]
            if pipeline not in known:
                raise PipelineError(
                    f'There is no pipeline "{pipeline}".', did_you_mean(pipeline, known, "pipelines")
                )
        if gc:
            removed = stored_state.collect_garbage(chosen, context, pipeline)
            size = _size(sum(info.size for info in removed))
            click.echo(f"Removed {len(removed):,} file{'s' * (len(removed) != 1)} ({size}).")
            return
        states = stored_state.describe(chosen, context, pipeline)
    for state in states:
        if as_json:
            click.echo(json.dumps(asdict(state) | {"exists": state.exists or (False if is_whole else None)}))
        else:
            _show(state, "no longer in the project" if is_whole else "not in any file that could be read")
    if not states and not as_json:
        click.echo("Nothing is stored yet.")


def _project_pipelines() -> tuple[list["PipelineSpec"], bool]:
    """Return the project's valid pipelines, and whether those are all. A broken file must not hide the others."""
    from headrace.model.graph import Graph
    from headrace.runtime.project import load_file, pipeline_files, project_of

    found, is_whole = [], True
    for path in pipeline_files(project_of()):
        try:
            with redirect_stdout(sys.stderr):
                found += [Graph(pipeline).pipeline for pipeline in load_file(path)]
        except PipelineError as error:
            say(f"{path.name} is left out: {error.problem}")
            is_whole = False
    return found, is_whole


def _show(state: "PipelineState", if_missing: str) -> None:
    click.echo(click.style(state.pipeline, bold=True) + ("" if state.exists else f" ({if_missing})"))
    if state.steps:
        show_table(
            ("step", "target", "revision", "read at", "position"),
            (
                (
                    *(step.name, step.target, step.revision, step.read_at),
                    ", ".join(f"{name}: {value}" for name, value in step.position.items()),
                )
                for step in state.steps
            ),
        )
        click.echo("".join(f"{step.name}: {step.error}\n" for step in state.steps if step.error))
    if state.stored:
        show_table(
            ("stored", "files", "size"),
            (
                (area, Count.of(one["files"]), Count(_size(one["bytes"])))
                for area, one in state.stored.items()
            ),
        )
        click.echo()


def _size(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:,.1f} GB"
