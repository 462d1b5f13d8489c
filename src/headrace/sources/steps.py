"""Defines the nodes of file, table and API sources that are read whole."""

import time

from headrace.engines.steps import dataset_of
from headrace.model.api_step import ApiStep
from headrace.model.file_step import FileStep
from headrace.model.fingerprint import Fingerprint
from headrace.model.table_step import TableStep
from headrace.nodes import Datasets, SourceNode
from headrace.rows.zones import in_zone
from headrace.sources.files import FileSource
from headrace.state.dataset import Dataset, Inputs
from headrace.stores.registry import is_server


class FileNode(SourceNode[FileStep]):
    """Lists a source's files, which tells whether anything is new. They are parsed only if their rows are needed."""

    def mostly_waits(self, with_rows: bool) -> bool:
        step = self.step
        return not with_rows and bool(
            step.conn or step.wait or step.settle or "://" in step.url or "{" in step.url
        )

    def probe(self, inputs: Inputs) -> Datasets:
        step, graph = self.step, self.graph
        users = [user for user in graph.followers(step) if user.kind not in ("sql", "check")]
        may_grow = bool(users) and all(map(graph.appends_by_file, users))
        self._files = FileSource(step, graph.added_columns(step), self.context, may_grow)
        return {step.name: Dataset(self._files.fingerprint, files=self._files)}

    def produce(self, inputs: Inputs) -> Datasets:
        rows = in_zone(self._files.rows(), self.step.timezone, self.step.label)
        # After the rows: files that changed meanwhile are listed again.
        return {self.step.name: Dataset(self._files.fingerprint, rows, self._files)}


class TableNode(SourceNode[TableStep]):
    def mostly_waits(self, with_rows: bool) -> bool:
        return with_rows and is_server(self.step.conn, self.context)

    def produce(self, inputs: Inputs) -> Datasets:
        from headrace.sources.tables import read_table

        step, started = self.step, time.time()
        rows, policies = read_table(step, self.context)
        rows = in_zone(rows, step.timezone, step.label)
        return {step.name: Dataset(Fingerprint(rows.digest(), started, policies=policies), rows)}


class ApiNode(SourceNode[ApiStep]):
    def mostly_waits(self, with_rows: bool) -> bool:
        return with_rows

    def produce(self, inputs: Inputs) -> Datasets:
        step, context, started = self.step, self.context, time.time()
        if not step.each and (url := context.render(step.url)).startswith("file://"):
            from headrace.sources.recorded_api import read_recorded

            rows = read_recorded(step, url, context)
        else:
            from headrace.sources.api import read_api

            rows = read_api(step, context, inputs.first_rows() if step.each else None)
        return {step.name: dataset_of(in_zone(rows, step.timezone, step.label), started, inputs)}
