"""Holds a pipeline as declared: its settings and its steps."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from headrace.model.errors import PipelineError
from headrace.model.schedule import Schedule, moment, zone
from headrace.model.step import CALL_IT_LAST, Step, as_names, as_span

_NAME = re.compile(r"\w[\w-]{0,199}")
_collected: ContextVar[list["PipelineSpec"] | None] = ContextVar("collected", default=None)


@dataclass(eq=False)
class PipelineSpec:
    name: str
    file: Path | None = None
    """Holds the file that declares it."""
    timezone: str = "UTC"
    schedule: Schedule | None = None
    triggers: tuple[str, ...] = ()
    """Holds the outputs of other pipelines that start it, each as "pipeline.step"."""
    start: datetime | None = None
    retries: int = 0
    retry_delay: timedelta = timedelta(0)
    deadline: timedelta | None = None
    alert: tuple[str, ...] = ()
    renamed_from: tuple[str, ...] = ()
    """Holds its earlier names, whose state it takes over."""
    steps: dict[str, Step] = field(default_factory=dict)
    in_airflow: bool = False
    """Says whether the file asks for a DAG or a task group."""

    def __post_init__(self) -> None:
        for name in (self.name, *self.renamed_from):
            _check_name("pipeline", name)
        self._open_transaction = 0
        self._taken = {"run"}
        if self.file and (collected := _collected.get()) is not None:
            collected.append(self)

    @classmethod
    def declare(
        cls,
        name: str,
        schedule: Any,
        timezone: str,
        start: str | date | None,
        retries: int,
        retry_delay: timedelta | float,
        deadline: timedelta | float | None,
        alert: str | Sequence[str] | None,
        renamed_from: str | Sequence[str] | None,
    ) -> "PipelineSpec":
        """Build a spec from the settings as users write them."""
        if timezone != "UTC":
            zone(timezone)
        if not isinstance(retries, int) or retries < 0:
            raise PipelineError(f"retries={retries!r} is not a count.", "Give a whole number, such as 3.")
        first = None if start is None else moment(start, timezone)
        timed = isinstance(schedule, str | timedelta)
        return cls(
            name,
            file=_declaring_file(),
            timezone=timezone,
            schedule=Schedule(schedule, timezone, first) if timed else None,
            triggers=() if timed else _output_names(schedule),
            start=first,
            retries=retries,
            retry_delay=as_span(retry_delay, "retry_delay"),
            deadline=None if deadline is None else as_span(deadline, "deadline"),
            alert=as_names(alert),
            renamed_from=as_names(renamed_from),
        )

    @property
    def windows(self) -> Schedule:
        """Return the schedule that defines windows. Without a timed schedule, windows are days."""
        return self.schedule or Schedule("@daily", self.timezone)

    def hand_to_airflow(self) -> None:
        self.in_airflow = True
        for step in self.steps.values():
            step.has_task = True

    def add(self, step: Step) -> None:
        if self.in_airflow:
            raise step.refuse("it comes too late to get a task in Airflow.", CALL_IT_LAST)
        for name in {step.name, *step.provides()}:
            _check_name("step", name)
            if name.lower() in self._taken:
                raise PipelineError(
                    f'pipeline "{self.name}": the step name "{name}" is taken.', "Give the step another name."
                )
            self._taken.add(name.lower())
        for name in step.renamed_from:
            _check_name("step", name)
        if self._open_transaction and not step.has_rows:
            if step.kind != "load":
                raise step.refuse("only loads can commit together.", "Declare it outside p.transaction().")
            step.transaction = self._open_transaction
        self.steps[step.name] = step

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the loads that are added inside the block commit together."""
        if self._open_transaction:
            raise PipelineError(f'pipeline "{self.name}": a transaction is inside another.', "Use one block.")
        self._open_transaction = len(self.steps) + 1
        try:
            yield
        finally:
            self._open_transaction = 0

    def free_name(self, wanted: str) -> str:
        name, number = wanted, 1
        while name.lower() in self._taken:
            number += 1
            name = f"{wanted}_{number}"
        return name


def _check_name(noun: str, name: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise PipelineError(f"{name!r} cannot name a {noun}.", "Use letters, digits, underscores and dashes.")


def _output_names(schedule: Any) -> tuple[str, ...]:
    outputs = [schedule] if isinstance(schedule, Step) else () if schedule is None else schedule
    if not isinstance(outputs, Iterable):
        raise PipelineError(
            f"schedule={schedule!r} is not a schedule.",
            'Give a cron line, a preset such as "@daily", a timedelta, or a list of other pipelines\' outputs.',
        )
    return tuple(f"{item.pipeline}.{item.name}" if isinstance(item, Step) else item for item in outputs)


def _declaring_file() -> Path | None:
    """Return the file of the module being run, even when a function from elsewhere makes the pipeline for it."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    file = frame and frame.f_globals.get("__file__")
    return Path(file).absolute() if file else None


@contextmanager
def collect_pipelines() -> Iterator[list[PipelineSpec]]:
    """Gather the pipelines declared inside the block, also those made in loops and functions."""
    collected: list[PipelineSpec] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
