"""Says which rules failed, how often, and in which rows."""

import re
from collections.abc import Iterator

from headrace.checks.rules import RuleResults
from headrace.model.check_step import CheckStep, Rule, facts_of
from headrace.model.errors import DataError, sensitive, shown
from headrace.model.file_step import ORIGIN_COLUMNS, PROBLEM
from headrace.rows.convert import value_at
from headrace.rows.picking import only
from headrace.rows.rows import Rows

_SAMPLE_ROWS = 3
_SAMPLE_COLUMNS = 6
_PROBLEM_TEXT = re.compile(r"[^:, ].*", re.DOTALL)


def rows_error(step: CheckStep, rows: Rows, results: RuleResults, limit: str | None = None) -> DataError:
    """Build the error for rows that break rules. `limit` is the `max_rejected` that was exceeded."""
    failed = len(results.positions)
    summary = f'{step.label}: {failed:,} of {rows.count:,} rows of "{step.step}" fail{"s" * (failed == 1)}'
    lines = [f"{summary}, and at most {limit} may be rejected." if limit else f"{summary}."]
    for rule, positions in _first_positions(results).items():
        count = results.counts[rule.name]
        lines.append(f"  {rule.name}: {count:,} row{'s' * (count != 1)}")
        lines += (f"    {sample}" for sample in _samples(rule, rows, positions))
    fix = "Fix the data or the rule, or " + (
        f"raise max_rejected=. To see them all: headrace rejects {step.pipeline}"
        if limit
        else 'keep such rows aside with on_fail="reject".'
    )
    singles = [rule for rule in step.rules if rule.kind == "unique" and len(rule.columns) == 1]
    if len(singles) > 1 and any(results.counts[rule.name] for rule in singles):
        together = tuple(rule.columns[0] for rule in singles)
        fix += f"\nEach column of unique= must be unique by itself. For a combination: unique=[{together}]."
    return DataError("\n".join(lines), fix)


def _first_positions(results: RuleResults) -> dict[Rule, list[int]]:
    import pyarrow.compute as pc

    assert results.flags
    first: dict[Rule, list[int]] = {rule: [] for rule in results.tested if results.counts[rule.name]}
    start = 0
    for batch in results.flags.batches():
        for rule, column in zip(results.tested, batch.columns, strict=True):
            if rule in first:
                found = pc.indices_nonzero(column)[: _SAMPLE_ROWS - len(first[rule])]
                first[rule] += (results.positions[start + index] for index in found.to_pylist())
        start += len(batch)
    return first


def _samples(rule: Rule, rows: Rows, positions: list[int]) -> Iterator[str]:
    about = {name.lower() for name in rule.columns} or facts_of(rule.condition).identifiers
    place = list(ORIGIN_COLUMNS) if set(ORIGIN_COLUMNS) <= set(rows.names) else []
    own = [name for name in rows.names if name not in place]
    names = sorted(own, key=lambda name: name.lower() not in about)[:_SAMPLE_COLUMNS]
    picked = only(rows.select(place + names), positions)
    cells = ((batch, index) for batch in picked.batches() for index in range(len(batch)))
    for position, (batch, index) in zip(positions, cells, strict=True):
        row = {name: value_at(batch[name], index) for name in picked.names}
        where = f"{row['_file']} line {row['_line']}" if place else f"row {position + 1}"
        values = ", ".join(f"{name}={shown(row[name])}" for name in names)
        if PROBLEM in about:  # The message begins with its place.
            problem = str(row[PROBLEM])
            start = next(filter(problem.startswith, (where, str(row.get("_file", "")))), "")
            yield start + _PROBLEM_TEXT.sub(lambda text: sensitive(text[0]), problem.removeprefix(start))
        else:
            yield f"{where}: {values}"
