"""Looks up connections and variables."""

import os
from pathlib import Path
from typing import Protocol

from headrace.model.connection import Connection
from headrace.model.context import STATE_FOLDER
from headrace.model.errors import PipelineError, did_you_mean
from headrace.model.secrets import is_secret_name, keep_secret
from headrace.runtime.airflow_home import AirflowHome

CONNECTION_PREFIX, VARIABLE_PREFIX = "AIRFLOW_CONN_", "AIRFLOW_VAR_"


class Environment(Protocol):
    embedded: bool
    """Says whether this machine keeps the project's state, so that `warehouse` and `lake` have defaults."""

    def connection(self, name: str) -> Connection | None: ...

    def variable(self, name: str) -> str | None: ...

    def missing(self, prefix: str, name: str) -> PipelineError:
        """Return the error for a connection or a variable, told apart by `prefix`, that is not defined."""


class LocalEnvironment:
    """Looks in the process's environment, then the project's `.env`, then what was made in the local Airflow."""

    embedded = True

    def __init__(self, project: Path) -> None:
        self._airflow = AirflowHome(project)
        self._values = read_dotenv(project) | dict(os.environ)
        for name, value in self._values.items():
            if not name.startswith((CONNECTION_PREFIX, VARIABLE_PREFIX)) and name not in os.environ:
                os.environ[name] = value  # For libraries, Python steps and commands.
                if is_secret_name(name):
                    keep_secret(value)

    def connection(self, name: str) -> Connection | None:
        if text := self._values.get(CONNECTION_PREFIX + name.upper()):
            return Connection.parse(name, text)
        fields = self._airflow.connection(name)
        return Connection.from_fields(name, fields) if fields else None

    def variable(self, name: str) -> str | None:
        value = self._values.get(VARIABLE_PREFIX + name.upper())
        return self._airflow.variable(name) if value is None else value

    def missing(self, prefix: str, name: str) -> PipelineError:
        noun, example = ("connection", "<URL>") if prefix == CONNECTION_PREFIX else ("variable", "<value>")
        known = [key.removeprefix(prefix).lower() for key in self._values if key.startswith(prefix)]
        hint = did_you_mean(name, known + (["warehouse", "lake"] if prefix == CONNECTION_PREFIX else []))
        fix = f"Add {prefix}{name.upper()}={example} to .env."
        return PipelineError(
            f'The {noun} "{name}" is not defined.', f"{hint} Else: {fix}" if hint.endswith("?") else fix
        )


def read_dotenv(project: Path) -> dict[str, str]:
    if not (path := project / ".env").is_file():
        return {}

    from dotenv import dotenv_values

    try:
        # No ${...} expansion: a password may hold a dollar sign.
        values = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
    except (UnicodeDecodeError, OSError):
        raise PipelineError(
            f"{path} cannot be read as text.", "Save it as UTF-8, readable by this user."
        ) from None
    return {name: value for name, value in values.items() if value is not None}


def embedded_connection(name: str, project: Path) -> Connection | None:
    state = project / STATE_FOLDER
    if name == "warehouse":
        return Connection(name, "duckdb", schema=str(state / "warehouse.duckdb"))
    return Connection(name, "file", schema=str(state / "lake")[1:]) if name == "lake" else None
