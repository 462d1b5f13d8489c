"""Finds every value that cannot be cast to its declared type, for a source that rejects such rows."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from headrace.formats.pieces import Column
from headrace.model.errors import DataError
from headrace.rows.arrays import flags, null_where

Where = Callable[[int], str]


def cast_failures(
    column: Column, values: Any, where: Where, start: int = 0
) -> Iterator[tuple[int, DataError]]:
    """Yield each value's position and error where the cast fails.

    It bisects, so a few among many cost little. A declared column keeps no state, so values can be tried twice.
    """
    try:
        column.take(values, lambda row: where(start + row))
    except DataError as error:
        if not (half := len(values) // 2):
            yield start, error
            return
    else:
        return
    yield from cast_failures(column, values[:half], where, start)
    yield from cast_failures(column, values[half:], where, start + half)


def blanked(values: Any, rows: set[int]) -> Any:
    if isinstance(values, pa.Array):
        return null_where(flags(row in rows for row in range(len(values))), values)
    return [None if row in rows else value for row, value in enumerate(values)]


def as_written(values: Any, row: int) -> str:
    if isinstance(values, pa.Array):
        from headrace.formats.value_text import as_texts

        return str(as_texts(values[row : row + 1])[0].as_py())
    return str(values[row]).encode(errors="backslashreplace").decode()
