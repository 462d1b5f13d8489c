"""Other users of the machine cannot read a project's state. What the user exports keeps its usual mode."""

import gzip
import os

import pytest

LOAD = 'p.load(p.sql("t", "select 1 as n"), mode="replace")\n'


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o777


def test_new_state_is_private_and_exports_are_not(project):
    project.pipeline(LOAD + 'p.export("t", "out/t.csv")\np.copy("c", "dags/*.py", to="sent")')
    project.cli("run", "job")
    assert mode(project.path / ".headrace") == 0o700
    own = ["out", "out/t.csv", "sent", "sent/job.py"]
    assert [mode(project.path / name) for name in own] == [0o755, 0o644, 0o755, 0o644]


@pytest.mark.parametrize("command", [("run", "job"), ("runs",), ("query", "from t"), ("plan", "job")])
def test_any_command_makes_older_state_private(project, command):
    project.pipeline(LOAD)
    project.cli("run", "job")
    (project.path / ".headrace").chmod(0o755)
    project.cli(*command)
    assert mode(project.path / ".headrace") == 0o700


@pytest.mark.parametrize("command", ["validate", "plan", "doctor"])
def test_a_command_that_writes_nothing_makes_no_state(project, command):
    project.pipeline(LOAD)
    project.cli(command, "job")
    assert not (project.path / ".headrace").exists()


def test_a_new_dotenv_is_private(project):
    project.cli("init", "new")
    assert mode(project.path / "new/.env") == 0o600


def test_temporary_files_are_private_outside_the_project_too(project, tmp_path, monkeypatch):
    shared = tmp_path / "shared"
    shared.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(shared))
    project.pipeline(f"""
        from pathlib import Path

        p.file("t", "a.csv.gz")

        @p.python
        def modes(t):
            print("modes", {{oct(path.stat().st_mode & 0o777) for path in Path({str(shared)!r}).iterdir()}})
            return t

        p.load("modes", mode="replace")
    """)
    project.write("a.csv.gz", gzip.compress(b"n\n1\n"))
    assert "modes {'0o700'}" in project.cli("plan", "job").output


def test_git_ignores_the_files_that_hold_passwords_or_rows(project):
    project.cli("init", "new")
    ignored = (project.path / "new/.gitignore").read_text().split()
    assert {".env", "airflow_settings.yaml", ".headrace/"} <= set(ignored)
