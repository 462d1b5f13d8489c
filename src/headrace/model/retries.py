"""Retries work where that can help."""

import time
import traceback
from collections.abc import Callable
from datetime import timedelta
from threading import Event
from typing import TypeVar

from headrace.model.errors import HeadraceError, SkipStep, StepError, TransientError, sensitive
from headrace.model.log import log

Result = TypeVar("Result")

_TRANSIENT_PAUSES = (0.05, 0.25, 1, 3)


def with_retries(
    work: Callable[[], Result],
    label: str,
    retries: int = 0,
    delay: timedelta = timedelta(0),
    cancelled: Event | None = None,
) -> Result:
    """Call `work`, retrying transient errors, and others `retries` times. Unknown exceptions become StepError."""
    pauses = list(_TRANSIENT_PAUSES)
    while True:
        try:
            return work()
        except SkipStep:
            raise
        except Exception as raised:
            error = raised if isinstance(raised, HeadraceError) else _as_step_error(raised, label)
        if isinstance(error, TransientError) and pauses:
            pause = pauses.pop(0)
        elif error.retryable and retries:
            pause, retries, pauses = delay.total_seconds(), retries - 1, list(_TRANSIENT_PAUSES)
        else:
            raise error from None
        log.warning("%s Trying again in %g s.", error.problem, pause)
        time.sleep(pause)
        if cancelled and cancelled.is_set():
            raise error from None


def _as_step_error(error: Exception, label: str) -> StepError:
    log.debug("%s", "".join(traceback.format_exception(error)))
    if isinstance(error, OSError | MemoryError):
        return StepError(f"{label}: {error or 'out of memory'}.", "Check the disk, the memory and the path.")
    return StepError(
        f"{label}: {type(error).__name__}: {sensitive(error)}",
        "This may be a fault in Headrace. --verbose shows the traceback to report.",
    )
