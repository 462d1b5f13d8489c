"""Finds the rows that break a check's rules: with Arrow where that is cheap, and otherwise in one query."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pyarrow as pa

from headrace.checks.rule_sql import failing_rows_query
from headrace.model.check_step import CheckStep, ReadableStep, Rule, facts_of
from headrace.model.context import Context
from headrace.model.errors import DataError, listed, sensitive
from headrace.model.file_step import PROBLEM
from headrace.model.names import resolve_names
from headrace.model.sql_tokens import StandardDialect, bind, standard_literal
from headrace.rows.collect import collect
from headrace.rows.picking import POSITION, ascends, numbered, positions_in
from headrace.rows.rows import Rows
from headrace.rows.types import quoted

if TYPE_CHECKING:
    from headrace.stores.duckdb.session import Session


@dataclass
class RuleResults:
    counts: dict[str, int]
    """Says how many rows break each rule."""
    positions: Sequence[int] = ()
    """Holds the positions of the rows that break any rule, ascending."""
    flags: Rows | None = None
    """Says, for each of those rows, whether it breaks each of `tested`."""
    tested: list[Rule] = field(default_factory=list)

    def broken_rules(self) -> Iterator[list[str]]:
        """Yield the names of the broken rules for each of `positions`."""
        for batch in self.flags.batches() if self.flags else ():
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                yield [rule.name for rule, breaks in zip(self.tested, row, strict=True) if breaks]


def bound_rules(step: CheckStep, context: Context) -> list[Rule]:
    return [rule._replace(condition=bind(rule.condition, StandardDialect(), context)) for rule in step.rules]


def evaluate_rules(
    step: CheckStep,
    inputs: Mapping[str, Rows],
    context: Context,
    engine: Callable[[str, Mapping[str, Rows]], Rows] | None = None,
) -> RuleResults:
    """Evaluate a check's rules.

    `inputs` are by the names in `step.reads()`. `engine` runs the query in DuckDB's place.
    """
    (table, rows), *others = inputs.items()
    counts = dict.fromkeys((rule.name for rule in step.rules), 0)
    if not rows.names:  # An empty JSON list has no columns, and no row to blame.
        return RuleResults(counts)
    if isinstance(step, ReadableStep) and not _has_problems(rows):
        return RuleResults(counts)
    by_name = {name.lower(): found for name, found in inputs.items()}
    rules = [_resolved(rule, step, rows, by_name) for rule in bound_rules(step, context)]
    if not (rules := [rule for rule in rules if engine or not _passes_without_sql(rule, rows)]):
        return RuleResults(counts)

    from headrace.stores.duckdb.session import Session

    named = {name for rule in rules for name in (*rule.columns, *rule.other_columns)}
    with Session(context.scratch(), context.timezone) as session, _errors(step, session):
        session.db.execute(f"set file_search_path = {standard_literal(str(context.project))}")
        for name, given in [(table, rows), *others]:
            if not given.names:
                raise DataError(
                    f'{step.label}: "{name}" has no rows, so its columns are not known.',
                    'Declare them on its source: columns={"id": "BIGINT", ...}.',
                )
            wanted = [column for column in given.names if column in named or step.may_read(column)]
            given = given.select(wanted or given.names[:1])
            session.show(name, numbered(given) if name == table else given)
        for rule in rules:
            if rule.kind == "holds":
                _require_condition(step, rule, session, rows)
        query = f"{failing_rows_query(rules, table, POSITION, quoted)} ORDER BY 1"
        if engine:
            found = engine(query, inputs)
        else:
            found = session.with_enough_memory(
                lambda: collect(session.batches(query), context.scratch(), step.label)
            )
    flags = found.select(found.names[1:])
    for batch in flags.batches():
        for rule, column in zip(rules, batch.columns, strict=True):
            counts[rule.name] += column.true_count
    return RuleResults(counts, positions_in(found), flags, rules)


def check_conditions(step: CheckStep, context: Context) -> None:
    """Raise the errors in a check's conditions that can be found without the rows."""
    from headrace.stores.duckdb.session import Session

    with Session() as session:
        for rule in bound_rules(step, context):
            if rule.kind == "holds":
                with _errors(step, session, rule):
                    session.db.extract_statements(f"SELECT ({rule.condition})")


def _resolved(rule: Rule, step: CheckStep, rows: Rows, inputs: Mapping[str, Rows]) -> Rule:
    where = f"{step.label}, {rule.name}"
    rule = rule._replace(columns=tuple(resolve_names(rule.columns, rows.names, where)))
    if not rule.other or not (theirs := inputs[rule.other.lower()].names):
        return rule
    return rule._replace(other_columns=tuple(resolve_names(rule.other_columns, theirs, where)))


def _has_problems(rows: Rows) -> bool:
    batches = rows.read([PROBLEM]) if PROBLEM in rows.names else ()  # A fixture has no such column.
    return any(batch.column(0).null_count < len(batch) for batch in batches)


def _passes_without_sql(rule: Rule, rows: Rows) -> bool:
    if rule.kind not in ("not_null", "unique"):
        return False
    first = rows.select(rule.columns[:1])
    if any(batch.column(0).null_count for batch in first.batches()):
        return False
    return rule.kind == "not_null" or ascends(first)


def _require_condition(step: CheckStep, rule: Rule, session: "Session", rows: Rows) -> None:
    """Refuse a condition that is not one boolean for each row. SQL would take any number but 0 as true."""
    facts = facts_of(rule.condition)
    one = facts.is_query and not facts.identifiers & {"unnest", "unlist"} - {n.lower() for n in rows.names}
    with _errors(step, session, rule, [name for name in rows.names if name != POSITION]):
        query = f"SELECT ({rule.condition}), {POSITION} FROM {quoted(step.step)}"
        types = session.db.sql(query).types if one else []
    if [type_.id for type_ in types[:-1]] != ["boolean"]:
        raise step.refuse(
            f'the rule "{rule.name}" must be one true or false for each row.',
            'Write a condition, such as "qty > 0".',
        )


@contextmanager
def _errors(
    step: CheckStep, session: "Session", rule: Rule | None = None, columns: Sequence[str] = ()
) -> Iterator[None]:
    import duckdb

    from headrace.stores.duckdb.session import explained

    which = f'the rule "{rule.name}": ' if rule else ""
    try:
        with session.own_errors():
            yield
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
        said = explained(error).partition("\nLINE ")[0]
        if rule and "GROUP BY" in said and POSITION in said:
            raise step.refuse(
                f"{which}it is about all rows together, and a rule is about each.",
                "Use a window, as in sum(total) over () > 0, or check a sql step that aggregates.",
            ) from None
        if columns:  # DuckDB's own candidates are only the columns that the rules name.
            said = said.partition("\nCandidate bindings")[0]
        known = f" The columns are {listed(columns, most=20)}." if columns else ""
        if "VARCHAR" in said:
            known += ' If stray text made a column text, give its source columns= and on_fail="reject".'
        raise step.refuse(which + said, f"Fix the rule, which is in DuckDB's SQL.{known}") from None
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        raise DataError(
            f"{step.label}: {which}{sensitive(explained(error).partition(chr(10) + 'LINE ')[0])}",
            "Write the rule so that it can judge such a value: try_cast and try() give NULL, which fails it.",
        ) from None
