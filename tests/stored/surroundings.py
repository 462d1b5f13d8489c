"""What the stored project of a release talks to: its source database, its web site and Airflow."""

import hashlib
import json
import os
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import duckdb

from tests.api import web

_RUN_TASKS = """
import json, runpy, sys
from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace

import airflow.sdk

dag = runpy.run_path("dags/tasks.py")["dag"]
run = SimpleNamespace(
    dag_id=dag.dag_id, run_id="manual__2025-01-05", run_after=datetime(2025, 1, 5, tzinfo=UTC), conf={},
    logical_date=None, data_interval_start=None, data_interval_end=None, consumed_asset_events=[],
)
statuses = {}
for name in sys.argv[1:]:
    context = {"dag_run": run, "ti": SimpleNamespace(try_number=2), "outlet_events": defaultdict(SimpleNamespace)}
    statuses[name] = dag.get_task(name).execute(context)[name]["status"]
print(json.dumps(statuses))
"""


def run_tasks(python, folder, *names):
    """Execute tasks of one Airflow run as a worker would on their second try, and return their statuses."""
    environment = os.environ | {
        "AIRFLOW_HOME": f"{folder}/.airflow",
        "AIRFLOW_CONN_LAKE": f"file://{folder}/.headrace/lake",
        "AIRFLOW_CONN_WAREHOUSE": f"duckdb:///{folder}/.headrace/warehouse.duckdb",
    }
    command = [python, "-c", _RUN_TASKS, *names]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def change_source(folder, sql):
    with duckdb.connect(folder / "source.duckdb") as source:
        source.execute(sql)


@contextmanager
def web_site(folder, monkeypatch):
    """Serve the project's site/ as http://shop.invalid, through a proxy, so that no hash depends on a port."""

    def answer(asked):
        path = urlsplit(asked.target).path
        if path == "/rates.csv":
            body = (folder / "site/rates.csv").read_bytes()
            return web.Reply(body, headers={"ETag": f'"{hashlib.sha256(body).hexdigest()}"'})
        if path.endswith("/notes"):
            return [{"text": f"note {path.split('/')[2]}"}]
        tickets = json.loads((folder / "site/tickets.json").read_text())
        return [ticket for ticket in tickets if ticket["changed"] >= int(asked.query.get("since", 0))]

    with web.start() as server:
        server.answer = answer
        monkeypatch.setenv("http_proxy", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
