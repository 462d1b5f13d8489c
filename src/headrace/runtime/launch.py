"""Runs a whole pipeline in this process, from the command line or from Python."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from headrace.model.graph import Graph
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.results import RunResult
from headrace.model.step import Step
from headrace.nodes import Node
from headrace.runtime.alerts import alerting
from headrace.runtime.context import RunContext, When, run_values
from headrace.runtime.nodes import make_nodes
from headrace.runtime.scheduler import Scheduler
from headrace.runtime.warm_up import drivers_starting, fewer_collections, plain_databases
from headrace.state.history import record_run
from headrace.state.renames import follow_renames

Watch = Callable[[Scheduler], AbstractContextManager[object]]
"""Wraps a run, to show its progress."""


@fewer_collections()
def run_pipeline(
    pipeline: PipelineSpec,
    *,
    start: When = None,
    end: When = None,
    full: bool = False,
    takeover: bool = False,
    watch: Watch = nullcontext,
    adapt: Callable[[Node[Step]], Node[Step]] = lambda node: node,
) -> RunResult:
    """Run every step, and record the run in the history. `adapt` may put another node in a step's place."""
    graph = Graph(pipeline)
    with RunContext(pipeline, run_values(pipeline, start, end), full=full, takeover=takeover) as context:
        follow_renames(graph, context)
        result = RunResult.begin(pipeline.name, context.values)
        record_run(result, context, running=True)
        with drivers_starting(plain_databases(pipeline, context) or set()):
            nodes = list(map(adapt, make_nodes(graph.order, graph, context, result)))
            scheduler = Scheduler(nodes, graph, context, result, pipeline.retries)
            with alerting(scheduler), watch(scheduler):
                scheduler.run()
        record_run(result, context)
    return result
