"""Defines the functions that are allowed, by the kinds of their arguments. The differential tests run every line."""

import re

from headrace.engines.spark.sql.casts import rounded, stop
from headrace.engines.spark.sql.types import UnsupportedError, text_literal

Signatures = dict[str, str]
"""Maps a pattern over the arguments' kinds to Spark SQL with {0}, {1}... for them."""

# DuckDB maps one letter to one letter. Spark looks at its neighbours, and may give several.
LOWER = "lower(translate({0}, 'İΣ', 'iσ'))"
_UPPER = "upper(replace({0}, 'ß', 'ẞ'))"
# The four letters have capitals only in Spark's later version of Unicode.
_UPPER_DIFFERS = f"length({_UPPER}) > length({{0}}) OR {{0}} RLIKE '[ƛɤꟓꟕ]'"
_SPACES = text_literal(" \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))))
_FROM = "CASE WHEN {1} < 0 THEN length({0}) + {1} + 1 ELSE {1} END"
_ORDERED = "[INFSBDTZ]"

DATE_PARTS = {
    "year": "year({0})",
    "quarter": "quarter({0})",
    "month": "month({0})",
    "week": "weekofyear({0})",
    "day": "day({0})",
    "dayofyear": "dayofyear({0})",
    "dayofweek": "dayofweek({0}) - 1",
    "isodow": "weekday({0}) + 1",
    "hour": "hour(CAST({0} AS TIMESTAMP_NTZ))",
    "minute": "minute(CAST({0} AS TIMESTAMP_NTZ))",
    "second": "second(CAST({0} AS TIMESTAMP_NTZ))",
}

SCALARS: dict[str, Signatures] = {
    "abs": {"[INF]": "abs({0})"},
    "sign": {"[IN]": "signum({0})"},
    "floor": {"[IN]": "floor({0})", "F": "IF(rint({0}) > {0}, rint({0}) - 1, rint({0}))"},
    "ceil": {"[IN]": "ceil({0})", "F": "IF(rint({0}) < {0}, rint({0}) + 1, rint({0}))"},
    "round": {"I": "{0}", "N": "round({0})", "F": rounded("{0}")},
    "sqrt": {"[INF]": "sqrt({0})"},
    "isnan": {"F": "IF({0} IS NULL, NULL, isnan({0}))"},
    "length": {"S": "length({0})", "L": "array_size({0})"},
    "lower": {"S": LOWER},
    "upper": {"S": f"IF({_UPPER_DIFFERS}, {stop('{0}', 'has a letter with no agreed capital')}, {_UPPER})"},
    "trim": {"S": f"btrim({{0}}, {_SPACES})", "SS": "btrim({0}, {1})"},
    "ltrim": {"S": f"trim(LEADING {_SPACES} FROM {{0}})", "SS": "trim(LEADING {1} FROM {0})"},
    "rtrim": {"S": f"trim(TRAILING {_SPACES} FROM {{0}})", "SS": "trim(TRAILING {1} FROM {0})"},
    "left": {"SI": "left({0}, IF({1} < 0, length({0}) + {1}, {1}))"},
    "right": {"SI": "right({0}, IF({1} < 0, length({0}) + {1}, {1}))"},
    "substring": {
        "SI": f"substring({{0}}, IF({_FROM} < 1, 1, {_FROM}))",
        "SII": f"substring(left({{0}}, {_FROM} + IF({{2}} < 0, 0, {{2}}) - 1), "
        f"greatest({_FROM} + least({{2}}, 0), 1))",
    },
    "replace": {"SSS": "replace({0}, {1}, {2})"},
    "contains": {"SS": "contains({0}, {1})"},
    "starts_with": {"SS": "startswith({0}, {1})"},
    "ends_with": {"SS": "endswith({0}, {1})"},
    "strpos": {"SS": "instr({0}, {1})"},
    "md5": {"S": "md5({0})"},
    "sha256": {"S": "sha2({0}, 256)"},
    "string_split": {
        "SS": "CASE WHEN {0} = '' AND {1} = '' THEN array() WHEN {1} IS NULL AND {0} IS NOT NULL THEN array({0}) "
        r"ELSE split({0}, regexp_replace({1}, '([\\p{{Punct}}])', '\\\\$1')) END"
    },
    "map_keys": {"M": "map_keys({0})"},
    "map_values": {"M": "map_values({0})"},
    "last_day": {"[DT]": "last_day(CAST({0} AS DATE))"},
    "epoch_us": {"Z": "unix_micros({0})"},
    "make_date": {"III": "make_date({0}, {1}, {2})"},
} | {name: {"[DTZ]": template} for name, template in DATE_PARTS.items()}

# {d} is DISTINCT, {w} the OVER clause, and {s} ten to the power of the argument's scale.
AGGREGATES: dict[str, Signatures] = {
    "count": {".": "count({d}{0}){w}"},
    "sum": {"[IN]": "sum({d}{0}){w}"},
    "avg": {"[IN]": "try_divide(CAST(sum({d}{0} + 0BD){w} * {s}BD AS DOUBLE), count({d}{0}){w} * {s}D)"},
    "min": {_ORDERED: "min({0}){w}"},
    "max": {_ORDERED: "max({0}){w}"},
    "bool_and": {"B": "bool_and({0}){w}"},
    "bool_or": {"B": "bool_or({0}){w}"},
}
WINDOWS: dict[str, Signatures] = {
    "row_number": {"": "row_number(){w}"},
    "rank": {"": "rank(){w}"},
    "dense_rank": {"": "dense_rank(){w}"},
    "first_value": {".": "first_value({0}){w}"},
    "last_value": {".": "last_value({0}){w}"},
} | {
    name: {".": name + "({0}){w}", ".I": name + "({0}, {1}){w}", ".I.": name + "({0}, {1}, {2}){w}"}
    for name in ("lag", "lead")
}
ALIASES = {
    "len": "length", "substr": "substring", "ceiling": "ceil", "ifnull": "coalesce", "instr": "strpos",
    "dow": "dayofweek", "doy": "dayofyear", "datediff": "date_diff",
}  # fmt: skip

_LITERAL = r"[^\\\[\](){}*+?|^$]|\\[dDwW]|\\[!-/:-@\[-`{-~]"
_CLASS = r"\[\^?(?:[^\\\[\]&^]|\\[dw]|\\[!-/:-@\[-`{-~])+\]"
_REPEAT = r"(?:[*+?]|\{\d+(?:,\d*)?\})\??"
_REGEX_PIECE = re.compile(rf"(?:{_LITERAL}|{_CLASS})(?:{_REPEAT})?|\((?:\?:)?|\)\??|[|^$]")


def java_regex(pattern: str) -> str:
    """Translate a pattern for Java, accepting only the syntax that RE2 and Java read alike."""
    pieces = _REGEX_PIECE.findall(pattern)
    if "".join(pieces) != pattern:
        raise UnsupportedError(
            f"the regular expression '{pattern}'",
            r"Keep to [classes], \d, \w, and groups that do not repeat.",
        )
    return "(?d)" + "".join(r"\z" if piece == "$" else piece for piece in pieces)
