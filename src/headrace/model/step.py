"""Defines what every step has in common."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any, ClassVar, Self

from headrace.model.connection import require_name_or_url
from headrace.model.errors import PipelineError, did_you_mean

CALL_IT_LAST = "Move the call of airflow_dag() or airflow_task_group() below it."


@dataclass(kw_only=True, eq=False, repr=False)
class Step:
    """Is the base of all declared steps. Subclasses refuse wrong options in `__post_init__`, without I/O."""

    kind: ClassVar[str]
    has_rows: ClassVar[bool] = True
    has_task = False
    """Says whether Airflow has been told what it reads."""

    transaction = 0
    """Numbers the `with p.transaction():` block that a load is declared in."""

    pipeline: str
    name: str
    after: tuple[str, ...] = ()
    airflow: Mapping[str, Any] = field(default_factory=dict)
    """Holds arguments for this step's Airflow task, such as pool and queue."""
    renamed_from: tuple[str, ...] = ()
    """Holds its earlier names, whose state it takes over."""

    @classmethod
    def declare(cls, **options: Any) -> Self:
        known = [option.name for option in fields(cls)]
        for option in options:
            if option not in known:
                raise PipelineError(
                    f'{cls.kind} "{options["name"]}": there is no option "{option}".',
                    did_you_mean(option, known[2:], "options"),
                )
        types: dict[str, Any] = {option.name: option.type for option in fields(cls)}
        if options.get("conn"):
            require_name_or_url(options["conn"], f'{cls.kind} "{options["name"]}"')
        for name, value in options.items():
            if types[name] in (str, str | None, bool) and not isinstance(value, types[name]):
                raise _wrong_type(
                    cls.kind, options, name, "True or False" if types[name] is bool else "one text"
                )
        step = cls(**options)
        step.renamed_from = as_names(step.renamed_from)
        for name in options:  # Afterwards, since some steps make a dict of what they are given.
            if getattr(types[name], "__origin__", None) is Mapping and not isinstance(
                getattr(step, name), Mapping | None
            ):
                raise _wrong_type(cls.kind, options, name, "a dict")
        for conn in step.connections():
            require_name_or_url(conn, step.label)
        return step

    @classmethod
    def with_format_options(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Gather what is not an option of the step itself under `options`, for the file's format."""
        own = {option.name for option in fields(cls)}
        rest = {name: value for name, value in given.items() if name not in own}
        return {name: given[name] for name in own.intersection(given)} | {"options": rest}

    @property
    def label(self) -> str:
        return f'{self.kind} "{self.name}"'

    @property
    def is_on_spark(self) -> bool:
        return getattr(self, "engine", None) == "spark"

    def reads(self) -> tuple[str, ...]:
        """Return the steps whose rows this one needs."""
        return ()

    def provides(self) -> tuple[str, ...]:
        """Return the names under which other steps can read its rows."""
        return (self.name,) if self.has_rows else ()

    def connections(self) -> tuple[str, ...]:
        """Return the connections that it names."""
        return ()

    def mentions(self, column: str) -> bool:
        """Say whether it asks its input for this column by name."""
        return False

    def may_read(self, column: str) -> bool:
        """Say whether its SQL can see this column of an input."""
        return self.mentions(column)

    def uses_window(self) -> bool:
        """Say whether its rows are those of the run's window only, through $start or $end."""
        return False

    def settings(self) -> dict[str, Any]:
        """Return the options that can change what the step does."""
        return {
            option.name: getattr(self, option.name)
            for option in fields(self)
            if option.name not in ("pipeline", "after", "airflow", "renamed_from")
        }

    def refuse(self, problem: str, fix: str) -> PipelineError:
        return PipelineError(f"{self.label}: {problem}", fix)

    def require_choice(self, option: str, choices: Iterable[str | None]) -> None:
        value, allowed = getattr(self, option), list(choices)
        if value not in allowed:
            hint = did_you_mean(str(value), filter(None, allowed), "values")
            raise self.refuse(f"{option}={value!r} is not known.", hint)

    def __repr__(self) -> str:
        return f"<{self.label}>"


def _wrong_type(kind: str, options: Mapping[str, Any], option: str, wanted: str) -> PipelineError:
    return PipelineError(
        f'{kind} "{options["name"]}": {option}={_abridged(options[option])} is not {wanted}.',
        f"Give {wanted}.",
    )


def _abridged(value: object) -> str:
    """Return a wrong argument as an error shows it: without the contents of anything that could hold a login."""
    plain = isinstance(value, str | int | float | None)
    return repr(value) if plain else f"{type(value).__name__}(...)"


def one_name(step: "StepRef") -> str:
    if not isinstance(step, str | Step):
        raise PipelineError(
            f"{step!r} is not one step.", "Give a step or its name, and repeat the call for others."
        )
    return step if isinstance(step, str) else step.name


StepRef = str | Step


def as_names(value: StepRef | Iterable[StepRef] | None) -> tuple[str, ...]:
    """Return an option as a tuple of names. It takes one name or several, and a step in place of its name."""
    items = () if value is None else value if isinstance(value, list | tuple | set) else (value,)
    for item in items:
        if not isinstance(item, str | Step):
            raise PipelineError(
                f"{_abridged(item)} is not a name.", "Give a name, a step, or a list of them."
            )
    return tuple(item.name if isinstance(item, Step) else item for item in items)


def as_span(value: timedelta | float, option: str) -> timedelta:
    if not isinstance(value, timedelta | int | float):
        raise PipelineError(f"{option}={value!r} is not a length of time.", "Give seconds, or a timedelta.")
    return value if isinstance(value, timedelta) else timedelta(seconds=value)


@dataclass(kw_only=True, eq=False, repr=False)
class Source(Step):
    """Is the base of steps whose rows come from outside the pipeline."""

    conn: str | None = None
    timezone: str | None = None
    """Holds the zone that its zoneless timestamps are in."""
    deletes: str | None = None
    """Says what to do when the source loses old data: "follow" or "keep"."""

    def __post_init__(self) -> None:
        self.require_choice("deletes", (None, "follow", "keep"))

    def connections(self) -> tuple[str, ...]:
        return (self.conn,) if self.conn else ()
