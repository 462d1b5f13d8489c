"""Creates and alters tables. None is ever rewritten: with no lock, that could lose another load's rows."""

from typing import Any

from google.cloud.bigquery import SchemaField
from google.cloud.bigquery.table import PrimaryKey, TableConstraints

from headrace.model.errors import DataError, TransientError
from headrace.stores.bigquery.commits import OptimisticLock, commit_script
from headrace.stores.bigquery.names import identifier, refuse_bad_columns
from headrace.stores.bigquery.service import Service
from headrace.stores.bigquery.types import arrow_type, field_of, kind, native
from headrace.stores.shapes import Column, SchemaChange, Table

_NUMBERS = ("INT64", "NUMERIC", "BIGNUMERIC", "FLOAT64")
_KEY_KINDS = ("BOOL", "INT64", "NUMERIC", "BIGNUMERIC", "STRING", "DATE", "DATETIME", "TIMESTAMP")
_MOST_KEY_COLUMNS = 16


def new_field(column: Column) -> Any:
    return field_of(column.name, column.type, column.nullable)


def refuse_impossible(change: SchemaChange, existing: dict[str, Any]) -> None:
    table = change.table
    refuse_bad_columns(table.name, [column.name for column in table.columns if not column.native])
    for column in change.widened:
        old, new = existing[column.name], new_field(column)
        if not _can_become(old, new):
            raise DataError(
                f'{table.name}, column "{column.name}": the rows need {native(new)}, and BigQuery cannot change '
                f"{native(old)} to that.",
                "Cast the column in SQL, or rewrite the table with the new type.",
            )


def _can_become(old: Any, new: Any) -> bool:
    if (old.mode == "REPEATED") != (new.mode == "REPEATED"):
        return False
    if kind(old) in _NUMBERS and kind(new) in _NUMBERS:
        return _NUMBERS.index(kind(old)) <= _NUMBERS.index(kind(new))
    kept = [part.name for part in new.fields[: len(old.fields)]] == [part.name for part in old.fields]
    return kind(old) == kind(new) and kept and all(map(_can_become, old.fields, new.fields))


def _key(table: Table) -> TableConstraints | None:
    kinds = [kind(new_field(table[name])) for name in table.key]
    if 0 < len(kinds) <= _MOST_KEY_COLUMNS and all(each in _KEY_KINDS for each in kinds):
        return TableConstraints(PrimaryKey(list(table.key)), None)
    return None


def alter(service: Service, change: SchemaChange, qualified: str, locks: list[OptimisticLock]) -> None:
    table = change.table
    if change.create:
        if not service.create(table.name, list(map(new_field, table.columns)), table_constraints=_key(table)):
            raise _overtaken(table)
        return
    if rekey := any(column.name in table.key for column in change.widened + change.retyped):
        service.query(f"ALTER TABLE {qualified} DROP PRIMARY KEY IF EXISTS")
    if change.retyped:
        # The same script first makes sure that no other load has filled them, or is about to.
        parts = [f"DROP COLUMN {identifier(each.name)}" for each in change.retyped]
        commit_script(locks, then=[f"ALTER TABLE {qualified} {', '.join(parts)}"])
    existing = _extend(service, table, [*change.widened, *change.retyped, *change.added])
    if narrow := [each for each in change.widened if arrow_type(existing[each.name]) != each.type]:
        # Without a precision, a BIGNUMERIC is wider than any other.
        parts = [
            f"ALTER COLUMN {identifier(each.name)} SET DATA TYPE {native(new_field(each), sized=False)}"
            for each in narrow
        ]
        service.query(f"ALTER TABLE {qualified} {', '.join(parts)}")
    if rekey and _key(table):
        key = ", ".join(map(identifier, table.key))
        service.query(f"ALTER TABLE {qualified} ADD PRIMARY KEY ({key}) NOT ENFORCED")


def _extend(service: Service, table: Table, columns: list[Column]) -> dict[str, Any]:
    """Add the columns and nested fields that are missing, and return the table's fields by name."""
    existing = service.table(table.name)
    if existing is None:
        raise _overtaken(table)
    fields = _extended(existing.schema, [field_of(column.name, column.type) for column in columns])
    if list(map(native, fields)) != list(map(native, existing.schema)):
        service.update(existing, schema=fields)
    return {field.name: field for field in fields}


def _extended(old: list[Any], new: list[Any]) -> list[Any]:
    """Merge the new fields into the old. The old fields keep their descriptions, defaults and policies."""
    fields = {field.name.lower(): field for field in old}
    for field in new:
        if (existing := fields.setdefault(field.name.lower(), field)) is not field and existing.fields:
            parts = [part.to_api_repr() for part in _extended(existing.fields, field.fields)]
            fields[field.name.lower()] = SchemaField.from_api_repr(existing.to_api_repr() | {"fields": parts})
    return list(fields.values())


def _overtaken(table: Table) -> TransientError:
    return TransientError(f"Another run changed {table.name} at the same moment.", "Run again.")
