"""Sorts rows by key for InnoDB. Scattered keys cost it twice the time, and more once they outgrow its memory."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.rows.collect import collect
from headrace.rows.rows import Rows
from headrace.rows.types import quoted

_LEAST_ROWS = 100_000


def is_worth_sorting(rows: Rows, key: Sequence[str]) -> bool:
    if rows.count < _LEAST_ROWS or not key:
        return False
    # DuckDB has no such decimals, and would make 0.0 of a key of -0.0.
    if any(is_.is_decimal256(f.type) or (f.name in key and is_.is_floating(f.type)) for f in rows.schema):
        return False
    falls = 0
    for [values] in (batch.columns for batch in rows.read([key[0]])):
        values = getattr(values, "storage", values)
        falls += pc.less(values[1:], values[:-1]).true_count
    return falls > rows.count // 10


def in_order(
    batches: Callable[[], Iterator[pa.RecordBatch]], key: Sequence[str], scratch: Callable[[], Path]
) -> Iterator[pa.RecordBatch]:
    """Sort batches by key in DuckDB, which returns the few types that are sent to the server unchanged."""
    from headrace.stores.duckdb.session import Session

    given = Rows(next(batches()).schema, 0, lambda _: batches())
    query = f"FROM given ORDER BY {', '.join(map(quoted, key))}"
    pa.default_memory_pool().release_unused()  # DuckDB cannot use what Arrow keeps in reserve.
    with Session(scratch()) as session:
        session.show("given", given)
        return session.with_enough_memory(lambda: collect(session.batches(query), scratch(), "")).batches()
