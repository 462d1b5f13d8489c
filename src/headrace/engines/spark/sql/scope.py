"""Resolves the names in a query. Spark gets generated names, so its rules for them never apply."""

from dataclasses import dataclass, field
from typing import NamedTuple

from headrace.engines.spark.sql.syntax import Node
from headrace.engines.spark.sql.types import Type
from headrace.engines.spark.sql.values import Value

Columns = list[tuple[str, Value]]


class Relation(NamedTuple):
    """Describes a compiled relation. Spark knows its columns as c0, c1 and so on."""

    sql: str
    names: list[str]
    types: list[Type]

    def columns(self, alias: str) -> Columns:
        return [
            (name, Value(f"{alias}.c{number}", type_))
            for number, (name, type_) in enumerate(zip(self.names, self.types, strict=True))
        ]


@dataclass
class Scope:
    """Holds the names visible in one SELECT. Keys are in lower case."""

    relations: dict[str, Relation]
    """Holds steps, and what WITH defines."""
    outer: "Scope | None" = None
    source: str = ""
    """Holds the FROM clause so far, in Spark SQL."""
    tables: dict[str, Columns] = field(default_factory=dict)
    spark_aliases: list[str] = field(default_factory=list)
    columns: Columns = field(default_factory=list)
    """Holds the columns that a star gives."""
    aliases: dict[str, list[Node]] = field(default_factory=dict)
    after_grouping: bool = False
    """Is true in HAVING, QUALIFY and ORDER BY, where DuckDB may take an alias before a column."""
    unnested: tuple[str, Value] | None = None


def find(columns: Columns, name: str) -> Value | None:
    return next((value for known, value in columns if known.lower() == name.lower()), None)
