"""Finds what a run would do, by running it up to each sink's commit."""

from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

from headrace.model.graph import Graph
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.python_step import PythonStep
from headrace.model.results import RunResult
from headrace.model.step import Source, Step
from headrace.model.tables_step import TablesStep
from headrace.nodes import Node
from headrace.runtime.context import RunContext, When, run_values
from headrace.runtime.launch import Watch
from headrace.runtime.nodes import make_nodes
from headrace.runtime.scheduler import Scheduler
from headrace.sinks.export import ExportSink
from headrace.sinks.table.dry_run import Changes, dry_run_of
from headrace.state.renames import follow_renames


@dataclass
class Plan(RunResult):
    """The result that a run would have. Its dicts are by step name."""

    changes: dict[str, Changes] = field(default_factory=dict)
    """For loads: sample rows, and changes of schema."""
    files: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """For exports: the files that would be `written` and `removed`."""
    unplanned: dict[str, str] = field(default_factory=dict)
    """Why a step was left out."""

    def as_json(self) -> dict[str, Any]:
        plan = super().as_json()
        for step in plan["steps"]:
            samples = asdict(self.changes.get(step["name"], Changes()))
            step["schema"], step["samples"] = samples.pop("schema"), samples
            step["files"], step["unplanned"] = self.files.get(step["name"]), self.unplanned.get(step["name"])
        return plan


def plan_pipeline(
    pipeline: PipelineSpec,
    *,
    start: When = None,
    end: When = None,
    full: bool = False,
    takeover: bool = False,
    samples: int = 5,
    watch: Watch = nullcontext,
) -> Plan:
    graph, values = Graph(pipeline), run_values(pipeline, start, end)
    with RunContext(pipeline, values, full=full, dry=True, takeover=takeover) as context:
        follow_renames(graph, context)
        plan, dry_run = Plan.begin(pipeline.name, values), dry_run_of(context)
        dry_run.samples = samples
        nodes = make_nodes(graph.order, graph, context, plan)
        scheduler = Scheduler(nodes, graph, context, plan)
        scheduler.should_skip = _Omissions(plan, graph).leaves_out
        with watch(scheduler):
            scheduler.run()
    plan.changes = dry_run.changes
    plan.files = {node.step.name: node.planned_files() for node in nodes if isinstance(node, ExportSink)}
    return plan


class _Omissions:
    """Leaves out the steps that have effects, and those whose input the real run would have changed first."""

    def __init__(self, plan: Plan, graph: Graph) -> None:
        self._plan, self._graph = plan, graph
        self._writer_before: dict[Step, Step | None] = {}

    def leaves_out(self, node: Node[Step]) -> bool:
        writer = next(filter(None, map(self._writer, self._graph.upstream(node.step))), None)
        self._writer_before |= dict.fromkeys(node.steps, writer)
        if reason := self._reason(node, writer):
            self._plan.unplanned |= {step.name: reason for step in node.steps}
        return bool(reason)

    def _writer(self, step: Step) -> Step | None:
        """Return this step or one before it, if the real run would have changed something by then."""
        wrote = not step.has_rows and self._plan.of(step).status == "done"
        return step if wrote or step.name in self._plan.unplanned else self._writer_before.get(step)

    def _reason(self, node: Node[Step], writer: Step | None) -> str | None:
        step = node.step
        if step.kind in ("command", "copy", "report"):
            return f"a plan runs no {step.kind}"
        if isinstance(step, PythonStep) and (step.effects or not self._graph.readers(step)):
            return f"{'it has effects' if step.effects else 'no step reads it'}, so a plan does not call it"
        if unknown := [earlier for earlier in node.upstream() if earlier.name in self._plan.unplanned]:
            return f"it needs the rows of {unknown[0].label}"
        if isinstance(step, Source | TablesStep | PythonStep) and writer:
            return f"it may read what {writer.label} writes first"
        return None
