"""Defines errors that say where, what, and what to do."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from headrace.model.secrets import MASK, redact

# Unicode's isolates, which no terminal draws, mark the parts of a message that come from the data.
_OPEN, _CLOSE = "\u2068", "\u2069"
_SENSITIVE = re.compile(f"{_OPEN}[^{_CLOSE}]*{_CLOSE}?")


class HeadraceError(Exception):
    """Is the base of every error that stops a run. `problem` says where and what; `fix` says what to do."""

    exit_status = 1
    retryable = False
    result: Any = None
    """Holds what the rest of the run did, when `Pipeline.run` raises this."""
    table = ""
    """Names the table whose write failed, in lower case, if a commit failed because of one."""

    def __init__(self, problem: str, fix: str = "") -> None:
        self.marked_problem, self.marked_fix = redact(problem), redact(fix)
        """Keep the marks of `sensitive`, for an error that quotes this one."""
        self.problem, self.fix = redact(unmarked(problem)), redact(unmarked(fix))
        super().__init__(self.problem, self.fix)

    def __str__(self) -> str:
        return f"{self.problem}\n{self.fix}".strip()

    def without_values(self) -> str:
        """Return the message with everything from the data masked, so that it is safe to store."""
        parts = (_SENSITIVE.sub(MASK, part) for part in (self.marked_problem, self.marked_fix))
        return "\n".join(parts).strip()


class PipelineError(HeadraceError):
    """Signals that the pipeline or the call is wrong."""

    exit_status = 2


class DataError(HeadraceError):
    """Signals that the data is wrong, or going on would lose some."""


class AccessError(HeadraceError):
    """Signals that a login, a permission or a server's identity was refused."""


class StepError(HeadraceError):
    """Signals that a step failed, and might succeed later. The pipeline's `retries` apply."""

    retryable = True


class TransientError(StepError):
    """Signals a transient error, such as a cut connection. It is retried at once, before `retries` apply."""


class SkipStep(Exception):
    """Signals that the step has nothing to give, so it and the steps that read it are skipped."""


def did_you_mean(name: str, known: Iterable[str], noun: str = "names") -> str:
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[close[0]]}"?'
    return f"Known {noun}: {listed(by_folded.values(), most=20) or 'none'}."


def listed(names: Iterable[str], most: int = 5) -> str:
    every = list(names)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def sensitive(text: object) -> str:
    """Mark part of an error's message as holding row values, which the run history leaves out.

    Use it also for what a server, a library or the user's code says about rows.
    """
    return f"{_OPEN}{unmarked(str(text))}{_CLOSE}"


def unmarked(text: str) -> str:
    """Remove the marks of `sensitive`."""
    return text.replace(_OPEN, "").replace(_CLOSE, "")


def shown(value: object) -> str:
    """Quote a value for an error's message: short, on one line, and marked as `sensitive`."""
    if value is None:
        return "NULL"
    text = f'"{repr(value)[1:-1]}"' if isinstance(value, str) else str(value)
    return sensitive(text if len(text) <= 80 else f"{text[:77]}...")


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the import of an optional library, to name the extra that brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PipelineError(
            f'{purpose} needs the "{extra}" extra: {error.name} is not installed.',
            how_to_install(extra),
        ) from None


def how_to_install(extra: str) -> str:
    """Name the extra's libraries, since no registry has Headrace itself, and the Python that needs them."""
    import shlex
    import sys
    from importlib.metadata import requires
    from importlib.util import find_spec

    parts = (requirement.partition(";") for requirement in requires("headrace") or ())
    libraries = [library for library, _, marker in parts if f"extra == '{extra}'" in marker]
    pip, uv = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
    return f"Run: {shlex.join([*(pip if find_spec('pip') else uv), *libraries])}"
