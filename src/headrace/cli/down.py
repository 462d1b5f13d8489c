"""Implements `headrace down`."""

import click

from headrace.model.errors import needs_extra
from headrace.runtime.airflow_home import AirflowHome
from headrace.runtime.project import project_of


@click.command("down")
@click.option(
    "--reset", is_flag=True, help="Also clear Airflow's runs, logs, connections, variables and password."
)
def command(reset: bool) -> None:
    """Stop this project's Airflow.

    The warehouse, the lake and your files are never touched, with or without --reset.
    """
    with needs_extra("airflow", "The local Airflow"):
        from headrace.airflow.local.server import stop

    was_running = stop(AirflowHome(project_of()), reset)
    click.echo("Airflow has stopped." if was_running else "Airflow was not running.")
    if reset:
        click.echo("Its state is cleared. Your data is as it was.")
