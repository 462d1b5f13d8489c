"""Reads a table's description from the server in one round trip."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from headrace.model.names import find_name
from headrace.model.sql_tokens import standard_literal
from headrace.rows.types import JSON
from headrace.stores.mysql.session import Session
from headrace.stores.mysql.types import arrow_type
from headrace.stores.shapes import Column, Table, TableName


@dataclass(frozen=True)
class CatalogEntry:
    table: Table
    engine: str
    """Empty for a view."""
    estimated_rows: int
    indexes: list[tuple[list[str], bool]]
    """The columns of each that can find rows, and whether it is unique."""
    required: set[str]
    """The columns that can be neither NULL nor left to a default."""
    generated: set[str]
    has_invisible: bool

    def has_index_on(self, key: Sequence[str]) -> bool:
        """Return whether an index covers the whole key. One on only a part may find a great many rows for each."""
        return any(
            set(index[: len(key)]) <= set(key) and (unique or len(index) >= len(key))
            for index, unique in self.indexes
        )

    def takes_rows_of(self, names: list[str]) -> bool:
        """Return whether rows with only these columns are valid.

        If not, LOAD DATA may silently make up or drop values.
        """
        return self.required <= set(names) and self.generated.isdisjoint(names)


def backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def look_up(session: Session, name: TableName) -> CatalogEntry | None:
    if any(character > "\uffff" for character in str(name)):
        return None  # No name on the server has such a character.
    schema, table = (standard_literal(part, backslash_escapes=True) for part in name)
    here = f"table_schema = {schema} AND table_name = {table}"
    parts = {
        "tables": ("table_name", f"table_schema = {schema} AND lower(table_name) = lower({table})"),
        "tables AS own": ("engine table_rows", here),
        "columns": (
            "ordinal_position column_name column_type collation_name is_nullable column_comment "
            "concat(is_nullable,isnull(column_default),extra)",
            here,
        ),
        "statistics": (
            "seq_in_index index_name column_name non_unique",
            f"{here} AND (index_type = 'BTREE' OR index_name = 'PRIMARY')",
        ),
    }
    if session.is_mariadb:  # Its JSON is text with a check.
        parts["check_constraints"] = ("check_clause", here.replace("table_schema", "constraint_schema", 1))
    selects = []
    for view, (names, condition) in parts.items():
        values = [f"CAST({value} AS BINARY)" for value in [*names.split(), *["NULL"] * 6][:7]]
        selects.append(
            f"SELECT '{view}', {', '.join(values)} FROM information_schema.{view} WHERE {condition}"
        )
    found = defaultdict(list)
    for view, *row in session.fetch(" UNION ALL ".join(selects)):
        found[view].append([(value or b"").decode() for value in row])

    spelled = name._replace(name=find_name(name.name, [row[0] for row in found["tables"]]) or name.name)
    if not found["columns"]:
        return look_up(session, spelled) if spelled != name else None
    # MySQL can add this key to a table that has none. It is the server's, and no part of the rows.
    found["columns"] = [
        row for row in found["columns"] if row[1] != "my_row_id" or "INVISIBLE" not in row[-1]
    ]
    checks = {row[0] for row in found["check_constraints"]}
    columns = []
    for _, column, native, collation, nullable, comment, _ in _in_order(found["columns"]):
        type_ = JSON if f"json_valid({backticked(column)})" in checks else arrow_type(native, comment)
        columns.append(
            Column(column, type_, nullable == "YES", native + (collation and f" COLLATE {collation}"))
        )
    indexes, unique = defaultdict(list), {row[1]: row[3] == "0" for row in found["statistics"]}
    for _, index, column, *_ in _in_order(found["statistics"]):
        indexes[index].append(column)
    shown = [column.name for column in columns]
    described = Table(spelled, tuple(columns), tuple(n for n in indexes.get("PRIMARY", ()) if n in shown))
    invisible = any("INVISIBLE" in row[-1] for row in found["columns"])
    required = {row[1] for row in found["columns"] if row[-1] == "NO1"}
    generated = {row[1] for row in found["columns"] if " GENERATED" in row[-1]}
    engine, rows, *_ = found["tables AS own"][0]
    usable = [(parts, unique[index]) for index, parts in indexes.items()]
    return CatalogEntry(described, engine, int(rows or 0), usable, required, generated, invisible)


def _in_order(rows: list[list[str]]) -> list[list[str]]:
    return sorted(rows, key=lambda row: int(row[0]))
