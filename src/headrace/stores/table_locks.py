"""Waits for an exclusive table lock in short attempts, since new readers queue behind a waiting request."""

import time
from collections.abc import Callable

from headrace.model.errors import StepError, TransientError, listed
from headrace.model.log import log
from headrace.stores.shapes import TableName

LOCK_TIMEOUT_SECONDS = 3600
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 10


class LockTimeoutError(TransientError):
    """A statement gave up waiting for a lock."""


def retry_lock(
    table: TableName, attempt: Callable[[], object], holders: Callable[[], list[str]], timeout: float
) -> None:
    """Call `attempt` until it raises no LockTimeoutError, and log the sessions that `holders` names."""
    deadline, pause, logged = time.monotonic() + timeout, _FIRST_PAUSE_SECONDS, None
    while True:
        try:
            attempt()
            return
        except LockTimeoutError:
            waiting_for = listed(holders()) or "another session"
        if (left := deadline - time.monotonic()) <= 0:
            raise StepError(
                f"{table} must be altered, and after {timeout:g} s it is still in use by {waiting_for}.",
                "End that transaction, and run again.",
            )
        if waiting_for != logged:
            log.warning("%s must be altered. Waiting for %s.", table, logged := waiting_for)
        time.sleep(min(pause, left))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
