import os

import pytest
from hypothesis import settings

from headrace.model import secrets
from tests.project import Project

pytest_plugins = ["tests.servers.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project, which is also the current folder."""
    for name in list(os.environ):
        if name.startswith(("AIRFLOW_CONN_", "AIRFLOW_VAR_", "HEADRACE_PROJECT")):
            monkeypatch.delenv(name)
    made = Project(tmp_path / "project", monkeypatch)
    monkeypatch.chdir(made.path)
    return made


@pytest.fixture
def shared_session(monkeypatch):
    """Loads that follow each other share one opening of a DuckDB file, however slow the machine is."""
    monkeypatch.setattr("headrace.stores.duckdb.pooling._KEPT_SECONDS", 60)
    monkeypatch.setattr("headrace.stores.duckdb.pooling._SMALL_LOAD_SECONDS", 60)


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """One test's password must not be masked in another's messages."""
    monkeypatch.setattr(secrets, "_known", set())


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    """Tests read files just after they have written them."""
    monkeypatch.setattr("headrace.sources.file_settling.LOCAL_SETTLE_SECONDS", 0)
    monkeypatch.setattr("headrace.filesystems.server.ServerFiles.settle_seconds", 0.01)
