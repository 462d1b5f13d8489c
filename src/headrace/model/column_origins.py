"""Finds the columns that come from a sum or from the run's time, and so may differ when their inputs do not."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from headrace.model.graph import Graph
from headrace.model.sql_facts import FLOAT_SUMS, SqlFacts, is_volatile
from headrace.model.sql_step import SqlStep
from headrace.model.sql_tokens import significant_tokens
from headrace.model.sql_tree import RUN_VALUE, Node, called, nodes, syntax_tree, without_run_values
from headrace.model.step import Step


def summed_columns(graph: Graph, step: Step) -> Container[str]:
    """Return the columns of a step's input that come from a sum or an average."""
    return _trace(graph, step, lambda facts: facts.sums, lambda node: called(node) in FLOAT_SUMS)


def varying_columns(graph: Graph, step: Step) -> Container[str]:
    """Return the columns of a step's input that come from the run's time or id, or from chance."""
    return _trace(
        graph,
        step,
        lambda facts: facts.may_call_volatile or RUN_VALUE in without_run_values(facts.sql),
        lambda node: is_volatile(node) or RUN_VALUE in str(node.get("literal", "")),
    )


@dataclass
class _Columns:
    """Says which columns of a relation are derived. A source's column names are not known here."""

    named: dict[str, bool] = field(default_factory=dict)
    ordered: list[tuple[str, bool]] = field(default_factory=list)
    """Holds the leading columns whose positions are known: those before any star over a source."""
    is_complete: bool = False
    unnamed: bool = False
    """Says whether a call without an alias is derived. DuckDB names its column after the expression."""
    others: bool = False
    """Says whether the columns that PIVOT or COLUMNS() generates are derived."""

    def __contains__(self, name: object) -> bool:
        return self.named.get(str(name).lower(), self.others or (self.unnamed and "(" in str(name)))

    def __bool__(self) -> bool:
        return self.unnamed or self.others or any(self.named.values()) or any(is_ for _, is_ in self.ordered)

    def add(self, name: str, is_derived: bool) -> None:
        if name:
            self.named.setdefault(name.lower(), is_derived)
        self.unnamed |= is_derived and not name
        if self.is_complete:
            self.ordered.append((name.lower(), is_derived))

    def renamed(self, aliases: list[str]) -> "_Columns":
        """Apply the column aliases of `t(a, b)`."""
        ordered = [(alias.lower(), is_) for alias, (_, is_) in zip(aliases, self.ordered, strict=False)]
        return replace(self, named=self.named | dict(ordered), ordered=ordered + self.ordered[len(ordered) :])


def _merged(relations: Iterable[_Columns]) -> _Columns:
    """Put relations side by side. A name is derived if it is derived in any of them."""
    merged = _Columns(is_complete=True)
    for one in relations:
        merged.named |= {name: is_ or merged.named.get(name, False) for name, is_ in one.named.items()}
        merged.ordered += one.ordered * merged.is_complete
        merged.is_complete &= one.is_complete
        merged.unnamed |= one.unnamed
        merged.others |= one.others
    return merged


def _trace(
    graph: Graph, last: Step, may_derive: Callable[[SqlFacts], bool], derives: Callable[[Node], bool]
) -> _Columns:
    """Follow columns through the steps before `last`. Steps other than SQL are taken to keep columns by name."""
    found: dict[Step, _Columns] = {}
    for step in graph.lineage(last):
        inputs = {
            name.lower(): found.get(graph.provider(given), _Columns())
            for name, given in graph.sources(step).items()
        }
        columns = replace(_merged(inputs.values()), ordered=[], is_complete=False)
        if isinstance(step, SqlStep) and (columns or may_derive(step.facts)):
            tracer = _Tracer(derives, inputs)
            tree = syntax_tree(step.facts.sql)
            columns = tracer.query(tree) if tree else tracer.select_lists(step.facts.sql, columns)
        found[step] = columns
    return found[last]


@dataclass
class _Tracer:
    """Follows columns through one query's syntax tree."""

    derives: Callable[[Node], bool]
    tables: Mapping[str, _Columns]

    def query(self, node: Node) -> _Columns:
        tracer = self
        for entry in node["cte_map"]["map"]:
            columns = tracer.query(entry["value"]["query_node"]).renamed(entry["value"]["aliases"])
            tracer = replace(tracer, tables={**tracer.tables, entry["key"].lower(): columns})
        if node["type"] == "SELECT_NODE":
            return tracer._select(node["select_list"], list(tracer._sources(node["from_table"])))
        branches = node.get("children") or [node[side] for side in ("left", "right") if side in node]
        first, *rest = [tracer.query(branch) for branch in branches] or [_Columns()]
        if node.get("setop_type") != "UNION_BY_NAME":
            rest = [one.renamed([name for name, _ in first.ordered]) for one in rest]
        union = _merged([first, *rest])
        ordered = [(name, union.named.get(name, is_)) for name, is_ in first.ordered]
        return replace(union, ordered=ordered, is_complete=first.is_complete)

    def select_lists(self, sql: str, columns: _Columns) -> _Columns:
        """Follow a query in Spark's own syntax through those of its select lists that DuckDB can parse."""
        found = significant_tokens(sql)
        for start in (place for place, token in enumerate(found) if token.word == "select"):
            end, depth = start, 0
            while end < len(found) and (depth or found[end].word not in ("from", ")")):
                depth += (found[end].word == "(") - (found[end].word == ")")
                end += 1
            if tree := syntax_tree(" ".join(token.text for token in found[start:end])):
                columns = _merged([columns, self._select(tree.get("select_list", []), [("", columns)])])
        return columns

    def _sources(self, node: Node) -> Iterator[tuple[str, _Columns]]:
        """Yield the relations of a FROM clause, each with its alias."""
        match node["type"]:
            case "JOIN":
                yield from self._sources(node["left"])
                yield from self._sources(node["right"])
                return
            case "BASE_TABLE":
                columns = self.tables.get(node["table_name"].lower(), _Columns())
            case "SUBQUERY":
                columns = self.query(node["subquery"]["node"])
            case "PIVOT":
                columns = self._pivot(node)
            case "EXPRESSION_LIST":
                columns = _Columns(is_complete=True)
                for place, values in enumerate(zip(*node["values"], strict=False)):
                    columns.add(f"col{place}", self._is_derived(list(values), []))
            case _:
                columns = _Columns(others=any(map(self.derives, nodes(node))))
        alias = node.get("alias") or node.get("table_name", "")
        yield alias.lower(), columns.renamed(node.get("column_name_alias", []))

    def _pivot(self, node: Node) -> _Columns:
        sources = list(self._sources(node["source"]))
        source = _merged(columns for _, columns in sources)
        named = source.named | {name.lower(): name in source for name in node["groups"]}
        entries = [pivot["entries"] for pivot in node["pivots"]]
        named |= {name.lower(): self._is_derived(entries, sources) for name in node["unpivot_names"]}
        return _Columns(named, others=source.others or self._is_derived(node["aggregates"], sources))

    def _select(self, items: list[Node], sources: list[tuple[str, _Columns]]) -> _Columns:
        result = _Columns(is_complete=True)
        for item in items:
            visible = [*sources, ("", result)]  # An item may use the alias of an earlier one.
            if item["class"] == "STAR":
                result = _merged([result, self._star(item, sources)])
            elif any(node.get("columns") is True for node in nodes(item)):
                result = _merged([result, _Columns(others=self._is_derived(item, visible))])
            else:
                name = item.get("alias") or item.get("column_names", [""])[-1]
                result.add(name, self._is_derived(item, visible))
        return result

    def _star(self, node: Node, sources: list[tuple[str, _Columns]]) -> _Columns:
        star = _merged(one for alias, one in sources if node["relation_name"].lower() in ("", alias))
        excluded = {name.lower() for name in node["exclude_list"]}
        replaced = {
            one["key"].lower(): self._is_derived(one["value"], sources) for one in node["replace_list"]
        }
        renamed = {one["key"]["column"].lower(): one["value"].lower() for one in node["rename_list"]}

        def edited(columns: Iterable[tuple[str, bool]]) -> list[tuple[str, bool]]:
            return [(renamed.get(n, n), replaced.get(n, is_)) for n, is_ in columns if n not in excluded]

        return replace(
            star, named=dict(edited((star.named | replaced).items())), ordered=edited(star.ordered)
        )

    def _is_derived(self, part: Any, sources: list[tuple[str, _Columns]]) -> bool:
        """Say whether an expression, or a list of them, is derived or uses a column that is."""
        waiting = [part]
        while waiting:
            if isinstance(node := waiting.pop(), list):
                waiting += node
            elif isinstance(node, dict):
                if self.derives(node) or self._reads_derived(node, sources):
                    return True
                waiting += [value for key, value in node.items() if key != "subquery"]
        return False

    def _reads_derived(self, node: Node, sources: list[tuple[str, _Columns]]) -> bool:
        match node.get("class"):
            case "SUBQUERY":
                return bool(self.query(node["subquery"]["node"]))
            case "STAR":
                return bool(self._star(node, sources))
            case "COLUMN_REF":
                first, *rest = (name.lower() for name in node["column_names"])
                qualified = [columns for alias, columns in sources if rest and alias == first]
                return rest[0] in qualified[0] if qualified else any(first in one for _, one in sources)
        return False
