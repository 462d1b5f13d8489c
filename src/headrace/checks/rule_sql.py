"""Writes a check's rules as SQL. Nothing is run here, so any engine that has the rows can use it."""

from collections.abc import Callable, Sequence

from headrace.model.check_step import Rule

Quote = Callable[[str], str]


def broken(rule: Rule, table: str, quote: Quote) -> str:
    """Return SQL that is true for a row of `table` that breaks the rule, and never NULL.

    A condition has its values bound.
    """
    if rule.kind == "holds":
        return f"({rule.condition}) IS NOT TRUE"
    own = [f"{quote(table)}.{quote(name)}" for name in rule.columns]
    if rule.kind == "not_null":
        return f"{own[0]} IS NULL"
    if rule.kind == "unique":
        listed = ", ".join(map(quote, rule.columns))
        repeated = f"(SELECT {listed} FROM {quote(table)} GROUP BY {listed} HAVING count(*) > 1)"
        return _is_among(own, repeated, list(map(quote, rule.columns)))
    known = _is_among(own, quote(rule.other), list(map(quote, rule.other_columns)))
    return " AND ".join([*(f"{column} IS NOT NULL" for column in own), f"NOT {known}"])


def failing_rows_query(rules: Sequence[Rule], table: str, identity: str, quote: Quote) -> str:
    """Return one query for all rules.

    For each row that breaks any, it gives its `identity`, then whether it breaks each.
    """
    flags = [f"_rule_{number}" for number in range(len(rules))]
    tests = [f"({broken(rule, table, quote)}) AS {flag}" for rule, flag in zip(rules, flags, strict=True)]
    flagged = f"SELECT {quote(identity)}, {', '.join(tests)} FROM {quote(table)}"
    return f"SELECT * FROM ({flagged}) AS _judged WHERE {' OR '.join(flags)}"


def _is_among(own: list[str], table: str, theirs: list[str]) -> str:
    same = " AND ".join(f"_other.{column} = {value}" for column, value in zip(theirs, own, strict=True))
    return f"EXISTS (SELECT 1 FROM {table} AS _other WHERE {same})"
