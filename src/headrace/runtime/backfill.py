"""Runs a pipeline for each window of a period that is not done yet, oldest first."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, date, datetime
from itertools import islice
from typing import cast

from headrace.model.errors import PipelineError
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.results import RunResult
from headrace.model.schedule import Window, moment
from headrace.model.step import Step
from headrace.nodes import Datasets, Node
from headrace.rows.collect import collect
from headrace.runtime.context import RunContext, When
from headrace.runtime.coverage import coverage
from headrace.runtime.launch import Watch, run_pipeline
from headrace.sources.steps import FileNode
from headrace.state.dataset import Dataset, Inputs

MOST_WINDOWS = 20_000
_USE_THE_WINDOW = (
    "Filter by $start and $end or name {{ ds }} in a URL. A Python step that has just begun to use run.start "
    "needs one `headrace run` first."
)


class Backfill:
    """Runs a period's windows. It keeps no state of its own, so that starting it again goes on where it stopped."""

    def __init__(
        self, pipeline: PipelineSpec, start: str | date, end: When = None, again: bool = False
    ) -> None:
        self._graph = Graph(pipeline)
        self.windows = _ended_windows(pipeline, start, end)
        done = self._done(self.windows)
        self.due = [window for window in self.windows if again or window not in done]

    def run(self, watch: Watch = nullcontext, full: bool = False) -> Iterator[RunResult]:
        pipeline, parsed = self._graph.pipeline, dict[str, Dataset]()
        with RunContext(pipeline) as whole:

            def adapt(node: Node[Step]) -> Node[Step]:
                is_shared = isinstance(node, FileNode) and not node.graph.follows_window(node.step)
                return _ParsedOnce(cast(FileNode, node), whole, parsed) if is_shared else node

            for index, (start, end) in enumerate(self.due):
                if index == 1:  # Python steps have now shown whether they look at the window.
                    self._done(self.due[:1])
                yield run_pipeline(pipeline, start=start, end=end, full=full, watch=watch, adapt=adapt)

    def _done(self, windows: list[Window]) -> set[Window]:
        graph, name = self._graph, self._graph.pipeline.name
        steps, done = coverage(graph, windows)
        if not steps:
            raise PipelineError(
                f'pipeline "{name}": nothing that it writes depends on the window, so there is nothing to backfill.',
                f"One `headrace run {name}` does it all. Else: {_USE_THE_WINDOW}",
            )
        for step in graph.order:
            keyless = isinstance(step, LoadStep) and step.is_keyless_append
            if keyless and step not in steps and not graph.appends_by_file(step):
                raise step.refuse(
                    "its rows do not depend on the window, so a backfill would add them once for each window.",
                    f"Add key=[...]. Else: {_USE_THE_WINDOW}",
                )
        return done


def _ended_windows(pipeline: PipelineSpec, start: str | date, end: When) -> list[Window]:
    now, first = datetime.now(UTC), moment(start, pipeline.timezone)
    last = now if end is None else min(now, moment(end, pipeline.timezone))
    windows = list(islice(pipeline.windows.windows(first, last), MOST_WINDOWS + 1))
    period = f"from {start} to {end or 'now'}"
    if len(windows) > MOST_WINDOWS:
        raise PipelineError(
            f"There are more than {MOST_WINDOWS:,} windows {period}.", "Backfill a shorter period at a time."
        )
    if not (ended := [window for window in windows if window.end <= now]):
        raise PipelineError(
            f'pipeline "{pipeline.name}" has no window that starts {period} and has ended.',
            "Give an earlier --start or a later --end. The end is not part of the period.",
        )
    return ended


class _ParsedOnce(FileNode):
    """Parses the files that every window reads only once, for as long as they stay the same."""

    def __init__(self, node: FileNode, whole: RunContext, parsed: dict[str, Dataset]) -> None:
        super().__init__(node.step, node.graph, node.context, node.run)
        self._whole, self._parsed = whole, parsed

    def produce(self, inputs: Inputs) -> Datasets:
        name, now = self.step.name, inputs[self.step.name]
        if (kept := self._parsed.get(name)) and kept.fingerprint.version == now.fingerprint.version:
            return {name: replace(now, rows=kept.rows)}
        made = super().produce(inputs)[name]
        if not kept and made.rows:
            # A copy, since a run's own rows go with its temporary folder.
            copy = collect(made.rows.batches(), self._whole.scratch(), self.step.label)
            if copy.schema == made.rows.schema:
                self._parsed[name] = replace(made, rows=copy)
        return {name: made}
