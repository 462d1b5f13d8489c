"""Imported by a pipeline file, to send its own process SIGKILL at the stage that KILL_AT names."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

from headrace.model.connection import Connection
from headrace.stores.registry import store_class

STAGES = ("read", "staging", "altered", "written", "before commit", "after commit")


def kill_at(project, stage):
    """Run killed.py, which calls `arm`. Return the ended process and its output."""
    environment = os.environ | {"KILL_AT": stage, "PYTHONPATH": str(Path(__file__).parents[2])}
    process = project.start("run", "killed.py", env=environment)
    return process, process.communicate(timeout=200)[0]


def write_job(project, body):
    """Write a pipeline as dags/job.py, and as killed.py with the switch armed."""
    path = project.pipeline(body)
    project.write("killed.py", "from tests.stores.kill_switch import arm\n\narm()\n" + path.read_text())


def arm():
    stage = os.environ.get("KILL_AT")
    store = store_class(Connection.parse("target", os.environ["AIRFLOW_CONN_TARGET"]))
    real = {name: getattr(store, name) for name in ("lock", "stage", "alter", "write_ledger", "transaction")}
    recorded = []

    def reach(here):
        if here == stage:
            os.kill(os.getpid(), signal.SIGKILL)

    def lock(*args):
        reach("read")
        return real["lock"](*args)

    def staging(self, change, rows, *args):
        read = rows.read

        def first_batch_only(names):
            for batch in read(names):
                yield batch
                reach("staging")

        rows.read = first_batch_only
        return real["stage"](self, change, rows, *args)

    def alter(self, change):
        real["alter"](self, change)
        if change.table.name.name == "t":
            reach("altered")

    def write_ledger(self, ledger, rows):
        if is_commit := any(row.entry.startswith("load ") for row in rows):
            reach("written")
        real["write_ledger"](self, ledger, rows)
        if is_commit:
            recorded.append(True)
            reach("before commit")

    @contextmanager
    def transaction(self):
        with real["transaction"](self) as value:
            yield value
        if recorded:
            reach("after commit")

    store.lock, store.stage, store.alter = lock, staging, alter
    store.write_ledger, store.transaction = write_ledger, transaction
