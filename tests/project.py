"""A project folder, driven as a user would drive it."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import duckdb
from click.testing import CliRunner

from headrace.cli import headrace
from tests.servers.installation import skip_outside_ci

DATA = Path(__file__).parents[2] / "shared" / "data"
HEADRACE = str(Path(sys.executable).with_name("headrace"))


def real_input(name):
    """Return the path of a public file or folder that is kept outside the repository."""
    if not (DATA / name).exists():
        skip_outside_ci(f"The real input {DATA / name} is missing. It is not part of the repository.")
    return DATA / name


class Project:
    def __init__(self, path, monkeypatch):
        self.path, self._monkeypatch = path, monkeypatch
        self.warehouse = path / ".headrace" / "warehouse.duckdb"
        self.lake = path / ".headrace" / "lake"
        (path / "dags").mkdir(parents=True)

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def pipeline(self, body, name="job", options=""):
        """Writes dags/<name>.py, in which `body` has a Pipeline `p`."""
        head = f'from headrace import Pipeline\n\np = Pipeline("{name}", {options})\n'
        return self.write(f"dags/{name}.py", head + textwrap.dedent(body))

    def connection(self, name, value):
        self._monkeypatch.setenv(
            f"AIRFLOW_CONN_{name.upper()}", value if isinstance(value, str) else json.dumps(value)
        )

    def variable(self, name, value):
        self._monkeypatch.setenv(f"AIRFLOW_VAR_{name.upper()}", str(value))

    def cli(self, *args, status=0):
        """Runs a command in this process. A traceback fails the test."""
        result = CliRunner().invoke(headrace, list(map(str, args)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "may be a fault in Headrace" not in result.output, result.output
        return result

    def start(self, *args, **options):
        """Runs a command as a process of its own."""
        return subprocess.Popen(
            [HEADRACE, *map(str, args)],
            cwd=self.path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def sql(self, query):
        """Runs SQL on the warehouse, without Headrace."""
        self.warehouse.parent.mkdir(exist_ok=True)
        with duckdb.connect(self.warehouse) as db:
            db.execute("set TimeZone = 'UTC'")
            relation = db.sql(query)
            if relation is None:
                return None
            table = relation.to_arrow_table()
            return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def rows(self, table):
        return self.sql(f"from {table} order by all")

    def types(self, table):
        return {name: type_ for name, type_, *_ in self.sql(f"describe {table}")}


def counts(result, step):
    """(inserted, updated, deleted) of a step of `p.run()`."""
    return result[step].inserted, result[step].updated, result[step].deleted
