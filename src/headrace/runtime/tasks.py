"""Runs one step as a task of its own, as Airflow does, on the same scheduler as a whole run.

The steps upstream are restored from the lake. Those downstream are only asked whether they will need the rows.
"""

import logging
from contextlib import closing, suppress
from dataclasses import replace

from headrace.model.errors import DataError, HeadraceError, SkipStep
from headrace.model.graph import Graph
from headrace.model.log import log
from headrace.model.results import RunResult, StepResult
from headrace.model.retries import with_retries
from headrace.model.step import Step
from headrace.nodes import Datasets, Node, Producer, Sink
from headrace.runtime.context import RunContext
from headrace.runtime.nodes import make_node, make_nodes
from headrace.runtime.scheduler import Scheduler
from headrace.runtime.warm_up import fewer_collections
from headrace.state.dataset import Dataset, Inputs
from headrace.state.history import record_run
from headrace.state.receipts import Receipt
from headrace.state.renames import follow_renames
from headrace.state.task_outputs import Output, TaskOutputs


@fewer_collections()
def run_task(graph: Graph, step: Step, context: RunContext) -> list[StepResult]:
    """Run `step`, with the other loads of its transaction, and raise its error. Retries are Airflow's."""
    run, own = RunResult.begin(graph.pipeline.name, context.values), graph.together(step)
    try:
        with_retries(lambda: follow_renames(graph, context), step.label)
        with closing(TaskOutputs(context)) as outputs:
            _run(own[0], graph, context, run, outputs)
    except HeadraceError as error:
        run.of(step).status, run.of(step).error = "failed", error
    errors = run.errors
    if errors and not any(run.of(one).error for one in own):
        run.of(step).status, run.of(step).error = "failed", errors[0]
    run.keep_only(own)
    # A whole run lists these in its table.
    for part in (one for name, one in run.steps.items() if "." in name):
        counts = (part.inserted, part.updated, part.deleted)
        said = part.error or "{}, {} inserted, {} updated, {} deleted.".format(part.status, *counts)
        log.log(logging.ERROR if part.error else logging.INFO, "%s: %s", part.target, said)
    record_run(run, context, part=own[0].name)
    if errors:
        raise errors[0]
    return [run.of(one) for one in own]


def _run(step: Step, graph: Graph, context: RunContext, run: RunResult, outputs: TaskOutputs) -> None:
    node = make_node(step, graph, context, run)
    upstream = with_retries(lambda: _upstream(node, context, outputs), step.label)
    downstream = _downstream(node, context) if isinstance(node, Producer) else []
    scheduler = Scheduler([*upstream, node, *downstream], graph, context, run)
    scheduler.kept = [step]
    if scheduler.run().errors:
        return
    if isinstance(node, Producer) and graph.readers(step):
        made = {
            name: one for name in map(str.lower, step.provides()) if (one := scheduler.datasets.get(name))
        }
        kept = {
            name: one if node.is_worth_storing(one) else replace(one, rows=None) for name, one in made.items()
        }
        with_retries(lambda: outputs.put(step, kept), step.label)
    elif node.upstream():
        last = [graph.together(one)[0] for one in graph.order if graph.inputs(one) and not graph.readers(one)]
        # The step has committed, and another last task may be removing the folder at this moment.
        with suppress(HeadraceError, OSError):
            outputs.finish(step, last)


def _upstream(node: Node[Step], context: RunContext, outputs: TaskOutputs) -> list[Node[Step]]:
    graph = node.graph
    lineage = {part for step in node.upstream() for part in graph.lineage(step)}
    # An append by file lists the files for itself, so its checks must see the same ones.
    live = {part for step in node.steps if graph.appends_by_file(step) for part in graph.trunk(step)}
    nodes = make_nodes([step for step in graph.order if step in lineage], graph, context, node.run)
    for index, earlier in enumerate(nodes):
        assert isinstance(earlier, Producer)
        if earlier.step not in live and (found := outputs.get(earlier.step)) is not None:
            nodes[index] = _Restored(earlier, found, outputs)
        elif earlier.step.kind == "command":
            # Any other step runs again, as when a finished run's task is cleared.
            raise DataError(
                f"The outputs of {earlier.step.label} are no longer in the lake.", "Clear the whole run."
            )
    return nodes


def _downstream(node: Producer[Step], context: RunContext) -> list[Node[Step]]:
    graph, unreported = node.graph, RunResult.begin(node.run.pipeline, context.values)
    followers = {one for step in graph.followers(node.step) for one in graph.together(step)}
    nodes = make_nodes([step for step in graph.order if step in followers], graph, context, unreported)
    return [(_AskedSink if isinstance(one, Sink) else _AskedProducer)(one, node) for one in nodes]


class _Restored(Producer[Step]):
    """A step that an earlier task has run."""

    has_run = True

    def __init__(self, real: Producer[Step], found: dict[str, Output], outputs: TaskOutputs) -> None:
        super().__init__(real.step, real.graph, real.context, real.run)
        self._real, self._found, self._outputs = real, found, outputs

    def may_need(self) -> list[Step]:
        return [] if self._is_stored else self._real.may_need()

    def needs(self, inputs: Inputs) -> list[Step]:
        return [] if self._is_stored else self._real.needs(inputs)

    @property
    def _is_stored(self) -> bool:
        return all(output.stored for output in self._found.values())

    def probe(self, inputs: Inputs) -> Datasets:
        if not self._found:
            raise SkipStep
        datasets = {name: Dataset(output.fingerprint) for name, output in self._found.items()}
        if (
            self.step.kind == "file"
            and not self._is_stored
            and any(one.is_on_spark for one in self.graph.readers(self.step))
        ):
            [(name, earlier)], [now] = datasets.items(), (self._real.probe(inputs) or {}).values()
            if now.fingerprint.version == earlier.fingerprint.version:
                # Spark may read the files where they are.
                return {name: replace(earlier, files=now.files)}
        return datasets

    def produce(self, inputs: Inputs) -> Datasets:
        return {name: self._with_rows(output, inputs) for name, output in self._found.items()}

    def _with_rows(self, output: Output, inputs: Inputs) -> Dataset:
        if output.stored:
            return Dataset(output.fingerprint, self._outputs.rows(output.stored))
        if made := self._real.reproduce(Dataset(output.fingerprint), inputs):
            return replace(made, fingerprint=output.fingerprint)
        raise DataError(f"{self.step.label} has changed since its task ran.", "Clear the whole run.")


class _Asked(Node[Step]):
    """A step of a later task. Where it cannot tell whether it will need this task's rows, it says that it will."""

    def __init__(self, real: Node[Step], task: Producer[Step]) -> None:
        super().__init__(real.step, real.graph, real.context, task.run)
        self.steps, self._real, self._task = real.steps, real, task
        self._earlier = real.graph.lineage(task.step)[:-1]

    def reads_outside(self) -> bool:
        return False

    def may_need(self) -> list[Step]:
        return [step for step in self._real.may_need() if step not in self._earlier]

    def needs(self, inputs: Inputs) -> list[Step]:
        needed = self._real.needs(inputs) if self._has_inputs(inputs) else self.may_need()
        return [step for step in needed if step not in self._earlier]

    def _has_inputs(self, inputs: Inputs) -> bool:
        """Say whether the fingerprints of all its inputs are known. Other tasks may make some of them."""
        return all(name in inputs for step in self._real.upstream() for name in step.provides())

    def _require_open_question(self, inputs: Inputs) -> None:
        """Skip the step if its answer cannot change what the task stores."""
        datasets = [inputs[name] for name in self._task.step.provides()]
        if all(one.rows or not self._task.is_worth_storing(one) for one in datasets):
            raise SkipStep


class _AskedProducer(_Asked, Producer[Step]):
    def probe(self, inputs: Inputs) -> Datasets | None:
        self._require_open_question(inputs)
        assert isinstance(self._real, Producer)
        with suppress(HeadraceError):
            return self._real.probe(inputs) if self._has_inputs(inputs) else None
        return None

    def produce(self, inputs: Inputs) -> Datasets:
        raise SkipStep


class _AskedSink(_Asked, Sink[Step]):
    def receipts(self) -> dict[str, Receipt]:
        assert isinstance(self._real, Sink)
        return dict(self._real.receipts())

    def has_one_clock(self) -> bool:
        return isinstance(self._real, Sink) and self._real.has_one_clock()

    def inspect(self, inputs: Inputs) -> bool:
        self._require_open_question(inputs)
        assert isinstance(self._real, Sink)
        if all(map(self.graph.appends_by_file, self.steps)):
            return False
        with suppress(HeadraceError):
            return not self._has_inputs(inputs) or self._real.inspect(inputs)
        return True

    def commit(self) -> None:
        raise SkipStep
