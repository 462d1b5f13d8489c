"""Provides the helpers that encoding and decoding share."""

import pyarrow as pa
import pyarrow.compute as pc

from headrace.rows.convert import value_at

# How DuckDB, and so the rest of a pipeline, holds infinity. Minus infinity is its negative.
ENDLESS_DAYS = 2**31 - 1
ENDLESS_MICROSECONDS = 2**63 - 1


class RefusedError(Exception):
    """The value at `index` cannot be carried over exactly."""

    def __init__(self, index: int, value: object, reason: str) -> None:
        self.index, self.value, self.reason = index, value, reason


def refuse(wrong: pa.Array, values: pa.Array, reason: str) -> None:
    if wrong.true_count:
        index = pc.indices_nonzero(wrong)[0].as_py()
        raise RefusedError(index, value_at(values, index), reason)


def offsets(values: pa.Array) -> pa.Array:
    """Return where each text or list starts, and where the last one ends."""
    return pa.Array.from_buffers(
        pa.int32(), len(values) + 1, [None, values.buffers()[1]], offset=values.offset
    )
