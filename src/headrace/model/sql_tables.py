"""Finds the tables that a query reads from its tokens, because Airflow needs them each time it parses a file."""

from dataclasses import dataclass, field
from typing import NamedTuple

from headrace.model.sql_tokens import Token, word_set

RESHAPES = word_set("pivot unpivot pivot_wider pivot_longer summarize describe")
STARTS_QUERY = RESHAPES | word_set("select from with values table")
_PURE_TABLE_FUNCTIONS = word_set("generate_series json_each json_tree range repeat unnest")
_SET_OPERATIONS = word_set("union intersect except")
_CLAUSES = _SET_OPERATIONS | word_set("select where group having order limit offset qualify window values")
_FROM_IS_AN_ARGUMENT = word_set("extract trim substring overlay")
_NOTHING = Token("", "")


class TableReferences(NamedTuple):
    names: list[str]
    """Has one entry for each reference, so a name may come twice."""
    is_nested: bool
    """Says whether any of them is inside brackets."""
    reads_outside: bool
    """Says whether the query also reads files or the system."""


@dataclass
class _Scope:
    """Holds what is known inside one pair of brackets."""

    opened_by: str = ""
    at_start: bool = True
    in_from: bool = False
    in_with: bool = False
    recursive: bool = False
    defining: str = ""
    defined: set[str] = field(default_factory=set)


def table_references(found: list[Token]) -> TableReferences:
    """Return the tables that a query names, given its significant tokens."""
    tables, is_nested, reads_outside, expecting = [], False, False, False
    scopes = [_Scope()]
    padded = [_NOTHING, _NOTHING, *found, _NOTHING, _NOTHING]
    for index, token in enumerate(found, 2):
        scope, word = scopes[-1], token.word
        before, after = padded[index - 1].word, padded[index + 1].word
        if word in ("(", "[", "{"):
            scope.at_start = scope.in_with
            scopes.append(_Scope(opened_by=before, in_from=expecting))
        elif word in (")", "]", "}"):
            scopes, expecting = scopes[:-1] or scopes, False
        elif scope.in_with and _in_with_clause(scope, token, before):
            pass
        elif expecting and word not in STARTS_QUERY:
            if expecting := word in ("lateral", ":") or after == ":":
                continue
            scope.at_start = False
            name = token.identifier + (f".{padded[index + 2].identifier}" if after == "." else "")
            if after == "(" or not name:
                reads_outside |= word not in _PURE_TABLE_FUNCTIONS
            elif not any(name.lower() in outer.defined for outer in scopes):
                tables.append(name)
                is_nested |= len(scopes) > 1
        else:
            expecting = _starts_table(scope, word, before, padded[index - 2].word)
    return TableReferences(tables, is_nested, reads_outside)


def _in_with_clause(scope: _Scope, token: Token, before: str) -> bool:
    """Note the names that WITH defines. One hides a step only after its own definition."""
    if token.word == "recursive":
        scope.recursive = True
    elif before in ("with", "recursive", ","):
        scope.defining = token.identifier.lower()
    scope.in_with = token.word not in STARTS_QUERY or before != ")"
    if scope.recursive or token.word == "," or not scope.in_with:
        scope.defined.add(scope.defining)
    return scope.in_with


def _starts_table(scope: _Scope, word: str, before: str, earlier: str) -> bool:
    """Follow the clauses of one scope, and say whether a table comes next."""
    at_start, scope.at_start = scope.at_start, word in _SET_OPERATIONS
    if word == "from":
        compares = before == "distinct" and earlier in ("is", "not")
        if compares or scope.opened_by in _FROM_IS_AN_ARGUMENT:
            return False
        scope.in_from = True
        return True
    if word in _CLAUSES:
        scope.in_from, scope.opened_by = False, ""
    elif at_start and word in STARTS_QUERY:
        scope.in_from, scope.in_with, scope.at_start = False, word == "with", True
        return word != "with"
    elif at_start and word in ("all", "distinct", "by", "name"):
        scope.at_start = True
    return word == "join" or (word == "," and scope.in_from)
