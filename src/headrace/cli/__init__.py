"""Implements the `headrace` command.

Exit status: 0 done or nothing new, 1 the run failed, 2 the pipeline or call is wrong.
"""

from importlib import import_module
from typing import Any

import click

from headrace.cli.process import OwnProcess
from headrace.model.errors import HeadraceError

# In the order that --help lists them. Each is `command` in its own module, imported only when it is used.
_COMMANDS = (
    "init",
    "demo",
    "run",
    "plan",
    "backfill",
    "validate",
    "query",
    "runs",
    "rejects",
    "state",
    "dashboard",
    "doctor",
    "up",
    "down",
    "airflow",
    "package",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"headrace.cli.{cmd_name}").command if cmd_name in _COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _COMMANDS and not args[0].startswith("-"):
            from headrace.model.errors import did_you_mean

            ctx.fail(f'There is no command "{args[0]}". {did_you_mean(args[0], _COMMANDS, "commands")}')
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        from headrace.cli.output import show_error

        try:
            return super().invoke(ctx)
        except HeadraceError as error:
            show_error(error)
            ctx.exit(error.exit_status)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="headrace")
def headrace() -> None:
    """Run ETL pipelines here, exactly as Airflow runs them. New here? Try: headrace demo

    \b
    Exit status: 0 done or nothing new, 1 the run failed, 2 the pipeline or the call is wrong.
    """


def main() -> None:
    with OwnProcess() as process:
        headrace(obj=process)
