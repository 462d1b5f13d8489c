"""Compiles a query: its tables, joins and clauses."""

from functools import partial
from itertools import count

from sqlglot import exp

from headrace.engines.spark.sql.aggregates import sort_key
from headrace.engines.spark.sql.expressions import Expressions
from headrace.engines.spark.sql.operators import compare
from headrace.engines.spark.sql.scope import Columns, Relation, Scope, find
from headrace.engines.spark.sql.syntax import Node, written
from headrace.engines.spark.sql.types import LIST, UnsupportedError, spark_type
from headrace.engines.spark.sql.values import TypeResolver, Value, built, require_comparable


class Queries:
    def __init__(self, resolver: TypeResolver) -> None:
        self._resolver, self._numbers = resolver, count()

    def query(self, node: Node, relations: dict[str, Relation], outer: Scope | None = None) -> Relation:
        relations, defined = dict(relations), []
        for cte in node.args["with_"].expressions if node.args.get("with_") else ():
            relation, name = _renamed(self.query(cte.this, relations, outer), cte), self._name()
            relations[cte.alias.lower()] = relation._replace(sql=name)
            defined.append(f"{name} AS ({relation.sql})")
        if isinstance(node, exp.Subquery):
            relation = self.query(node.this, relations, outer)
        elif isinstance(node, exp.SetOperation):
            relation = self._set_operation(node, Scope(relations, outer))
        elif isinstance(node, exp.Select):
            relation = self._select(node, Scope(relations, outer))
        else:
            raise UnsupportedError(f"{written(node)} as a query")
        return relation._replace(sql=f"WITH {', '.join(defined)} {relation.sql}") if defined else relation

    def _name(self) -> str:
        return f"t{next(self._numbers)}"

    def _expressions(self, scope: Scope) -> Expressions:
        return Expressions(scope, self._resolver, partial(self.query, relations=scope.relations, outer=scope))

    def _set_operation(self, node: Node, scope: Scope) -> Relation:
        sides = [self.query(side, scope.relations, scope.outer) for side in (node.this, node.expression)]
        pairs = zip(*(side.columns("side") for side in sides), strict=True)
        values = [self._resolver.alike([left, right]) for (_, left), (_, right) in pairs]
        if node.args.get("distinct") or not isinstance(node, exp.Union):
            require_comparable([pair[0] for pair in values], node.key.upper())
        left, right = (
            f"(SELECT {_listed([pair[number] for pair in values])} FROM ({side.sql}) AS side)"
            for number, side in enumerate(sides)
        )
        sql = f"{left} {node.key} {'DISTINCT' if node.args.get('distinct') else 'ALL'} {right}"
        relation = Relation(sql, sides[0].names, [pair[0].type for pair in values])
        columns = relation.columns(alias := self._name())
        order = [sort_key(key.sql, by) for key, by in self._order(node, columns, self._expressions(scope))]
        return relation._replace(sql=f"SELECT * FROM ({sql}) AS {alias}{self._ending(node, order)}")

    def _select(self, node: Node, scope: Scope) -> Relation:
        compiler = self._expressions(scope)
        if source := node.args.get("from_"):
            scope.source, scope.columns = self._table(source.this, scope)
        for join in node.args.get("joins") or ():
            self._join(join, scope)
        for item in node.expressions:
            if item.alias:
                scope.aliases.setdefault(item.alias.lower(), []).append(item)
        columns = [column for item in node.expressions for column in _selected(item, scope, compiler)]
        values = [value for _, value in columns]
        clauses = f" WHERE {compiler.condition(where.this).sql}" if (where := node.args.get("where")) else ""
        if keys := _group_keys(node, values, compiler):
            require_comparable(keys, "GROUP BY")
            clauses += f" GROUP BY {', '.join(key.sql for key in keys)}"

        # What the later clauses need is selected too, and an outer query applies them.
        scope.after_grouping = True
        filters = [
            compiler.condition(node.args[part].this) for part in ("having", "qualify") if node.args.get(part)
        ]
        order = self._order(node, columns, compiler)
        needed = [*values, *filters, *(key for key, _ in order)]
        groups = node.args.get("group") or node.args.get("having")
        if groups and not keys and not any(value.aggregated for value in needed):
            raise UnsupportedError("grouping with neither a key nor an aggregate")
        if scope.unnested:
            if keys or any(value.aggregated or value.windowed for value in needed):
                raise UnsupportedError("unnest beside an aggregate or a window", "Unnest in a subquery.")
            scope.source += f" CROSS JOIN LATERAL explode({scope.unnested[0]}) AS unnested(c0)"
        if node.args.get("having") and any(value.windowed for value in needed):
            raise UnsupportedError("HAVING beside a window", "Put the window in an outer query.")
        if distinct := "DISTINCT " * bool(node.args.get("distinct")):
            require_comparable(values, "DISTINCT")
            if any(key not in values for key, _ in order):
                raise UnsupportedError("DISTINCT with ORDER BY something that is not selected")
        source = f" FROM {scope.source}" if scope.source else ""
        if not filters and not order:
            sql = f"SELECT {distinct}{_listed(values)}{source}{clauses}"
        else:
            shown = ", ".join(f"c{number}" for number in range(len(values)))
            tests = " AND ".join(f"c{needed.index(test)}" for test in filters) or "true"
            sql = f"SELECT {distinct}{shown} FROM (SELECT {_listed(needed)}{source}{clauses}) WHERE {tests}"
        sql += self._ending(node, [sort_key(f"c{needed.index(key)}", by) for key, by in order])
        return Relation(sql, [name for name, _ in columns], [value.type for value in values])

    def _table(self, node: Node, scope: Scope) -> tuple[str, Columns]:
        if isinstance(node, exp.Table) and node.name.lower() in scope.relations:
            relation = scope.relations[node.name.lower()]
        elif isinstance(node, exp.Subquery):
            # It may read the tables before it, as in DuckDB.
            relation = self.query(node.this, scope.relations, scope)
            is_lateral = any(f"{alias}." in relation.sql for alias in scope.spark_aliases)
            relation = relation._replace(sql=f"{'LATERAL ' * is_lateral}({relation.sql})")
        elif isinstance(node, exp.Unnest) and scope.source:
            lists = list(map(self._expressions(scope).value, node.expressions))
            if [value.kind for value in lists] != [LIST]:
                raise UnsupportedError("unnest of anything but one list in a table")
            relation = Relation(
                f"LATERAL explode({lists[0].sql})", ["unnest"], [lists[0].type.children[0][1]]
            )
        else:
            raise UnsupportedError(f"{written(node)} as a table")
        columns = _renamed(relation, node).columns(alias := self._name())
        scope.tables[node.alias_or_name.lower()] = columns
        scope.spark_aliases.append(alias)
        return f"{relation.sql} AS {alias}{'(c0)' * isinstance(node, exp.Unnest)}", columns

    def _join(self, join: Node, scope: Scope) -> None:
        left, (table, right) = scope.columns, self._table(join.this, scope)
        scope.columns, tests = [*left, *right], []
        if on := join.args.get("on"):
            tests.append(self._expressions(scope).condition(on).sql)
        for name in join.args.get("using") or ():
            own, other = find(left, name.name), find(right, name.name)
            assert own and other
            tests.append(compare("{0} = {1}", [own, other], self._resolver).sql)
            merged = other if join.side == "RIGHT" else own
            if join.side == "FULL":
                both = self._resolver.alike([own, other])
                merged = built("coalesce({0}, {1})", both[0].type, both)
            scope.columns = [(n, merged if v is own else v) for n, v in scope.columns if v is not other]
        how = join.side
        if join.kind in ("SEMI", "ANTI"):
            scope.columns, how = left, f"{how} {join.kind}"
        follows_comma = any(_is_comma(earlier) for earlier in join.parent.args["joins"][: join.index])
        # A comma binds more loosely than JOIN, which changes what these keep or match.
        if follows_comma and (join.side in ("RIGHT", "FULL") or join.args.get("using")):
            raise UnsupportedError("that join after a comma", "Write CROSS JOIN for the comma.")
        scope.source += f" {how} JOIN {table} ON {' AND '.join(tests) or 'true'}"

    def _order(self, node: Node, columns: Columns, compiler: Expressions) -> list[tuple[Value, Node]]:
        keys, values = [], [value for _, value in columns]
        for ordered in node.args["order"].expressions if node.args.get("order") else ():
            key = ordered.this.unnest() if isinstance(ordered.this, exp.Paren) else ordered.this
            is_name = isinstance(key, exp.Column) and not key.table
            named = [value for name, value in columns if is_name and name.lower() == key.name.lower()]
            if isinstance(key, exp.Var):  # ORDER BY ALL
                keys += [(value, ordered) for value in values]
            elif len(named) > 1:
                raise UnsupportedError(f'"{key.name}", which names two things here', "Choose another alias.")
            else:
                keys.append((named[0] if named else _numbered_or_value(key, values, compiler), ordered))
        require_comparable([key for key, _ in keys], "ORDER BY")
        return keys

    def _ending(self, node: Node, order: list[str]) -> str:
        sql = f" ORDER BY {', '.join(order)}" if order else ""
        for part in ("limit", "offset"):
            if clause := node.args.get(part):
                amount = self._expressions(Scope({})).value(clause.expression).text or ""
                if not amount.isdigit():
                    raise UnsupportedError(written(clause))
                sql += f" {part} {amount}"
        return sql


def _listed(values: list[Value]) -> str:
    return ", ".join(f"{value.sql} AS c{number}" for number, value in enumerate(values))


def _renamed(relation: Relation, node: Node) -> Relation:
    names = node.alias_column_names
    return relation._replace(names=[*names, *relation.names[len(names) :]][: len(relation.names)])


def _is_comma(join: Node) -> bool:
    return not any(join.args.get(part) for part in ("side", "kind", "on", "using"))


def _selected(item: Node, scope: Scope, compiler: Expressions) -> Columns:
    if not isinstance(item, exp.Star) and not (isinstance(item, exp.Column) and item.is_star):
        is_named = isinstance(item.unnest(), exp.Alias | exp.Column | exp.Dot)
        return [(item.unnest().alias_or_name if is_named else "", compiler.value(item))]
    star, table = (item, "") if isinstance(item, exp.Star) else (item.this, item.table.lower())
    left_out = star.args.get("except_") or []
    if (table and table not in scope.tables) or any(column.table for column in left_out):
        raise UnsupportedError(written(item))
    names = {column.name.lower() for column in left_out}
    columns = [
        one for one in (scope.tables[table] if table else scope.columns) if one[0].lower() not in names
    ]
    for _, value in columns:
        spark_type(value.type)
    return columns


def _group_keys(node: Node, values: list[Value], compiler: Expressions) -> list[Value]:
    if not (group := node.args.get("group")):
        return []
    if group.args.get("all"):
        return [value for value in values if not (value.aggregated or value.windowed or value.constant)]
    return [_numbered_or_value(key, values, compiler) for key in group.expressions]


def _numbered_or_value(key: Node, values: list[Value], compiler: Expressions) -> Value:
    bare = key.unnest()
    return (
        values[int(bare.name) - 1] if isinstance(bare, exp.Literal) and bare.is_int else compiler.value(key)
    )
