"""What the scheduler asks of each kind of step.

A step is only a declaration. A node does its work in one run, in two parts: a cheap one that tells whether anything
is new, and one that needs rows. The scheduler calls nodes, and no node calls back.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from headrace.model.context import Context
from headrace.model.graph import Graph
from headrace.model.results import Counts, RunResult, StepResult
from headrace.model.step import Step
from headrace.state.dataset import Dataset, Inputs
from headrace.state.receipts import Receipt

Declared = TypeVar("Declared", bound=Step, covariant=True)
Datasets = Mapping[str, Dataset]
"""A step's datasets, by the names that it provides. Only a command has several."""


class Node(Generic[Declared]):
    """One step's work in one run."""

    has_run = False
    """Whether another task has done the work, so that only a reader's need can have it done again."""

    def __init__(self, step: Declared, graph: Graph, context: Context, run: RunResult) -> None:
        self.step, self.graph, self.context, self.run = step, graph, context, run
        self.steps: list[Step] = [step]
        """The steps that succeed or fail together. Only a transaction has several."""
        self.active: Step = step
        """The step that an error belongs to."""

    @property
    def result(self) -> StepResult:
        return self.run.of(self.active)

    def upstream(self) -> list[Step]:
        """Return the steps whose fingerprints it needs."""
        return [provider for step in self.steps for provider in self.graph.inputs(step)]

    def reads_outside(self) -> bool:
        """Say whether it takes rows from outside the pipeline."""
        return not self.has_run and not self.upstream()

    def may_need(self) -> list[Step]:
        """Return every step whose rows it could ask for, so that they are kept until it is done."""
        return self.upstream()

    def needs(self, inputs: Inputs) -> list[Step]:
        """Return the steps whose rows it needs in this run."""
        return self.may_need()

    def mostly_waits(self, with_rows: bool) -> bool:
        """Say whether this part of its work mostly waits for a server or a program, so that others can go on."""
        return False


class Producer(Node[Declared], ABC):
    """A node that gives rows: a source, an engine's step or a check."""

    def probe(self, inputs: Inputs) -> Datasets | None:
        """Return the datasets without their rows, or None if only making them can tell their fingerprints."""
        return None

    @abstractmethod
    def produce(self, inputs: Inputs) -> Datasets:
        """Return the datasets with their rows."""

    def record(self, datasets: Datasets) -> None:
        """Note in the run's result that the rows were made."""
        counts = [one.rows.count for one in datasets.values() if one.rows]
        self.result.record(Counts(read=sum(counts) if counts else None))

    def reproduce(self, earlier: Dataset, inputs: Inputs) -> Dataset | None:
        """Return the rows of a fingerprint that an earlier task handed on, or None if they have changed."""
        for make in (self.probe, self.produce):
            dataset = (make(inputs) or {}).get(self.step.name)
            if dataset and dataset.fingerprint.version != earlier.fingerprint.version:
                return None
        return dataset

    def is_worth_storing(self, dataset: Dataset) -> bool:
        """Say whether a task should store the rows for later ones, which can otherwise reproduce them."""
        return True


class SourceNode(Producer[Declared], ABC):
    """A producer that reads from outside the pipeline."""

    uses_receipts = False
    """Whether it needs `since` to make rows that it could not probe."""
    since: Sequence[Receipt] = ()
    """The receipts of the sinks downstream, which hold the source's positions."""

    def reads_outside(self) -> bool:
        return True


class Sink(Node[Declared], ABC):
    """A node that writes: a load, an export, a file copy or a report. It records its own results."""

    def receipts(self) -> Mapping[str, Receipt]:
        """Return the last receipt of each of its steps, by name. Called before any source is read for it."""
        return {}

    def has_one_clock(self) -> bool:
        """Say whether only this machine writes to the target. Its clock then orders runs, with no early look."""
        return False

    def inspect(self, inputs: Inputs) -> bool:
        """Compare the receipt with the inputs' fingerprints and the target, and say whether there is work."""
        return True

    def prepare(self, inputs: Inputs) -> None:
        """Do all that can be done, and can fail, without changing the target."""

    @abstractmethod
    def commit(self) -> None:
        """Write what was prepared, with its receipt."""
