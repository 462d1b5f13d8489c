"""Starts, watches and stops a project's Airflow."""

import fcntl
import json
import os
import secrets
import shutil
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TextIO

import httpx

from headrace.airflow.local.components import Component
from headrace.airflow.local.configuration import DEFAULT_PORT, HOST, USER, configure, password, write_private
from headrace.airflow.local.preparation import install_requirements, migrate, run_startup_script
from headrace.airflow.local.processes import end_processes, marks
from headrace.airflow.local.settings_file import apply_settings, read_settings
from headrace.model.errors import PipelineError, StepError
from headrace.model.log import log
from headrace.runtime.airflow_home import AirflowHome
from headrace.runtime.project import protect_state

_START_SECONDS, _STOP_SECONDS = 300, 30
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def serve(home: AirflowHome, port: int | None, ready: Callable[[str], None]) -> None:
    """Run Airflow until a signal arrives. Calls `ready` with the address once Airflow is healthy."""
    with _lock(home) as lock:
        if not _take(lock):
            if port in (None, _state(home).get("port")) and _state(home).get("ready"):
                ready(_address(_state(home)["port"]))
                return
            raise PipelineError(
                "This project's Airflow is already running or starting.", "To stop it: headrace down"
            )
        _end_leftovers(home)
        port, instance = port or _state(home).get("port", DEFAULT_PORT), secrets.token_hex(8)
        settings = read_settings(home.project)
        _require_free(port)
        state = {"pid": os.getpid(), "port": port, "instance": instance}
        write_private(home.path / "server.json", json.dumps(state))
        for number in _STOP_SIGNALS:
            signal.signal(number, _stop_once)
        try:
            run_startup_script(home, marks(instance, "startup"))
            install_requirements(home)
            configure(home, port)
            migrate(home)
            components = _start(home, port, instance, settings)
            write_private(home.path / "server.json", json.dumps(state | {"ready": True}))
            ready(_address(port))
            while True:
                time.sleep(0.5)
                for component in components:
                    component.keep_running()
        except KeyboardInterrupt:
            pass
        finally:
            _ignore_signals()
            end_processes(instance)
        with suppress(OSError):  # The terminal may be gone.
            log.info("Airflow has stopped.")


def _start(home: AirflowHome, port: int, instance: str, settings: Any) -> list[Component]:
    log.info("Starting Airflow")
    began = datetime.now(UTC)
    components = [Component(name, home, instance) for name in ("api-server", "dag-processor", "triggerer")]
    with httpx.Client(base_url=_address(port), trust_env=False, timeout=60) as api:
        if settings:  # Before the scheduler, so that no task runs without its connections.
            _wait_until_healthy(api, components[:1], began)
            login = api.post("/auth/token", json={"username": USER, "password": password(home)})
            api.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
            apply_settings(settings, api)
        components.append(Component("scheduler", home, instance))
        _wait_until_healthy(api, components, began)
    return components


def _wait_until_healthy(api: httpx.Client, components: list[Component], began: datetime) -> None:
    """Wait until every component is healthy. Heartbeats from before `began` are those of the last start."""
    deadline = time.monotonic() + _START_SECONDS
    names = [component.name.replace("-", "_") for component in components[1:]]
    while time.monotonic() < deadline:
        for component in components:
            component.require_running()
        with suppress(httpx.HTTPError):
            health = api.get("/api/v2/monitor/health").raise_for_status().json()
            beats = [health[name][f"latest_{name}_heartbeat"] for name in names]
            if all(beat and datetime.fromisoformat(beat) > began for beat in beats):
                return
        time.sleep(0.2)
    raise StepError(f"Airflow was not healthy after {_START_SECONDS} s.", "See .headrace/airflow/logs.")


def stop(home: AirflowHome, reset: bool) -> bool:
    """Stop Airflow, and return whether it was running."""
    if not home.path.is_dir():
        return False
    with _lock(home) as lock:
        was_running, deadline = not _take(lock), time.monotonic() + _STOP_SECONDS
        while not _take(lock):
            if pid := _state(home).get("pid"):  # The lock's holder wrote it, or will in a moment.
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM if time.monotonic() < deadline else signal.SIGKILL)
            time.sleep(0.2)
        _end_leftovers(home)
        if reset:
            home.migrated.unlink(missing_ok=True)
            shutil.rmtree(home.path)
    return was_running


def ensure_set_up(home: AirflowHome) -> None:
    """Set up the home for Airflow's own commands, which also work while it is not running."""
    with _lock(home) as lock:
        if _take(lock):
            _end_leftovers(home)
            configure(home, _state(home).get("port", DEFAULT_PORT))
            migrate(home)


def _end_leftovers(home: AirflowHome) -> None:
    """End the components that a killed supervisor left. Its recorded pid may be another process's by now."""
    state = _state(home)
    if "instance" in state:
        write_private(
            home.path / "server.json", json.dumps({name: state[name] for name in ("port", "instance")})
        )
        end_processes(state["instance"])


@contextmanager
def _lock(home: AirflowHome) -> Iterator[TextIO]:
    if not (home.project / "dags").is_dir():
        raise PipelineError(f"There is no project at {home.project}.", "Go to one, or run: headrace init")
    protect_state(home.project, create=True)
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home.path / "lock").open("a") as file:
        yield file


def _take(lock: TextIO) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _state(home: AirflowHome) -> dict[str, Any]:
    path = home.path / "server.json"
    return dict(json.loads(path.read_text())) if path.exists() else {}


def _address(port: int) -> str:
    return f"http://{HOST}:{port}"


def _require_free(port: int) -> None:
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind((HOST, port))
        except OSError as error:
            raise PipelineError(
                f"Port {port} cannot be used: {str(error.strerror).lower()}.",
                f"Stop what is using it, or choose another: headrace up --port {port % 65535 + 1}",
            ) from None


def _stop_once(*_: object) -> None:
    _ignore_signals()  # A second Ctrl-C must not cut the clean-up short.
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
