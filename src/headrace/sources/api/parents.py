"""Takes the values to ask with from the parent rows of `each=`, and adds them to the children as columns."""

from array import array
from collections.abc import Iterator
from itertools import chain, islice, repeat

import pyarrow as pa

from headrace.model.api_step import ApiStep
from headrace.model.errors import DataError
from headrace.model.log import log
from headrace.model.names import find_name, resolve_names
from headrace.rows.rows import Rows
from headrace.rows.types import type_name


class ParentRows:
    """Lists each combination of parent values once. One with a NULL has no children, as in a join."""

    def __init__(self, step: ApiStep, rows: Rows) -> None:
        self._step, self._columns = step, step.parent_columns()
        self.counts = array("q")
        """How many children each has had so far."""
        self._table = pa.schema((name, pa.null()) for name in self._columns).empty_table()
        if not rows.count:  # An API that gave no rows gave no columns either.
            return
        names = resolve_names(self._columns, rows.names, f'{step.label}, each="{step.each[0]}"')
        table = rows.select(names).table().rename_columns(list(self._columns))
        for field in table.schema:
            if pa.types.is_nested(field.type) or pa.types.is_binary(field.type):
                raise step.refuse(
                    f'"{field.name}" is {type_name(field.type)}, which cannot go in a request.',
                    "Pick a plain value out of it with a sql step, and name that step in each=.",
                )
        complete = table.drop_null()
        if skipped := len(table) - len(complete):
            log.info("%s: no request for %d rows with a NULL in %s.", step.label, skipped, ", ".join(names))
        firsts: dict[tuple[object, ...], int] = {}
        for index, values in enumerate(_records(complete)):
            firsts.setdefault(tuple(values.values()), index)
        self._table = (
            complete if len(firsts) == len(complete) else complete.take(_indices(iter(firsts.values())))
        )

    def values(self) -> Iterator[dict[str, object]]:
        """Yield each parent's values by column name."""
        return _records(self._table)

    def attach(self, children: Rows) -> Rows:
        """Add the parents' columns to `children`, which are in their parents' order."""
        if not children.count and not children.names:  # Loads know this as "nothing, of any shape".
            return children
        parents = self._table.rename_columns(list(self._columns.values())).combine_chunks()
        for name in parents.column_names:
            if clash := find_name(name, children.names):
                raise DataError(
                    f'{self._step.label}: both its records and their parent give a column "{clash}".',
                    f'Give the step "{self._step.each[0]}" another name.',
                )
        if sum(self.counts) != children.count:
            raise DataError(
                f"{self._step.label}: its records cannot be matched to their parents.",
                "Point records= at the list of records.",
            )

        def read(names: list[str]) -> Iterator[pa.RecordBatch]:
            owners = chain.from_iterable(repeat(index, count) for index, count in enumerate(self.counts))
            own = [name for name in names if name in children.names] or children.names[:1]
            for batch in children.read(own) if children.count else ():
                theirs = parents.take(_indices(islice(owners, len(batch))))
                arrays = [batch[name] if name in own else theirs[name].combine_chunks() for name in names]
                yield pa.RecordBatch.from_arrays(arrays, names=names)

        return Rows(pa.schema([*parents.schema, *children.schema]), children.count, read)


def _records(table: pa.Table) -> Iterator[dict[str, object]]:
    return chain.from_iterable(batch.to_pylist() for batch in table.to_batches(4096))


def _indices(numbers: Iterator[int]) -> pa.Array:
    values = array("q", numbers)
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(values)])
