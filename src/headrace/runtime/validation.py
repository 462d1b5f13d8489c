"""Finds what is wrong with a pipeline without touching any data."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from headrace.model.check_step import CheckStep
from headrace.model.errors import HeadraceError, PipelineError, did_you_mean
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.report_step import ReportStep
from headrace.model.schedule import zone
from headrace.model.sql_step import SqlStep
from headrace.model.step import Step
from headrace.model.table_step import TableStep
from headrace.model.tables_step import TablesStep
from headrace.runtime.context import RunContext

_HAVE_NAMES_OF_THEIR_OWN = ("rename", "to", "holds")


def problems(pipeline: PipelineSpec, others: list[PipelineSpec]) -> Iterator[HeadraceError]:
    """Yield a pipeline's problems. `others` are all the project's pipelines."""
    if pipeline.schedule and (likely_mistake := pipeline.schedule.likely_mistake()):
        yield PipelineError(f"schedule: {likely_mistake[0]}", likely_mistake[1])
    if twins := [other for other in others if other.name == pipeline.name and other is not pipeline]:
        yield PipelineError(f"{twins[0].file} declares a pipeline of the same name.", "Rename one of them.")
    outputs = [
        f"{other.name}.{name}" for other in others for name, step in other.steps.items() if not step.has_rows
    ]
    for trigger in pipeline.triggers:
        if trigger not in outputs and "://" not in trigger:
            yield PipelineError(
                f'schedule: no pipeline has an output "{trigger}".', did_you_mean(trigger, outputs, "outputs")
            )

    with RunContext(pipeline, dry=True) as context:
        checks: list[Callable[[], object]] = [partial(Graph, pipeline)]
        checks += [
            partial(check, step, context) for step in pipeline.steps.values() for check in _STEP_CHECKS
        ]
        checks += [partial(_spark, pipeline, step, context) for step in pipeline.steps.values()]
        said = set()
        for check in checks:
            try:
                check()
            except HeadraceError as error:
                if error.problem not in said:
                    said.add(error.problem)
                    yield error


def _connections(step: Step, context: RunContext) -> None:
    from headrace.stores.registry import store_class

    for conn in step.connections():
        connection = context.connection(conn)
        if isinstance(step, LoadStep | TableStep | TablesStep):
            store_class(connection)


def _templates(step: Step, context: RunContext) -> None:
    from headrace.model.sql_tokens import StandardDialect, bind

    files = {side: dict(getattr(step, side, {})) for side in ("inputs", "outputs")}
    for option, value in step.settings().items():
        if option in ("query", "where") and value:
            bind(value, StandardDialect(), context)
        elif option not in _HAVE_NAMES_OF_THEIR_OWN and not getattr(step, "each", None):
            context.render(value, **files)


def _types_and_zones(step: Step, context: RunContext) -> None:
    from headrace.stores.duckdb.session import arrow_type

    for option in ("columns", "types"):
        if isinstance(declared := getattr(step, option, None), Mapping):
            for name in declared.values():
                arrow_type(name)
    if timezone := getattr(step, "timezone", None):
        zone(timezone)


def _sql(step: Step, context: RunContext) -> None:
    if isinstance(step, SqlStep):
        from headrace.engines.duckdb import check_sql

        if step.dialect == "duckdb":
            check_sql(step, context)
    elif isinstance(step, CheckStep):
        from headrace.checks.rules import check_conditions

        check_conditions(step, context)


def _report(step: Step, context: RunContext) -> None:
    if isinstance(step, ReportStep):
        from headrace.sinks.report import check_report

        check_report(step, context)


def _spark(pipeline: PipelineSpec, step: Step, context: RunContext) -> None:
    subject = pipeline.steps.get(step.step, step) if isinstance(step, CheckStep) else step
    if getattr(subject, "engine", None) == "spark":
        from headrace.engines.spark.validation import check_for_spark

        check_for_spark(step, context)


_STEP_CHECKS = (_report, _connections, _templates, _types_and_zones, _sql)
