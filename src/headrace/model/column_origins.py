"""Tells which columns come from a sum or from the run's time, and so may differ when their inputs do not."""

import re
from collections.abc import Callable, Sequence

from headrace.model.sql_facts import FLOAT_SUMS, VOLATILE_FUNCTIONS, VOLATILE_WORDS
from headrace.model.sql_tokens import Token, tokens

_RUN_TEMPLATE = re.compile(r"\{\{[^}]*\b(now|run_id)\b")
_Test = Callable[[Token, str], bool]
"""Takes a token and the word after it."""


def is_summed(column: str, queries: Sequence[str]) -> bool:
    """Say whether a column comes from a sum or an average. `queries` are those that it came through, in order."""
    return _comes_from(column, queries, lambda token, after: token.word in FLOAT_SUMS and after == "(")


def varies_by_run(column: str, queries: Sequence[str]) -> bool:
    """Say whether a column comes from the run's time or id, or from chance."""

    def is_volatile(token: Token, after: str) -> bool:
        is_call = token.word in VOLATILE_FUNCTIONS and after == "("
        is_run_value = token.text.lower() == "$now" or bool(_RUN_TEMPLATE.search(token.text))
        return is_call or is_run_value or token.word in VOLATILE_WORDS

    return _comes_from(column, queries, is_volatile)


def _comes_from(column: str, queries: Sequence[str], test: _Test) -> bool:
    derived: set[str] = set()
    spelled: set[str] = set()
    has_any = False
    for query in queries:
        found = [token for token in tokens(query) if token.kind != "space"]
        spelled |= {token.identifier.lower() for token in found}
        for end, token in enumerate(found):
            following = found[end + 1].word if end + 1 < len(found) else ","
            has_any |= test(token, following)
            if token.identifier and following in (",", "from") and _item_has(found[:end], derived, test):
                derived.add(token.identifier.lower())
    # A name that no query spells out was made by PIVOT, or is that of an expression.
    is_generated = column.lower() not in spelled and ("pivot" in spelled or "(" in column)
    return column.lower() in derived or (is_generated and has_any)


def _item_has(before: list[Token], derived: set[str], test: _Test) -> bool:
    """Look back from a name, over the item of a select list that it ends."""
    depth, following = 0, ""
    for token in reversed(before):
        depth += (token.word in (")", "]", "}")) - (token.word in ("(", "[", "{"))
        if depth < 0 or (depth == 0 and token.word in (",", "select", "from")):
            return False
        if token.identifier.lower() in derived or test(token, following):
            return True
        following = token.word
    return False
