"""Throttles requests: it applies rate limits, and backs off after a failure."""

import random
import threading
import time
from email.utils import mktime_tz, parsedate_tz

import httpx

from headrace.model.errors import TransientError

LONGEST_WAIT = 3600
FAULT_WAITS = (0.25, 0.5, 1.0, 2.0)
# Together over a minute, the usual span of a quota.
THROTTLED_WAITS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)


class TransientHttpError(TransientError):
    """Signals a request that is worth sending again, after `wait` seconds if the server named a time."""

    wait: float | None = None
    throttled = False

    def delay(self, attempt: int) -> float | None:
        """Return the seconds to wait before the next attempt, or None when it is time to give up."""
        waits = THROTTLED_WAITS if self.throttled or self.wait is not None else FAULT_WAITS
        if attempt >= len(waits) or (self.wait or 0) > LONGEST_WAIT:
            return None
        return waits[attempt] * random.uniform(1, 1.25) if self.wait is None else self.wait


def asked_wait(headers: httpx.Headers) -> float | None:
    after = headers.get("Retry-After", "").strip()
    if after.replace(".", "", 1).isdecimal():
        return float(after)
    if date := parsedate_tz(after):
        return max(mktime_tz(date) - time.time(), 0)
    reset = headers.get("X-RateLimit-Reset", "")
    if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        # Some servers give a moment, in seconds or milliseconds, and others a number of seconds.
        moment = float(reset) / 1000 if float(reset) > 10**12 else float(reset)
        return max(moment - time.time(), 0) + 1 if moment > 10**9 else moment
    return None


class Throttle:
    """Spaces out requests. All threads of a client share it, so that a wait asked of one delays the others too."""

    def __init__(self, per_second: float | None) -> None:
        self._gap = 1 / per_second if per_second else 0.0
        self._next = 0.0
        self._lock = threading.Lock()
        self.stopped = threading.Event()

    def hold(self, seconds: float) -> None:
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)

    def acquire(self) -> None:
        while not self.stopped.is_set():
            with self._lock:
                left = self._next - time.monotonic()
                if left <= 0:
                    self._next = time.monotonic() + self._gap
                    return
            self.stopped.wait(left)
        raise InterruptedError
