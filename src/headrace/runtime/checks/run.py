"""Runs a check. It has passed or failed before any step after it starts."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import pyarrow as pa

from headrace.loading.check_failures import rows_error
from headrace.loading.checks import Verdict, bound_rules, judge
from headrace.loading.freshness import newest
from headrace.loading.job import window_name
from headrace.model.check_step import UNREADABLE_FILE, CheckStep, ReadableStep
from headrace.model.digest import digest
from headrace.model.errors import DataError, sensitive
from headrace.model.file_step import ORIGIN_COLUMNS
from headrace.model.log import log
from headrace.model.origin import Origin
from headrace.model.rejecting import too_many
from headrace.model.results import Counts
from headrace.model.schedule import zone
from headrace.model.step import Step
from headrace.rows.arrays import strings
from headrace.rows.collect import collect
from headrace.rows.picking import only, without
from headrace.rows.rows import Rows
from headrace.runtime.checks.memory import Findings, recall, remember
from headrace.runtime.checks.rejects import RULE, keep_rejects
from headrace.runtime.producing import as_seen_by, is_on_spark
from headrace.runtime.product import Product
from headrace.sources.zones import refuse_zoneless

if TYPE_CHECKING:
    from headrace.runtime.runner import Runner


def run_check(step: CheckStep, runner: "Runner") -> Product:
    """Gives the rows that may go on, or raises."""
    runner.verdicts.pop(step, None)
    known = _recalled(step, runner)
    findings = known or _examine(step, runner)
    _report(step, findings, runner, is_news=not known)
    if findings.failed and (not step.rejects or _limit_passed(step, findings)):
        limit = _limit_passed(step, findings) if step.rejects else None
        raise rows_error(step, _given(step, runner), verdict_of(step, runner), limit)
    if failures := _table_failures(step, findings, runner):
        raise DataError(
            "\n".join(f"{step.label}, {rule}: {problem}" for rule, problem in failures.items()),
            "Check the source, or change the rule.",
        )
    if findings.failed:
        log.warning(
            "%s: %s of %s rows are set aside. See them with: headrace rejects %s",
            *(step.label, f"{findings.failed:,}", f"{findings.read:,}", step.pipeline),
        )
    return _product(step, findings, runner)


def recalled_product(step: CheckStep, runner: "Runner") -> Product | None:
    """What `run_check` would give if it passes, where that is known without any rows."""
    known = _recalled(step, runner)
    return _product(step, known, runner) if known else None


def verdict_of(step: CheckStep, runner: "Runner") -> Verdict:
    if step not in runner.verdicts:
        inputs = runner.input_rows(step)
        for name, rows in inputs.items():
            refuse_zoneless(step, runner.graph.provider(name), rows, runner.context.timezone)
        engine = None
        if is_on_spark(runner.graph.provider(step.step)):
            from headrace.runtime.on_spark import find_offenders

            engine = partial(find_offenders, step, runner)
        runner.verdicts[step] = judge(step, inputs, runner.context, engine)
    return runner.verdicts[step]


def window_of(step: Step, origin: Origin, runner: "Runner") -> str | None:
    values = runner.context.values
    windowed = origin.windowed or runner.graph.follows_window(step)
    return window_name(values.start, values.end) if windowed else None


def _given(step: CheckStep, runner: "Runner") -> Rows:
    name, source = next(iter(runner.graph.sources(step).items()))
    return as_seen_by(step, runner.graph.provider(name), runner.rows(source), runner.graph)


def _version(step: CheckStep, runner: "Runner") -> str:
    context = runner.context
    return digest(
        [product.origin.version for product in runner.input_products(step)],
        *(bound_rules(step, context), list(step.fresh), step.on_fail, context.timezone),
        context.values.id if step.facts.volatile else None,
    )


def _recalled(step: CheckStep, runner: "Runner") -> Findings | None:
    last = None if runner.context.full else recall(step, runner.context)
    if not last or last.version != _version(step, runner):
        return None
    window = window_of(step, runner.input_products(step)[0].origin, runner)
    return last if last.window == window else None


def _examine(step: CheckStep, runner: "Runner") -> Findings:
    context, origin = runner.context, runner.input_products(step)[0].origin
    rows, verdict = _given(step, runner), verdict_of(step, runner)
    passing = without(rows, verdict.positions)
    findings = Findings(
        _version(step, runner),
        window_of(step, origin, runner),
        origin.read_at,
        rows.count,
        len(verdict.positions),
        verdict.counts,
        {column: newest(step, passing, column, context.timezone) for column in step.fresh},
    )
    if isinstance(step, ReadableStep) and verdict.counts[UNREADABLE_FILE]:
        names = (batch.column(0).unique().to_pylist() for batch in rows.read(["_file"]))
        findings.files = len(set().union(*names))
    if context.dry or ((last := recall(step, context)) and last.is_newer_than(findings)):
        return findings
    if step.rejects:
        rejected = _with_rules(step, rows, verdict, runner) if verdict.positions else None
        keep_rejects(step, findings.window, rejected, verdict.counts, context)
    remember(step, findings, context)
    return findings


def _with_rules(step: CheckStep, rows: Rows, verdict: Verdict, runner: "Runner") -> Rows:
    # A column of that name is left from an export of rejects that has been fixed and read again.
    names = sorted(
        (name for name in rows.names if name.lower() != RULE), key=lambda n: n not in ORIGIN_COLUMNS
    )
    rules = verdict.broken_rules()

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in only(rows.select(names), verdict.positions).batches():
            yield batch.add_column(0, RULE, strings(["; ".join(row) for row in islice(rules, len(batch))]))

    return collect(batches(), runner.context.scratch(), step.label)


def _limit_passed(step: CheckStep, findings: Findings) -> str | None:
    # An unreadable file is one row here, and may stand for most of the data.
    if findings.files and (
        limit := too_many(findings.counts[UNREADABLE_FILE], findings.files, step.max_rejected)
    ):
        return f"{limit} of the {findings.files:,} files"
    return too_many(findings.failed, findings.read, step.max_rejected)


def _table_failures(step: CheckStep, findings: Findings, runner: "Runner") -> dict[str, str]:
    """They are about the rows that pass."""
    failures, values, passing = {}, runner.context.values, findings.read - findings.failed
    if step.min_rows is not None and passing < step.min_rows:
        failures["min_rows"] = f'"{step.step}" has {passing:,} good rows, and needs {step.min_rows:,}.'
    # The rows of a past window are as fresh as they can be if they reach its end.
    now = min(values.now.timestamp(), values.end.timestamp()) if findings.window else values.now.timestamp()
    for column, allowed in step.fresh.items():
        if (seconds := findings.newest[column]) is None:
            failures[f"fresh({column})"] = f'"{step.step}" has no value in it.'
        elif now - seconds > allowed.total_seconds():
            at = datetime.fromtimestamp(seconds, zone(runner.context.timezone))
            failures[f"fresh({column})"] = (
                f'"{step.step}" reaches to {sensitive(at.isoformat(" ", "seconds"))}, which is '
                f"{timedelta(seconds=round(now - seconds))} old. At most {allowed} is allowed."
            )
    return failures


def _report(step: CheckStep, findings: Findings, runner: "Runner", is_news: bool) -> None:
    result, failures = runner.result_of(step), _table_failures(step, findings, runner)
    result.checks = findings.counts | {rule: int(rule in failures) for rule in step.table_rules}
    result.rejected = findings.failed if step.rejects else None
    if is_news:
        result.record(Counts(read=findings.read))


def _product(step: CheckStep, findings: Findings, runner: "Runner") -> Product:
    """While every row passes they are the step's own, so a changed rule gives no load any work."""
    origin = runner.input_products(step)[0].origin
    if findings.failed:
        origin = replace(origin, version=findings.version, rejected=(*origin.rejected, step.name))
    return Product(origin, lambda: _passing(step, findings, runner))


def _passing(step: CheckStep, findings: Findings, runner: "Runner") -> Rows:
    """What is remembered lets no row through: a source that is read late may have moved on."""
    rows, verdict = _given(step, runner), verdict_of(step, runner)
    if (rows.count, verdict.counts) != (findings.read, findings.counts):
        _examine(step, runner)
        raise DataError(f'{step.label}: "{step.step}" has changed since it was checked.', "Run again.")
    return without(rows, verdict.positions)
