"""Implements `headrace up`."""

import os
import signal
import sys

import click

from headrace.cli.output import with_log
from headrace.runtime.airflow_home import AirflowHome
from headrace.runtime.project import project_of


@click.command("up")
@click.option("--port", type=click.IntRange(1, 65535), help="Default: the last one used, or 8080.")
@click.option("-d", "--detach", is_flag=True, help="Return once it is ready, and leave it running.")
@with_log
def command(port: int | None, detach: bool) -> None:
    """Start Airflow for this project, on this machine.

    It needs no Docker, and listens on 127.0.0.1 only. Ctrl-C or `headrace down` stops it.
    """
    from headrace.airflow.local.configuration import USER, airflow_version, password

    version, home = airflow_version(), AirflowHome(project_of())
    from headrace.airflow.local.server import serve

    release = _fork() if detach else None

    def ready(address: str) -> None:
        click.echo(
            f"Airflow {version} is running.\n  Address:  {address}\n  User:     {USER}\n"
            f"  Password: {password(home)}\nStop it with {'' if detach else 'Ctrl-C or '}`headrace down`."
        )
        if release is not None:
            _leave_terminal(home)
            os.write(release, b"!")

    serve(home, port, ready)


def _fork() -> int:
    """Fork, and return in the child only, with the pipe that lets the parent exit.

    Until then they share the terminal.
    """
    waiting, release = os.pipe()
    child = os.fork()
    if not child:
        os.setsid()
        return release
    os.close(release)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os.kill(child, signal.SIGTERM))
    sys.exit(0 if os.read(waiting, 1) else max(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 1))


def _leave_terminal(home: AirflowHome) -> None:
    with open(os.devnull, "rb") as nothing, (home.path / "logs" / "headrace.log").open("ab") as output:  # noqa: PTH123
        for file, descriptor in ((nothing, 0), (output, 1), (output, 2)):
            os.dup2(file.fileno(), descriptor)
