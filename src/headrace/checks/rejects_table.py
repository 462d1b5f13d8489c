"""Sets of rejected rows as one table, to show or export."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa
import xxhash

from headrace.checks.rejects import RULE, Rejects
from headrace.formats.value_text import as_texts
from headrace.model.context import Context
from headrace.rows.arrays import constant, flags
from headrace.rows.collect import collect
from headrace.rows.rows import Rows

_OURS = ("_step", "_run", "_rejected_at")


def rejects_table(sets: Sequence[Rejects], context: Context) -> Rows:
    """Columns are matched by name. One that has different types in different sets is text."""
    parts = [(one, one.rows(context)) for one in sets]
    types: dict[str, set[pa.DataType]] = {}
    for _, rows in parts:
        for field in rows.schema:
            types.setdefault(field.name.lower(), set()).update({field.type} - {pa.null()})
    repeats = Counter((one.step, one.window) for one in sets)
    seen: dict[tuple[str, str | None], Counter[int]] = {}

    def batches() -> Iterator[pa.RecordBatch]:
        yield pa.RecordBatch.from_arrays([pa.nulls(0, pa.string())] * 4, names=[*_OURS, RULE])
        for one, rows in parts:
            names = [name for name in rows.names if name.lower() not in _OURS]
            ours = (one.step, one.run_id, one.at.isoformat(timespec="seconds"))
            before, own = seen.setdefault((one.step, one.window), Counter()), Counter[int]()
            for batch in rows.read(names):
                if repeats[one.step, one.window] > 1:
                    batch = batch.filter(flags(_are_new(batch, before, own)))
                arrays = [as_texts(batch[n]) if len(types[n.lower()]) > 1 else batch[n] for n in names]
                yield pa.RecordBatch.from_arrays(
                    [*(pa.repeat(constant(value), len(batch)) for value in ours), *arrays],
                    names=[*_OURS, *names],
                )
            before |= own

    return collect(batches(), context.scratch(), "The rejected rows")


def _are_new(batch: pa.RecordBatch, before: Counter[int], own: Counter[int]) -> Iterator[bool]:
    """A row that stayed bad is in each later set too, and is listed once."""
    for row in zip(*(as_texts(column).to_pylist() for column in batch.columns), strict=True):
        mark = xxhash.xxh3_128_intdigest(repr(row).encode())
        own[mark] += 1
        yield own[mark] > before[mark]
