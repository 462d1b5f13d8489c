"""Tries a load's writes on a scratch DuckDB file, in place of its target."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa
from pyarrow import types as is_

from headrace.model.connection import Connection
from headrace.rows.collect import collect, conform
from headrace.rows.rows import Rows
from headrace.rows.types import has_leaf, map_leaves
from headrace.sinks.table.normalisation import as_stored
from headrace.stores.base import Store
from headrace.stores.duckdb.store import DuckDbStore
from headrace.stores.shapes import Column, Match, SchemaChange, Staged, Table, TableName

_BEFORE, _AFTER = TableName("main", "old_rows"), TableName("main", "new_rows")
_ROW = "_headrace_row"
"""Names the column that says which old row this is. It is NULL for an inserted row."""
_FIX = "Cast the column in SQL."

Sample = dict[str, str | None]
"""Holds a row's values, as text."""


@dataclass
class Samples:
    inserted: list[Sample] = field(default_factory=list)
    updated: list[dict[str, Sample]] = field(default_factory=list)
    """Lists the updates. Each has the row's `key`, and the `old` and `new` values of the columns that change."""
    deleted: list[Sample] = field(default_factory=list)


class ScratchTable(DuckDbStore):
    """Holds a copy of a target to write to. `table` is the real target, as it will be."""

    def __init__(self, table: Table, target: Store, label: str) -> None:
        context = target.context
        super().__init__(Connection(label, "duckdb", schema=str(context.scratch() / "plan.duckdb")), context)
        self.table, self._target, self._label = table, target, label
        columns = [Column(c.name, self.storable(_comparable(c.type))) for c in table.columns]
        self._before, self._after = Table(_BEFORE, tuple(columns)), Table(_AFTER, tuple(columns))

    @contextmanager
    def start(self, existing: Iterable[Rows], rows: Rows) -> Iterator[Staged]:
        """Copy in the target's existing rows, and stage the load's rows."""
        with self.connect(write=True):
            self.create_table(self._before)
            for part in existing:
                with self._staged(self._before, part) as staged:
                    self.insert(staged)
            self.execute(f"CREATE TABLE {_AFTER} AS SELECT *, rowid AS {_ROW} FROM {_BEFORE}")
            with self._staged(self._after, rows) as staged:
                yield staged

    @contextmanager
    def _staged(self, table: Table, rows: Rows) -> Iterator[Staged]:
        # By way of the target's own types, in which the real comparison is made.
        real = as_columns_of(self.table, rows, self._label)
        schema = pa.schema((name, table[name].type) for name in real.names)
        comparable = pa.schema((field.name, _comparable(field.type)) for field in real.schema)

        def read(names: list[str]) -> Iterator[pa.RecordBatch]:
            for batch in real.read(names):
                arrays = [as_stored(batch[name], self.table[name], self._target) for name in names]
                yield pa.RecordBatch.from_arrays(arrays, names=names).cast(
                    pa.schema(map(comparable.field, names))
                )

        rows = conform(Rows(comparable, real.count, read), schema, self._label, _FIX)
        with self.stage(SchemaChange(table), rows, Match(), compare=True) as staged:
            yield staged

    def is_filled(self) -> bool:
        return self.has_values(self._after)

    def result(self) -> Rows:
        """Return the rows that it was left with. Call it after `start` has ended."""
        with self.connect(write=False):
            query = f"SELECT * EXCLUDE ({_ROW}) FROM {_AFTER}"
            return collect(self.stream(query), self.context.scratch(), self._label)

    def samples(self, staged: Staged, match: Match, most: int) -> Samples:
        names, key = staged.rows.names, match.key

        def some(selected: Iterable[str], rest: str) -> list[tuple[str | None, ...]]:
            texts = ", ".join(f"({sql})::VARCHAR" for sql in selected)
            return self.fetch(f"SELECT {texts} FROM {rest} LIMIT {most}")

        def of(alias: str, columns: Iterable[str]) -> list[str]:
            return [f"{alias}.{self.quote(name)}" for name in columns]

        order = f" ORDER BY {self.listed(key, 't.')}" if key else ""
        inserted = some(of("t", names), f"{_AFTER} AS t WHERE {_ROW} IS NULL{order}")
        deleted = some(
            of("t", self.table.names), f"{_BEFORE} AS t ANTI JOIN {_AFTER} AS s ON s.{_ROW} = t.rowid{order}"
        )
        pairs = some(
            of("t", names) + of("s", names),
            f"{_BEFORE} AS t JOIN {_AFTER} AS s ON s.{_ROW} = t.rowid "
            f"WHERE {self.changed(staged, match, names)}{order}",
        )
        return Samples(
            [dict(zip(names, row, strict=True)) for row in inserted],
            [_update(names, key, pair) for pair in pairs],
            [dict(zip(self.table.names, row, strict=True)) for row in deleted],
        )


def _comparable(type_: pa.DataType) -> pa.DataType:
    """Return a type in which DuckDB compares values exactly.

    It has no decimal of more than 38 digits. A double would merge values, and text does not.
    """
    if not has_leaf(type_, is_.is_decimal256):
        return type_
    return map_leaves(type_, lambda leaf: pa.string() if is_.is_decimal256(leaf) else leaf)


def as_columns_of(table: Table, rows: Rows, label: str) -> Rows:
    schema = pa.schema((name, table[name].type) for name in rows.names if name in table.names)
    return conform(rows, schema, label, _FIX)


def _update(names: Sequence[str], key: Sequence[str], pair: Sequence[str | None]) -> dict[str, Sample]:
    old, new = (dict(zip(names, half, strict=True)) for half in (pair[: len(names)], pair[len(names) :]))
    changed = [name for name in names if old[name] != new[name]]
    return {
        "key": {name: old[name] for name in key},
        "old": {name: old[name] for name in changed},
        "new": {name: new[name] for name in changed},
    }
