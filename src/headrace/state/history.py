"""Records and reads the run history, which has one small document for each run, or each Airflow task."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from itertools import chain, groupby
from typing import Any

from headrace.filesystems.documents import read_replaceable, write_document
from headrace.filesystems.locate import Location, lake, locate
from headrace.model.context import STATE_FOLDER, Context
from headrace.model.digest import digest
from headrace.model.errors import HeadraceError, PipelineError
from headrace.model.log import log
from headrace.model.results import RunResult
from headrace.model.secrets import MASK
from headrace.state import garbage
from headrace.state.layout import AREAS

FORMAT = 1
_COLLECT_ONE_RUN_IN = 50
_MASKED = "values_masked"
"""Names both a document's key and a folder's marker file. Headrace 0.1 stored errors whole, and wrote neither."""
_OLD_PLACE = r'(\w+ "[\w.-]+"|[\w./-]+)( (line|row) \d+)?(, column "\w+")?(?=: )'
_OLD_CHECK_LINE = (
    r'^check "\w+": [\d,]+ of [\d,]+ rows of "\w+" fail.*|^  \S.*: [\d,]+ rows?$'
    r'|^    (?:row|[^"=\n]+? line) \d+(?=[:,])'
)


@contextmanager
def history_folder(context: Context) -> Iterator[Location]:
    """Open the folder of all pipelines' history. It is in the lake where workers share nothing else."""
    embedded = context.embedded
    with (
        locate(f"{STATE_FOLDER}/history", None, context)
        if embedded
        else lake(context) / AREAS["history"] as at
    ):
        yield at


def record_run(result: RunResult, context: Context, part: str = "run", running: bool = False) -> None:
    """Store the result of a run, or of the task named `part`, without the row values in its errors."""
    run = digest(result.values.id)[:12]
    name = f"{result.values.now.astimezone(UTC):%Y%m%dT%H%M%S%f}-{run}.{part}.json"
    document: dict[str, Any] = result.as_json() | {_MASKED: True}
    for stored, step in zip(document["steps"], result.steps.values(), strict=True):
        stored["error"] = step.error and step.error.without_values()
    if running:
        document |= {"status": "running", "host": socket.gethostname(), "pid": os.getpid()}
    try:
        with history_folder(context) as history:
            write_document(history / result.pipeline / name, FORMAT, document, context)
            if not running and int(run, 16) % _COLLECT_ONE_RUN_IN == 0:
                garbage.collect(history / result.pipeline, garbage.live_history, context)
            if not running:
                # A task does not wait for the other pipelines' documents in a bucket.
                _mask_old_documents(history if history.files.is_local else history / result.pipeline, context)
    except HeadraceError as error:  # The loads have their own record, and a run that worked has worked.
        log.warning("The run is missing from the history: %s", error.problem)


def recent_runs(context: Context, pipeline: str | None, limit: int) -> list[dict[str, Any]]:
    """Return the newest runs first, each in the form of `headrace run --json`."""
    with history_folder(context) as history:
        runs = _runs(history / pipeline if pipeline else history)[:limit]
        documents = [
            [read_replaceable(Location(history.files, path), FORMAT, context) for path in run] for run in runs
        ]
    return [_merged(found) for parts in documents if (found := [masked(part) for part in parts if part])]


def unfinished_runs(context: Context) -> set[str]:
    """Return the ids of the pipeline's runs since the last that succeeded, without this one."""
    found: set[str] = set()
    with history_folder(context) as history:
        for paths in _runs(history / context.pipeline_name):
            parts = [
                part
                for path in paths
                if (part := read_replaceable(Location(history.files, path), FORMAT, context))
            ]
            if parts and (run := _merged(parts))["run_id"] != context.values.id:
                if run["status"] in ("done", "unchanged"):
                    break
                found.add(run["run_id"])
    return found


def _mask_old_documents(folder: Location, context: Context) -> None:
    """Rewrite, once, the documents in which 0.1 stored row values or passwords."""
    marker = folder / _MASKED
    if folder.files.stat(marker.path):
        return
    for path in chain.from_iterable(_runs(folder)):
        location = Location(folder.files, path)
        with suppress(KeyError, TypeError, PipelineError):  # A damaged or a newer document.
            if (document := read_replaceable(location, FORMAT, context)) and masked(document) != document:
                write_document(location, FORMAT, masked(document), context)
    write_document(marker, FORMAT, {}, context)


def masked(document: dict[str, Any]) -> dict[str, Any]:
    """Cut the errors in a document of 0.1, whose values are not marked, down to places, rules and counts."""
    if _MASKED in document or not any(step["error"] for step in document["steps"]):
        return document
    steps = [dict(step) for step in document["steps"]]
    for step in steps:
        if not step["error"]:
            continue
        if step["kind"] == "check" and (lines := re.findall(_OLD_CHECK_LINE, step["error"], re.M)):
            step["error"] = "\n".join(lines)
        else:
            place = re.match(_OLD_PLACE, step["error"])
            step["error"] = f"{place[0]}: {MASK}" if place else MASK
        if "=" in (step["target"] or ""):  # The name of a JDBC connection held its password.
            step["target"] = MASK
    return document | {"steps": steps, _MASKED: True}


def _runs(folder: Location) -> list[list[str]]:
    """Return the paths of each run's documents, newest run first."""

    def run_of(path: str) -> tuple[str, str]:
        parent, _, name = path.rpartition("/")
        return name.partition(".")[0], parent

    paths = sorted(
        (info.path for info in folder.files.walk(folder.path) if info.path.endswith(".json")), key=run_of
    )
    return [list(group) for _, group in groupby(reversed(paths), key=run_of)]


def _merged(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """Merge the documents of a run's tasks into one."""
    parts.sort(key=lambda part: part["started"])
    statuses = {"killed" if _was_killed(part) else part["status"] for part in parts}
    steps = {step["name"]: step for part in parts for step in part["steps"]}
    return {
        name: value for name, value in parts[0].items() if name not in ("host", "pid", "format", _MASKED)
    } | {
        "status": next(
            name for name in ("failed", "killed", "running", "done", "unchanged") if name in statuses
        ),
        "seconds": round(sum(part["seconds"] for part in parts), 3),
        "steps": list(steps.values()),
    }


def _was_killed(part: dict[str, Any]) -> bool:
    """Say whether a run that is recorded as running on this machine has no process."""
    if part["status"] != "running" or part["host"] != socket.gethostname():
        return False
    try:
        os.kill(part["pid"], 0)
    except OSError:
        return True
    return False
