"""Keeps a run's datasets in the lake, between tasks that share no memory or disk."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, NamedTuple

from headrace.filesystems.documents import DamagedFileError, read_replaceable, write_document
from headrace.filesystems.locate import Location, lake
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import StepError
from headrace.model.fingerprint import Fingerprint, Inventory
from headrace.model.step import Step
from headrace.rows.rows import Rows
from headrace.state import garbage, migrations
from headrace.state.dataset import Dataset
from headrace.state.layout import folder_of
from headrace.state.stored_rows import StoredRows, open_rows, store_rows

FORMAT = 2


class Output(NamedTuple):
    fingerprint: Fingerprint
    stored: StoredRows | None
    """None if no sink seemed to need the rows, or if they can be had without a copy."""


class TaskOutputs:
    """The outputs of one run's tasks. Close it after use."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @cached_property
    def _runs(self) -> Location:
        return lake(self._context) / folder_of("task outputs", self._context.pipeline_name)

    @property
    def _run(self) -> Location:
        return self._runs / digest(self._context.values.id)[:16]

    def close(self) -> None:
        if "_runs" in vars(self):
            self._runs.files.close()

    def put(self, step: Step, datasets: Mapping[str, Dataset]) -> None:
        """Store a step's fingerprints, with the rows of those datasets that have them."""
        outputs = {
            name: [asdict(one.fingerprint), one.rows and store_rows(one.rows, self._run, self._context)]
            for name, one in datasets.items()
        }
        write_document(self._run / f"{step.name}.json", FORMAT, {"outputs": outputs}, self._context)

    def get(self, step: Step) -> dict[str, Output] | None:
        """Return a step's outputs by name, or None if it has not run or they have been removed."""
        return self._read(self._run / f"{step.name}.json")

    def rows(self, stored: StoredRows) -> Rows:
        try:
            return open_rows(stored, self._run, self._context)
        except DamagedFileError as error:
            raise StepError(error.problem, "Clear the whole run.") from None

    def versions_in_use(self, step: Step) -> set[str]:
        """Return the versions that a step has handed on in any run that has not finished."""
        files = self._runs.files
        paths = [
            info.path for info in files.walk(self._runs.path) if info.path.endswith(f"/{step.name}.json")
        ]
        found = (self._read(Location(files, path)) or {} for path in paths)
        return {output.fingerprint.version for outputs in found for output in outputs.values()}

    def finish(self, step: Step, last_steps: Sequence[Step]) -> None:
        """Note that `step` has finished. After all of `last_steps`, remove the run's outputs, and abandoned ones."""
        write_document(self._run / f"{step.name}.finished", FORMAT, {}, self._context)
        paths = {info.path for info in self._run.files.walk(self._run.path)}
        if all((self._run / f"{last.name}.finished").path in paths for last in last_steps):
            garbage.collect(self._runs, self._live_files, self._context)

    def _live_files(self, folder: Location, files: garbage.Files, context: Context) -> Iterable[str]:
        return () if folder.path == self._run.path else garbage.live_task_outputs(folder, files, context)

    def _read(self, location: Location) -> dict[str, Output] | None:
        if not (document := read_replaceable(location, FORMAT, self._context)):
            return None
        if document["format"] == 1:
            return {name: Output(*migrations.task_output(old)) for name, old in document["products"].items()}
        return {name: _output(*stored) for name, stored in document["outputs"].items()}


def _output(fields: dict[str, Any], stored: list[Any] | None) -> Output:
    inventories = {name: Inventory(**one) for name, one in fields.pop("inventories").items()}
    return Output(Fingerprint(**fields, inventories=inventories), StoredRows(*stored) if stored else None)
