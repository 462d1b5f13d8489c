"""Pools a run's connections."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class _Entry:
    key: object
    connection: Any
    close: Callable[[], object]
    is_file: bool


class ConnectionPool:
    """Keeps a connection open for a moment after its use, since the run's next step may want it too."""

    def __init__(self) -> None:
        self._timers: dict[_Entry, threading.Timer] = {}
        self._lock = threading.RLock()

    def put(
        self, key: object, connection: Any, close: Callable[[], object], seconds: float, is_file: bool = False
    ) -> None:
        """Keep `connection` for `seconds`. An open database file locks out other processes, so mark it `is_file`."""
        entry = _Entry(key, connection, close, is_file)
        with self._lock:
            self._timers[entry] = timer = threading.Timer(seconds, self._close, [entry])
            timer.daemon = True
            timer.start()

    def take(self, key: object) -> Any:
        """Return a connection that was kept under `key`, or None. The caller must close it or put it back."""
        with self._lock:
            if entry := next((entry for entry in self._timers if entry.key == key), None):
                self._timers.pop(entry).cancel()
            return entry and entry.connection

    def close(self, only_files: bool = False) -> None:
        """Close the kept connections, and wait for any that a timer has begun to close."""
        with self._lock:
            for entry in [entry for entry in self._timers if entry.is_file or not only_files]:
                self._close(entry)

    def _close(self, entry: _Entry) -> None:
        with self._lock:
            if timer := self._timers.pop(entry, None):
                timer.cancel()
                entry.close()
