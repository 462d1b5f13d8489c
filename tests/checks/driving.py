"""Small pipelines with a check."""

import json
from dataclasses import replace

import pytest

from headrace import DataError, Pipeline
from headrace.model.graph import Graph
from headrace.runtime.context import RunContext, run_values
from headrace.runtime.tasks import run_task

POSITIVE = {"holds": {"positive": "qty > 0"}}
REJECTING = {**POSITIVE, "on_fail": "reject", "max_rejected": 10}


def csv(*lines):
    return "".join(f"{line}\n" for line in ("id,qty", *lines))


def checked(mode="replace", key=None, url="a.csv", **rules):
    p = Pipeline("job")
    p.file("orders", url)
    p.load("orders", mode=mode, key=key, name="load")
    if rules:
        p.check("orders", name="check", **rules)
    return p


def failure(p, **options):
    with pytest.raises(DataError) as caught:
        p.run(**options)
    return caught.value


def run_tasks(p, run_id, names=None, now=None):
    """Each step as Airflow runs it."""
    graph, results = Graph(p.spec), {}
    for step in graph.order:
        if names is None or step.name in names:
            values = run_values(p.spec, run_id=run_id)
            with RunContext(p.spec, replace(values, now=now or values.now)) as context:
                [results[step.name]] = run_task(graph, step, context)
    return results


def rejects(project, *options):
    lines = project.cli("rejects", "job", "--format", "jsonl", *options).stdout.splitlines()
    return list(map(json.loads, lines))
