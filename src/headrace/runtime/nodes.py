"""Makes the node for each kind of step. Each imports only what its steps use."""

from collections.abc import Iterable
from importlib import import_module
from typing import cast

from headrace.model.graph import Graph
from headrace.model.results import RunResult
from headrace.model.step import Step
from headrace.nodes import Node
from headrace.runtime.context import RunContext
from headrace.sources.mirror import has_cursor, is_mirrored

_NODES = {
    "file": "sources.steps.FileNode",
    "table": "sources.steps.TableNode",
    "api": "sources.steps.ApiNode",
    "mirror": "sources.mirror.steps.MirrorNode",
    "unmirrored": "sources.mirror.steps.UnmirroredNode",
    "sql": "engines.steps.SqlNode",
    "python": "engines.steps.PythonNode",
    "command": "engines.steps.CommandNode",
    "sql on spark": "engines.spark.steps.SparkSqlNode",
    "python on spark": "engines.spark.steps.SparkPythonNode",
    "check": "checks.step.CheckNode",
    "load": "sinks.table.sink.LoadSink",
    "tables": "sinks.tables.TablesSink",
    "export": "sinks.export.ExportSink",
    "copy": "sinks.copy.sink.CopySink",
    "report": "sinks.report.ReportSink",
}


def make_node(step: Step, graph: Graph, context: RunContext, run: RunResult) -> Node[Step]:
    module, _, name = _NODES[_kind(step, graph, context)].rpartition(".")
    node = getattr(import_module(f"headrace.{module}"), name)(step, graph, context.for_step(), run)
    return cast(Node[Step], node)


def make_nodes(steps: Iterable[Step], graph: Graph, context: RunContext, run: RunResult) -> list[Node[Step]]:
    """Return a node for each step. The loads of a transaction share one."""
    return [make_node(step, graph, context, run) for step in steps if graph.together(step)[0] is step]


def _kind(step: Step, graph: Graph, context: RunContext) -> str:
    if is_mirrored(step, graph, context):
        return "mirror"
    if step.kind == "table" and has_cursor(step):
        return "unmirrored"
    return f"{step.kind} on spark" if step.is_on_spark else step.kind
