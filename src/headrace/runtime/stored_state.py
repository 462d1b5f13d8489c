"""Lists what is stored for a project's pipelines, resets a load, and collects garbage everywhere."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

from headrace.filesystems.base import FileInfo
from headrace.filesystems.locate import Location, lake
from headrace.model.context import Context
from headrace.model.errors import HeadraceError, PipelineError, did_you_mean, listed
from headrace.model.export_step import ExportStep
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.log import log
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.step import Step
from headrace.runtime.context import RunContext
from headrace.sinks.export import open_export
from headrace.sinks.report import latest_receipt, report_folder
from headrace.sinks.table.load import Load
from headrace.sinks.table.target import TargetState
from headrace.sinks.table.window_order import stored_windows
from headrace.sources.mirror import has_cursor
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.versions import needed_files
from headrace.state import garbage
from headrace.state.history import history_folder
from headrace.state.layout import AREAS, folder_of
from headrace.state.receipts import Receipt
from headrace.state.renames import follow_renames
from headrace.state.stored_rows import StoredRows
from headrace.stores.registry import open_store

_MARKS: dict[str, garbage.Mark] = {
    "file cache": garbage.live_cache_files,
    "rejects": garbage.live_rejects,
    "task outputs": garbage.live_task_outputs,
    "history": garbage.live_history,
}


@dataclass
class StepState:
    """Describes a sink's receipt, or a source's mirror."""

    name: str
    kind: str
    target: str = ""
    revision: int | None = None
    read_at: str | None = None
    position: dict[str, int | str] = field(default_factory=dict)
    error: str | None = None
    """Why its state could not be read."""


@dataclass
class PipelineState:
    pipeline: str
    exists: bool
    steps: list[StepState] = field(default_factory=list)
    stored: dict[str, dict[str, int]] = field(default_factory=dict)
    """By area: its "files" and "bytes"."""


# Listing


def describe(
    pipelines: Sequence[PipelineSpec], context: Context, only: str | None = None
) -> list[PipelineState]:
    """Return the state of these pipelines, and of others that have left files. `only` is the one name to list."""
    states = {one.name: PipelineState(one.name, True, _steps(one)) for one in pipelines}
    for area, folder in _areas(context):
        below = folder / only if only else folder
        for info in below.files.walk(below.path):
            name, inside, _ = info.path.removeprefix(f"{folder.path}/").partition("/")
            if inside:
                stored = states.setdefault(name, PipelineState(name, False)).stored
                sizes = stored.setdefault(area, {"files": 0, "bytes": 0})
                sizes["files"] += 1
                sizes["bytes"] += info.size
    return [states[name] for name in sorted(states)]


def _areas(context: Context) -> Iterator[tuple[str, Location]]:
    with lake(context) as root, history_folder(context) as history:
        for area, path in AREAS.items():
            yield area, history if area == "history" else root / path


def _steps(pipeline: PipelineSpec) -> list[StepState]:
    graph, states = Graph(pipeline), []
    with RunContext(pipeline, dry=True) as context:
        follow_renames(graph, context)
        for step in graph.order:
            if step.kind in ("load", "export", "report") or (
                has_cursor(step) and getattr(step, "mirror", True)
            ):
                states.append(state := StepState(step.name, step.kind))
                try:
                    _read_into(state, step, graph, context)
                except HeadraceError as error:
                    state.error = error.problem
    return states


def _read_into(state: StepState, step: Step, graph: Graph, context: Context) -> None:
    receipt: Receipt | None = None
    if isinstance(step, LoadStep):
        with _target(step, graph, context) as target:
            state.target, receipt = f"{target.store.connection.name}:{target.name}", target.last
        if target.last and target.last.files:
            state.position["files loaded"] = len(target.last.files)
    elif isinstance(step, ExportStep):
        with open_export(step, graph.follows_window(step), context) as export:
            state.target, receipt = export.location.url, export.receipt
    elif step.kind == "report":
        with report_folder(step.pipeline, step.name, context) as folder:
            state.target, receipt = folder.url, latest_receipt(folder, context)
    else:
        with closing(MirrorFolder(step, context)) as mirror:
            state.target, manifest = mirror.location.url, mirror.latest()
        if manifest:
            state.position["rows"] = sum(part.rows for part in manifest.parts)
            if manifest.deleted:
                state.position["deleted rows kept"] = sum(part.rows for part in manifest.deleted)
            if manifest.since is not None:
                state.position["cursor"] = manifest.since
    if receipt:
        state.revision, state.read_at = receipt.revision, _time(receipt.read_at)
        if receipt.reached:
            state.position["windows up to"] = _time(receipt.reached)


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


@contextmanager
def _target(step: LoadStep, graph: Graph, context: Context) -> Iterator[TargetState]:
    with open_store(step.conn, context) as store:
        yield TargetState(store, Load(step, graph, context))


# Resetting


def reset_load(pipeline: PipelineSpec, name: str) -> str:
    """Void a load's receipts, and return sentences that say what happens to its table."""
    loads = {step.name: step for step in pipeline.steps.values() if isinstance(step, LoadStep)}
    if name not in loads:
        raise PipelineError(f'"{pipeline.name}" has no load "{name}".', did_you_mean(name, loads, "loads"))
    step, graph = loads[name], Graph(pipeline)
    with RunContext(pipeline) as context:
        with _target(step, graph, context) as target:
            if not target.last:
                return f"{step.label} has no receipt, so it is new already."
        with (
            open_store(step.conn, context, write=True) as store,
            store.lock({target.name: target.ledger.name}),
        ):
            target = TargetState(store, target.load)
            record = target.record
            # With other receipts left in the ledger, an append would trust it, and add its rows again.
            if others := [one for one in record.loads if one not in target.names]:
                raise step.refuse(
                    f"{target.name} also holds the rows of {listed(others)}, so it cannot be reset alone.",
                    "Run with --full to load it again. To start all of the table's loads afresh, empty the table.",
                )
            voided = replace(
                record,
                revision=record.revision + 1,
                generation=record.generation + 1,
                loads=[],
                rows=None,
                newest_rows={},
            )
            with store.transaction():
                store.write_ledger(target.ledger.name, target.ledger.rows_for(voided))
    return f"Reset {step.label}. {target.name} keeps its rows. {_next_run(target.load)}"


def _next_run(load: Load) -> str:
    step = load.step
    if step.removes_rows:
        return "The next run stops rather than replace them, unless it has --takeover or the table is empty."
    if step.key:
        return "The next run loads all of its rows again, by key."
    if load.by_window and not load.graph.pipeline.schedule:
        return "The next run adds its rows, as each run does."
    return "The next run compares its rows with the table's, and adds those that it lacks or stops."


# Collecting garbage


def collect_garbage(
    pipelines: Sequence[PipelineSpec], context: Context, only: str | None = None
) -> list[FileInfo]:
    """Remove what nothing needs, of all pipelines or of the name `only`, and return the removed files."""
    removed = []
    for area, folder in _areas(context):
        if area in _MARKS:
            removed += garbage.collect(folder / only if only else folder, _MARKS[area], context)
    for pipeline in pipelines:
        graph = Graph(pipeline)
        with RunContext(pipeline, dry=True) as own, lake(own) as root:
            for step in graph.order:
                try:
                    if isinstance(step, LoadStep):
                        removed += _collect_window_keys(step, graph, root, own)
                    elif step.kind in ("table", "api"):
                        mirror = root / folder_of("mirrors", pipeline.name) / step.name
                        removed += garbage.collect(mirror, partial(needed_files, step), own)
                except HeadraceError as error:
                    log.warning("The files of %s in %s stay: %s", step.label, pipeline.name, error.problem)
    return removed


def _collect_window_keys(step: LoadStep, graph: Graph, root: Location, context: Context) -> list[FileInfo]:
    """Remove the keys in a load's folder that no window's receipt names, such as those of a failed commit."""
    with _target(step, graph, context) as target:
        if not (target.last and target.last.keys_folder):
            return []
        folder = root / target.last.keys_folder
        receipts = target.window_receipts(stored_windows(folder))
    names = {name for one in receipts.values() for keys in one.keys for name in StoredRows(*keys).files}
    return garbage.collect(folder, garbage.only_named(names), context)
