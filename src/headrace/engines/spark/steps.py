"""Defines the nodes of steps on Spark. A query that only the next Spark step reads becomes part of that step's job."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from headrace.engines.steps import PythonNode, SqlNode
from headrace.model.check_step import CheckStep
from headrace.model.context import Context
from headrace.model.errors import DataError, listed, needs_extra
from headrace.model.graph import Graph
from headrace.model.python_step import PythonStep
from headrace.model.results import Counts
from headrace.model.sql_step import SqlStep
from headrace.model.step import Step
from headrace.nodes import Node
from headrace.rows.rows import Rows
from headrace.rows.zones import refuse_zoneless
from headrace.state.dataset import Inputs, SourceFiles, visible_rows

if TYPE_CHECKING:
    from headrace.engines.spark.engine import Planned, Spark


class SparkSqlNode(SqlNode):
    def may_need(self) -> list[Step]:
        return _with_fused(self.step, self.graph)

    def needs(self, inputs: Inputs) -> list[Step]:
        return _needed(self, inputs)

    def compute(self, inputs: Inputs) -> Rows:
        with _job(self, inputs) as job:
            return self._run(job.spark, job.inputs_of(self.step))

    def compute_over(self, tables: Mapping[str, Rows]) -> Rows:
        spark = _spark(self.context)
        for name, rows in tables.items():
            refuse_zoneless(self.step, self.graph.provider(name), rows, self.context.timezone)
        return self._run(spark, {name: spark.read(rows, self.step.label) for name, rows in tables.items()})

    def _run(self, spark: "Spark", planned: dict[str, "Planned"]) -> Rows:
        if self.step.dialect == "spark":
            return spark.run_native(self.step, planned)
        return spark.write(spark.plan(self.step, planned), self.step.label)


class SparkPythonNode(PythonNode):
    def may_need(self) -> list[Step]:
        return _with_fused(self.step, self.graph)

    def needs(self, inputs: Inputs) -> list[Step]:
        return _needed(self, inputs)

    def call(self, inputs: Inputs) -> tuple[Rows, bool]:
        with _job(self, inputs) as job:
            from headrace.engines.python import run_python
            from headrace.engines.spark.errors import spark_errors

            with spark_errors(self.step.label):
                frames = {name: job.spark.whole(one, name) for name, one in job.inputs_of(self.step).items()}
            return run_python(self.step, frames, self.context, job.spark)


def find_failing_rows(step: CheckStep, context: Context, query: str, inputs: Mapping[str, Rows]) -> Rows:
    """Run a check's query on Spark."""
    spark = _spark(context)
    planned = {
        name: spark.read(rows, step.label, name.lower() == step.step.lower()) for name, rows in inputs.items()
    }
    return spark.query(query, planned, step.label)


def _spark(context: Context) -> "Spark":
    with needs_extra("spark", 'engine="spark"'):
        from headrace.engines.spark.engine import Spark
    return context.shared(Spark)


def _is_fused(step: Step, graph: Graph) -> bool:
    """Say whether a query can run inside the job of its only reader."""
    is_query = isinstance(step, SqlStep) and step.is_on_spark and not step.facts.volatile
    return (
        is_query and not graph.is_awaited(step) and [one.is_on_spark for one in graph.readers(step)] == [True]
    )


def _with_fused(step: Step, graph: Graph) -> list[Step]:
    """Return a step's inputs, and the inputs of those that are fused with it."""
    found = list(graph.inputs(step))
    for one in found:
        found += graph.inputs(one) if _is_fused(one, graph) else ()
    return found


def _in_place(step: Step, graph: Graph, inputs: Inputs) -> SourceFiles | None:
    """Return a source's files, if Spark can read them where they are."""
    if step.kind != "file" or not all(reader.is_on_spark for reader in graph.readers(step)):
        return None
    files = inputs[step.name].files
    return files if files and files.in_place else None


def _needed(node: Node[Step], inputs: Inputs) -> list[Step]:
    graph = node.graph
    return [one for one in node.may_need() if not _is_fused(one, graph) and not _in_place(one, graph, inputs)]


class _Job:
    """Runs one Spark job: a step, and the queries that are fused with it."""

    def __init__(self, node: Node[Step], inputs: Inputs) -> None:
        self._graph, self._inputs, self._timezone = node.graph, inputs, node.context.timezone
        self.spark = _spark(node.context)
        self.in_place: dict[Step, SourceFiles] = {}
        self.fused: list[Step] = []

    def inputs_of(self, step: SqlStep | PythonStep) -> dict[str, "Planned"]:
        planned = {
            name: self._input(step, name, source) for name, source in self._graph.sources(step).items()
        }
        for name, one in planned.items() if isinstance(step, SqlStep) else ():
            refuse_zoneless(
                step, self._graph.provider(name), Rows(one.schema, 0, lambda _: ()), self._timezone
            )
        return planned

    def _input(self, reader: Step, name: str, source: str) -> "Planned":
        graph, provider, rows = self._graph, self._graph.provider(source), self._inputs[source].rows
        if not rows and isinstance(provider, SqlStep):
            planned = self.spark.plan(provider, self.inputs_of(provider))
            self.fused.append(provider)
            return planned
        if not rows and (files := _in_place(provider, graph, self._inputs)):
            self.in_place[provider], rows = files, files.in_place
        rows = rows or self._inputs.rows_of(source)
        return self.spark.read(visible_rows(reader, graph.provider(name), rows, graph), reader.label)


@contextmanager
def _job(node: Node[Step], inputs: Inputs) -> Iterator[_Job]:
    job = _Job(node, inputs)
    try:
        yield job
    except DataError as error:
        if not job.fused:
            raise
        also = listed(step.label for step in job.fused)
        raise DataError(error.marked_problem, f"{error.marked_fix} The same Spark job ran {also}.") from None
    finally:
        for files in job.in_place.values():
            files.require_unchanged()
    for step, files in job.in_place.items():
        node.run.of(step).record(Counts(read=files.in_place.count if files.in_place else None))
    for step in job.fused:
        node.run.of(step).record(Counts())
