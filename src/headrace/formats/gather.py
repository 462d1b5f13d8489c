"""Turns a parser's pieces into rows whose types were decided on every value."""

import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa

from headrace.formats.limits import check_column_count, check_unreadable_lines
from headrace.formats.partitions import Partitions
from headrace.formats.pieces import Column, Piece, Places
from headrace.model.context import Context
from headrace.model.errors import DataError, did_you_mean
from headrace.model.file_step import PROBLEM, TEXT, UNREADABLE_COLUMNS
from headrace.rows.arrays import strings
from headrace.rows.collect import BATCH_ROWS
from headrace.rows.convert import convert
from headrace.rows.rows import Rows
from headrace.rows.spool import Spool

_ORIGIN = {"_file": pa.string(), "_line": pa.int64()}
_COMMON_TYPES = {"VARCHAR": pa.string(), "BIGINT": pa.int64(), "DATE": pa.date32()}

MakeColumn = Callable[[pa.DataType | None, pa.DataType], Column]
"""Takes the declared type, if any, and the type that earlier files gave."""


class NoSuchColumnError(DataError):
    """Signals that no file has a column that is declared."""


class Gatherer:
    def __init__(
        self,
        make_column: MakeColumn,
        declared: Mapping[str, str] | None,
        origin: Collection[str] = (),
        floor: pa.Schema | None = None,
        partitions: Partitions | None = None,
    ) -> None:
        declared = declared or {}
        self.counts: Counter[int] = Counter()
        self._make_column, self._partitions = make_column, partitions
        self._origin = [name for name in _ORIGIN if name in origin or name in declared]
        self._origin += [name for name in UNREADABLE_COLUMNS if name in origin]
        self._failure_counts: Counter[str] = Counter()
        self._declared = {
            name.lower(): (name, _declared_type(type_))
            for name, type_ in declared.items()
            if name not in _ORIGIN
        }
        self._columns: dict[str, tuple[str, Column]] = {}
        self._first_name = ""
        for field in floor or ():
            if field.name not in self._origin:
                self._add(field.name, field.type)

    def columns(self) -> dict[str, Any]:
        """Return the columns seen so far."""
        return dict(self._columns.values())

    def rows(self, parse: Callable[[], Iterable[Piece]], context: Context) -> Rows:
        """Parse the input and return typed rows.

        Values are typed as they come. In the rare case that a late one changes an earlier type, `parse` runs again.
        """
        shown = 0
        while True:
            spool = Spool(folder := context.scratch())
            self.counts.clear()
            self._failure_counts.clear()
            for piece in parse():
                batch = self._typed(piece)
                for start in range(0, len(batch), BATCH_ROWS):
                    spool.add(
                        batch if len(batch) <= BATCH_ROWS else pa.concat_batches([batch[start:][:BATCH_ROWS]])
                    )
                context.progress(max(spool.count - shown, 0))
                shown = max(shown, spool.count)
            self._add_partition_columns()
            self._check_declared(spool.count)
            columns = [column for _, column in self._columns.values()]
            for column in columns:
                column.finish()
            if not any(column.stale for column in columns):
                break
            shutil.rmtree(folder)
            for column in columns:
                column.stale = False
        fields = [(name, column.type) for name, column in self._columns.values()]
        schema = pa.schema(fields + [(name, _ORIGIN.get(name, pa.string())) for name in self._origin])
        rows = Rows(schema, spool.count, partial(_widened, spool, schema))
        return self._partitions.added_to(rows, self.counts, self._declared) if self._partitions else rows

    def _add_partition_columns(self) -> None:
        for key, name in self._partitions.names.items() if self._partitions else ():
            if key in self._origin:
                raise DataError(
                    f'{self._first_name}: a folder gives a column "{name}", which would be hidden.',
                    "Rename that folder.",
                )
            if key not in self._columns:
                self._add(name, pa.null())

    def _add(self, name: str, floor: pa.DataType) -> None:
        name, declared = self._declared.get(name.lower(), (name, None))
        self._columns[name.lower()] = name, self._make_column(declared, floor)

    def _typed(self, piece: Piece) -> pa.RecordBatch:
        places, arrays = piece.places, {}
        failures: dict[int, list[tuple[str, str]]] = {}
        file_name = places.spans[0].name
        self._first_name = self._first_name or file_name
        for name, values in piece.columns.items():
            if name in piece.unnamed and values.null_count == len(values):
                continue
            if name.lower() in self._origin:
                raise DataError(
                    f'{file_name}: it has a column "{name}" of its own, which would be hidden.',
                    "Rename that column in the file.",
                )
            if name.lower() not in self._columns:
                check_column_count(len(self._columns) + 1, file_name)
                self._add(name, pa.null())
            name, column = self._columns[name.lower()]
            if PROBLEM in self._origin and name.lower() in self._declared:
                arrays[name] = self._cast_or_null(name, values, places, failures)
            else:
                arrays[name] = column.take(values, partial(_cell, places, name))
        for part, name in enumerate((PROBLEM, TEXT) if failures else ()):
            said = {row: "\n".join(failure[part] for failure in own) for row, own in failures.items()}
            arrays[name] = strings(list(map(said.get, range(places.rows))))
        counts = places.counts()
        for span, count in zip(places.spans, counts, strict=True):
            self.counts[span.file] += count
        if "_file" in self._origin:
            names = strings([span.name for span in places.spans])
            arrays["_file"] = pa.concat_arrays(list(map(pa.repeat, names, counts)))
        if "_line" in self._origin:
            arrays["_line"] = places.lines()
        # A batch without columns would have no length.
        arrays = arrays or {"": pa.nulls(places.rows)}
        batch = pa.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays))
        if self._partitions:
            self._partitions.note(batch, zip((span.file for span in places.spans), counts, strict=True))
        return batch

    def _cast_or_null(
        self, name: str, values: Any, places: Places, failures: dict[int, list[tuple[str, str]]]
    ) -> pa.Array:
        """Cast values to their declared type.

        One that fails becomes NULL, and `failures` gets the reason and its text.
        """
        from headrace.formats.cast_failures import as_written, blanked, cast_failures

        column, where, bad = self._columns[name.lower()][1], partial(_cell, places, name), set()
        with suppress(DataError):
            return column.take(values, where)
        for row, error in cast_failures(column, values, where):
            bad.add(row)
            failures.setdefault(row, []).append((error.problem, as_written(values, row)))
            self._failure_counts[file := places.spans[places.span(row)].name] += 1
            check_unreadable_lines(self._failure_counts[file], file, error)
        return column.take(blanked(values, bad), where)

    def _check_declared(self, count: int) -> None:
        found = [name for name, _ in self._columns.values()]
        for key, (name, _) in self._declared.items():
            if key not in self._columns:
                if count or (found and self._first_name):
                    raise NoSuchColumnError(
                        f'{self._first_name}: columns= declares "{name}", and there is no such column.',
                        did_you_mean(name, found, "columns"),
                    )
                self._add(name, pa.null())


def _declared_type(name: str) -> pa.DataType:
    if name.upper() in _COMMON_TYPES:
        return _COMMON_TYPES[name.upper()]
    from headrace.stores.duckdb.session import arrow_type

    return arrow_type(name)


def _cell(places: Places, name: str, row: int) -> str:
    return f'{places.where(row)}, column "{name}"'


def _widened(spool: Spool, whole: pa.Schema, names: list[str]) -> Iterator[pa.RecordBatch]:
    schema = pa.schema(map(whole.field, names))
    for batch in spool:
        indices = map(batch.schema.get_field_index, names)
        arrays = [
            convert(batch.column(index), type_) if index >= 0 else pa.nulls(len(batch), type_)
            for index, type_ in zip(indices, schema.types, strict=True)
        ]
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)
