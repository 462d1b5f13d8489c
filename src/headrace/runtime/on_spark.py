"""Gives steps to Spark. A step that only the next Spark step reads becomes part of that step's job."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from headrace.model.check_step import CheckStep
from headrace.model.errors import DataError, listed, needs_extra
from headrace.model.file_step import FileStep
from headrace.model.python_step import PythonStep
from headrace.model.results import Counts
from headrace.model.sql_step import SqlStep
from headrace.model.step import Step
from headrace.rows.rows import Rows
from headrace.runtime.producing import as_seen_by, file_source, is_on_spark
from headrace.sources.files import FileSource
from headrace.sources.zones import refuse_zoneless

with needs_extra("spark", 'engine="spark"'):
    from headrace.engines.spark.engine import Planned, Spark
    from headrace.engines.spark.errors import spark_errors

if TYPE_CHECKING:
    from headrace.runtime.runner import Runner


def run_sql(step: SqlStep, runner: "Runner", given: Mapping[str, Rows] | None = None) -> Rows:
    """`given` stands in for the step's inputs."""
    with _job(step, runner) as job:
        inputs = job.inputs(step, given)
        if step.dialect == "spark":
            return job.spark.run_native(step, inputs)
        return job.spark.write(job.spark.plan(step, inputs), step.label)


def run_python(step: PythonStep, runner: "Runner") -> tuple[Rows, bool]:
    from headrace.engines import python

    with _job(step, runner) as job:
        with spark_errors(step.label):
            frames = {name: job.spark.whole(given, name) for name, given in job.inputs(step).items()}
        return python.run_python(step, frames, runner.context, job.spark)


def find_offenders(step: CheckStep, runner: "Runner", query: str, inputs: Mapping[str, Rows]) -> Rows:
    spark = runner.context.held(Spark)
    planned = {
        name: spark.read(rows, step.label, name.lower() == step.step.lower()) for name, rows in inputs.items()
    }
    return spark.query(query, planned, step.label)


def can_wait(step: Step, runner: "Runner") -> bool:
    """Whether Spark will get the step's rows without their being made."""
    if isinstance(step, FileStep):
        return all(map(is_on_spark, runner.graph.readers(step))) and bool(file_source(step, runner).in_place)
    return (
        isinstance(step, SqlStep)
        and is_on_spark(step)
        and not step.facts.volatile
        and runner.puts_off(step)
        and list(map(is_on_spark, runner.graph.readers(step))) == [True]
    )


class _Job:
    def __init__(self, runner: "Runner") -> None:
        self._runner, self.spark = runner, runner.context.held(Spark)
        self.sources: list[FileSource] = []
        """Those that are read where they lie."""
        self.steps: list[Step] = []
        """The earlier steps that it takes in."""

    def inputs(
        self, step: SqlStep | PythonStep, given: Mapping[str, Rows] | None = None
    ) -> dict[str, Planned]:
        runner, inputs = self._runner, {}
        for name, source in runner.graph.sources(step).items():
            if given:
                [rows] = given.values()
                inputs[name] = self.spark.read(rows, step.label)
            else:
                inputs[name] = self._input(step, name, source)
            if isinstance(step, SqlStep):
                columns = Rows(inputs[name].schema, 0, lambda _: ())
                refuse_zoneless(step, runner.graph.provider(name), columns, runner.context.timezone)
        return inputs

    def _input(self, step: Step, name: str, source: str) -> Planned:
        runner, rows = self._runner, None
        provider, product = runner.graph.provider(source), runner.products[source]
        if product.made is None and not runner.result_of(provider).error and can_wait(provider, runner):
            if isinstance(provider, SqlStep):
                planned = runner.attempt(provider, partial(self._plan, provider))
                self.steps.append(provider)
                return planned
            assert isinstance(provider, FileStep)
            if (files := file_source(provider, runner)).origin.version == product.origin.version:
                rows = files.in_place
                self.sources.append(files)
        rows = as_seen_by(step, runner.graph.provider(name), rows or runner.rows(source), runner.graph)
        return self.spark.read(rows, step.label)

    def _plan(self, step: SqlStep) -> Planned:
        return self.spark.plan(step, self.inputs(step))


@contextmanager
def _job(step: Step, runner: "Runner") -> Iterator[_Job]:
    job = _Job(runner)
    try:
        yield job
    except DataError as error:
        if not job.steps:
            raise
        also = listed(earlier.label for earlier in job.steps)
        raise DataError(error.marked_problem, f"{error.marked_fix} The same Spark job ran {also}.") from None
    finally:
        for source in job.sources:
            source.require_unchanged()
    for source in job.sources:
        runner.result_of(source.step).record(Counts(read=source.in_place.count if source.in_place else None))
    for earlier in job.steps:
        runner.result_of(earlier).record(Counts())
