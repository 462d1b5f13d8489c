"""Reads the constraints on a table from MySQL's information schema."""

from itertools import groupby

from headrace.model.errors import AccessError
from headrace.model.sql_tokens import standard_literal
from headrace.stores.mysql.catalog import backticked
from headrace.stores.mysql.session import Session
from headrace.stores.shapes import ForeignKey, TableName

_REFERRING = """
SELECT table_schema, table_name, constraint_name, column_name, referenced_column_name
FROM information_schema.key_column_usage WHERE referenced_table_schema = {} AND referenced_table_name = {}
ORDER BY table_schema, table_name, constraint_name, ordinal_position"""
_ACTIONS = """
SELECT constraint_name, delete_rule FROM information_schema.referential_constraints
WHERE constraint_schema = {} AND table_name = {}"""
_UNIQUE = """
SELECT 1 FROM information_schema.statistics
WHERE table_schema = {} AND table_name = {} AND non_unique = 0 AND index_name <> 'PRIMARY' LIMIT 1"""


def _about(query: str, name: TableName) -> str:
    return query.format(*(standard_literal(part, backslash_escapes=True) for part in name))


def foreign_keys(session: Session, name: TableName) -> list[ForeignKey]:
    keys = []
    for (schema, child, constraint), rows in groupby(
        session.fetch(_about(_REFERRING, name)), lambda row: row[:3]
    ):
        table = TableName(schema, child)
        columns, referenced = zip(*(row[3:] for row in rows), strict=True)
        # MariaDB hides the action from a user who may only read that table.
        action = dict(session.fetch(_about(_ACTIONS, table))).get(constraint, "CASCADE")
        keys.append(ForeignKey(table, columns, referenced, action, _is_readable(session, table, columns)))
    return keys


def _is_readable(session: Session, table: TableName, columns: tuple[str, ...]) -> bool:
    try:
        session.fetch(
            f"SELECT {', '.join(map(backticked, columns))} FROM {'.'.join(map(backticked, table))} LIMIT 0"
        )
    except AccessError:
        return False
    return True


def has_unique_index(session: Session, name: TableName) -> bool:
    return bool(session.fetch(_about(_UNIQUE, name)))
