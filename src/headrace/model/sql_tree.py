"""Parses a query into DuckDB's own syntax tree. DuckDB is imported only when a tree is asked for."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from headrace.model.sql_tokens import TEMPLATE, significant_tokens, standard_literal, tokens

Node = dict[str, Any]

RUN_VALUE = "{{ now }}"
"""Replaces the run's time and id in the tree, inside a text constant."""
_RUN_TEMPLATE = re.compile(r"\b(now|run_id)\b")
_ENDS_PIVOT_COLUMNS = {"using", "group", "order", "limit", ")", ";"}


@lru_cache(maxsize=256)
def syntax_tree(sql: str) -> Node | None:
    """Return the tree of one query, or None if the text cannot be parsed as one."""
    import duckdb

    text = without_run_values(sql)
    # DuckDB allows expressions that are nested deeper than Python's JSON parser can read.
    with duckdb.connect(config={"threads": 1}) as db, suppress(RecursionError):
        for query in (text, _with_static_pivots(text)):
            [(serialised,)] = db.execute(f"select json_serialize_sql({standard_literal(query)})").fetchall()
            if len(statements := json.loads(serialised).get("statements", [])) == 1:
                return dict(statements[0]["node"])
    return None


def nodes(tree: Any) -> Iterator[Node]:
    """Yield every node of a tree or of a list of trees."""
    waiting = [tree]
    while waiting:
        if isinstance(part := waiting.pop(), dict):
            yield part
            waiting += part.values()
        elif isinstance(part, list):
            waiting += part


def called(node: Node) -> str:
    """Return the name of the function that a node calls, in lower case, or an empty text."""
    return str(node.get("function_name", "")).lower()


def without_run_values(sql: str) -> str:
    """Replace parameters and templates by text constants, since a query is analysed before they are known."""

    def placeholder(match: re.Match[str]) -> str:
        return RUN_VALUE if _RUN_TEMPLATE.search(match[0]) else "value"

    parts = []
    for kind, text in tokens(sql):
        if kind == "parameter":
            parts.append(f" '{RUN_VALUE if text.lower() == '$now' else 'value'}' ")
        else:
            filled = re.sub(TEMPLATE, placeholder, text)
            parts.append(f" '{filled}' " if kind == "template" else filled)
    return "".join(parts)


def _with_static_pivots(sql: str) -> str:
    """Rewrite `PIVOT t ON a, b` as `PIVOT t ON concat(a, b) IN (0)`, since DuckDB serialises no dynamic pivot."""
    states, parts = [""], []  # For each open bracket, whether it is after a PIVOT, or after that pivot's ON.
    significant = iter(significant_tokens(sql))
    for kind, text in tokens(sql):
        word = "" if kind == "space" else next(significant).word
        if states[-1] == "on" and word in _ENDS_PIVOT_COLUMNS:
            states[-1], text = "", f") in (0) {text}"
        elif states[-1] == "pivot" and word == "on":
            states[-1], text = "on", "on concat("
        elif word in ("pivot", "pivot_wider", "join"):  # An ON after JOIN is the join's.
            states[-1] = "" if word == "join" else "pivot"
        if word == "(":
            states.append("")
        elif word == ")":
            states = states[:-1] or states
        parts.append(text)
    return "".join(parts) + "\n) in (0)" * (states[-1] == "on")
