"""Compiles the expressions of one SELECT."""

from collections.abc import Callable
from functools import reduce

from sqlglot import exp

from headrace.engines.spark.sql import operators
from headrace.engines.spark.sql.aggregates import aggregate
from headrace.engines.spark.sql.calls import call
from headrace.engines.spark.sql.functions import AGGREGATES, WINDOWS
from headrace.engines.spark.sql.operators import ARITHMETIC, COMPARISONS, compare, same, truth
from headrace.engines.spark.sql.scope import Relation, Scope, find
from headrace.engines.spark.sql.syntax import Node, function_name, written
from headrace.engines.spark.sql.types import LIST, NUMBERS, UnsupportedError, spark_type
from headrace.engines.spark.sql.values import TypeResolver, Value, require_comparable


class Expressions:
    def __init__(self, scope: Scope, resolver: TypeResolver, subquery: Callable[[Node], Relation]) -> None:
        self._scope, self._resolver, self._subquery = scope, resolver, subquery
        self._expanding: set[str] = set()

    def condition(self, node: Node) -> Value:
        return truth(self.value(node), self._resolver)

    def value(self, node: Node) -> Value:
        resolver = self._resolver
        match node:
            case exp.Paren() | exp.Alias():
                return self.value(node.this)
            case exp.Literal() | exp.Boolean() | exp.Null():
                return resolver.constant(written(node))
            case exp.Column() if not node.is_star:
                return self._column(node)
            case exp.Dot() if isinstance(node.expression, exp.Identifier):
                return operators.member(self.value(node.this), node.expression.name)
            case exp.Bracket() if len(node.expressions) == 1:
                return operators.element(self.value(node.this), self.value(node.expressions[0]), resolver)
            case exp.Cast():
                return self._cast(node)
            case exp.Case():
                return self._case(node.this, node.args["ifs"], node.args.get("default"))
            case exp.If():
                return self._case(None, [node], node.args.get("false"))
            case exp.Extract():
                unit = self.value(exp.Literal.string(node.name))
                return call("date_part", [unit, self.value(node.expression)], resolver)
            case exp.Anonymous() if function_name(node) == "unnest":
                return self._unnest(node)
            case exp.Anonymous() if function_name(node) not in AGGREGATES | WINDOWS:
                return call(function_name(node), list(map(self.value, node.expressions)), resolver)
            case exp.Anonymous() | exp.Filter() | exp.Window():
                return aggregate(node, self.value, resolver)
            case exp.Subquery():
                relation = self._subquery(node)
                return Value(f"({relation.sql})", relation.types[0])
            case exp.Exists():
                return Value(f"(EXISTS ({self._subquery(node.this).sql}))", resolver.constant("true").type)
            case exp.In() if node.args.get("query"):
                return self._in_subquery(node)
        value = self._operator(node)
        return same("NOT {0}", [value], resolver) if node.args.get("negate") else value

    def _operator(self, node: Node) -> Value:
        resolver, symbol = self._resolver, ARITHMETIC.get(type(node), "")
        match node:
            case exp.Not():
                return same("NOT {0}", [self.condition(node.this)], resolver)
            case exp.And() | exp.Or():
                parts = list(map(self.condition, node.flatten(unnest=False)))
                return same(f" {node.key} ".join(f"{{{n}}}" for n in range(len(parts))), parts, resolver)
            case exp.Is() if isinstance(node.expression, exp.Null):
                return same("{0} IS NULL", [self.value(node.this)], resolver)
            case exp.Is() if isinstance(node.expression, exp.Boolean):
                return same(f"{{0}} IS {written(node.expression)}", [self.condition(node.this)], resolver)
            case exp.Neg() if (value := self.value(node.this)).kind in NUMBERS:
                return same("-{0}", [value], resolver)
            case exp.In():
                return operators.among(list(map(self.value, [node.this, *node.expressions])), resolver)
            case exp.Between():
                parts = [self.value(node.args[part]) for part in ("this", "low", "high")]
                return compare("{0} BETWEEN {1} AND {2}", parts, resolver)
            case exp.Add() | exp.Sub() if isinstance(span := node.expression, exp.Interval):
                amount = self.value(span.this)
                return operators.shifted(self.value(node.this), symbol, amount, span.text("unit"), resolver)
            case exp.Like() | exp.ILike():
                return operators.like(self._operands(node), isinstance(node, exp.ILike), resolver)
            case exp.DPipe():
                return operators.joined_text(self._operands(node), resolver)
        if symbol:
            return operators.arithmetic(symbol, self._operands(node), resolver)
        if type(node) in COMPARISONS:
            return compare(f"{{0}} {COMPARISONS[type(node)]} {{1}}", self._operands(node), resolver)
        raise UnsupportedError(f"{written(node)} in that place")

    def _operands(self, node: Node) -> list[Value]:
        return [self.value(node.this), self.value(node.expression)]

    def _cast(self, node: Node) -> Value:
        value, template = self.value(node.this), f"cast({{0}} as {written(node.to)})"
        resolver = self._resolver
        return resolver.folded(template, [value]) or resolver.cast(value, resolver.type_of(template, [value]))

    def _case(self, subject: Node, branches: list[Node], default: Node) -> Value:
        tests = [
            compare("{0} = {1}", [self.value(subject), self.value(branch.this)], self._resolver)
            if subject
            else self.condition(branch.this)
            for branch in branches
        ]
        results = [*(branch.args["true"] for branch in branches), default or exp.Null()]
        whens = " ".join(f"WHEN {{{n}}} THEN {{{len(tests) + n}}}" for n in range(len(tests)))
        parts = [*tests, *self._resolver.alike(list(map(self.value, results)))]
        return same(f"CASE {whens} ELSE {{{len(parts) - 1}}} END", parts, self._resolver)

    def _column(self, node: Node) -> Value:
        first, *rest = (part.name for part in node.parts)
        scope: Scope | None = self._scope
        while scope:
            if rest and (value := find(scope.tables.get(first.lower(), []), rest[0])):
                rest = rest[1:]
            else:
                value = find(scope.columns, first)
                if scope is self._scope and not rest:
                    value = self._column_or_alias(node, value)
            if value:
                value = reduce(operators.member, rest, value)
                spark_type(value.type)
                return value
            scope = scope.outer
        raise UnsupportedError(f"the name {written(node)} in that place")

    def _column_or_alias(self, node: Node, column: Value | None) -> Value | None:
        name = node.name.lower()
        aliased = [] if name in self._expanding else self._scope.aliases.get(name, [])
        if not aliased or (column and not (self._scope.after_grouping and _is_outside_aggregates(node))):
            return column
        self._expanding.add(name)
        value = self.value(aliased[0])
        self._expanding.remove(name)
        if len(aliased) > 1 or (column and column.sql != value.sql):
            raise UnsupportedError(f'"{node.name}", which names two things here', "Choose another alias.")
        return value

    def _unnest(self, node: Node) -> Value:
        """Compile unnest as a join, since Spark allows it only at the top of an expression."""
        scope, values = self._scope, list(map(self.value, node.expressions))
        if [value.kind for value in values] != [LIST] or not scope.source:
            raise UnsupportedError("unnest of anything but one list in a table")
        if scope.unnested and scope.unnested[0] != values[0].sql:
            raise UnsupportedError("two unnests in one SELECT", "Unnest one list in a subquery.")
        scope.unnested = values[0].sql, Value("unnested.c0", values[0].type.children[0][1])
        return scope.unnested[1]

    def _in_subquery(self, node: Node) -> Value:
        if not _only_filters(node):
            raise UnsupportedError("IN (SELECT ...), other than as a filter in WHERE", "Use EXISTS.")
        relation = self._subquery(node.args["query"])
        operands = [self.value(node.this), relation.columns("listed")[0][1]]
        require_comparable(operands, "IN")
        value, listed = self._resolver.alike(operands)
        sql = f"({value.sql} IN (SELECT {listed.sql} FROM ({relation.sql}) AS listed))"
        return Value(sql, self._resolver.constant("true").type)


def _is_outside_aggregates(node: Node) -> bool:
    while not isinstance(node, exp.Having | exp.Qualify | exp.Query):
        is_call = isinstance(node, exp.Anonymous) and function_name(node) in AGGREGATES
        if (is_call or isinstance(node, exp.Filter)) and not node.find_ancestor(exp.Window):
            return False
        if node.arg_key == "expressions" and isinstance(node.parent, exp.Select):
            return False  # Part of an alias's own definition.
        node = node.parent
    return True


def _only_filters(node: Node) -> bool:
    """Say whether a condition only filters rows. Elsewhere, Spark gives false where the answer is NULL."""
    passes: tuple[type, ...] = (exp.Paren, exp.And, exp.Or)
    if isinstance(node.parent, exp.Not):
        node, passes = node.parent, (exp.Paren, exp.And)
    while isinstance(node.parent, passes):
        node = node.parent
    is_tested = isinstance(node.parent, exp.Is) and node.parent.expression == exp.true()
    return isinstance(node.parent, exp.Where) or (is_tested and exp.Or in passes)
