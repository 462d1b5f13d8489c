"""Compares rows with those in a target, where the ledger cannot say what a keyless append has added."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from headrace.rows.collect import collect, conform
from headrace.rows.rows import Rows
from headrace.rows.types import common_type
from headrace.sinks.table.load import Load
from headrace.sinks.table.normalisation import as_stored
from headrace.stores.base import Store
from headrace.stores.shapes import Selection, Table


class TableRows:
    """A table's rows, read whole. Columns that it lacks, or that differ from run to run, are not compared."""

    def __init__(self, load: Load, store: Store, table: Table, schema: pa.Schema) -> None:
        """`schema` is that of the rows to compare."""
        self._load, self._store, self._table = load, store, table
        self._names = {
            name: column.name
            for name in schema.names
            if (column := table.column(name)) and not load.varies_by_run(name)
        }
        self._schema = pa.schema(
            (own, common_type(table[own].type, store.storable(schema.field(name).type)) or table[own].type)
            for name, own in self._names.items()
        )
        selection = Selection(table.name, columns=tuple(self._names.values()) or tuple(table.names[:1]))
        context = load.context
        self._rows = collect(store.read(selection), context.scratch(), load.step.label, context.progress)
        self.count = self._rows.count

    def find(self, rows: Rows) -> Sequence[int]:
        """Return the positions of those rows that the table holds. Each of its rows matches only one."""
        return self._matched(self._as_table(rows), self._rows)

    def find_among(self, rows: Rows, others: Rows) -> Sequence[int]:
        """Return the positions of those rows that are among `others`, by the same columns."""
        return self._matched(self._as_table(rows), self._as_table(others))

    def _as_table(self, rows: Rows) -> Rows:
        names = {name: own for name, own in self._names.items() if name in rows.names}
        return rows.select(list(names)).rename(names)

    def _matched(self, rows: Rows, others: Rows) -> Sequence[int]:
        from headrace.engines.matching import matched  # DuckDB, which an ordinary append may not need.

        if not self._names or not rows.count or not others.count:
            return ()
        one, other = (normalised(side, self._schema, self._table, self._store) for side in (rows, others))
        return matched(one, other, self._schema.names, self._load.context, once=True)


def takeover_advice(holds_some: bool) -> str:
    """Return how to add rows anyway. --takeover may be meant for another load, so it never doubles a row."""
    option = "takeover=True on the load" if holds_some else "--takeover"
    return f"If all of these rows are new to it, run once with {option}."


def normalised(rows: Rows, schema: pa.Schema, table: Table, store: Store) -> Rows:
    """Return rows in `schema`, with one spelling for the values that the store holds equal."""
    conformed = conform(rows, schema, str(table.name), "Run once with takeover=True on the load.")

    def read(names: list[str]) -> Iterator[pa.RecordBatch]:
        for batch in conformed.read(names):
            yield pa.RecordBatch.from_arrays(
                [as_stored(batch[n], table[n], store) for n in names], names=names
            )

    return Rows(schema, rows.count, read)
