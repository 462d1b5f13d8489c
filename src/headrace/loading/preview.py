"""Lets the loader run as it always does, on a stand-in that reads the real target and writes to a copy."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, cast
from weakref import WeakKeyDictionary

import pyarrow as pa

from headrace.loading.job import LoadJob
from headrace.loading.reach import reach
from headrace.loading.rehearsal import Rehearsal, Samples, as_columns_of
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import AccessError
from headrace.rows.collect import collect, conform
from headrace.rows.rows import Rows
from headrace.rows.types import type_name
from headrace.stores.base import Store
from headrace.stores.registry import open_store
from headrace.stores.shapes import LedgerRow, Match, SchemaChange, Selection, Staged, Table, TableName

_FROM_THE_TARGET = ("capabilities", "context", "connection", "table_name", "storable", "replace_key")
# Their staging is a temporary table, which no other session sees and which goes with the connection.
_STAGE_IN_THE_SESSION = ("postgres", "mysql")


@dataclass
class Changes(Samples):
    schema: list[dict[str, str | None]] = field(default_factory=list)
    """Each has a `change` (create, add, widen or retype), a `column`, and its `old` and `new` types."""


@dataclass
class _Written:
    """A table as earlier loads of the run would have left it."""

    copies: list[Rehearsal]
    rest: Selection | None
    """The rows of the real table that it has besides those of the copies."""
    filled: bool


@dataclass
class Preview:
    """What a dry run's loads would have done so far."""

    samples: int = 5
    changes: dict[str, Changes] = field(default_factory=dict)
    """By the name of the load."""
    tables: dict[str, _Written] = field(default_factory=dict)
    ledgers: dict[str, dict[str, list[LedgerRow]]] = field(default_factory=dict)


_previews: "WeakKeyDictionary[Context, Preview]" = WeakKeyDictionary()


def preview_of(context: Context) -> Preview:
    return _previews.setdefault(context, Preview())


def end_preview(context: Context) -> None:
    _previews.pop(context, None)


@contextmanager
def open_preview(job: LoadJob) -> Iterator[Store]:
    with open_store(job.step.conn, job.context) as target:
        yield cast(Store, _StandIn(target, job))


class _StandIn:
    """The calls that the loader makes of a store. Not a subclass: no other call may reach the target."""

    def __init__(self, target: Store, job: LoadJob) -> None:
        self._target, self._job, self._preview = target, job, preview_of(job.context)
        self._copy: Rehearsal | None = None
        self._filled_besides_copy = False

    def __getattr__(self, name: str) -> Any:
        """The calls that a mode makes, such as `merge` and `delete`, go to the copy."""
        return getattr(self._target if name in _FROM_THE_TARGET else self._copy, name)

    def _key(self, name: TableName) -> str:
        at = self._target.connection
        return digest(at.kind, at.host, at.port, at.schema, str(name).lower())

    def _written(self, name: TableName) -> _Written | None:
        return self._preview.tables.get(self._key(name))

    # Reading

    def describe(self, name: TableName) -> Table | None:
        written = self._written(name)
        return written.copies[-1].table if written else self._target.describe(name)

    def has_values(self, table: Table, column: str | None = None) -> bool:
        if self._copy:
            return self._filled_besides_copy or self._copy.is_filled()
        if not (written := self._written(table.name)):
            return self._target.has_values(table, column)
        if column is None:
            return written.filled
        batches = self.read(Selection(table.name, columns=(column,)))
        return any(batch.column(0).null_count < len(batch) for batch in batches)

    def stamp(self, table: Table, limit: int) -> str:
        return "planned" if self._copy or self._written(table.name) else self._target.stamp(table, limit)

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        assert selection.table
        if not (written := self._written(selection.table)):
            yield from self._target.read(selection)
            return
        table, label = written.copies[-1].table, self._job.step.label
        schema = pa.schema((name, table[name].type) for name in selection.columns)
        for part in self._held(table.name):
            yield from conform(as_columns_of(table, part, label), schema, label, "").batches()

    def _held(self, name: TableName, where: str | None = None) -> Iterator[Rows]:
        context, written = self._job.context, self._written(name)
        if real := written.rest if written else Selection(name, where=where):
            rows = collect(self._target.read(real), context.scratch(), str(name), context.progress)
            if rows.count:
                yield rows
        yield from (copy.result() for copy in (written.copies if written else ()))

    def read_ledger(self, ledger: TableName, ids: Sequence[str]) -> list[LedgerRow]:
        planned = self._preview.ledgers.get(self._key(ledger), {})
        real = [row for row in self._target.read_ledger(ledger, ids) if row.id not in planned]
        return real + [row for id_ in ids for row in planned.get(id_, ())]

    # Writing

    def write_ledger(self, ledger: TableName, rows: Sequence[LedgerRow]) -> None:
        entries: dict[str, list[LedgerRow]] = {}
        for row in rows:
            entries.setdefault(row.id, []).append(row)
        self._preview.ledgers.setdefault(self._key(ledger), {}).update(entries)

    def lock(self, name: TableName, ledger: TableName) -> AbstractContextManager[object]:
        return nullcontext()

    def transaction(self) -> AbstractContextManager[object]:
        """The copy of a load that fails is thrown away."""
        return nullcontext()

    def alter(self, change: SchemaChange) -> None:
        """The copy is made with the new columns."""

    def filled(self, change: SchemaChange) -> None:
        """The copy needs no index."""

    @contextmanager
    def stage(self, change: SchemaChange, rows: Rows, match: Match, compare: bool) -> Iterator[Staged]:
        step, name = self._job.step, change.table.name
        old, earlier = self.describe(name), self._written(name)
        filled = old is not None and self.has_values(old)
        if not earlier and self._target.connection.kind in _STAGE_IN_THE_SESSION:
            self._try_values(change, rows, match)
        # Rows that are simply added need no look at the old ones, which may be very many.
        only_adds = filled and not compare and step.mode == "append"
        where, rest = None, Selection(name) if only_adds else None
        if old and filled and not earlier and (where := reach(self._job, self._target, old, rows, match)):
            rest = Selection(name, where=f"NOT ({where})")
        self._filled_besides_copy = bool(rest)
        copy = Rehearsal(change.table, self._target, step.label)
        with copy.start(self._held(name, where) if filled and not only_adds else (), rows) as staged:
            self._copy = copy
            yield staged
            samples = copy.samples(staged, match, max(self._preview.samples, 1))
            written = _Written([copy], rest, self.has_values(change.table))
        self._copy = None
        if only_adds and earlier:
            written = _Written([*earlier.copies, copy], earlier.rest, filled=True)
        if change or any(vars(samples).values()):
            self._preview.tables[self._key(name)] = written
        shown = {kind: some[: self._preview.samples] for kind, some in vars(samples).items()}
        self._preview.changes[step.name] = Changes(**shown, schema=_described(change, old))

    def _try_values(self, change: SchemaChange, rows: Rows, match: Match) -> None:
        """Only the server knows all that it would refuse, such as text that is too long for its column."""
        name = change.table.name
        at = self._target.connection
        if at.kind == "mysql" and name.schema != at.schema and not self._target.tables(name.schema):
            return  # The database may be yet to be made, and a temporary table needs one.
        with suppress(AccessError), open_store(self._job.step.conn, self._job.context, write=True) as store:
            store.describe(name)
            with store.stage(change, rows, match, compare=True):
                pass


def _described(change: SchemaChange, old: Table | None) -> list[dict[str, str | None]]:
    kinds = {
        "create": change.table.columns if change.create else (),
        "add": change.added,
        "widen": change.widened,
        "retype": change.retyped,
    }
    return [
        {
            "change": kind,
            "column": column.name,
            "old": type_name(old[column.name].type) if old and column.name in old.names else None,
            "new": type_name(column.type),
        }
        for kind, columns in kinds.items()
        for column in columns
    ]
