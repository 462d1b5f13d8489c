"""Describes what a run did."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self

from headrace.model.context import RunValues
from headrace.model.errors import HeadraceError, PipelineError, did_you_mean
from headrace.model.step import Step

_adding_parts = threading.Lock()
Status = Literal["done", "unchanged", "stale", "failed", "blocked", "skipped"]
"""Is a step's outcome. stale: newer inputs were already written. blocked: a step before it failed. skipped: not run
with `given`.
"""


@dataclass
class Counts:
    """Holds a step's row counts. One that does not apply to the step is None."""

    read: int | None = None
    inserted: int | None = None
    updated: int | None = None
    deleted: int | None = None


@dataclass
class StepResult(Counts):
    name: str = ""
    kind: str = ""
    status: Status = "unchanged"
    target: str | None = None
    seconds: float = 0
    error: HeadraceError | None = None
    checks: dict[str, int] | None = None
    """Says how many rows break each rule of a check. A rule about all the rows has 1 if it failed."""
    rejected: int | None = None
    """Says how many rows were rejected, if the step may reject any."""

    def record(self, counts: Counts, status: Status = "done") -> None:
        self.read, self.inserted, self.updated = counts.read, counts.inserted, counts.updated
        self.deleted, self.status = counts.deleted, status

    def as_json(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("read", "inserted", "updated", "deleted")}
        return {
            "name": self.name,
            "kind": self.kind,
            "status": self.status,
            "target": self.target,
            **counts,
            "rejected": self.rejected,
            "checks": self.checks,
            "seconds": round(self.seconds, 3),
            "error": self.error and str(self.error),
        }


@dataclass
class RunResult:
    pipeline: str
    values: RunValues
    started: datetime
    steps: dict[str, StepResult] = field(default_factory=dict)
    seconds: float = 0
    tables: dict[str, Any] = field(default_factory=dict, repr=False)
    """Holds each step's rows as an Arrow table, after `run(given=...)`."""
    on_request: dict[str, Callable[[], Any]] = field(default_factory=dict, repr=False)
    """Gives the table of a Python step that nothing reads, which is called only if the test asks for it."""

    @classmethod
    def begin(cls, pipeline: str, values: RunValues) -> Self:
        return cls(pipeline, values, datetime.now(UTC))

    def of(self, step: Step) -> StepResult:
        """Return a step's result, which is made at the first call."""
        if step.name not in self.steps:
            self.steps[step.name] = StepResult(name=step.name, kind=step.kind)
        return self.steps[step.name]

    def set_parts(self, step: Step, parts: list[StepResult]) -> None:
        """List the results of a step's parts, such as its tables, after its own. Each is named "step.part"."""
        with _adding_parts:
            steps = {}
            for name, result in self.steps.items():
                steps[name] = result
                steps |= {part.name: part for part in parts} if name == step.name else {}
            self.steps = steps | {part.name: part for part in parts}

    def keep_only(self, steps: Iterable[Step]) -> None:
        names = {step.name for step in steps}
        self.steps = {name: one for name, one in self.steps.items() if name.partition(".")[0] in names}

    @property
    def errors(self) -> list[HeadraceError]:
        return list(dict.fromkeys(step.error for step in self.steps.values() if step.error))

    @property
    def status(self) -> Literal["done", "unchanged", "failed"]:
        if self.errors:
            return "failed"
        effects = [step for step in self.steps.values() if step.target or step.kind == "command"]
        return (
            "done" if any(step.status == "done" for step in effects or self.steps.values()) else "unchanged"
        )

    def __getitem__(self, step: str) -> StepResult:
        if step not in self.steps:
            raise PipelineError(f'There is no step "{step}".', did_you_mean(step, self.steps, "steps"))
        return self.steps[step]

    def rows(self, step: str) -> list[dict[str, Any]]:
        """Return a step's rows as dicts, after `run(given=...)`."""
        if step in self.on_request:
            self.tables[step] = self.on_request.pop(step)()
        if step not in self.tables:
            hint = (
                did_you_mean(step, self.tables, "steps") if self.tables else "Only run(given=...) keeps rows."
            )
            raise PipelineError(f'This run kept no rows for "{step}".', hint)
        return list(self.tables[step].to_pylist())

    def as_json(self) -> dict[str, Any]:
        return {
            "pipeline": self.pipeline,
            "run_id": self.values.id,
            "status": self.status,
            "started": self.started.isoformat(),
            "seconds": round(self.seconds, 3),
            "start": self.values.start.isoformat(),
            "end": self.values.end.isoformat(),
            "steps": [step.as_json() for step in self.steps.values()],
        }
