"""Implements `headrace airflow`."""

import os

import click

from headrace.runtime.airflow_home import AirflowHome
from headrace.runtime.project import project_of


@click.command(
    "airflow",
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
    add_help_option=False,
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Run one of Airflow's commands on this project's Airflow."""
    from headrace.airflow.local.configuration import AIRFLOW, airflow_version, environment

    airflow_version()
    from headrace.airflow.local.server import ensure_set_up

    home = AirflowHome(project_of())
    ensure_set_up(home)
    os.execve(AIRFLOW[0], [*AIRFLOW, *arguments], environment(home))
