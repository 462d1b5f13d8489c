"""Reads tables from Redshift's catalog, which speaks the SQL of PostgreSQL 8."""

from headrace.stores.postgres.types import BUILT_IN, PgType
from headrace.stores.postgres.wire_store import WireStore
from headrace.stores.redshift.types import catalogued
from headrace.stores.shapes import Column, Table, TableName

_RELATIONS = "pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"
_COLUMNS = f"""
SELECT n.nspname, c.relname, k.conkey, a.attnum, a.attname, y.typname, a.atttypmod, NOT a.attnotnull,
  format_type(a.atttypid, a.atttypmod)
FROM {_RELATIONS}
LEFT JOIN pg_catalog.pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_catalog.pg_type y ON y.oid = a.atttypid
WHERE c.relkind IN ('r', 'v') AND n.nspname = {{}} AND lower(c.relname) IN (lower({{name}}), {{name}})
ORDER BY c.relname, a.attnum"""


def tables(store: WireStore, schema: str) -> list[TableName]:
    found = store.fetch(
        f"SELECT n.nspname, c.relname FROM {_RELATIONS} WHERE c.relkind = 'r' "
        f"AND n.nspname = {store.literal(schema)} ORDER BY 2"
    )
    return [
        TableName(*row) for row in found if not row[1].startswith("mv_tbl__")
    ]  # Behind materialized views.


def describe(store: WireStore, name: TableName) -> Table | None:
    found = store.fetch(_COLUMNS.format(store.literal(name.schema), name=store.literal(name.name)))
    if not found:
        return None
    schema, spelled, key = next((row for row in found if row[1] == name.name), found[0])[:3]
    columns = {
        number: Column(column, catalogued(type_, modifier).arrow, nullable, native)
        for _, table, _, number, column, type_, modifier, nullable, native in found
        if table == spelled and column
    }
    return Table(
        TableName(schema, spelled), tuple(columns.values()), tuple(columns[n].name for n in key or ())
    )


def result_columns(store: WireStore, query: str) -> tuple[list[str], list[PgType]]:
    from headrace.stores.postgres.reading import result_names

    shape = store.session.result_columns(query)
    oids = [shape.ftype(index) for index in range(shape.nfields)]
    names = {oid: name for name, (oid, _) in BUILT_IN.items()}
    if unknown := ", ".join(str(oid) for oid in oids if oid not in names):
        names |= dict(store.fetch(f"SELECT oid, typname FROM pg_catalog.pg_type WHERE oid IN ({unknown})"))
    return result_names(shape), [catalogued(names.get(oid, ""), shape.fmod(n)) for n, oid in enumerate(oids)]
