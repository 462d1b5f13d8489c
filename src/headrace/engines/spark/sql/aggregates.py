"""Compiles aggregates and window functions."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from headrace.engines.spark.sql.calls import constant_text, matching
from headrace.engines.spark.sql.functions import AGGREGATES, WINDOWS
from headrace.engines.spark.sql.operators import truth
from headrace.engines.spark.sql.syntax import Node, function_name, written
from headrace.engines.spark.sql.types import UnsupportedError, scale
from headrace.engines.spark.sql.values import TypeResolver, Value, built, require_comparable, slots

Compile = Callable[[Node], Value]
_TAKES_NO_FRAME = ("row_number", "rank", "dense_rank", "lag", "lead")


def aggregate(node: Node, value: Compile, resolver: TypeResolver) -> Value:
    window, node = (node, node.this) if isinstance(node, exp.Window) else (None, node)
    only, node = (node.expression.this, node.this) if isinstance(node, exp.Filter) else (None, node)
    name, given = function_name(node), node.expressions
    if distinct := bool(given) and isinstance(given[0], exp.Distinct):
        given = given[0].expressions
    if name not in AGGREGATES | WINDOWS or (window and distinct) or (only and name in WINDOWS):
        raise UnsupportedError(written(window or node))
    if name == "count" and all(isinstance(part, exp.Star) for part in given):
        given = [exp.Literal.number(1)]

    arguments = list(map(value, given))
    template = matching(name, (AGGREGATES | WINDOWS)[name], arguments)
    type_ = resolver.type_of(f"{name}({slots(len(arguments))}) over ()", arguments)
    if distinct:
        require_comparable(arguments, "DISTINCT")
    if len(arguments) > 1:  # lag and lead
        arguments[1] = Value(constant_text(name, arguments[1]), arguments[1].type)
        arguments[2:] = [resolver.cast(default, type_) for default in arguments[2:]]
    if only:  # Each allowed aggregate skips NULLs.
        arguments = [
            built("IF({1}, {0}, NULL)", arguments[0].type, [arguments[0], truth(value(only), resolver)])
        ]
    over, keys = _over(window, name, value) if window else ("", [])
    power = 10 ** scale(arguments[0].type) if arguments else 1
    template = template.replace("{d}", "DISTINCT " * distinct).replace("{s}", str(power))
    template = template.replace("{w}", f"{{{len(arguments)}}}")
    result = built(template, type_, [*arguments, Value(over, type_), *keys])
    return replace(result, windowed=True) if window else replace(result, aggregated=True)


def sort_key(sql: str, ordered: Node) -> str:
    direction = "DESC" if ordered.args.get("desc") else "ASC"
    return f"{sql} {direction} NULLS {'FIRST' if ordered.args.get('nulls_first') else 'LAST'}"


def _over(window: Node, name: str, value: Compile) -> tuple[str, Sequence[Value]]:
    partition = list(map(value, window.args.get("partition_by") or ()))
    order = [(value(key.this), key) for key in (window.args.get("order") or exp.Order()).expressions]
    require_comparable(keys := [*partition, *(key for key, _ in order)], "a window")
    if not order and (name in WINDOWS or window.args.get("spec")):
        raise UnsupportedError(
            f"{name} over a window with no ORDER BY", "Spark's rows have no order: give one."
        )
    clauses = []
    if partition:
        clauses.append(f"PARTITION BY {', '.join(key.sql for key in partition)}")
    if order:
        clauses.append(f"ORDER BY {', '.join(sort_key(key.sql, ordered) for key, ordered in order)}")
    if (spec := window.args.get("spec")) and name not in _TAKES_NO_FRAME:
        clauses.append(f"{spec.text('kind')} BETWEEN {_edge(spec, 'start')} AND {_edge(spec, 'end')}")
    return f" OVER ({' '.join(clauses)})", keys


def _edge(spec: Node, side: str) -> str:
    edge, unit = spec.args.get(side) or "CURRENT ROW", spec.text("kind").upper()
    if not (unit in ("ROWS", "RANGE") if isinstance(edge, str) else unit == "ROWS" and edge.is_int):
        raise UnsupportedError(f"the frame {written(spec)}")
    return f"{edge} {spec.text(f'{side}_side')}"
