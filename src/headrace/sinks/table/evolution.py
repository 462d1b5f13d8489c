"""Evolves a target's schema and casts rows to it, without changing a value in either."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pyarrow as pa
from pyarrow import types as is_

from headrace.model.errors import DataError, listed, shown
from headrace.model.load_step import VALID_FROM, LoadStep
from headrace.model.names import find_name
from headrace.rows.collect import conform
from headrace.rows.convert import CastError, convert
from headrace.rows.rows import Rows
from headrace.rows.types import JSON, common_type, is_zoned, is_zoneless, type_name
from headrace.sinks.table.prepare import refuse_nulls
from headrace.stores.base import Store
from headrace.stores.shapes import Column, SchemaChange, Selection, Table, TableName


@dataclass
class SchemaEvolution:
    store: Store
    step: LoadStep
    may_alter: bool
    """Says whether the table's columns may be changed."""

    def fit(self, rows: Rows, name: TableName, table: Table | None) -> tuple[Rows, SchemaChange]:
        """Return the rows in the target's spelling and types, and what must change in the target to take them."""
        if table is None:
            change = SchemaChange(self._new_table(rows, name), create=True)
        else:
            rows = rows.rename({given: found.name for given in rows.names if (found := table.column(given))})
            self._refuse_other_key(table)
            change = self._changes(rows, table)
            strict = [
                column.name for column in table.columns if not column.nullable and column.name in rows.names
            ]
            refuse_nulls(rows, strict, self.step.label, f"{name} has it as NOT NULL")
        schema = pa.schema(field.with_type(change.table[field.name].type) for field in rows.schema)
        fix = f"{self.store.capabilities.title} cannot hold it exactly. Cast or round the column in SQL."
        return conform(rows, schema, self.step.label, fix), change

    def _refuse_other_key(self, table: Table) -> None:
        key = {name.lower() for name in table.key} - {"_id"}
        if self.may_alter and key and not key >= {name.lower() for name in self.step.key}:
            raise DataError(
                f"{self.step.label}: the key is {listed(self.step.key)}, and that of {table.name} is "
                f"{listed(table.key)}.",
                "Change the table's key to match, or drop the table so that the load makes it anew.",
            )

    def _new_table(self, rows: Rows, name: TableName) -> Table:
        by_lower_case = {given.lower(): given for given in rows.names}
        key = [*self.step.key, *([VALID_FROM] if self.step.mode == "history" else [])]
        required = {given.lower() for given in (*key, *self.step.not_null)}
        columns = [
            Column(field.name, self.store.storable(field.type), nullable=field.name.lower() not in required)
            for field in rows.schema
        ]
        return Table(name, tuple(columns), tuple(by_lower_case[given.lower()] for given in key))

    def _changes(self, rows: Rows, table: Table) -> SchemaChange:
        columns = {column.name: column for column in table.columns}
        added, widened, retyped = [], [], []
        for field in rows.schema:
            wanted, column = self.store.storable(field.type), columns.get(field.name)
            if column is None:
                if not self.may_alter:
                    raise DataError(
                        f'{self.step.label}: {table.name} has no column "{field.name}".',
                        "Headrace did not make that table. Add the column, leave it out of the step, or let the "
                        "load change the table with evolve=True.",
                    )
                added.append(Column(field.name, wanted))
            elif is_.is_null(field.type) or wanted == column.type:
                continue
            elif self.may_alter and self._untyped(table, column, wanted):
                retyped.append(replace(column, type=wanted, native=""))
            elif (
                self.may_alter
                and find_name(field.name, self.step.types)
                and common_type(column.type, wanted) is None
            ):
                raise DataError(
                    f'{self.step.label}: types= makes "{column.name}" {type_name(wanted)}, and in {table.name} it '
                    f"is {column.native}.",
                    "Change the column's type in the target, or drop the table so that the load makes it anew.",
                )
            elif wider := self._wider_type(rows.select([field.name]), table, column):
                widened.append(replace(column, type=wider, native=""))
        columns |= {column.name: column for column in widened + retyped + added}
        after = replace(table, columns=tuple(columns.values()))
        return SchemaChange(
            after,
            added=tuple(added),
            widened=tuple(widened),
            retyped=tuple(retyped),
            may_alter=self.may_alter,
        )

    def _untyped(self, table: Table, column: Column, wanted: pa.DataType) -> bool:
        if not self.store.capabilities.fixed_schema and (
            column.type == pa.null() or JSON in (column.type, wanted)
        ):
            return True  # Such a field holds values of any type side by side.
        return common_type(column.type, wanted) is None and not self.store.has_values(table, column.name)

    def _wider_type(self, values: Rows, table: Table, column: Column) -> pa.DataType | None:
        """Return the type that a column must be widened to, or None if the values fit it as it is."""
        given = values.schema.types[0]
        wanted = self.store.storable(given)
        self._refuse_unknown_zone(wanted, table, column)
        if given == wanted == JSON and column.type == pa.string():
            self._refuse_quoted(values, table, column)
        if (failure := _first_cast_error(values.batches(), column.type)) is None:
            return None
        wider = common_type(column.type, wanted)
        if wider is None and is_.is_nested(wanted) and is_.is_nested(column.type):
            wider = wanted  # It does if the parts that differ hold only NULLs.
        if wider == JSON and not is_.is_nested(column.type):
            wider = None
        if self.may_alter and wider is not None:
            wider = self.store.storable(wider)
            existing = self.store.read(Selection(table.name, columns=(column.name,)))
            if (
                _first_cast_error(values.batches(), wider) is None
                and _first_cast_error(existing, wider) is None
            ):
                return wider
        if column.type == pa.string():
            fix = f'Keep it as text: columns={{"{column.name}": "VARCHAR"}} on its source, or a cast in SQL.'
        else:
            fix = "Fix the data, cast or round the column in SQL, or change the column's type in the target."
            fix += " If the table is dropped, the load makes it anew." if self.may_alter else ""
            fix += " With evolve=True the load widens it." if wider is not None and not self.may_alter else ""
        raise DataError(
            f'{self.step.label} row {failure.index + 1}, column "{column.name}": the {type_name(given)} '
            f"{shown(failure.value)} does not fit {table.name}, where it is {column.native}.",
            fix,
        )

    def _refuse_quoted(self, values: Rows, table: Table, column: Column) -> None:
        """Refuse JSON for a text column.

        One stray number makes JSON of a text field, and all its texts would arrive inside quotes.
        """
        import pyarrow.compute as pc

        if any(pc.starts_with(batch.column(0).storage, '"').true_count for batch in values.batches()):
            raise DataError(
                f'{self.step.label}, column "{column.name}": it holds JSON values of several kinds, and in '
                f"{table.name} it is {column.native}.",
                f'Fix the data, or read it as text: columns={{"{column.name}": "VARCHAR"}} on its source.',
            )

    def _refuse_unknown_zone(self, wanted: pa.DataType, table: Table, column: Column) -> None:
        timezone = self.store.context.timezone
        zoneless = [is_zoneless(type_) or is_.is_date(type_) for type_ in (wanted, column.type)]
        if timezone != "UTC" and any(zoneless) and (is_zoned(wanted) or is_zoned(column.type)):
            raise DataError(
                f'{self.step.label}, column "{column.name}": the step has {type_name(wanted)} and {table.name} has '
                f"{column.native}, so it is not clear whether the times are in UTC or in {timezone}.",
                "Convert the column in SQL with AT TIME ZONE, or give its source a timezone=.",
            )


def _first_cast_error(batches: Iterable[pa.RecordBatch], type_: pa.DataType) -> CastError | None:
    rows_before, first = 0, None
    for batch in batches:  # To the end, so that a store's cursor is not left open.
        try:
            if first is None:
                convert(batch.column(0), type_)
        except CastError as failure:
            first = CastError(rows_before + failure.index, failure.value)
        rows_before += len(batch)
    return first
