"""A project that stores every kind of state."""

import json
from datetime import UTC, datetime

import duckdb

from headrace.model.graph import Graph
from headrace.runtime.context import RunContext, run_values
from headrace.runtime.project import find_pipelines
from headrace.runtime.tasks import run_task

BODY = """
p.table("{events}", "duckdb:///source.duckdb", "events", cursor="id", deletes="keep", renamed_from={was_events})
p.load("{events}", table="events", mode="replace")
p.file("{orders}", "in/*.csv", deletes="keep", renamed_from={was_orders})
p.check("{orders}", holds={{"positive": "qty > 0"}}, on_fail="reject", max_rejected=5)
p.load("{orders}", table="orders", mode="replace")
p.export("{orders}", "out/orders.csv")
p.report("{daily}", mail={mail}, renamed_from={was_daily}).number("{orders}", "sum(qty)", title="Items")
"""
STEPS = ("events", "orders", "daily")


class Shop:
    """After `fill`, its sources have lost a row and a file that only the lake still has."""

    def __init__(self, project, mail=None):
        self.project, self.mail = project, mail

    def declare(self, name="shop", suffix="", was=None, was_suffix=None):
        """Write the pipeline. Its steps' names end in `suffix`, and `was...` give the renamed_from= options."""
        for file in self.project.path.glob("dags/*.py"):
            file.unlink()
        names = {step: step + suffix for step in STEPS}
        names |= {f"was_{step}": None if was_suffix is None else repr(step + was_suffix) for step in STEPS}
        self.project.pipeline(BODY.format(mail=repr(self.mail), **names), name, f"renamed_from={was!r}")
        self.name = name
        return self

    def source(self, query):
        with duckdb.connect(self.project.path / "source.duckdb") as db:
            db.execute(query)

    def fill(self):
        self.source("create table events as select range as id from range(5)")
        gone = self.project.write("in/a.csv", "id,qty\n1,1\n")
        self.project.write("in/b.csv", "id,qty\n2,2\n3,0\n")
        self.declare().run()
        self.source("delete from events where id = 2")
        gone.unlink()
        self.run()
        return self

    def run(self, *args):
        return json.loads(self.project.cli("run", self.name, "--json", *args).stdout)

    def run_tasks(self, run_id, names=None):
        [spec] = find_pipelines(self.name)
        graph, now = Graph(spec), datetime.now(UTC)
        for step in graph.order:
            if names is None or step.name in names:
                with RunContext(spec, run_values(spec, now=now, run_id=run_id)) as context:
                    run_task(graph, step, context)

    def rejects(self, *args):
        found = json.loads(self.project.cli("rejects", self.name, "--format", "json", *args).stdout)
        return [(row["_step"], row["id"]) for row in found]

    def files(self):
        """Return the content of each file of the lake and the history."""
        folders = (self.project.lake, self.project.path / ".headrace/history")
        return {
            path: path.read_bytes() for one in folders for path in sorted(one.rglob("*")) if path.is_file()
        }

    def require_kept_data(self):
        assert self.project.rows("events") == [(id_,) for id_ in range(5)]
        assert self.project.rows("orders") == [(1, 1), (2, 2)]
        assert (self.project.path / "out/orders.csv").read_text() == "id,qty\n1,1\n2,2\n"


def states(project, *args):
    lines = map(json.loads, project.cli("state", "--json", *args).stdout.splitlines())
    return {state["pipeline"]: state for state in lines}
