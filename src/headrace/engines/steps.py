"""Defines the nodes of SQL, Python and command steps."""

import time
from collections.abc import Mapping

from headrace.model.command_step import CommandStep
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.fingerprint import Fingerprint
from headrace.model.python_step import PythonStep
from headrace.model.sql_step import SqlStep
from headrace.model.sql_tokens import StandardDialect, bind
from headrace.nodes import Datasets, Producer
from headrace.rows.rows import Rows
from headrace.rows.zones import in_zone, refuse_zoneless
from headrace.state.dataset import Dataset, Inputs


def sql_version(step: SqlStep, input_versions: list[str], context: Context) -> str:
    """Return the version of a deterministic query's rows."""
    return digest(bind(step.sql, StandardDialect(), context), context.timezone, input_versions)


def dataset_of(rows: Rows, started: float, inputs: Inputs, windowed: bool = False) -> Dataset:
    """Return a dataset that is known by its rows, for a step that may give other rows at any time."""
    return Dataset(Fingerprint.derived(rows.digest(), started, inputs.fingerprints, windowed), rows)


class SqlNode(Producer[SqlStep]):
    """Runs a query on DuckDB."""

    def probe(self, inputs: Inputs) -> Datasets | None:
        return None if self.step.facts.volatile else {self.step.name: Dataset(self._fingerprint(inputs))}

    def produce(self, inputs: Inputs) -> Datasets:
        started, rows = time.time(), self.compute(inputs)
        if self.step.facts.volatile:
            return {self.step.name: dataset_of(rows, started, inputs)}
        return {self.step.name: Dataset(self._fingerprint(inputs), rows)}

    def compute(self, inputs: Inputs) -> Rows:
        return self.compute_over(inputs.rows())

    def compute_over(self, tables: Mapping[str, Rows]) -> Rows:
        """Run the query over these rows, by the names that it reads."""
        from headrace.engines.duckdb import run_sql

        for name, rows in tables.items():
            refuse_zoneless(self.step, self.graph.provider(name), rows, self.context.timezone)
        return run_sql(self.step, tables, self.context)

    def _fingerprint(self, inputs: Inputs) -> Fingerprint:
        version = sql_version(self.step, [one.version for one in inputs.fingerprints], self.context)
        return Fingerprint.derived(version, time.time(), inputs.fingerprints)


class PythonNode(Producer[PythonStep]):
    """Calls a function. It may read or do anything, so it always runs."""

    def produce(self, inputs: Inputs) -> Datasets:
        started, (rows, windowed) = time.time(), self.call(inputs)
        rows = in_zone(rows, self.step.timezone, self.step.label)
        return {self.step.name: dataset_of(rows, started, inputs, windowed)}

    def call(self, inputs: Inputs) -> tuple[Rows, bool]:
        """Return the function's rows, and whether it looked at the run's window."""
        from headrace.engines.python import run_python

        return run_python(self.step, inputs.rows(), self.context)


class CommandNode(Producer[CommandStep]):
    """Runs another program. It may read or do anything, so it always runs."""

    def mostly_waits(self, with_rows: bool) -> bool:
        return with_rows

    def produce(self, inputs: Inputs) -> Datasets:
        from headrace.engines.command import run_command

        step, started = self.step, time.time()
        return {
            name: dataset_of(in_zone(rows, step.timezone, step.label), started, inputs)
            for name, rows in run_command(step, inputs.rows(), self.context).items()
        }
