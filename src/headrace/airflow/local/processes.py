"""Finds and ends the processes of one local Airflow.

Each carries a mark in its environment. Unlike a parent or a process group, that survives a parent's death
and a task that starts a session of its own.
"""

import time
from contextlib import suppress

import psutil

_MARK = "HEADRACE_AIRFLOW_PROCESS"
_GRACE_SECONDS = 5


def marks(instance: str, component: str) -> dict[str, str]:
    # Without SPT_NOENV, Airflow's process titles overwrite the environment that others can see.
    return {_MARK: f"{instance}/{component}", "SPT_NOENV": "1"}


def end_processes(instance: str, component: str = "") -> None:
    """Ask the processes to stop, and kill those that have not within the grace time."""
    deadline, asked = time.monotonic() + _GRACE_SECONDS, set[psutil.Process]()
    while living := [process for process in asked | _marked(f"{instance}/{component}") if _is_alive(process)]:
        for process in living:
            with suppress(psutil.Error):
                if process not in asked:
                    process.terminate()
                elif time.monotonic() > deadline:
                    process.kill()
        asked.update(living)
        time.sleep(0.1)


def _marked(prefix: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_MARK, "").startswith(prefix):
                found |= {process, *process.children(recursive=True)}
    return found


def _is_alive(process: psutil.Process) -> bool:
    try:
        process.send_signal(0)  # One that we may not signal, such as a task's sudo, cannot be waited for.
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
