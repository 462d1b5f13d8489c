"""Shows that long work is going on."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from headrace.cli.output import CLEAR_PROGRESS

if TYPE_CHECKING:
    from headrace.model.step import Step
    from headrace.nodes import Node
    from headrace.runtime.scheduler import Scheduler

_SECONDS_ON_A_TERMINAL, _SECONDS_IN_A_LOG = 0.5, 10


@contextmanager
def show_progress(scheduler: "Scheduler") -> Iterator[None]:
    """Show a line for each step that is at work, with its rows and seconds so far."""
    on_terminal, ended = sys.stderr.isatty(), threading.Event()

    def tick() -> None:
        while not ended.wait(_SECONDS_ON_A_TERMINAL if on_terminal else _SECONDS_IN_A_LOG):
            lines = [_line(node, time.perf_counter() - since) for node, since in scheduler.running().items()]
            if on_terminal:
                # The cursor goes back to the first line, where the log's next message clears them.
                width = shutil.get_terminal_size().columns - 1
                up = f"\x1b[{len(lines) - 1}A" * (len(lines) > 1)
                click.echo(
                    CLEAR_PROGRESS + "\n".join(line[:width] for line in lines) + up + "\r", err=True, nl=False
                )
            elif lines:
                click.echo("\n".join(lines), err=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        ended.set()
        ticker.join()
        if on_terminal:
            click.echo(CLEAR_PROGRESS, err=True, nl=False)


def _line(node: "Node[Step]", seconds: float) -> str:
    rows = f", {node.context.rows_seen:,} rows" if node.context.rows_seen else ""
    return f"{node.active.label}{rows} ({seconds:.0f} s)"
