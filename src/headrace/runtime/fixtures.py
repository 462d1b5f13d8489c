"""Reads the rows that a test gives in place of a step's."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from headrace.engines.python import batches_of
from headrace.formats.text_values import parse_times
from headrace.model.api_step import ApiStep
from headrace.model.context import Context
from headrace.model.file_step import FileStep
from headrace.model.graph import Graph
from headrace.model.names import find_name
from headrace.model.step import Step
from headrace.rows.collect import collect, conform
from headrace.rows.rows import Rows
from headrace.rows.zones import in_zone
from headrace.stores.duckdb.session import arrow_type


def fixture_rows(step: Step, fixture: Any, graph: Graph, context: Context) -> Rows:
    """Return a fixture's rows, with the types that the source's real rows would have."""
    where = f'given "{step.name}"'
    table = collect(batches_of(fixture, where), context.scratch(), where).table()
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    given = getattr(step, "columns", None)
    declared = (
        {find_name(name, columns) or name: type_ for name, type_ in given.items()}
        if isinstance(given, Mapping)
        else {}
    )
    for name, values in columns.items() if isinstance(step, FileStep | ApiStep) else ():
        is_text = values.type == pa.string() and values.null_count < len(values) and name not in declared
        if is_text and (times := parse_times(values)) is not None:
            columns[name] = times
    asked = graph.added_columns(step) if isinstance(step, FileStep) else []
    origin = {"_file": pa.repeat("given", len(table)), "_line": pa.arange(1, len(table) + 1)}
    columns |= {name: values for name, values in origin.items() if name in asked and name not in columns}
    types = {name: values.type for name, values in columns.items()}
    schema = pa.schema(types | {name: arrow_type(type_) for name, type_ in declared.items()})
    rows = conform(
        Rows.of(pa.table(columns)), schema, where, "Give the fixture the type that the source declares."
    )
    return in_zone(rows, getattr(step, "timezone", None), where)
