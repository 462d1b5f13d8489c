"""Runs Airflow's four components, and restarts each when it dies."""

import subprocess
import time

from headrace.airflow.local.configuration import AIRFLOW, environment
from headrace.airflow.local.preparation import last_lines
from headrace.airflow.local.processes import end_processes, marks
from headrace.model.errors import StepError
from headrace.model.log import log
from headrace.runtime.airflow_home import AirflowHome

# The log servers would listen on every interface, and the API server reads the same log files itself.
_ARGUMENTS = {
    "api-server": [],
    "dag-processor": [],
    "triggerer": ["--skip-serve-logs"],
    "scheduler": ["--skip-serve-logs"],
}
# These would log each request and each look at the folder. The others' level is that of tasks' logs too.
_QUIET = ("api-server", "dag-processor")
_STEADY_SECONDS, _LONGEST_PAUSE = 60, 30


class Component:
    def __init__(self, name: str, home: AirflowHome, instance: str) -> None:
        self.name, self._home, self._instance = name, home, instance
        self._log = home.path / "logs" / f"{name}.log"
        self._log.parent.mkdir(exist_ok=True)
        self._log.write_bytes(b"")
        quiet = {"AIRFLOW__LOGGING__LOGGING_LEVEL": "WARNING"} if name in _QUIET else {}
        self._environment = quiet | environment(home) | marks(instance, name)
        self._pause = 0.0
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        self._started, self._restart_at = time.monotonic(), None
        with self._log.open("ab") as output:
            self._process = subprocess.Popen(
                [*AIRFLOW, self.name, *_ARGUMENTS[self.name]],
                cwd=self._home.project,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C reaches only the supervisor, which then ends them all.
            )

    def require_running(self) -> None:
        if self._process.poll() is not None:
            output = last_lines(self._log.read_text(errors="replace"))
            raise StepError(f"Airflow's {self.name} did not start:\n{output}", f"The rest is in {self._log}.")

    def keep_running(self) -> None:
        if self._restart_at is not None:
            if time.monotonic() >= self._restart_at:
                self._start()
        elif (status := self._process.poll()) is not None:
            log.warning(
                "Airflow's %s ended with status %d, and is started again. See %s",
                self.name,
                status,
                self._log,
            )
            steady = time.monotonic() - self._started > _STEADY_SECONDS
            self._pause = 0.5 if steady else min(2 * self._pause + 0.5, _LONGEST_PAUSE)
            end_processes(self._instance, self.name)
            self._restart_at = time.monotonic() + self._pause
