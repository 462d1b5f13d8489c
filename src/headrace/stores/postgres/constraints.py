"""Reads the constraints on a table from PostgreSQL's catalog."""

from headrace.model.sql_tokens import standard_literal
from headrace.stores.postgres.session import Session
from headrace.stores.shapes import ForeignKey, TableName

_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
# A write to a table reaches its partitions, and one to a view the tables behind it.
_WRITTEN = """
WITH RECURSIVE written (oid, behind_view) AS (
  SELECT to_regclass({})::oid, FALSE
  UNION
  SELECT next.oid, behind_view OR next.is_view FROM written w, LATERAL (
    SELECT inhrelid, FALSE FROM pg_catalog.pg_inherits WHERE inhparent = w.oid
    UNION ALL
    SELECT d.refobjid, TRUE FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_depend d ON d.objid = r.oid
    WHERE r.ev_class = w.oid AND r.ev_type = '1' AND d.refobjid <> w.oid
      AND d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.refclassid = 'pg_catalog.pg_class'::regclass
  ) AS next (oid, is_view)
)"""
_NAMES = """ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute
  WHERE attrelid = k.{0} AND attnum = ANY (k.{1}) ORDER BY array_position(k.{1}, attnum))"""
_FOREIGN_KEYS = f"""
SELECT DISTINCT n.nspname, c.relname, {_NAMES.format("conrelid", "conkey")},
  {_NAMES.format("confrelid", "confkey")}, k.confdeltype::text,
  has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    AND NOT row_security_active(c.oid) AND NOT behind_view
FROM written w
JOIN pg_catalog.pg_constraint k ON k.confrelid = w.oid AND k.contype = 'f'
JOIN pg_catalog.pg_class c ON c.oid = k.conrelid
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_constraint p WHERE p.oid = k.conparentid AND p.conrelid <> k.conrelid)
ORDER BY 1, 2"""
_UNIQUE = """
SELECT 1 FROM written w JOIN pg_catalog.pg_index i ON i.indrelid = w.oid
WHERE (indisunique OR indisexclusion) AND NOT indisprimary LIMIT 1"""


def foreign_keys(session: Session, qualified: str) -> list[ForeignKey]:
    found = session.run(_WRITTEN.format(standard_literal(qualified)) + _FOREIGN_KEYS)
    return [
        ForeignKey(TableName(schema, name), tuple(columns), tuple(referenced), _ACTIONS[action], readable)
        for schema, name, columns, referenced, action, readable in found
    ]


def has_unique_index(session: Session, qualified: str) -> bool:
    return bool(session.run(_WRITTEN.format(standard_literal(qualified)) + _UNIQUE).fetchall())
