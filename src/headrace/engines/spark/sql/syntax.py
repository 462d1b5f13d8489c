"""Parses a query, and refuses all syntax that is not on the list. This needs no column's type."""

from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.parsers.duckdb import DuckDBParser

from headrace.engines.spark.sql.calls import SPECIAL
from headrace.engines.spark.sql.functions import AGGREGATES, ALIASES, SCALARS, WINDOWS
from headrace.engines.spark.sql.operators import ARITHMETIC, COMPARISONS
from headrace.engines.spark.sql.types import UnsupportedError
from headrace.model.sql_tokens import tokens

Node = Any
"""Is a node of sqlglot's tree."""

FUNCTIONS = {*SCALARS, *SPECIAL, *AGGREGATES, *WINDOWS, "unnest"}
_ENDING = "with_ order limit offset"
# Each kind of node, and the parts that it may have.
NODES: dict[type, str] = (
    dict.fromkeys((*COMPARISONS, *ARITHMETIC, exp.And, exp.Or, exp.Dot), "this expression")
    | dict.fromkeys((exp.Paren, exp.Not, exp.Neg, exp.Boolean, exp.Var, exp.Exists), "this")
    | dict.fromkeys((exp.From, exp.Where, exp.Having, exp.Qualify, exp.DataTypeParam, exp.Null), "this")
    | dict.fromkeys((exp.Like, exp.ILike, exp.Is), "this expression negate")
    | dict.fromkeys((exp.Union, exp.Intersect, exp.Except), f"this expression distinct {_ENDING}")
    | dict.fromkeys((exp.Alias, exp.Table, exp.Subquery, exp.CTE), "this alias")
    | dict.fromkeys((exp.With, exp.Order, exp.Distinct), "expressions")
    | dict.fromkeys((exp.Limit, exp.Offset), "expression")
    | {
        exp.Select: f"expressions distinct from_ joins where group having qualify {_ENDING}",
        exp.Join: "this side kind on using",
        exp.Unnest: "expressions alias",
        exp.TableAlias: "this columns",
        exp.Group: "expressions all",
        exp.Ordered: "this desc nulls_first",
        exp.Pivot: "this expressions using group",
        exp.Star: "except_",
        exp.Column: "this table db catalog",
        exp.Identifier: "this quoted",
        exp.Literal: "this is_string",
        exp.Anonymous: "this expressions",
        exp.Filter: "this expression",
        exp.Window: "this partition_by order spec over",
        exp.WindowSpec: "kind start start_side end end_side",
        exp.Cast: "this to",
        exp.DataType: "this expressions",
        exp.Case: "this ifs default",
        exp.If: "this true false",
        exp.In: "this expressions query",
        exp.Between: "this low high",
        exp.DPipe: "this expression safe",
        exp.Interval: "this unit",
        exp.Extract: "this expression",
        exp.Bracket: "this expressions source_offset",
    }
)


class _AsWritten(DuckDB):
    """Parses functions as written. sqlglot would fold functions that differ in their edge cases into one node."""

    class Parser(DuckDBParser):
        FUNCTIONS: ClassVar[dict[str, Any]] = {}
        EXTRACT_FUNCTIONS: ClassVar[dict[str, Any]] = {}
        FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
            name: DuckDBParser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT")
        }


def parse(sql: str) -> Node:
    try:
        tree = sqlglot.parse_one(_with_literals_enclosed(sql), read=_AsWritten)
    except sqlglot.errors.SqlglotError as error:
        near = [found["highlight"] for found in getattr(error, "errors", ())]
        raise UnsupportedError(f'the syntax at "{near[0]}"' if near else "its syntax") from None
    for node in tree.walk():
        _require_allowed(node)
    return tree


def _with_literals_enclosed(sql: str) -> str:
    """Put typed literals in brackets. sqlglot would apply the `::date` of `TIMESTAMPTZ '...'::date` to the text, and
    the type after that.
    """
    found = list(tokens(sql))
    parts = [token.text for token in found]
    places = [place for place, token in enumerate(found) if token.kind != "space"]
    for name, text, after in zip(places, places[1:], places[2:], strict=False):
        if found[text].kind in ("string", "raw") and found[after].word in ("::", "["):
            if found[name].word == "zone":
                raise UnsupportedError(f"ZONE {parts[text]}::", "Write TIMESTAMPTZ or TIMESTAMP.")
            if DuckDB.Tokenizer.KEYWORDS.get(parts[name].upper()) in DuckDBParser.TYPE_TOKENS:
                parts[name], parts[text] = f"({parts[name]}", f"{parts[text]})"
    return "".join(parts)


def function_name(node: Node) -> str:
    name: str = node.name.lower()
    return ALIASES.get(name, name)


def written(node: Node) -> str:
    return str(node.sql(dialect="duckdb", comments=False))


def _require_allowed(node: Node) -> None:
    is_odd_test = isinstance(node, exp.Is) and not isinstance(node.expression, exp.Null | exp.Boolean)
    if type(node) not in NODES or is_odd_test:
        raise UnsupportedError(_shown(node))
    for part, given in node.args.items():
        if given and part not in NODES[type(node)].split():
            raise UnsupportedError(f"{part.strip('_').replace('_', ' ').upper()} in {_shown(node)}")
    if isinstance(node, exp.Anonymous) and function_name(node) not in FUNCTIONS:
        raise UnsupportedError(f"the function {node.name.lower()}")
    if isinstance(node, exp.Limit | exp.Offset) and node.parent and not node.parent.args.get("order"):
        raise UnsupportedError(
            f"{node.key.upper()} without ORDER BY", "Spark's rows have no order: give one."
        )
    if isinstance(node, exp.Interval) and not (
        isinstance(node.parent, exp.Add | exp.Sub) and node.arg_key == "expression"
    ):
        raise UnsupportedError(f"{_shown(node)}, other than after + or -")
    if isinstance(node, exp.Pivot) and not (
        node.parent is None
        and isinstance(node.this, exp.Table)
        and [type(column) for column in node.expressions] == [exp.Column]
        and node.args.get("using")
    ):
        raise UnsupportedError(
            "this form of PIVOT", "Make it a step of its own: PIVOT step ON column USING aggregates."
        )


def _shown(node: Node) -> str:
    text = written(node) or type(node).__name__
    return text if len(text) <= 70 else f"{text[:67]}..."
