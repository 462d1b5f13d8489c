"""Defines the casts that are allowed: what must be done to a value, {0}, before Spark casts it."""

from headrace.engines.spark.sql.types import (
    INTEGER,
    NULL,
    Type,
    UnsupportedError,
    kind,
    scale,
    text_literal,
)

# Of a time that the clocks show twice, DuckDB takes the later and Spark the earlier.
_LATER = "timestamp_micros(unix_micros(CAST({0} + INTERVAL 1 DAY AS TIMESTAMP_LTZ)) - 86400000000)"
TO_INSTANT = f"IF(CAST({_LATER} AS TIMESTAMP_NTZ) = {{0}}, {_LATER}, CAST({{0}} AS TIMESTAMP_LTZ))"

_DAY = r"\d{4}-\d\d-\d\d"
_TIME = _DAY + r"([ T]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?)?"
# Each engine takes odd spellings that the other reads differently, or not at all.
_PLAIN_TEXT = {
    "I": r"[-+]?\d+",
    "N": r"[-+]?\d+(\.\d+)?",
    "F": r"[-+]?\d+(\.\d+)?([eE][-+]?\d\d?)?",
    "B": "true|false",
    "D": _DAY,
    "T": _TIME,
}
# From one kind to another. Each is followed by Spark's own cast.
_PREPARED = dict.fromkeys(
    ("II", "IN", "IF", "IS", "IB", "NN", "NF", "fF", "BI", "BS", "DS", "DT", "TD", "ZD", "ZT", "TS"), "{0}"
) | {
    "NI": "round({0}, 0)",
    "FI": "rint({0})",
    "TZ": TO_INSTANT,
    "DZ": TO_INSTANT.format("CAST({0} AS TIMESTAMP_NTZ)"),
}


def stop(value: str, problem: str) -> str:
    return f"raise_error(concat('\"', {value}, '\" {problem}'))"


def rounded(value: str) -> str:
    """Return SQL that rounds a double to a whole one, with halves away from zero."""
    return f"IF(abs({value} - rint({value})) = 0.5D, {value} + signum({value}) * 0.5D, rint({value}))"


def before_cast(source: Type, target: Type) -> str:
    pair = kind(source) + kind(target)
    if kind(source) == NULL:
        prepared = "{0}"
    elif pair in _PREPARED:
        prepared = _PREPARED[pair]
    elif pair == "FN":
        digits = scale(target)
        whole = f"CAST({rounded(f'({{0}} * 1e{digits}D)')} AS BIGINT)"
        # Through BIGINT, which refuses NaN and infinity where Spark's DECIMAL would give NULL.
        prepared = f"{whole} * {10**-digits:.{digits}f}BD"
    elif pair[0] == "S" and pair[1] in _PLAIN_TEXT:
        pattern = text_literal(rf"\A(?:{_PLAIN_TEXT[pair[1]]})\z").replace("{", "{{").replace("}", "}}")
        name = "integer" if pair[1] == INTEGER else target
        prepared = f"IF({{0}} NOT RLIKE {pattern}, {stop('{0}', f'is not a plainly written {name}')}, {{0}})"
    else:
        raise UnsupportedError(f"a cast from {source} to {target}")
    return prepared
