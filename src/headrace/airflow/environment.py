"""Looks up connections and variables inside Airflow."""

from pathlib import Path
from typing import Any

from airflow.sdk import Connection as AirflowConnection
from airflow.sdk import Variable
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from headrace.model.connection import Connection
from headrace.model.context import RunValues
from headrace.model.errors import PipelineError
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.secrets import is_secret_name, known_secrets
from headrace.runtime.airflow_home import is_local_airflow
from headrace.runtime.context import RunContext
from headrace.runtime.environment import CONNECTION_PREFIX, LocalEnvironment
from headrace.runtime.project import project_of

_FIELDS = ("conn_type", "host", "port", "login", "password", "schema", "extra")
_SHARED_PLACES = {
    "lake": "an s3 or gs URL, or a file URL that every worker shares",
    "warehouse": "a database that every worker reaches",
}


class AirflowEnvironment:
    def __init__(self, project: Path) -> None:
        self.embedded = is_local_airflow()
        # Asked first, so that a task finds exactly what `headrace run` finds.
        self._local = LocalEnvironment(project) if self.embedded else None
        self._masked: set[str] = set()
        self._mask_in_task_log()

    def connection(self, name: str) -> Connection | None:
        found = (self._local and self._local.connection(name)) or _airflow_connection(name)
        self._mask_in_task_log()
        return found

    def variable(self, name: str) -> str | None:
        value: str | None = self._local.variable(name) if self._local else None
        if value is None:
            value = Variable.get(name, default=None)
        if value:
            mask_secret(value, None if is_secret_name(name) else name)
        return value

    def missing(self, prefix: str, name: str) -> PipelineError:
        noun = "connection" if prefix == CONNECTION_PREFIX else "variable"
        fix = f"Add it under Admin, {noun.title()}s, or set {prefix}{name.upper()}"
        fix += " in .env." if self.embedded else " on every worker."
        if noun == "connection" and name in _SHARED_PLACES:
            fix += f" It has no default here, where data could end up on one worker's disk: use {_SHARED_PLACES[name]}."
        return PipelineError(f'The {noun} "{name}" is not defined in Airflow.', fix)

    def _mask_in_task_log(self) -> None:
        """Have Airflow mask secrets in what a Python step prints. Headrace's own messages are redacted already."""
        for secret in set(known_secrets()) - self._masked:
            mask_secret(secret)
            self._masked.add(secret)


def _airflow_connection(name: str) -> Connection | None:
    try:
        found: Any = AirflowConnection.get(name)
    except AirflowNotFoundException:
        return None
    if not found.conn_type:
        raise PipelineError(f'Connection "{name}" has no type.', 'Give it a conn_type, such as "postgres".')
    return Connection.from_fields(name, {field: getattr(found, field) for field in _FIELDS})


def run_context(pipeline: PipelineSpec, values: RunValues, full: bool = False) -> RunContext:
    return RunContext(pipeline, values, AirflowEnvironment(project_of(pipeline.file)), full=full)
