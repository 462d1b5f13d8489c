"""Reads a table with a cursor, and computes the digests by which a run recognises its mirror."""

from collections.abc import Collection
from dataclasses import replace

from headrace.model.digest import digest
from headrace.model.names import find_name, resolve_names
from headrace.model.secrets import is_secret_name
from headrace.model.table_step import TableStep
from headrace.rows.collect import collect
from headrace.rows.rows import Rows
from headrace.sources.mirror.cursors import Cursor
from headrace.sources.tables import selection
from headrace.stores.base import Store
from headrace.stores.range_checksums import RangeFilter, range_checksums_for
from headrace.stores.shapes import Column, Table, TableName


class TableSource:
    def __init__(self, step: TableStep, store: Store) -> None:
        assert step.cursor
        self.step, self.store, self.context = step, store, store.context
        chosen, table = selection(step, store)
        if table is None and store.capabilities.fixed_schema:
            shape, *_ = store.read(replace(chosen, columns=(), where="1 = 0"))
            table = Table(TableName("", ""), tuple(Column(field.name, field.type) for field in shape.schema))
        fixed = table if store.capabilities.fixed_schema else None

        def resolved(names: Collection[str]) -> list[str]:
            return resolve_names(names, fixed.names, step.label) if fixed else list(names)

        [self.cursor_name], visible = resolved([step.cursor]), resolved(chosen.columns)
        self.cursor = Cursor.of(step, self.cursor_name, fixed[self.cursor_name].type) if fixed else None
        """None where only the rows can tell the cursor's type."""
        self.key = resolved(step.key) or list(table.key if table else ())
        # Not the table's own key: it may be left out for want of the right to read it, or to keep it private.
        needed = dict.fromkeys([self.cursor_name, *(self.key if step.key or step.deletes == "keep" else ())])
        self.hidden = [name for name in needed if visible and not find_name(name, visible)]
        self.selection = replace(chosen, columns=(*visible, *self.hidden))
        if visible and not all(find_name(name, self.selection.columns) for name in self.key):
            self.key = []
        self.checksums = range_checksums_for(store, self.selection, table, self.cursor_name)
        self.scope = digest(chosen.table, chosen.query, chosen.where, self.cursor_name)
        self.identity = digest(self.scope, self._settings(fixed))

    def _settings(self, table: Table | None) -> list[object]:
        login, wanted = self.store.connection, self.selection.columns
        extra = {name: value for name, value in login.extra.items() if not is_secret_name(name)}
        columns = [table[name] for name in wanted or table.names] if table else []
        return [
            (login.kind, login.host, login.port, login.login, login.schema, extra),
            [(column.name, column.type, column.native) for column in columns],
            (wanted, self.hidden, self.key, self.step.timezone, self.context.timezone),
            self.checksums and self.checksums.layout(),
        ]

    def read(self, ranges: RangeFilter | None) -> Rows:
        batches = self.checksums.read(ranges) if self.checksums else self.store.read(self.selection)
        return collect(batches, self.context.scratch(), self.step.label, self.context.progress)
