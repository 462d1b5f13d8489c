"""Compiles a call of a function, once its arguments are compiled."""

import re
from collections.abc import Callable, Sequence

from headrace.engines.spark.sql.casts import TO_INSTANT
from headrace.engines.spark.sql.functions import ALIASES, DATE_PARTS, SCALARS, Signatures, java_regex
from headrace.engines.spark.sql.types import (
    DECIMAL,
    DOUBLE,
    INSTANT,
    INTEGER,
    NULL,
    TEXT,
    TIMES,
    UnsupportedError,
    text_literal,
)
from headrace.engines.spark.sql.values import TypeResolver, Value, built, require_comparable, slots

_Translated = tuple[str, Sequence[Value]]
_LOCAL, _DAY = "CAST({0} AS TIMESTAMP_NTZ)", "CAST({0} AS DATE)"
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_STRFTIME = {"%Y": "year", "%m": "month", "%d": "day", "%H": "hour", "%M": "minute", "%S": "second"}


def call(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> Value:
    written = f"{name}({slots(len(arguments))})"
    if folded := resolver.folded(written, arguments):
        return folded
    type_ = resolver.type_of(written, arguments)
    if name in SPECIAL:
        template, arguments = SPECIAL[name](name, arguments, resolver)
    else:
        template = matching(name, SCALARS[name], arguments)
    return built(template, type_, arguments)


def matching(name: str, signatures: Signatures, arguments: Sequence[Value]) -> str:
    for pattern, template in signatures.items():
        wanted = re.findall(r"\[\w+\]|.", pattern)
        if len(wanted) == len(arguments) and all(
            value.kind == NULL or re.fullmatch(kinds, value.kind)
            for kinds, value in zip(wanted, arguments, strict=True)
        ):
            return template
    raise _refused(name, arguments)


def constant_text(name: str, value: Value) -> str:
    if value.text is None:
        raise UnsupportedError(f"{name} with an argument that is not a constant")
    return value.text


def _refused(name: str, arguments: Sequence[Value]) -> UnsupportedError:
    shown = ", ".join(value.constant[1:-1] or str(value.type) for value in arguments)
    adds_floats = name in ("sum", "avg") and arguments[0].kind in "Ff"
    fix = "Spark adds floats in another order on each run: cast them to DECIMAL." if adds_floats else ""
    return UnsupportedError(f"{name}({shown})", fix)


def _as_template(text: str) -> str:
    return text_literal(text).replace("{", "{{").replace("}", "}}")


def _coalesce(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> _Translated:
    return f"coalesce({slots(len(arguments))})", resolver.alike(arguments)


def _compared(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> _Translated:
    require_comparable(arguments, name)
    if name == "nullif":
        return "IF({1} = {2}, NULL, {0})", [arguments[0], *resolver.alike(arguments)]
    return f"{name}({slots(len(arguments))}, NULL)", resolver.alike(arguments)


def _concat(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> _Translated:
    texts = [resolver.cast(value, resolver.constant("''").type) for value in arguments]
    separator = "'', " if name == "concat" else ""
    return f"concat_ws({separator}{slots(len(texts))})", texts


def _round(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> _Translated:
    if len(arguments) == 1:
        return matching(name, SCALARS[name], arguments), arguments
    digits = constant_text(name, arguments[1])
    if arguments[0].kind in INTEGER + DECIMAL and digits.isdigit():
        return f"round({{0}}, {digits})", arguments
    if arguments[0].kind == DOUBLE and digits.isdigit() and int(digits) <= 11:
        # Scaling can turn 2.67499... into a half. Dekker's exact product tells which side it came from.
        power, split = f"1e{digits}D", "{0} * 134217729D"
        scaled, high = f"({{0}} * {power})", f"({split} - ({split} - {{0}}))"
        lost = f"({high} * {power} - {scaled} + ({{0}} - {high}) * {power})"
        side = f"signum(IF({lost} = 0, {{0}}, {lost}))"
        whole = f"IF(abs({scaled} - rint({scaled})) = 0.5D, {scaled} + {side} * 0.5D, rint({scaled}))"
        return f"IF(abs({scaled}) > 1.7976931348623157e308D, {{0}}, {whole} / {power})", arguments
    raise _refused(name, arguments)


def _split_part(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> _Translated:
    if not constant_text(name, arguments[1]) or constant_text(name, arguments[2]) == "0":
        raise _refused(name, arguments)
    return matching(name, {"SSI": "split_part({0}, {1}, {2})"}, arguments), arguments


def _regexp(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> _Translated:
    pattern = _as_template(java_regex(constant_text(name, arguments[1])))
    if name == "regexp_matches":
        return matching(name, {"SS": f"regexp_like({{0}}, {pattern})"}, arguments), arguments
    signatures = {
        "SS": f"regexp_extract({{0}}, {pattern}, 0)",
        "SSI": f"regexp_extract({{0}}, {pattern}, {{2}})",
    }
    return matching(name, signatures, arguments), arguments


def _unit(name: str, arguments: Sequence[Value]) -> str:
    if any(value.kind not in TIMES for value in arguments[1:]):
        raise _refused(name, arguments)
    unit = constant_text(name, arguments[0]).lower().removesuffix("s")
    return ALIASES.get(unit, unit)


def _date_part(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> _Translated:
    if (unit := _unit(name, arguments)) not in DATE_PARTS:
        raise _refused(name, arguments)
    return DATE_PARTS[unit], arguments[1:]


def _date_trunc(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> _Translated:
    """Compile date_trunc. Spark's own takes a zoneless time for a local one, and moves it when the clocks change."""
    unit, is_instant = _unit(name, arguments), arguments[1].kind == INSTANT
    if unit in _SECONDS:
        if is_instant:
            own = f"date_trunc('{unit}', {{0}})"
            return TO_INSTANT.format(_LOCAL.format(own)) if unit == "hour" else own, arguments[1:]
        seconds = f"(hour({_LOCAL}) * 3600 + minute({_LOCAL}) * 60 + second({_LOCAL}))"
        whole = f"{seconds} DIV {_SECONDS[unit]} * {_SECONDS[unit]}"
        return f"CAST({_DAY} AS TIMESTAMP_NTZ) + INTERVAL 1 SECOND * ({whole})", arguments[1:]
    if unit not in ("year", "quarter", "month", "week", "day"):
        raise _refused(name, arguments)
    local = _LOCAL.format(_DAY if unit == "day" else f"trunc({_DAY}, '{unit}')")
    return TO_INSTANT.format(local) if is_instant else local, arguments[1:]


def _date_diff(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> _Translated:
    """Compile date_diff, which in DuckDB counts the boundaries that are crossed."""
    years = "(year({1}) - year({0}))"
    templates = {
        "day": "datediff(CAST({1} AS DATE), CAST({0} AS DATE))",
        "month": years + " * 12 + month({1}) - month({0})",
        "year": years,
    }
    if (unit := _unit(name, arguments)) not in templates:
        raise _refused(name, arguments)
    return templates[unit], resolver.alike(arguments[1:])


def _strftime(name: str, arguments: Sequence[Value], resolver: TypeResolver) -> _Translated:
    pieces = re.findall(r"%.?|[^%]+", constant_text(name, arguments[1]), re.DOTALL)
    if arguments[0].kind not in TIMES or arguments[1].kind != TEXT:
        raise _refused(name, arguments)
    if any(piece[0] == "%" and piece not in _STRFTIME for piece in pieces):
        raise _refused(name, arguments)
    parts = [
        f"lpad({DATE_PARTS[_STRFTIME[piece]]}, {4 if piece == '%Y' else 2}, '0')"
        if piece in _STRFTIME
        else _as_template(piece)
        for piece in pieces
    ]
    return f"IF({{0}} IS NULL, NULL, concat({', '.join(parts)}))", arguments


SPECIAL: dict[str, Callable[[str, Sequence[Value], TypeResolver], _Translated]] = {
    "coalesce": _coalesce,
    "nullif": _compared,
    "greatest": _compared,
    "least": _compared,
    "concat": _concat,
    "concat_ws": _concat,
    "round": _round,
    "split_part": _split_part,
    "regexp_matches": _regexp,
    "regexp_extract": _regexp,
    "date_part": _date_part,
    "date_trunc": _date_trunc,
    "date_diff": _date_diff,
    "strftime": _strftime,
}
