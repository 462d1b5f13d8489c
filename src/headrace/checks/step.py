"""Defines the node of a check. It has passed or failed before any step after it starts."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import islice

import pyarrow as pa

from headrace.checks.failures import rows_error
from headrace.checks.findings import Findings, load_findings, save_findings
from headrace.checks.freshness import newest
from headrace.checks.rejects import RULE, store_rejects
from headrace.checks.rules import RuleResults, bound_rules, evaluate_rules
from headrace.model.check_step import UNREADABLE_FILE, CheckStep, ReadableStep
from headrace.model.digest import digest
from headrace.model.errors import DataError, sensitive
from headrace.model.file_step import ORIGIN_COLUMNS
from headrace.model.fingerprint import Fingerprint
from headrace.model.log import log
from headrace.model.rejecting import too_many
from headrace.model.results import Counts
from headrace.model.schedule import zone
from headrace.nodes import Datasets, Producer
from headrace.rows.arrays import strings
from headrace.rows.collect import collect
from headrace.rows.picking import only, without
from headrace.rows.rows import Rows
from headrace.rows.zones import refuse_zoneless
from headrace.state.dataset import Dataset, Inputs
from headrace.state.periods import window_name


class CheckNode(Producer[CheckStep]):
    """Gives the rows that pass. Findings are cached, so rows that were checked before need not be read."""

    _cached: Findings | None = None

    def probe(self, inputs: Inputs) -> Datasets | None:
        self._cached = None if self.context.full else load_findings(self.step, self.context)
        if not (findings := self._findings_for(inputs)) or self._stops_for_rows(findings):
            return None
        self._report(findings)
        self._conclude(findings)
        return {self.step.name: Dataset(self._fingerprint(findings, inputs))}

    def produce(self, inputs: Inputs) -> Datasets:
        step, rows, known = self.step, inputs.first_rows(), self._findings_for(inputs)
        results = RuleResults(known.counts) if known and not known.failed else self._judge(inputs)
        findings = known or self._examine(rows, results, inputs)
        self._report(findings)
        if self._stops_for_rows(findings):
            raise rows_error(step, rows, results, self._limit_passed(findings) if step.rejects else None)
        if not known:
            self.result.record(Counts(read=findings.read))
            self._conclude(findings)
        passing = without(rows, results.positions)
        return {step.name: Dataset(self._fingerprint(findings, inputs), passing, rejected=results.positions)}

    def record(self, datasets: Datasets) -> None:
        """Do nothing: a check counts the rows that it examined, not those that it passed."""

    def is_worth_storing(self, dataset: Dataset) -> bool:
        return self.step.name in dataset.fingerprint.rejected

    def _findings_for(self, inputs: Inputs) -> Findings | None:
        cached = self._cached
        is_current = cached and (cached.version, cached.window) == (
            self._version(inputs),
            self._window(inputs),
        )
        return cached if is_current else None

    def _version(self, inputs: Inputs) -> str:
        step, context = self.step, self.context
        return digest(
            [one.version for one in inputs.fingerprints],
            *(bound_rules(step, context), list(step.fresh), step.on_fail, context.timezone),
            context.values.id if step.facts.volatile else None,
        )

    def _window(self, inputs: Inputs) -> str | None:
        windowed = inputs.fingerprints[0].windowed or self.graph.follows_window(self.step)
        return window_name(self.context.values.period) if windowed else None

    def _fingerprint(self, findings: Findings, inputs: Inputs) -> Fingerprint:
        """Return the passing rows' fingerprint.

        While every row passes it is the input's, so a changed rule gives no load any work.
        """
        given = inputs.fingerprints[0]
        if not findings.failed:
            return given
        return replace(given, version=findings.version, rejected=(*given.rejected, self.step.name))

    def _judge(self, inputs: Inputs) -> RuleResults:
        step, tables, engine = self.step, inputs.rows(), None
        for name, rows in tables.items():
            refuse_zoneless(step, self.graph.provider(name), rows, self.context.timezone)
        if self.graph.provider(step.step).is_on_spark:
            from headrace.engines.spark.steps import find_failing_rows

            engine = partial(find_failing_rows, step, self.context)
        return evaluate_rules(step, tables, self.context, engine)

    def _examine(self, rows: Rows, results: RuleResults, inputs: Inputs) -> Findings:
        """Return the findings, and store them with the rejected rows."""
        step, context, passing = self.step, self.context, without(rows, results.positions)
        findings = Findings(
            self._version(inputs),
            self._window(inputs),
            inputs.fingerprints[0].read_at,
            rows.count,
            len(results.positions),
            results.counts,
            {column: newest(step, passing, column, context.timezone) for column in step.fresh},
        )
        if isinstance(step, ReadableStep) and results.counts[UNREADABLE_FILE]:
            names = (batch.column(0).unique().to_pylist() for batch in rows.read(["_file"]))
            findings.files = len(set().union(*names))
        if context.dry or ((last := load_findings(step, context)) and last.is_newer_than(findings)):
            return findings
        if step.rejects:
            rejected = self._with_rules(rows, results) if results.positions else None
            store_rejects(step, findings.window, rejected, results.counts, context)
        save_findings(step, findings, context)
        return findings

    def _with_rules(self, rows: Rows, results: RuleResults) -> Rows:
        """Return the rejected rows, each with the rules that it breaks."""
        # A column of that name is left from an export of rejects that has been fixed and read again.
        names = sorted((n for n in rows.names if n.lower() != RULE), key=lambda n: n not in ORIGIN_COLUMNS)
        rules = results.broken_rules()

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in only(rows.select(names), results.positions).batches():
                yield batch.add_column(
                    0, RULE, strings(["; ".join(row) for row in islice(rules, len(batch))])
                )

        return collect(batches(), self.context.scratch(), self.step.label)

    def _stops_for_rows(self, findings: Findings) -> bool:
        return bool(findings.failed and (not self.step.rejects or self._limit_passed(findings)))

    def _limit_passed(self, findings: Findings) -> str | None:
        """Return `max_rejected` in words, if it was passed."""
        most = self.step.max_rejected
        # An unreadable file is one row here, and may stand for most of the data.
        if findings.files and (limit := too_many(findings.counts[UNREADABLE_FILE], findings.files, most)):
            return f"{limit} of the {findings.files:,} files"
        return too_many(findings.failed, findings.read, most)

    def _report(self, findings: Findings) -> None:
        failures = self._table_failures(findings)
        self.result.checks = findings.counts | {rule: int(rule in failures) for rule in self.step.table_rules}
        self.result.rejected = findings.failed if self.step.rejects else None

    def _conclude(self, findings: Findings) -> None:
        """Raise if a rule about all the rows fails, and warn of rejected rows."""
        step = self.step
        if failures := self._table_failures(findings):
            raise DataError(
                "\n".join(f"{step.label}, {rule}: {problem}" for rule, problem in failures.items()),
                "Check the source, or change the rule.",
            )
        if findings.failed:
            log.warning(
                "%s: %s of %s rows are set aside. See them with: headrace rejects %s",
                *(step.label, f"{findings.failed:,}", f"{findings.read:,}", step.pipeline),
            )

    def _table_failures(self, findings: Findings) -> dict[str, str]:
        """Return the problems with `min_rows` and `fresh`, which are about the rows that pass."""
        step, values, failures = self.step, self.context.values, {}
        passing = findings.read - findings.failed
        if step.min_rows is not None and passing < step.min_rows:
            failures["min_rows"] = f'"{step.step}" has {passing:,} good rows, and needs {step.min_rows:,}.'
        # The rows of a past window are as fresh as they can be if they reach its end.
        now = min(values.now, values.end if findings.window else values.now).timestamp()
        for column, allowed in step.fresh.items():
            if (seconds := findings.newest[column]) is None:
                failures[f"fresh({column})"] = f'"{step.step}" has no value in it.'
            elif now - seconds > allowed.total_seconds():
                at = datetime.fromtimestamp(seconds, zone(self.context.timezone))
                failures[f"fresh({column})"] = (
                    f'"{step.step}" reaches to {sensitive(at.isoformat(" ", "seconds"))}, which is '
                    f"{timedelta(seconds=round(now - seconds))} old. At most {allowed} is allowed."
                )
        return failures
