"""Adds a load's own columns to its rows, and says how those rows match the target's."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import pyarrow as pa
from pyarrow import types as is_

from headrace.model.load_step import VALID_FROM, VALID_TO
from headrace.model.names import find_name, resolve_names
from headrace.rows.collect import conform
from headrace.rows.rows import Rows
from headrace.rows.types import INSTANT, is_zoned
from headrace.sinks.table.load import Load
from headrace.sinks.table.prepare import window_bounds
from headrace.sinks.table.target import TargetState
from headrace.stores.shapes import Match, Region, Table


def no_rows_of(table: Table) -> Rows:
    own = [column for column in table.columns if column.name.lower() not in (VALID_FROM, VALID_TO)]
    return Rows(pa.schema((column.name, column.type) for column in own), 0, lambda _: ())


def with_dropped_columns(target: TargetState, rows: Rows) -> Rows:
    """Add the columns that the step no longer has. They are NULL in its rows, as they would be after a rebuild."""
    if not target.load.step.removes_rows or not target.table:
        return rows
    dropped = [
        pa.field(name, pa.null())
        for name in target.record.columns
        if not find_name(name, rows.names) and (column := target.table.column(name)) and column.nullable
    ]
    return conform(rows, pa.schema([*rows.schema, *dropped]), target.load.step.label, "")


def with_validity(rows: Rows, at: datetime) -> Rows:
    schema = pa.schema([*rows.schema, (VALID_FROM, INSTANT), (VALID_TO, INSTANT)])
    padded, start = conform(rows, schema, "", ""), pa.scalar(at, INSTANT)

    def read(names: list[str]) -> Iterator[pa.RecordBatch]:
        for batch in padded.read(names):
            if VALID_FROM in names:
                batch = batch.set_column(names.index(VALID_FROM), VALID_FROM, pa.repeat(start, len(batch)))
            yield batch

    return Rows(schema, rows.count, read)


def _resolved(load: Load, names: Iterable[str | None], among: list[str]) -> tuple[str, ...]:
    return tuple(resolve_names(filter(None, names), among, load.step.label))


def match_of(load: Load, rows: Rows) -> Match:
    floats = tuple(
        field.name for field in rows.schema if is_.is_floating(field.type) and load.is_summed(field.name)
    )
    latest = _resolved(load, [load.step.latest], rows.names) if load.step.mode == "upsert" else ()
    return Match(_resolved(load, load.step.key, rows.names), floats, *latest)


def region_of(load: Load, rows: Rows, table: Table) -> Region:
    scope = _resolved(load, load.step.scope, table.names)
    if not load.step.window:
        return Region(scope=scope)
    [own], [name] = (_resolved(load, [load.step.window], names) for names in (rows.names, table.names))
    given, existing = rows.schema.field(own).type, table[name].type
    bounds = window_bounds(
        load.step, existing if is_.is_null(given) or is_.is_date(existing) else given, load.context
    )
    if is_.is_timestamp(existing):
        bounds = bounds.cast(INSTANT if is_zoned(existing) else pa.timestamp("us"))
    start, end = bounds.to_pylist()
    return Region((name, start, end), scope)
