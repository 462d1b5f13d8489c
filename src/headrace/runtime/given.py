"""Runs a pipeline as a test: fixtures replace some steps, nothing is written, and every step's rows are kept."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from headrace.model.check_step import CheckStep
from headrace.model.errors import PipelineError, did_you_mean
from headrace.model.fingerprint import Fingerprint
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.python_step import PythonStep
from headrace.model.report_step import ReportStep
from headrace.model.results import RunResult
from headrace.model.step import Step
from headrace.nodes import Datasets, Node, Producer, Sink
from headrace.rows.rows import Rows
from headrace.runtime.context import RunContext, When, run_values
from headrace.runtime.fixtures import fixture_rows
from headrace.runtime.nodes import make_node
from headrace.runtime.scheduler import Scheduler
from headrace.state.dataset import Dataset, Inputs, visible_rows
from headrace.state.renames import follow_renames


def run_given(
    pipeline: PipelineSpec, given: Mapping[str, Any], *, start: When = None, end: When = None
) -> RunResult:
    graph = Graph(pipeline)
    providers = {name: step for step in graph.order for name in step.provides()}
    for name in given.keys() - providers.keys():
        raise PipelineError(f'given: there is no step "{name}".', did_you_mean(name, providers, "steps"))
    replaced = {providers[name] for name in given}
    left_out = _feeding_only(replaced, graph) | {
        step for step in graph.order if _may_have_effects(step, graph)
    }
    with RunContext(pipeline, run_values(pipeline, start, end), dry=True) as context:
        follow_renames(graph, context)
        result = RunResult.begin(pipeline.name, context.values)
        nodes: list[Node[Step]] = []
        for step in graph.order:
            if step in replaced:
                rows = {
                    name: fixture_rows(step, given[name], graph, context)
                    for name in step.provides()
                    if name in given
                }
                nodes.append(_Fixture(step, graph, context, result, rows))
            else:
                nodes.append((make_node if step.has_rows else _Unwritten)(step, graph, context, result))
        scheduler = Scheduler(nodes, graph, context, result)
        scheduler.makes_all_rows, scheduler.kept = True, graph.order
        scheduler.should_skip = lambda node: node.step in left_out - replaced
        scheduler.run()
        datasets = {name: _in_memory(one) for name, one in scheduler.datasets.items() if one.rows}
    for name, step in providers.items():
        if (dataset := datasets.get(name.lower())) and dataset.rows:
            result.tables[name] = _as_declared(step, dataset.rows, graph).table()
        elif isinstance(step, PythonStep) and not step.effects and not graph.readers(step):
            result.on_request[name] = partial(_call, step, graph, datasets, result)
    return result


class _Fixture(Producer[Step]):
    def __init__(
        self, step: Step, graph: Graph, context: RunContext, run: RunResult, rows: dict[str, Rows]
    ) -> None:
        super().__init__(step, graph, context, run)
        self._rows = rows

    def upstream(self) -> list[Step]:
        return []

    def produce(self, inputs: Inputs) -> Datasets:
        return {name: Dataset(Fingerprint(name, time.time()), rows) for name, rows in self._rows.items()}


class _Unwritten(Sink[Step]):
    """Finds what is wrong with a sink's rows as far as that can be told without its target."""

    def reads_outside(self) -> bool:
        return False

    def prepare(self, inputs: Inputs) -> None:
        if isinstance(self.step, LoadStep):
            from headrace.sinks.table.prepare import prepare

            self.result.read = prepare(self.step, inputs.first_rows(), self.context).count
        elif isinstance(self.step, ReportStep):
            from headrace.sinks.report import report_content

            report_content(self.step, inputs.rows(), self.graph, self.context)

    def commit(self) -> None:
        self.result.status = "skipped"


def _may_have_effects(step: Step, graph: Graph) -> bool:
    """A command may write anything, and a function that no step reads is there for what it does."""
    return step.kind == "command" or (
        isinstance(step, PythonStep) and (step.effects or not graph.readers(step))
    )


def _feeding_only(replaced: set[Step], graph: Graph) -> set[Step]:
    """Return the replaced steps, and those whose rows go only to them."""
    found = set(replaced)
    for step in reversed(graph.order):
        if graph.readers(step) and found.issuperset(graph.readers(step)):
            found.add(step)
    return found


def _in_memory(dataset: Dataset) -> Dataset:
    """The run's temporary files go when it ends."""
    return replace(dataset, rows=dataset.rows and Rows.of(dataset.rows.table()))


def _as_declared(step: Step, rows: Rows, graph: Graph) -> Rows:
    """Return a step's rows without the columns that a file source added only for its checks."""
    source = graph.provider(step.step) if isinstance(step, CheckStep) else step
    readers = [reader for reader in graph.order if not isinstance(reader, CheckStep)]
    readers = [reader for reader in readers if source.name.lower() in map(str.lower, reader.reads())]
    seen = {name for reader in [source, *readers] for name in visible_rows(reader, source, rows, graph).names}
    return rows.select([name for name in rows.names if name in seen])


def _call(step: PythonStep, graph: Graph, datasets: dict[str, Dataset], result: RunResult) -> pa.Table:
    """Run a Python step that nothing reads, now that the test asks for its rows."""
    if missing := [name for name, source in graph.sources(step).items() if source not in datasets]:
        raise step.refuse(f'the test has no rows for "{missing[0]}", which it reads.', "Add them to given=.")
    with RunContext(graph.pipeline, result.values, dry=True) as context:
        scheduler = Scheduler([make_node(step, graph, context, result)], graph, context, result)
        scheduler.datasets, scheduler.kept = dict(datasets), [step]
        if error := scheduler.run()[step.name].error:
            raise error
        return Inputs(step, graph, scheduler.datasets).rows_of(step.name).table()
