"""Reads tables and types from PostgreSQL's catalog."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from headrace.model.sql_tokens import standard_literal
from headrace.stores.postgres.session import Session
from headrace.stores.postgres.types import BUILT_IN, PgType, built_in, made_for
from headrace.stores.shapes import Column, Table, TableName

_KINDS = {oid: kind for kind, (oid, _) in BUILT_IN.items()}
_RELATIONS = "pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"
_COLUMNS = f"""
SELECT n.nspname, c.relname, c.relkind IN ('r', 'p'), c.relhasrules OR c.relrowsecurity,
  a.attname, a.atttypid, a.atttypmod, format_type(a.atttypid, a.atttypmod), NOT a.attnotnull,
  (SELECT NOT collisdeterministic FROM pg_catalog.pg_collation WHERE oid = a.attcollation),
  (SELECT array_position(conkey, a.attnum) FROM pg_catalog.pg_constraint WHERE conrelid = c.oid AND contype = 'p')
FROM {_RELATIONS}
LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {{}} ORDER BY c.oid, a.attnum"""
_TYPES = """
SELECT oid, typtype, typbasetype, typtypmod, CASE WHEN typinput = 'array_in'::regproc THEN typelem END,
  format_type(oid, -1), scale(0::money::numeric)
FROM pg_catalog.pg_type WHERE oid IN ({})"""


@dataclass(frozen=True)
class PgColumn(Column):
    base_type: PgType = PgType("other")  # noqa: RUF009 - it is frozen
    folds: bool = False
    """Whether its collation holds different texts equal."""


@dataclass(frozen=True)
class PgTable(Table):
    stored: bool = True
    """False for a view or a foreign table."""
    guarded: bool = False
    """Whether it has rules or row security."""


def pg_type(column: Column) -> PgType:
    return column.base_type if isinstance(column, PgColumn) and column.native else made_for(column.type)


def is_stored(table: Table) -> bool:
    return not isinstance(table, PgTable) or table.stored


def is_plain(table: Table) -> bool:
    """Return whether COPY and MERGE do to the table what INSERT and UPDATE would."""
    return not isinstance(table, PgTable) or (table.stored and not table.guarded)


class Catalog:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._types = {oid: built_in(kind) for oid, kind in _KINDS.items()}

    def tables(self, schema: str) -> list[TableName]:
        found = self._session.run(
            f"SELECT n.nspname, c.relname FROM {_RELATIONS} WHERE c.relkind IN ('r', 'p') "
            f"AND NOT c.relispartition AND n.nspname::text = {standard_literal(schema)} ORDER BY 2"
        )
        return [TableName(*row) for row in found]

    def describe(self, name: TableName) -> Table | None:
        alike = f'lower(c.relname::text COLLATE "default") = lower({standard_literal(name.name)})'
        found = self._described(name.schema, alike)
        return found.get(name.name) or next(iter(found.values()), None)

    def describe_all(self, schema: str, names: Sequence[str]) -> list[Table]:
        found = self._described(schema, f"c.relname::text IN ({', '.join(map(standard_literal, names))})")
        return [found[name] for name in names if name in found]

    def _described(self, schema: str, condition: str) -> dict[str, Table]:
        where = f"n.nspname::text = {standard_literal(schema)} AND {condition}"
        found = self._session.run(_COLUMNS.format(where)).fetchall()
        return {name: self._table(list(rows)) for name, rows in groupby(found, key=lambda row: row[1])}

    def _table(self, found: list[tuple[Any, ...]]) -> Table:
        schema, spelled, stored, guarded = found[0][:4]
        rows = [row[4:] for row in found if row[4]]
        types = self.types((oid, modifier) for _, oid, modifier, *_ in rows)
        columns = tuple(
            PgColumn(column, base_type.arrow, nullable, native, base_type, bool(folds))
            for (column, _, _, native, nullable, folds, _), base_type in zip(rows, types, strict=True)
        )
        key = tuple(column for _, column in sorted((row[-1], row[0]) for row in rows if row[-1]))
        return PgTable(TableName(schema, spelled), columns, key, stored, guarded)

    def types(self, declared: Iterable[tuple[int, int]]) -> list[PgType]:
        """Return the type for each pair of an OID and a modifier."""
        pairs = list(declared)
        self._learn({oid for oid, _ in pairs})
        return [_modified(self._types[oid], modifier) for oid, modifier in pairs]

    def _learn(self, oids: set[int]) -> None:
        if not (unknown := oids - self._types.keys()):
            return
        rows = self._session.run(_TYPES.format(", ".join(map(str, unknown)))).fetchall()
        self._learn({inner for row in rows for inner in (row[2], row[4]) if inner})
        for oid, sort, base, modifier, item, bare, cents in rows:
            if base:
                type_ = replace(_modified(self._types[base], modifier), oid=oid)
            elif item and not self._types[item].item:
                type_ = PgType("array", oid, item=self._types[item], bare=bare)
            elif bare == "money":
                type_ = PgType("money", oid, cents, bare=bare)
            else:
                type_ = PgType("enum" if sort == "e" else "other", oid, bare=bare)
            self._types[oid] = type_


def _modified(type_: PgType, modifier: int) -> PgType:
    if modifier < 0:
        return type_
    return (
        replace(type_, item=_modified(type_.item, modifier))
        if type_.item
        else replace(type_, modifier=modifier)
    )
