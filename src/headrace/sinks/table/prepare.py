"""Validates and normalises a load's rows, before any target is touched."""

from collections.abc import Iterable
from datetime import datetime, time

import pyarrow as pa
from pyarrow import types as is_

from headrace.model.context import Context
from headrace.model.errors import DataError, shown
from headrace.model.load_step import VALID_FROM, VALID_TO, LoadStep
from headrace.model.names import find_name, resolve_names
from headrace.rows.collect import conform
from headrace.rows.convert import value_at
from headrace.rows.rows import Rows
from headrace.rows.types import is_zoned, type_name
from headrace.sinks.table.keys import one_row_per_key


def prepare(step: LoadStep, rows: Rows, context: Context) -> Rows:
    def named(names: Iterable[str | None]) -> list[str]:
        return resolve_names(filter(None, names), rows.names, step.label)

    if not rows.names:
        return rows
    if step.mode == "history" and (
        own := find_name(VALID_FROM, rows.names) or find_name(VALID_TO, rows.names)
    ):
        raise step.refuse(f'mode="history" writes a column "{own}" of its own.', "Rename the step's column.")
    if step.types:
        rows = _with_types(rows, dict(zip(named(step.types), step.types.values(), strict=True)), step.label)
    refuse_nulls(rows, named(step.key), step.label, "a key cannot be NULL")
    refuse_nulls(rows, named([*step.scope, step.window]), step.label, "it says which rows are replaced")
    refuse_nulls(rows, named(step.not_null), step.label, "it is declared not_null")
    if step.window:
        _refuse_outside_window(step, rows.select(named([step.window])), context)
    if step.key:
        rows = one_row_per_key(
            rows, named(step.key), next(iter(named([step.latest])), None), step.label, context
        )
    return rows


def _with_types(rows: Rows, declared: dict[str, str], where: str) -> Rows:
    from headrace.stores.duckdb.session import arrow_type

    fields = [(f.name, arrow_type(declared[f.name])) if f.name in declared else f for f in rows.schema]
    return conform(rows, pa.schema(fields), where, "Change types=, or cast or round the column in SQL.")


def refuse_nulls(rows: Rows, names: list[str], where: str, reason: str) -> None:
    rows_before = 0
    for batch in rows.read(names) if names else ():
        for name, column in zip(names, batch.columns, strict=True):
            if column.null_count:
                row = rows_before + column.is_null().to_pylist().index(True) + 1
                raise DataError(
                    f'{where} row {row}, column "{name}": the value is NULL, and {reason}.',
                    "Fix the data, or filter out or fill in such rows in SQL.",
                )
        rows_before += len(batch)


def window_bounds(step: LoadStep, type_: pa.DataType, context: Context) -> pa.Array:
    """Return the run's window, as two values of the step's column.

    Dates and zoneless times are in the pipeline's zone.
    """
    bounds: list[datetime] = [context.values.start, context.values.end]
    if is_zoned(type_):
        return pa.array(bounds, pa.timestamp("us", "UTC"))
    if is_.is_timestamp(type_):
        return pa.array([bound.replace(tzinfo=None) for bound in bounds])
    if not is_.is_date(type_):
        raise step.refuse(
            f'window="{step.window}" is {type_name(type_)}, not a date or a timestamp.', "Cast it in SQL."
        )
    if any(bound.time() != time() and not _starts_day(bound) for bound in bounds):
        raise step.refuse(
            f'the window {bounds[0]:%F %R} to {bounds[1]:%F %R} is finer than "{step.window}", which holds days.',
            "Use a schedule that fires at midnight, a timestamp column, or a keyed load.",
        )
    return pa.array([bound.date() for bound in bounds])


def _starts_day(bound: datetime) -> bool:
    """Say whether a time is the start of its day. Where the clocks go forward at midnight, a day starts at one."""
    return datetime.fromtimestamp(bound.timestamp() - 1, bound.tzinfo).date() != bound.date()


def _refuse_outside_window(step: LoadStep, column: Rows, context: Context) -> None:
    import pyarrow.compute as pc

    for batch in column.batches():
        values = batch.column(0)
        start, end = window_bounds(step, values.type, context)
        if len(outside := values.filter(pc.or_(pc.less(values, start), pc.greater_equal(values, end)))):
            raise DataError(
                f'{step.label}, column "{step.window}": {shown(value_at(outside, 0))} is outside the run\'s '
                f"window, {context.values.start} to {context.values.end}.",
                f"Filter the step: where {step.window} >= $start and {step.window} < $end.",
            )
