"""Works out which of a pipeline's windows are done, from the records that every run leaves, Airflow's too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from headrace.model.command_step import CommandStep
from headrace.model.export_step import ExportStep
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.python_step import RUN_PARAMETER, PythonStep
from headrace.model.schedule import Window, zone
from headrace.model.step import Step
from headrace.runtime.context import RunContext
from headrace.sinks.export import open_export
from headrace.sinks.table.load import Load
from headrace.sinks.table.target import TargetState
from headrace.state.garbage import KEPT_RUNS
from headrace.state.history import recent_runs
from headrace.state.renames import follow_renames
from headrace.stores.registry import open_store

GAP_WINDOWS = 1000
"""Says how far back gaps are looked for."""


class Coverage(NamedTuple):
    steps: list[Step]
    """Holds the steps whose effect depends on the window."""
    done: set[Window]


class Gap(NamedTuple):
    start: datetime
    end: datetime
    windows: int


def coverage(graph: Graph, windows: Sequence[Window]) -> Coverage:
    """Find the windows that are done. A window is done when every step that depends on it is."""
    with RunContext(graph.pipeline, dry=True) as context:
        follow_renames(graph, context)
        recorded: dict[Step, set[Window]] = {}
        unrecorded = []
        for step in graph.order:
            if not _has_effect(step, graph) or not (graph.follows_window(step) or _asks_for_run(step, graph)):
                continue
            if isinstance(step, LoadStep):
                done = _loaded(step, graph, windows, context)
            elif isinstance(step, ExportStep) and context.find_connection("lake"):
                done = _exported(step, graph, windows, context)
            else:
                unrecorded.append(step)
                continue
            if done is not None:
                recorded[step] = done
        done = set(windows).intersection(*recorded.values())
        if unrecorded:
            ran = _succeeded(graph.pipeline, context)
            names = {step.name for step in unrecorded}
            # The history is short, and may be another machine's: where it is silent, the records decide.
            done = {window for window in done if (names <= ran[window] if window in ran else recorded)}
    return Coverage([*recorded, *unrecorded], done)


def gaps(pipeline: PipelineSpec) -> list[Gap]:
    """Return the runs of ended windows that are not done, since the pipeline's start or else its first done window."""
    if not pipeline.schedule:
        return []
    windows = [pipeline.schedule.last_window(datetime.now(UTC))]
    while len(windows) < GAP_WINDOWS and not (pipeline.start and windows[-1].start < pipeline.start):
        end = windows[-1].start
        windows.append(pipeline.schedule.last_window(end))
    windows = [window for window in reversed(windows) if not pipeline.start or window.start >= pipeline.start]
    steps, done = coverage(Graph(pipeline), windows)
    first = pipeline.start or min((window.start for window in done), default=None)
    if not steps or not first:
        return []
    found: list[Gap] = []
    for window in windows:
        if window.start >= first and window not in done:
            before = found.pop() if found and found[-1].end == window.start else Gap(*window, 0)
            found.append(Gap(before.start, window.end, before.windows + 1))
    local = zone(pipeline.timezone)
    return [Gap(gap.start.astimezone(local), gap.end.astimezone(local), gap.windows) for gap in found]


def _has_effect(step: Step, graph: Graph) -> bool:
    unread_function = isinstance(step, PythonStep) and not graph.readers(step)
    return not step.has_rows or isinstance(step, CommandStep) or unread_function


def _asks_for_run(step: Step, graph: Graph) -> bool:
    """Say whether a Python step takes `run`. Only running such a step tells whether it looks at the window."""
    return any(
        isinstance(part, PythonStep) and RUN_PARAMETER in part.parameters for part in graph.lineage(step)
    )


def _during(windows: Sequence[Window], context: RunContext) -> Iterator[Window]:
    """Set the context to each window in order, for the names that have templates."""
    local = zone(context.timezone)
    for window in windows:
        start, end = (edge.astimezone(local) for edge in window)
        context.values = replace(context.values, start=start, end=end, has_window=True)
        yield window


def _loaded(
    step: LoadStep, graph: Graph, windows: Sequence[Window], context: RunContext
) -> set[Window] | None:
    """Return the windows that a load has committed, or None if its last run showed that it does not depend on the
    window.
    """
    targets: dict[tuple[str, ...], list[Window]] = {}
    for window in _during(windows, context):
        targets.setdefault(tuple(context.render([step.conn, step.table])), []).append(window)
    done: set[Window] = set()
    for own in targets.values():
        next(_during(own, context))
        load = Load(step, graph, context)
        with open_store(step.conn, context) as store:
            target = TargetState(store, load)
            receipts = target.window_receipts(window.period for window in own)
        last = target.last
        if last and not last.reached and not load.windowed:
            return None
        for window in own:
            end, receipt = window.period[1], receipts.get(window.period)
            # What was read before its window ended may be incomplete.
            if (receipt and receipt.reached >= end) or (step.owns_table and last and end < last.reached):
                done.add(window)
    return done


def _exported(
    step: ExportStep, graph: Graph, windows: Sequence[Window], context: RunContext
) -> set[Window] | None:
    done = set()
    for window in _during(windows, context):
        with open_export(step, True, context) as target:
            if not (receipt := target.receipt):
                continue
            if not receipt.reached and not graph.follows_window(step):
                return None
            # One file for all windows belongs to the newest.
            if receipt.reached >= window.period[1] and target.is_intact():
                done.add(window)
    return done


def _succeeded(pipeline: PipelineSpec, context: RunContext) -> dict[Window, set[str]]:
    """Map each window in the history to the steps that have run to their end."""
    ran: dict[Window, set[str]] = {}
    for run in recent_runs(context, pipeline.name, KEPT_RUNS):
        start, end, started = (datetime.fromisoformat(run[name]) for name in ("start", "end", "started"))
        names = ran.setdefault(Window(start.astimezone(UTC), end.astimezone(UTC)), set())
        if started >= end:
            names |= {step["name"] for step in run["steps"] if step["status"] in ("done", "unchanged")}
    return ran
