"""Joins sets of rejected rows into one table, to show or export."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa
import xxhash

from headrace.checks.rejects import RULE, Rejects, readable_rows
from headrace.formats.value_text import as_texts
from headrace.model.context import Context
from headrace.rows.arrays import constant, flags
from headrace.rows.collect import collect
from headrace.rows.rows import Rows

_ADDED_COLUMNS = ("_step", "_run", "_rejected_at")


def rejects_table(sets: Sequence[Rejects], context: Context) -> Rows:
    """Return the sets' rows, with columns matched by name. A column whose type differs between sets is text."""
    parts = [(one, rows) for one in sets if (rows := readable_rows(one, context))]
    types: dict[str, set[pa.DataType]] = {}
    for _, rows in parts:
        for field in rows.schema:
            types.setdefault(field.name.lower(), set()).update({field.type} - {pa.null()})
    repeats = Counter((one.step, one.window) for one in sets)
    seen: dict[tuple[str, str | None], Counter[int]] = {}

    def batches() -> Iterator[pa.RecordBatch]:
        yield pa.RecordBatch.from_arrays([pa.nulls(0, pa.string())] * 4, names=[*_ADDED_COLUMNS, RULE])
        for one, rows in parts:
            names = [name for name in rows.names if name.lower() not in _ADDED_COLUMNS]
            added = (one.step, one.run_id, one.at.isoformat(timespec="seconds"))
            before, own = seen.setdefault((one.step, one.window), Counter()), Counter[int]()
            for batch in rows.read(names):
                if repeats[one.step, one.window] > 1:
                    batch = batch.filter(flags(_are_new(batch, before, own)))
                arrays = [as_texts(batch[n]) if len(types[n.lower()]) > 1 else batch[n] for n in names]
                yield pa.RecordBatch.from_arrays(
                    [*(pa.repeat(constant(value), len(batch)) for value in added), *arrays],
                    names=[*_ADDED_COLUMNS, *names],
                )
            before |= own

    return collect(batches(), context.scratch(), "The rejected rows")


def _are_new(batch: pa.RecordBatch, before: Counter[int], own: Counter[int]) -> Iterator[bool]:
    """Say for each row whether earlier sets lack it. A row that stayed bad is in each later set too."""
    for row in zip(*(as_texts(column).to_pylist() for column in batch.columns), strict=True):
        hashed = xxhash.xxh3_128_intdigest(repr(row).encode())
        own[hashed] += 1
        yield own[hashed] > before[hashed]
