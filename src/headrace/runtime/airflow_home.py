"""Reads the local Airflow's folder, and the connections and variables kept in it, without importing Airflow."""

import json
import os
from contextlib import closing
from pathlib import Path
from typing import Any

from headrace.model.context import STATE_FOLDER
from headrace.model.errors import StepError, needs_extra

LOCAL_MARK = "HEADRACE_LOCAL_AIRFLOW"


def is_local_airflow() -> bool:
    """Say whether this process belongs to the Airflow of `headrace up`."""
    return LOCAL_MARK in os.environ


class AirflowHome:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.path = project / STATE_FOLDER / "airflow"
        self.database = self.path / "airflow.db"
        self.keys = self.path / "keys.json"
        self.migrated = self.path / "migrated"
        """Holds the version of Airflow whose tables the database has."""

    def connection(self, name: str) -> dict[str, Any] | None:
        if row := self._row("SELECT * FROM connection WHERE conn_id = ?", name):
            row["password"] = self._decrypted(row["password"], row["is_encrypted"])
            row["extra"] = self._decrypted(row["extra"], row["is_extra_encrypted"])
        return row

    def variable(self, name: str) -> str | None:
        row = self._row('SELECT * FROM variable WHERE "key" = ?', name)
        return self._decrypted(row["val"], row["is_encrypted"]) if row else None

    def _row(self, query: str, name: str) -> dict[str, Any] | None:
        if not self.migrated.exists():
            return None

        import sqlite3

        try:
            with closing(
                sqlite3.connect(f"{self.database.as_uri()}?mode=rw", uri=True, timeout=30)
            ) as database:
                database.row_factory = sqlite3.Row
                row = database.execute(query, (name,)).fetchone()
        except sqlite3.Error as error:  # Going on without it could send rows to the default warehouse.
            raise StepError(
                f'"{name}" cannot be looked up in the local Airflow: {error}.',
                "If its database is damaged, clear it with: headrace down --reset",
            ) from None
        return row and dict(row)

    def _decrypted(self, text: str | None, encrypted: bool) -> str | None:
        if not (text and encrypted):
            return text
        with needs_extra("airflow", "Reading the local Airflow's connections and variables"):
            from cryptography.fernet import Fernet
        return Fernet(json.loads(self.keys.read_text())["fernet"]).decrypt(text).decode()
