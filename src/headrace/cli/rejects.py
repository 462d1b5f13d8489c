"""Implements `headrace rejects`."""

import sys
from contextlib import redirect_stdout

import click

from headrace.cli.output import Count, show_table, with_log
from headrace.cli.query import show_rows
from headrace.model.errors import PipelineError, did_you_mean
from headrace.model.format_options import format_of


@click.command("rejects")
@click.argument("pipeline")
@click.option("--step", help="Only what this check or source set aside.")
@click.option("--all", "earlier", is_flag=True, help="Also rows that were rejected before, and are not now.")
@click.option("--format", "format_", type=click.Choice(["table", "csv", "json", "jsonl"]), default="table")
@click.option("-o", "--output", metavar="FILE", help="Write them to a .csv, .xlsx, .parquet or .jsonl file.")
@click.option("--limit", default=20, show_default=True, help="How many rows a table shows.")
@with_log
def command(
    pipeline: str, step: str | None, earlier: bool, format_: str, output: str | None, limit: int
) -> None:
    """Show or export the rows that a pipeline has set aside.

    Fix the data or the rule, and the next run loads them.
    """
    from headrace.checks.rejects import read_rejects
    from headrace.checks.rejects_table import rejects_table
    from headrace.model.graph import Graph
    from headrace.runtime.context import RunContext
    from headrace.runtime.project import find_pipelines
    from headrace.state.renames import follow_renames

    with redirect_stdout(sys.stderr):
        spec, *others = find_pipelines(pipeline)
    if others:
        raise PipelineError(f"{pipeline} declares several pipelines.", f"Name one, such as {spec.name}.")
    with RunContext(spec, dry=True) as context:
        follow_renames(Graph(spec), context)
        rejecting = [step.name for step in spec.steps.values() if getattr(step, "rejects", False)]
        found = read_rejects(spec.name, rejecting, context, earlier)
        if step:
            known = {*spec.steps, *(one.step for one in found)}
            if step not in known:
                raise PipelineError(f'There is no step "{step}".', did_you_mean(step, sorted(known), "steps"))
            checks = [name for name, check in spec.steps.items() if getattr(check, "step", None) == step]
            found = [one for one in found if one.step in (step, *checks)]
        if output:
            from pathlib import Path

            from headrace.filesystems.locate import locate
            from headrace.formats.writing import write_file

            rows, local = rejects_table(found, context), context.scratch() / "rejects"
            options = {"escape_formulas": True} if format_of(output, None) == "csv" else {}
            write_file(rows, local, name=output, format=None, options=options)
            with locate(output if "://" in output else str(Path(output).absolute()), None, context) as to:
                to.files.put(local, to.path)
                click.echo(f"Wrote {rows.count:,} row{'s' * (rows.count != 1)} to {to.url}.")
        elif format_ != "table":
            options = {"escape_formulas": True} if format_ == "csv" else {}
            show_rows(rejects_table(found, context), context, format_, limit, options)
        elif not found:
            click.echo(f'"{spec.name}" has no rejected rows.')
        else:
            show_table(
                ("step", "rule", "rows", "since", "window", "run"),
                (
                    (one.step, rule, Count.of(count), f"{one.at.astimezone():%F %T}", one.window, one.run_id)
                    for one in found
                    for rule, count in one.counts.items()
                    if count
                ),
            )
            for name in dict.fromkeys(one.step for one in found):
                click.echo(f"\n{name}")
                rows = rejects_table([one for one in found if one.step == name], context)
                show_rows(rows.select(rows.names[3:]), context, "table", limit)
