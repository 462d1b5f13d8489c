"""Runs command steps: another program, with its inputs and outputs as files."""

import math
import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path, PurePath

import pyarrow as pa

from headrace.model.command_step import CommandStep
from headrace.model.context import Context
from headrace.model.errors import PipelineError, StepError, sensitive
from headrace.model.log import log
from headrace.rows.rows import Rows

_TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".txt"}
_POLL_SECONDS = 0.1
_LINES_IN_ERROR = 5
_LONGEST_LINE = 1 << 16

Files = Mapping[str, Mapping[str, Path]]
"""Holds the local files of the "inputs" and the "outputs", by name."""
image_runner: ContextVar[Callable[[CommandStep, Files, Context], None] | None] = ContextVar(
    "image_runner", default=None
)
"""Is set where there is a cluster to run a command's `image` on."""


def run_command(step: CommandStep, inputs: Mapping[str, Rows], context: Context) -> dict[str, Rows]:
    """Run the program, and return the rows of each output."""
    paths = {
        side: {name: context.scratch() / Path(file).name for name, file in files.items()}
        for side, files in (("inputs", step.inputs), ("outputs", step.outputs))
    }
    for name, path in paths["inputs"].items():
        from headrace.formats.writing import write_file

        write_file(inputs[name], path, name=path.name, format=None, options={})
    if (run_image := image_runner.get()) and context.render(step.image):
        run_image(step, paths, context)
    else:
        _execute(step, *command_line(step, paths, context), context)
    return {name: _read_output(step, path, context) for name, path in paths["outputs"].items()}


def command_line(
    step: CommandStep, paths: Mapping[str, Mapping[str, PurePath]], context: Context
) -> tuple[list[str], dict[str, str]]:
    """Return the program's arguments and environment.

    The paths are in the environment too, for scripts, which take no templates.
    """
    environment = {
        f"{side[:-1]}_{name}".upper(): str(path) for side in paths for name, path in paths[side].items()
    }
    environment |= {name: str(value) for name, value in context.render(dict(step.env), **paths).items()}
    return context.render(list(step.argv), **paths), environment


def _execute(step: CommandStep, argv: list[str], environment: dict[str, str], context: Context) -> None:
    try:
        child = subprocess.Popen(
            argv,
            cwd=context.project,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            process_group=0,
        )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PipelineError(
            f'{step.label}: "{argv[0]}" cannot be started: {cause}.', "Install it, or give its full path."
        ) from None
    last_lines: deque[str] = deque(maxlen=_LINES_IN_ERROR)
    relay = threading.Thread(target=_relay, args=(child, step.name, last_lines), daemon=True)
    relay.start()
    try:
        status = _wait(child, step.timeout, context)
    except subprocess.TimeoutExpired:
        raise StepError(
            f"{step.label}: it was ended after {step.timeout:g} seconds.",
            "Raise timeout=, or find what holds it up.",
        ) from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)  # Its children too.
        child.wait()
        relay.join(5)
    if status:
        ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        output = "".join(f"\n  {sensitive(line)}" for line in last_lines)
        raise StepError(f'{step.label}: "{argv[0]}" {ending}.{output}', "Fix the command, and run again.")


def _wait(child: "subprocess.Popen[str]", timeout: float | None, context: Context) -> int:
    """Wait for the program to end. On a worker thread no signal arrives, so it looks out for a cancelled run."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while (left := deadline - time.monotonic()) > _POLL_SECONDS:
        context.progress(0)
        with suppress(subprocess.TimeoutExpired):
            return child.wait(_POLL_SECONDS)
    return child.wait(max(left, 0))


def _relay(child: "subprocess.Popen[str]", name: str, last_lines: deque[str]) -> None:
    assert child.stdout
    with child.stdout as output:
        while line := output.readline(_LONGEST_LINE):
            last_lines.append(line.rstrip())
            log.info("%s: %s", name, last_lines[-1])


def _read_output(step: CommandStep, path: Path, context: Context) -> Rows:
    if not path.is_file():
        raise StepError(
            f"{step.label}: it did not write its output {path.name}.",
            "Give the program the path with {{ outputs.<name> }}, or read it from $OUTPUT_<NAME>.",
        )
    if _TABLE_SUFFIXES.isdisjoint(suffix.lower() for suffix in path.suffixes):
        # Any other file, such as a picture, is one row.
        return Rows.of(pa.table({"name": [path.name], "content": [path.read_bytes()]}))

    from headrace.formats.reading import SourceFile, read_files

    format_ = "lines" if path.suffix == ".txt" else None
    return read_files(
        [SourceFile(path.name, path)], format=format_, columns=None, options={}, context=context
    ).rows
