"""Compiles an operator, once its operands are compiled."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from headrace.engines.spark.sql.functions import LOWER
from headrace.engines.spark.sql.types import (
    BOOLEAN,
    DATE,
    DECIMAL,
    INSTANT,
    TIMES,
    UnsupportedError,
    backticked,
    kind,
)
from headrace.engines.spark.sql.values import TypeResolver, Value, built, require_comparable, slots

COMPARISONS: dict[type, str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM", exp.NullSafeNEQ: "IS DISTINCT FROM",
}  # fmt: skip
ARITHMETIC: dict[type, str] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.IntDiv: "//", exp.Mod: "%",
}  # fmt: skip
# For each operator: the kinds of result that it may have, and its Spark SQL.
_ON_NUMBERS = {
    "+": ("INF", "{0} + {1}"),
    "-": ("INF", "{0} - {1}"),
    "*": ("INF", "{0} * {1}"),
    "/": ("F", "coalesce(try_divide({0}, {1}), {0} * power({1}, -1))"),  # By zero: infinity or NaN.
    "//": ("I", "{0} DIV {1}"),
    "%": ("I", "{0} % {1}"),
}
_INTERVALS = {
    "year": (12, "MONTH"), "month": (1, "MONTH"), "week": (7, "DAY"), "day": (1, "DAY"),
    "hour": (3600, "SECOND"), "minute": (60, "SECOND"), "second": (1, "SECOND"),
}  # fmt: skip


def same(template: str, operands: Sequence[Value], resolver: TypeResolver) -> Value:
    """Compile an operator that both engines write alike."""
    return resolver.folded(template, operands) or built(
        template, resolver.type_of(template, operands), operands
    )


def compare(template: str, operands: Sequence[Value], resolver: TypeResolver) -> Value:
    require_comparable(operands, "a comparison")
    return resolver.folded(template, operands) or same(template, resolver.alike(operands), resolver)


def among(operands: Sequence[Value], resolver: TypeResolver) -> Value:
    return compare(f"{{0}} IN ({slots(len(operands), 1)})", operands, resolver)


def truth(value: Value, resolver: TypeResolver) -> Value:
    return value if value.kind == BOOLEAN else resolver.cast(value, resolver.constant("true").type)


def arithmetic(symbol: str, operands: Sequence[Value], resolver: TypeResolver) -> Value:
    written = f"{{0}} {symbol} {{1}}"
    if folded := resolver.folded(written, operands):
        return folded
    type_, pair = resolver.type_of(written, operands), "".join(value.kind for value in operands)
    if (pair, symbol) in (("DI", "+"), ("DI", "-")):
        return built(f"date_add({{0}}, CAST({symbol}{{1}} AS INT))", type_, operands)
    if (pair, symbol) == ("DD", "-"):
        return built("datediff({0}, {1})", type_, operands)
    kinds, template = _ON_NUMBERS[symbol]
    if kind(type_) not in kinds or set(pair) - set("INFf0"):
        raise UnsupportedError(written.format(*(value.type for value in operands)))
    if kind(type_) != DECIMAL:
        operands = [resolver.cast(value, type_) for value in operands]
    return built(template, type_, operands)


def shifted(value: Value, symbol: str, amount: Value, unit: str, resolver: TypeResolver) -> Value:
    """Compile a time plus or minus an interval."""
    unit = unit.lower().removesuffix("s")
    if unit not in _INTERVALS or not (amount.text or "").removeprefix("-").isdigit():
        raise UnsupportedError("an INTERVAL that is not a constant, whole number of one unit")
    written = f"{{0}} {symbol} INTERVAL '{amount.text} {unit}'"
    if folded := resolver.folded(written, [value]):
        return folded
    factor, base = _INTERVALS[unit]
    count, type_ = (
        int(amount.text or 0) * factor * (-1 if symbol == "-" else 1),
        resolver.type_of(written, [value]),
    )
    if value.kind not in TIMES or (value.kind == INSTANT and base != "SECOND"):
        fix = "Cast it to DATE or TIMESTAMP first, or count in hours."
        raise UnsupportedError(f"{value.type} {symbol} an INTERVAL of {unit}s", fix)
    if value.kind == INSTANT:
        return built(f"timestamp_micros(unix_micros({{0}}) + {count * 10**6})", type_, [value])
    start = resolver.cast(value, type_) if value.kind == DATE else value
    return built(f"{{0}} + INTERVAL '{count}' {base}", type_, [start])


def joined_text(operands: Sequence[Value], resolver: TypeResolver) -> Value:
    return same(
        "{0} || {1}", [resolver.cast(value, resolver.constant("''").type) for value in operands], resolver
    )


def like(operands: Sequence[Value], ignores_case: bool, resolver: TypeResolver) -> Value:
    written = "{0} ILIKE {1}" if ignores_case else "{0} LIKE {1}"
    text, pattern = (LOWER.format(slot) if ignores_case else slot for slot in ("{0}", "{1}"))
    # A backslash is Spark's escape, and an ordinary character to DuckDB.
    template = rf"{text} LIKE replace({pattern}, '\\', '\\\\')"
    return resolver.folded(written, operands) or built(
        template, resolver.type_of(written, operands), operands
    )


def element(container: Value, key: Value, resolver: TypeResolver) -> Value:
    if container.kind == "R" and key.kind == "S" and key.text is not None:
        return member(container, key.text)
    type_ = resolver.type_of("{0}[{1}]", [container, key])
    if container.kind + key.kind == "LI":
        return built("try_element_at({0}, CAST(nullif({1}, 0) AS INT))", type_, [container, key])
    if container.kind == "M" and key.kind == kind(key_type := container.type.children[0][1]) in "SID":
        return built("try_element_at({0}, {1})", type_, [container, resolver.cast(key, key_type)])
    raise UnsupportedError(f"{container.type}[{key.type}]")


def member(struct: Value, name: str) -> Value:
    for field, type_ in struct.type.children if struct.kind == "R" else ():
        if field.lower() == name.lower():
            return replace(struct, sql=f"{struct.sql}.{backticked(field)}", type=type_)
    raise UnsupportedError(f'".{name}" on {struct.type}')
