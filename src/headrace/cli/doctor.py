"""Implements `headrace doctor`."""

import sys

import click

from headrace.cli.output import show_error, with_log
from headrace.model.connection import is_plain_name
from headrace.model.context import Context
from headrace.model.errors import HeadraceError
from headrace.runtime.project import find_pipelines, load_file, pipeline_files, project_of


@click.command("doctor")
@click.argument("target", required=False)
@with_log
def command(target: str | None) -> None:
    """Try each connection that the project uses, and say what is wrong.

    With TARGET, only those of that pipeline or file. Nothing is written.
    """
    from headrace.runtime.context import project_context

    pipelines = (
        find_pipelines(target)
        if target
        else [one for path in pipeline_files(project_of()) for one in load_file(path)]
    )
    used = [conn for pipeline in pipelines for step in pipeline.steps.values() for conn in step.connections()]
    failed = False
    with project_context() as context:
        for conn in dict.fromkeys([*used, "lake"]):
            name = conn if is_plain_name(conn) else "A connection"  # It may hold a password.
            try:
                name = context.connection(conn).name
                about = _try(conn, context)
                click.echo(f"{name}: {click.style('ok', fg='green')}, {about}")
            except HeadraceError as error:
                click.echo(f"{name}: {click.style('failed', fg='red')}")
                show_error(error)
                failed = True
    sys.exit(1 if failed else 0)


def _try(conn: str, context: Context) -> str:
    from headrace.filesystems.probe import probe
    from headrace.stores.registry import open_store

    if answer := probe(context.connection(conn), context):
        return answer
    with open_store(conn, context) as store:
        return store.about()
