"""Maps DuckDB's types to Spark's."""

from typing import Any

Type = Any
"""Is a DuckDB type."""

# A letter for each kind of type, for the tables of casts and functions.
INTEGER, DECIMAL, DOUBLE, TEXT, BOOLEAN, DATE, TIMESTAMP, INSTANT, LIST, MAP, STRUCT, NULL = "INFSBDTZLMR0"
NUMBERS, TIMES = "INF", "DTZ"
COMPARABLE = "INFSBDTZ0"

_SIMPLE = {
    "TINYINT": (INTEGER, "TINYINT"),
    "SMALLINT": (INTEGER, "SMALLINT"),
    "INTEGER": (INTEGER, "INT"),
    "BIGINT": (INTEGER, "BIGINT"),
    "HUGEINT": (INTEGER, "BIGINT"),  # A sum of integers. Past 64 bits, Spark stops with an error.
    "DOUBLE": (DOUBLE, "DOUBLE"),
    "FLOAT": ("f", "FLOAT"),
    "VARCHAR": (TEXT, "STRING"),
    "BLOB": ("X", "BINARY"),
    "BOOLEAN": (BOOLEAN, "BOOLEAN"),
    "DATE": (DATE, "DATE"),
    "TIMESTAMP": (TIMESTAMP, "TIMESTAMP_NTZ"),
    "TIMESTAMP WITH TIME ZONE": (INSTANT, "TIMESTAMP_LTZ"),
    '"NULL"': (NULL, "VOID"),
}
_COMPOUND = {"decimal": DECIMAL, "list": LIST, "map": MAP, "struct": STRUCT}


class UnsupportedError(Exception):
    """Signals that Spark is not known to give DuckDB's answer for `what`."""

    def __init__(self, what: str, fix: str = "") -> None:
        self.what, self.fix = what, fix


def kind(type_: Type) -> str:
    return _COMPOUND.get(type_.id) or _SIMPLE.get(str(type_), "?")[0]


def spark_type(type_: Type) -> str:
    if str(type_) in _SIMPLE:
        return _SIMPLE[str(type_)][1]
    if kind(type_) == DECIMAL:
        return str(type_)
    if type_.id not in _COMPOUND or any(kind(part) == NULL for _, part in type_.children):
        raise UnsupportedError(f"the type {type_}", "Declare another type in the source's columns=.")
    parts = [(name, spark_type(part)) for name, part in type_.children]
    if kind(type_) == STRUCT:
        return f"STRUCT<{', '.join(f'{backticked(name)}: {part}' for name, part in parts)}>"
    return f"{'ARRAY' if kind(type_) == LIST else 'MAP'}<{', '.join(part for _, part in parts)}>"


def is_stored(type_: Type) -> bool:
    """Say whether Spark can read such a column from Parquet."""
    try:
        return spark_type(type_) != "VOID"
    except UnsupportedError:
        return False


def scale(type_: Type) -> int:
    return int(dict(type_.children)["scale"]) if kind(type_) == DECIMAL else 0


def backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def text_literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
