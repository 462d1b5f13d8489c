"""Tries a plan's writes on a copy of their target, so that it can give exact counts and samples."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import cast

import pyarrow as pa

from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import AccessError, HeadraceError
from headrace.model.results import Counts
from headrace.rows.collect import collect, conform
from headrace.rows.rows import Rows
from headrace.rows.types import type_name
from headrace.sinks.table.load import Load
from headrace.sinks.table.reach import reach
from headrace.sinks.table.scratch_table import Samples, ScratchTable, as_columns_of
from headrace.stores.base import Store, blaming
from headrace.stores.registry import open_store
from headrace.stores.shapes import LedgerRow, Match, SchemaChange, Selection, Table, TableName, Write

# Their staging is a temporary table, which no other session sees and which goes with the connection.
_STAGE_IN_THE_SESSION = ("postgres", "mysql")


@dataclass
class Changes(Samples):
    schema: list[dict[str, str | None]] = field(default_factory=list)
    """Lists the schema changes.

    Each has a `change` (create, add, widen or retype), a `column`, and its `old` and `new` types.
    """


@dataclass
class _Written:
    """Describes a table as earlier loads of the run would have left it."""

    copies: list[ScratchTable]
    rest: Selection | None
    """Holds the rows of the real table that it has besides those of the copies."""
    filled: bool


@dataclass
class DryRun:
    """Records what a dry run's loads would have done so far."""

    samples: int = 5
    changes: dict[str, Changes] = field(default_factory=dict)
    """Holds the changes by the name of the load."""
    tables: dict[str, _Written] = field(default_factory=dict)
    ledgers: dict[str, dict[str, list[LedgerRow]]] = field(default_factory=dict)

    def close(self) -> None:
        """Do nothing: the copies go with the run's temporary folder."""


def dry_run_of(context: Context) -> DryRun:
    return context.shared(_new_dry_run)


def _new_dry_run(_: Context) -> DryRun:
    return DryRun()


@contextmanager
def open_dry_run(loads: Sequence[Load]) -> Iterator[Store]:
    with open_store(loads[0].step.conn, loads[0].context) as target:
        yield cast(Store, _DryRunStore(target, loads))


class _DryRunStore:
    """Implements the calls that a load makes of a store.

    It is not a subclass, so that no other call can reach the target.
    """

    def __init__(self, target: Store, loads: Sequence[Load]) -> None:
        self._target, self._run = target, dry_run_of(target.context)
        self._loads = {str(target.table_name(load.table)).lower(): load for load in loads}
        self._conn = loads[0].step.conn
        self.capabilities, self.context, self.connection = (
            target.capabilities,
            target.context,
            target.connection,
        )
        self.table_name, self.storable, self.replace_key = (
            target.table_name,
            target.storable,
            target.replace_key,
        )

    def _key(self, name: TableName) -> str:
        at = self._target.connection
        return digest(at.kind, at.host, at.port, at.schema, str(name).lower())

    def _written(self, name: TableName) -> _Written | None:
        return self._run.tables.get(self._key(name))

    # Reading

    def describe(self, name: TableName) -> Table | None:
        written = self._written(name)
        return written.copies[-1].table if written else self._target.describe(name)

    def has_values(self, table: Table, column: str | None = None) -> bool:
        if not (written := self._written(table.name)):
            return self._target.has_values(table, column)
        if column is None:
            return written.filled
        batches = self.read(Selection(table.name, columns=(column,)))
        return any(batch.column(0).null_count < len(batch) for batch in batches)

    def table_checksum(self, table: Table, limit: int) -> str:
        return "planned" if self._written(table.name) else self._target.table_checksum(table, limit)

    def count(self, table: Table) -> int:
        if not self._written(table.name):
            return self._target.count(table)
        return sum(map(len, self.read(Selection(table.name, columns=tuple(table.names[:1])))))

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        assert selection.table
        if not (written := self._written(selection.table)):
            yield from self._target.read(selection)
            return
        table, label = written.copies[-1].table, str(selection.table)
        schema = pa.schema((name, table[name].type) for name in selection.columns)
        for part in self._existing_rows(table.name):
            yield from conform(as_columns_of(table, part, label), schema, label, "").batches()

    def _existing_rows(self, name: TableName, where: str | None = None) -> Iterator[Rows]:
        context, written = self.context, self._written(name)
        if real := written.rest if written else Selection(name, where=where):
            rows = collect(self._target.read(real), context.scratch(), str(name), context.progress)
            if rows.count:
                yield rows
        yield from (copy.result() for copy in (written.copies if written else ()))

    def read_ledger(self, ledger: TableName, ids: Sequence[str]) -> list[LedgerRow]:
        planned = self._run.ledgers.get(self._key(ledger), {})
        real = [row for row in self._target.read_ledger(ledger, ids) if row.id not in planned]
        return real + [row for id_ in ids for row in planned.get(id_, ())]

    # Writing

    def lock(self, ledgers: Mapping[TableName, TableName]) -> AbstractContextManager[object]:
        return nullcontext()

    def commit(self, writes: Sequence[Write]) -> list[Counts]:
        """Try the writes, and remember them for later loads. If one fails, none is remembered."""
        run, before = self._run, (dict(self._run.tables), deepcopy(self._run.ledgers))
        counts = []
        try:
            for write in writes:
                with blaming(write.table):
                    counts.append(self._try(write))
        except HeadraceError:
            run.tables, run.ledgers = before
            raise
        return counts

    def _try(self, write: Write) -> Counts:
        change, name = write.change, write.change.table.name
        load = self._loads[str(name).lower()]
        old, earlier, filled = self.describe(name), self._written(name), not write.target_is_empty
        if not earlier and self.connection.kind in _STAGE_IN_THE_SESSION:
            self._try_values(change, write.rows, write.match)
        # Rows that are simply added need no look at the old ones, which may be very many.
        only_adds = filled and not write.compares and write.mode == "append"
        where, rest = None, Selection(name) if only_adds else None
        if (
            old
            and filled
            and not earlier
            and (where := reach(load, self._target, old, write.rows, write.match))
        ):
            rest = Selection(name, where=f"NOT ({where})")
        copy = ScratchTable(change.table, self._target, load.step.label)
        with copy.start(
            self._existing_rows(name, where) if filled and not only_adds else (), write.rows
        ) as staged:
            counts = copy.add_rows(write, staged, copy.remove_rows(write, staged))
            samples = copy.samples(staged, write.match, max(self._run.samples, 1))
            written = _Written([copy], rest, bool(rest) or copy.is_filled())
        if only_adds and earlier:
            written = _Written([*earlier.copies, copy], earlier.rest, filled=True)
        if change or any(vars(samples).values()):
            self._run.tables[self._key(name)] = written
        for row in (receipts := write.receipts(counts)):
            self._run.ledgers.setdefault(self._key(write.ledger), {})[row.id] = [
                one for one in receipts if one.id == row.id
            ]
        shown = {kind: some[: self._run.samples] for kind, some in vars(samples).items()}
        self._run.changes[load.step.name] = Changes(**shown, schema=_described(change, old))
        return counts

    def _try_values(self, change: SchemaChange, rows: Rows, match: Match) -> None:
        """Have the server validate the values.

        Only it knows all that it would refuse, such as text that is too long for its column.
        """
        name = change.table.name
        at = self._target.connection
        if at.kind == "mysql" and name.schema != at.schema and not self._target.tables(name.schema):
            return  # The database may be yet to be made, and a temporary table needs one.
        with suppress(AccessError), open_store(self._conn, self.context, write=True) as store:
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
