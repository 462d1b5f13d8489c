"""Represents compiled expressions. DuckDB itself says what type each has, and works out the constant ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import duckdb

from headrace.engines.spark.sql.casts import before_cast
from headrace.engines.spark.sql.types import (
    COMPARABLE,
    INSTANT,
    NULL,
    TEXT,
    Type,
    UnsupportedError,
    kind,
    spark_type,
    text_literal,
)
from headrace.stores.duckdb.session import explained

_MOST_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Value:
    sql: str
    type: Type
    constant: str = ""
    """Holds its DuckDB SQL, if it is the same for all rows."""
    text: str | None = None
    """Holds a constant's value."""
    aggregated: bool = False
    windowed: bool = False

    @property
    def kind(self) -> str:
        return kind(self.type)


def built(template: str, type_: Type, parts: Sequence[Value]) -> Value:
    """Build a value from `template`, which is Spark SQL with {0}, {1}... for the parts."""
    sql = f"CAST({template.format(*(part.sql for part in parts))} AS {spark_type(type_)})"
    if len(sql) > _MOST_CHARACTERS:  # Mending repeats operands, so nesting multiplies them.
        raise UnsupportedError("an expression that is nested this deeply", "Split it over two steps.")
    return Value(
        sql,
        type_,
        aggregated=any(part.aggregated for part in parts),
        windowed=any(part.windowed for part in parts),
    )


def slots(count: int, start: int = 0) -> str:
    return ", ".join(f"{{{number}}}" for number in range(start, count))


def require_comparable(values: Sequence[Value], use: str) -> None:
    for value in values:
        if value.kind not in COMPARABLE:
            raise UnsupportedError(f"{use} on {value.type}")


class TypeResolver:
    """Asks DuckDB for types and constant values. Its `template`s are DuckDB SQL with {0}, {1}... for the parts."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db

    def type_of(self, template: str, parts: Sequence[Value]) -> Type:
        names = [part.constant or f"c{number}" for number, part in enumerate(parts)]
        columns = "".join(
            f", {'null' if part.kind == NULL else f'cast(null as {part.type})'} as c{number}"
            for number, part in enumerate(parts)
        )
        try:
            return self._db.sql(f"select {template.format(*names)} from (select 1{columns})").types[0]
        except duckdb.Error:
            raise UnsupportedError(template.format(*(part.type for part in parts)), "Add a cast.") from None

    def constant(self, sql: str) -> Value:
        try:
            type_ = self._db.sql(f"select {sql}").types[0]
            shown = f"epoch_us({sql})" if kind(type_) == INSTANT else sql
            [(text,)] = self._db.execute(f"select cast({shown} as varchar)").fetchall()
        except duckdb.Error as error:
            raise UnsupportedError(sql, explained(error).partition("\n")[0]) from None
        if text is None:
            literal = "NULL"
        elif kind(type_) not in COMPARABLE:
            raise UnsupportedError(f"a constant of the type {type_}")
        elif kind(type_) == INSTANT:
            literal = f"timestamp_micros({text})"
        else:
            literal = text_literal(text if kind(type_) == TEXT else text.replace("-nan", "nan"))
        return Value(f"CAST({literal} AS {spark_type(type_)})", type_, f"({sql})", text)

    def folded(self, template: str, parts: Sequence[Value]) -> Value | None:
        if not all(part.constant for part in parts):
            return None
        return self.constant(template.format(*(part.constant for part in parts)))

    def cast(self, value: Value, type_: Type) -> Value:
        if str(value.type) == str(type_):
            return value
        if value.constant:
            return self.constant(f"cast({value.constant} as {type_})")
        if spark_type(value.type) == spark_type(type_):
            return replace(value, type=type_)
        return built(before_cast(value.type, type_), type_, [value])

    def alike(self, values: Sequence[Value]) -> list[Value]:
        """Cast all values to the type that DuckDB would bring them to."""
        type_ = self.type_of(f"coalesce({slots(len(values))})", values)
        return [self.cast(value, type_) for value in values]
