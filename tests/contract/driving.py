"""Runs a pipeline whole or as separate tasks, with a wrong clock, or with something happening at a commit."""

import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from headrace import HeadraceError
from headrace.model.graph import Graph
from headrace.model.results import StepResult
from headrace.runtime.context import RunContext, run_values
from headrace.runtime.tasks import run_task
from headrace.sinks.copy.sink import CopySink
from headrace.sinks.export import ExportSink
from headrace.sinks.report import ReportSink
from headrace.sinks.table.sink import LoadSink
from headrace.sinks.tables import TablesSink
from headrace.stores.base import Store


def run_whole(p, start=None, **flags):
    """Return each step's result by name, whether or not the run failed."""
    try:
        return p.run(start=start, **flags).steps
    except HeadraceError as error:
        return error.result.steps


def run_tasks(p, start=None, **flags):
    """Do the same with a task for each step, which share nothing but the lake, as under Airflow."""
    graph, values, results = Graph(p.spec), run_values(p.spec, start), {}
    for step in (step for step in graph.order if step is graph.together(step)[-1]):
        steps = graph.together(step)
        results |= {one.name: StepResult(name=one.name, status="blocked") for one in steps}
        earlier = {one for own in steps for one in graph.upstream(own)}.difference(steps)
        if any(results[one.name].status in ("failed", "blocked") for one in earlier):
            continue
        try:
            with RunContext(p.spec, values, **flags) as context:
                results |= {one.name: one for one in run_task(graph, steps[0], context)}
        except HeadraceError as error:
            name = next((one.name for one in steps if one.label in error.problem), step.name)
            results[name] = StepResult(name=name, status="failed", error=error)
    return results


@contextmanager
def clock_off_by(seconds):
    real = time.time

    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC).astimezone(tz) + timedelta(seconds=seconds)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: real() + seconds)
        for module in ("runtime.context", "runtime.scheduler", "model.results"):
            patch.setattr(f"headrace.{module}.datetime", Shifted)
        yield


@contextmanager
def before_first_commit(action):
    """Call `action` when the first sink has its rows and is about to write them. Gives a list of what it returned."""
    calls, returned, raised = count(), [], []

    def delayed(commit):
        def wrapper(sink):
            if not next(calls):
                sink.context.pool.close()  # Another process would wait for a DuckDB file to be let go.
                try:
                    returned.append(action())
                except Exception as error:  # It is not the sink's.
                    raised.append(error)
            commit(sink)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for kind in (LoadSink, TablesSink, ExportSink, CopySink, ReportSink):
            patch.setattr(kind, "commit", delayed(kind.commit))
            patch.setattr(kind, "mostly_waits", lambda *_: False)  # The rest of the run stands still too.
        yield returned
    if raised:
        raise raised[0]


class Killed(BaseException):
    """Ends a run where no handler of errors sees it. tests/stores/test_faults.py kills real processes."""


@contextmanager
def killed_at(point):
    """End the run at the nth of these points: before a commit, after each of its writes, and after the commit."""
    points, commit = count(), Store.commit

    def reach():
        if next(points) >= point:
            raise Killed

    def reaching(receipts):
        return lambda counts: reach() or receipts(counts)

    def dying(store, writes):
        reach()
        counts = commit(store, [replace(write, receipts=reaching(write.receipts)) for write in writes])
        reach()
        return counts

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(Store, "commit", dying)
        yield
