"""Makes the products of each kind of step that has rows."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from headrace.model.api_step import ApiStep
from headrace.model.check_step import CheckStep
from headrace.model.command_step import CommandStep
from headrace.model.digest import digest
from headrace.model.file_step import ORIGIN_COLUMNS, UNREADABLE_COLUMNS, FileStep
from headrace.model.graph import Graph
from headrace.model.origin import Origin
from headrace.model.python_step import PythonStep
from headrace.model.sql_step import SqlStep
from headrace.model.sql_tokens import StandardDialect, bind
from headrace.model.step import Source, Step
from headrace.model.table_step import TableStep
from headrace.rows.rows import Rows
from headrace.runtime.mirror import is_mirrored
from headrace.runtime.product import Product
from headrace.sources.files import FileSource
from headrace.sources.zones import in_zone, refuse_zoneless

if TYPE_CHECKING:
    from headrace.runtime.runner import Runner


def produce(step: Step, runner: "Runner") -> dict[str, Product]:
    """By the names that the step provides."""
    if isinstance(step, FileStep):
        source = file_source(step, runner)
        return {step.name: Product(source.origin, lambda: in_zone(source.rows(), step.timezone, step.label))}
    if isinstance(step, CheckStep):
        from headrace.runtime.checks.run import run_check

        return {step.name: run_check(step, runner)}
    if isinstance(step, SqlStep) and not step.facts.volatile:
        return {step.name: _sql(step, runner)}
    if isinstance(step, Source) and is_mirrored(step, runner.graph, runner.context):
        from headrace.runtime.mirror.product import mirrored

        return {step.name: mirrored(step, runner)}
    if isinstance(step, TableStep) and step.cursor:
        from headrace.runtime.mirror.unmirrored import unmirrored

        return {step.name: unmirrored(step, runner)}
    if isinstance(step, TableStep):
        return {step.name: _table(step, runner)}

    # The rest may give other rows at any time, so they always run, and are known by what they give.
    inputs, started = {} if is_on_spark(step) else runner.input_rows(step), time.time()
    tables, windowed = _compute(step, inputs, runner)
    origins = [product.origin for product in runner.input_products(step)]
    return {
        name: Product.of(rows, Origin.derived(rows.digest(), started, origins, windowed))
        for name, rows in tables.items()
    }


def file_source(step: FileStep, runner: "Runner") -> FileSource:
    if step not in runner.file_sources:
        graph = runner.graph
        users = [user for user in graph.followers(step) if not isinstance(user, SqlStep | CheckStep)]
        may_grow = bool(users) and all(map(graph.appends_by_file, users))
        runner.file_sources[step] = FileSource(step, added_columns(step, graph), runner.context, may_grow)
    return runner.file_sources[step]


def added_columns(step: FileStep, graph: Graph) -> list[str]:
    offered = ORIGIN_COLUMNS + (UNREADABLE_COLUMNS if step.on_fail == "reject" else ())
    return [name for name in offered if any(reader.mentions(name) for reader in graph.readers(step))]


def as_seen_by(reader: Step, provider: Step, rows: Rows, graph: Graph) -> Rows:
    """`_file` and `_line` go only to the steps that ask for them."""
    if not isinstance(provider, FileStep):
        return rows
    unasked = [
        name
        for name in added_columns(provider, graph)
        if not reader.mentions(name) and name not in (provider.columns or ())
    ]
    return rows.select([name for name in rows.names if name not in unasked])


def is_on_spark(step: Step) -> bool:
    return isinstance(step, SqlStep | PythonStep) and step.engine == "spark"


def compute_sql(step: SqlStep, inputs: Mapping[str, Rows], runner: "Runner") -> Rows:
    """Spark finds its own inputs where it is given none."""
    if is_on_spark(step):
        from headrace.runtime import on_spark

        return on_spark.run_sql(step, runner, inputs)

    from headrace.engines.duckdb import run_sql

    for name, rows in inputs.items():
        refuse_zoneless(step, runner.graph.provider(name), rows, runner.context.timezone)
    return run_sql(step, inputs, runner.context)


def _sql(step: SqlStep, runner: "Runner") -> Product:
    origins = [product.origin for product in runner.input_products(step)]
    query = bind(step.sql, StandardDialect(), runner.context)
    version = digest(query, runner.context.timezone, [origin.version for origin in origins])
    return Product(
        Origin.derived(version, time.time(), origins),
        lambda: compute_sql(step, {} if is_on_spark(step) else runner.input_rows(step), runner),
    )


def _table(step: TableStep, runner: "Runner") -> Product:
    from headrace.sources.tables import read_table

    started = time.time()
    rows, policies = read_table(step, runner.context)
    rows = in_zone(rows, step.timezone, step.label)
    return Product.of(rows, Origin(rows.digest(), started, policies=policies))


def _compute(step: Step, inputs: Mapping[str, Rows], runner: "Runner") -> tuple[dict[str, Rows], bool]:
    context, windowed = runner.context, False
    if isinstance(step, CommandStep):
        from headrace.engines.command import run_command

        outputs = run_command(step, inputs, context)
        return {name: in_zone(rows, step.timezone, step.label) for name, rows in outputs.items()}, False
    if isinstance(step, SqlStep):
        rows = compute_sql(step, inputs, runner)
    elif isinstance(step, PythonStep) and is_on_spark(step):
        from headrace.runtime import on_spark

        rows, windowed = on_spark.run_python(step, runner)
    elif isinstance(step, PythonStep):
        from headrace.engines.python import run_python

        rows, windowed = run_python(step, inputs, context)
    elif (
        isinstance(step, ApiStep)
        and not step.each
        and (url := context.render(step.url)).startswith("file://")
    ):
        from headrace.sources.recorded_api import read_recorded

        rows = read_recorded(step, url, context)
    else:
        from headrace.sources.api import read_api

        assert isinstance(step, ApiStep)
        rows = read_api(step, context, next(iter(inputs.values()), None))
    timezone = step.timezone if isinstance(step, Source | PythonStep) else None
    return {step.name: in_zone(rows, timezone, step.label)}, windowed
