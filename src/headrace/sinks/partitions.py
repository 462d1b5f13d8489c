"""Cuts rows into the Hive-style partitions of an export."""

import json
from collections.abc import Iterator
from itertools import groupby
from urllib.parse import quote

import pyarrow as pa

from headrace.model.context import Context
from headrace.model.export_step import ExportStep
from headrace.model.names import resolve_names
from headrace.rows.collect import collect
from headrace.rows.rows import Rows
from headrace.rows.types import quoted
from headrace.stores.duckdb.session import Session

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def partitions(step: ExportStep, rows: Rows, context: Context) -> Iterator[tuple[str, Rows]]:
    """Yield each partition's folder, such as `day=2025-01-31`, with its rows, which keep the column."""
    names = resolve_names(step.partition_by, rows.names, step.label)
    with Session(context.scratch(), context.timezone) as session:
        session.show("given", rows)
        values = ", ".join(f"{quoted(name)}::VARCHAR" for name in names)
        numbered = "(SELECT *, row_number() OVER () AS _headrace_row FROM given)"
        query = (
            f"SELECT * EXCLUDE (_headrace_row), to_json([{values}]) AS _headrace_part FROM {numbered} "
            "ORDER BY _headrace_part, _headrace_row"
        )
        for key, pieces in groupby(_runs(session.batches(query)), key=lambda run: run[0]):
            parts = [
                f"{quote(name, safe='')}={_NULL_PARTITION if value is None else quote(value, safe='')}"
                for name, value in zip(names, json.loads(key), strict=True)
            ]
            yield "/".join(parts), collect((run[1] for run in pieces), context.scratch(), step.label)


def _runs(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch]]:
    """Cut sorted batches where their last column changes, and take that column off."""
    for batch in batches:
        start = 0
        for run in batch.columns[-1].storage.value_counts().to_pylist():
            yield run["values"], batch.remove_column(batch.num_columns - 1).slice(start, run["counts"])
            start += run["counts"]
