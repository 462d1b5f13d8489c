"""Runs jobs that mostly wait on threads of their own."""

import threading
import time
from collections.abc import Callable, Iterator
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

Job = TypeVar("Job")

_MOST_THREADS = 4
_SECONDS_TO_STOP = 3
_SECONDS_BETWEEN_SIGNALS = 0.1


class Workers(Generic[Job]):
    """The threads are daemons, unlike those of an executor, so that Ctrl-C need not wait for a long query."""

    def __init__(self) -> None:
        self.busy = 0
        self._threads: list[threading.Thread] = []
        self._finished: SimpleQueue[tuple[Job, object, BaseException | None]] = SimpleQueue()

    @property
    def is_free(self) -> bool:
        return self.busy < _MOST_THREADS

    def submit(self, job: Job, work: Callable[[], object]) -> None:
        def run() -> None:
            try:
                self._finished.put((job, work(), None))
            except BaseException as error:
                self._finished.put((job, None, error))

        thread = threading.Thread(target=copy_context().run, args=[run], daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        self.busy += 1
        thread.start()

    def finished(self, wait: bool) -> Iterator[tuple[Job, object]]:
        """Yield the jobs that have ended, with their values. With `wait`, there is at least one."""
        while wait or not self._finished.empty():
            try:  # A signal that reaches another thread wakes no wait of this one.
                job, value, error = self._finished.get(timeout=_SECONDS_BETWEEN_SIGNALS)
            except Empty:
                continue
            self.busy, wait = self.busy - 1, False
            if error:
                raise error
            yield job, value

    def wait_briefly(self) -> None:
        """Give cancelled jobs a moment to roll back and to stop their programs."""
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
