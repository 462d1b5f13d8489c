"""Sets DuckDB's memory limit. It starts small, so that memory stays flat and large work spills to disk."""

import os

import duckdb

from headrace.model.errors import PipelineError, StepError

_MB_PER_THREAD = 100
_machine: list[int] = []


class OutOfMemoryError(StepError):
    """DuckDB could not spill enough to stay within its limit."""


class Memory:
    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db
        if not _machine:
            # Its defaults are the cores and 80% of the memory that a container allows.
            [found] = db.execute(
                "select current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit')) >> 20"
            ).fetchall()
            _machine[:] = found
        cores, machine = _machine
        fixed = os.environ.get("HEADRACE_MEMORY_MB")
        if fixed and not (fixed.isdecimal() and int(fixed)):
            raise PipelineError(f"HEADRACE_MEMORY_MB={fixed} is not a size.", "Give megabytes, such as 2000.")
        self._most = int(fixed or machine)
        self._start = self.megabytes = int(fixed or min(_MB_PER_THREAD * max(cores, 2), machine // 4))
        # With less for each, threads run out of memory before they spill.
        threads = min(cores, max(self.megabytes // _MB_PER_THREAD, 1))
        db.execute(f"set memory_limit = '{self.megabytes}MiB'; set threads = {threads}")

    def allow(self, times: int) -> None:
        """Set the limit to this multiple of the starting one."""
        self._limit(self._start * times)

    def grow(self) -> bool:
        """Double the limit if possible, and return whether it changed."""
        return self._limit(self.megabytes * 2)

    def _limit(self, megabytes: int) -> bool:
        if changes := (megabytes := min(megabytes, self._most)) != self.megabytes:
            self._db.execute(f"set memory_limit = '{megabytes}MiB'")
            self.megabytes = megabytes
        return changes

    def error(self) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"DuckDB needs more than {self.megabytes:,} MB of memory or more room on disk.",
            "Raise HEADRACE_MEMORY_MB, free some disk, or work on fewer rows at once.",
        )
