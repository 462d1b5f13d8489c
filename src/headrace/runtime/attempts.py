"""Tries a step's work again, where that can help."""

import time
import traceback
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from headrace.model.errors import HeadraceError, StepError, TransientError, sensitive
from headrace.model.log import log

Result = TypeVar("Result")

_PAUSES_AFTER_PASSING_FAULTS = (0.05, 0.25, 1, 3)


class HaltError(Exception):
    """A step cannot go on because of one before it. Passes through every attempt."""


def with_retries(
    work: Callable[[], Result], label: str, retries: int = 0, delay: timedelta = timedelta(0)
) -> Result:
    """Raises only Headrace's errors."""
    pauses = list(_PAUSES_AFTER_PASSING_FAULTS)
    while True:
        try:
            return work()
        except HaltError:
            raise
        except Exception as raised:
            error = raised if isinstance(raised, HeadraceError) else _unforeseen(raised, label)
        if isinstance(error, TransientError) and pauses:
            pause = pauses.pop(0)
        elif error.retryable and retries:
            pause, retries, pauses = delay.total_seconds(), retries - 1, list(_PAUSES_AFTER_PASSING_FAULTS)
        else:
            raise error from None
        log.warning("%s Trying again in %g s.", error.problem, pause)
        time.sleep(pause)


def _unforeseen(error: Exception, label: str) -> StepError:
    log.debug("%s", "".join(traceback.format_exception(error)))
    if isinstance(error, OSError | MemoryError):
        return StepError(f"{label}: {error or 'out of memory'}.", "Check the disk, the memory and the path.")
    return StepError(
        f"{label}: {type(error).__name__}: {sensitive(error)}",
        "This may be a fault in Headrace. --verbose shows the traceback to report.",
    )
