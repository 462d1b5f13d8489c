"""Datasets are what steps hand on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from headrace.model.file_step import FileStep
from headrace.model.fingerprint import Fingerprint
from headrace.model.graph import Graph
from headrace.model.step import Step
from headrace.rows.rows import Rows


class SourceFiles(Protocol):
    """The files behind a dataset, for an engine that can read them where they are."""

    @property
    def in_place(self) -> Rows | None:
        """Return the rows, if they are Parquet that needs no work."""

    def require_unchanged(self) -> None:
        """Raise if a file has changed since it was listed."""


@dataclass(frozen=True)
class Dataset:
    """A step's fingerprint, with its rows once some sink has needed them."""

    fingerprint: Fingerprint
    rows: Rows | None = None
    files: SourceFiles | None = None
    rejected: Sequence[int] = ()
    """For a check: the positions in its input of the rows that it left out."""


class Inputs:
    """A step's view of the datasets upstream of it."""

    def __init__(self, step: Step, graph: Graph, datasets: Mapping[str, Dataset]) -> None:
        self._step, self._graph, self._datasets = step, graph, datasets

    def __getitem__(self, name: str) -> Dataset:
        """Return the dataset that a step provides under `name`, before any check on it."""
        return self._datasets[name.lower()]

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._datasets

    def of(self, step: Step) -> "Inputs":
        """Return another step's view of the same datasets."""
        return Inputs(step, self._graph, self._datasets)

    @property
    def fingerprints(self) -> list[Fingerprint]:
        return [self[source].fingerprint for source in self._graph.sources(self._step).values()]

    def rows(self) -> dict[str, Rows]:
        """Return the rows that the step reads, under the names that it uses and after their checks."""
        return {
            name: visible_rows(self._step, self._graph.provider(name), self.rows_of(source), self._graph)
            for name, source in self._graph.sources(self._step).items()
        }

    def first_rows(self) -> Rows:
        return next(iter(self.rows().values()))

    def rows_of(self, name: str) -> Rows:
        rows = self[name].rows
        assert rows, f'{self._step.label} did not say that it needs the rows of "{name}".'
        return rows


def visible_rows(reader: Step, provider: Step, rows: Rows, graph: Graph) -> Rows:
    """Return `rows` without the columns, such as `_file`, that a file source added for other readers."""
    if not isinstance(provider, FileStep):
        return rows
    hidden = [
        name
        for name in graph.added_columns(provider)
        if not reader.mentions(name) and name not in (provider.columns or ())
    ]
    return rows.select([name for name in rows.names if name not in hidden])
