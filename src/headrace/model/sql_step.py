"""Declares the `sql` step."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from headrace.model.sql_facts import SparkSqlFacts, SqlFacts
from headrace.model.sql_tokens import TEMPLATE, names_window, tokens
from headrace.model.step import Step


@dataclass(kw_only=True, eq=False, repr=False)
class SqlStep(Step):
    kind = "sql"

    query: str | Callable[[], str]
    """Holds the SQL, or a function that reads it from its file."""
    engine: str = "duckdb"
    dialect: str = "duckdb"
    """With "spark", says that the SQL is Spark's own and goes to it unchanged."""

    def __post_init__(self) -> None:
        self.require_choice("engine", ("duckdb", "spark"))
        self.require_choice("dialect", ("duckdb", "spark"))
        if self.dialect == "spark":
            self.engine = "spark"

    @cached_property
    def sql(self) -> str:
        return self.query if isinstance(self.query, str) else self.query()

    @cached_property
    def facts(self) -> SqlFacts:
        return (
            SqlFacts(self.sql) if self.dialect == "duckdb" else SparkSqlFacts(_with_standard_quotes(self.sql))
        )

    def reads(self) -> tuple[str, ...]:
        return self.facts.tables

    def mentions(self, column: str) -> bool:
        return column.lower() in self.facts.identifiers

    def may_read(self, column: str) -> bool:
        return self.facts.all_columns or self.mentions(column)

    def uses_window(self) -> bool:
        return names_window(self.sql)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"query": self.sql}


def _with_standard_quotes(spark_sql: str) -> str:
    """Rewrite Spark SQL with standard quotes and only the templates of its strings, so that it can be analysed."""
    parts = []
    for kind, text in tokens(spark_sql, backslash_escapes=True):
        is_string = kind in ("string", "raw")
        parts.append(f"'{''.join(re.findall(TEMPLATE, text))}'" if is_string else text.replace("`", '"'))
    return "".join(parts)
