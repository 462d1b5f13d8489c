"""Prints the commands' tables, errors and log."""

import logging
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, TypeVar

import click

from headrace.model.errors import HeadraceError
from headrace.model.log import log

Command = TypeVar("Command", bound=Callable[..., Any])

CLEAR_PROGRESS = "\r\x1b[J"
_WIDEST_CELL = 60
_COLOURS = {"done": "green", "failed": "red", "killed": "red", "blocked": "yellow", "stale": "yellow"}


def say(text: str) -> None:
    """Print to standard error, over any progress line."""
    click.echo((CLEAR_PROGRESS if sys.stderr.isatty() else "") + text, err=True)


def show_error(error: HeadraceError) -> None:
    say(f"{click.style('Error:', fg='red', bold=True)} {error}")


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def with_log(command: Command) -> Command:
    """Show Headrace's log while the command runs, and add --verbose."""

    def start(ctx: click.Context, _: click.Parameter, verbose: bool) -> None:
        handler = _ToTerminal()
        log.addHandler(handler)
        log.setLevel(logging.DEBUG if verbose else logging.INFO)
        log.propagate = False  # A file that imports Airflow gives the root logger a handler too.

        @ctx.call_on_close
        def stop() -> None:
            log.removeHandler(handler)
            log.propagate = True

    help_ = "Show tracebacks and details."
    return click.option("-v", "--verbose", is_flag=True, expose_value=False, callback=start, help=help_)(
        command
    )


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], null: str = "") -> None:
    values = [list(row) for row in rows]
    cells = [[_cell(value, null) for value in row] for row in [header, *values]]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    numeric = [
        any(isinstance(row[index], int | float | Decimal | Count) for row in values)
        for index in range(len(header))
    ]
    for number, row in enumerate(cells):
        padded = []
        for name, text, width, right in zip(header, row, widths, numeric, strict=True):
            gap = " " * (width - _width(text))
            styled = click.style(text, bold=not number, fg=_COLOURS.get(text) if name == "status" else None)
            padded.append(gap + styled if right else styled + gap)
        click.echo("  ".join(padded).rstrip())


class Count(str):
    """Marks a number to be shown right-aligned, with thousands separators."""

    @classmethod
    def of(cls, count: int | None) -> "Count":
        return cls("" if count is None else f"{count:,}")


def _cell(value: object, null: str) -> str:
    # Data must not be able to move the cursor or break the table.
    text = null if value is None else str(value)[: _WIDEST_CELL + 1]
    text = "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..."


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def show_steps(steps: Iterable[dict[str, Any]]) -> None:
    counts = ("read", "inserted", "updated", "deleted")
    show_table(
        ("step", "status", *counts, "seconds", "target"),
        (
            (
                step["name"],
                step["status"],
                *(Count.of(step[name]) for name in counts),
                Count(f"{step['seconds']:.2f}"),
                step["target"],
            )
            for step in steps
        ),
    )
