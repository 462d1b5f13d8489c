"""Hooks `alert=` and `deadline=` into Airflow's callbacks."""

import asyncio
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow.sdk import AsyncCallback, DeadlineAlert, DeadlineReference, conf

from headrace.airflow.run_values import run_id, values_of
from headrace.model.graph import Graph
from headrace.model.pipeline_spec import PipelineSpec

SENDS_OWN_ALERT = "sends_own_alert"
"""Names the XCom of a task that lived to report its failure."""
_NO_CAUSE = (
    "The task left no error. It was killed, as for lack of memory, lost its worker or was marked failed."
)
_RUNS_SEARCHED = 20


def alert_from_task(pipeline: PipelineSpec, context: Any) -> None:
    """Send the alert for a failed task. Airflow calls this failure callback after the last try only."""
    task, error = context["task"], context.get("exception")
    if task.sends_own_alert:
        from headrace.runtime.alerts import cause_of

        _alert(pipeline, context["dag_run"], task.task_id, cause_of(task.error or error))


def alert_for_dead_tasks(pipeline: PipelineSpec, task_ids: list[str], context: Any) -> None:
    """Send the alert for killed tasks, from the DAG's failure callback.

    Airflow calls no callback of a task whose process was killed.
    """
    if "ti" not in context:
        return
    dag_run, asker = context["dag_run"], context["ti"]
    states = asker.get_task_states(dag_run.dag_id, task_ids=task_ids, run_ids=[dag_run.run_id])
    for task_id, state in states.get(dag_run.run_id, {}).items():
        if state == "failed" and not asker.xcom_pull(task_ids=task_id, key=SENDS_OWN_ALERT):
            _alert(pipeline, dag_run, task_id, _NO_CAUSE)


def _alert(pipeline: PipelineSpec, dag_run: Any, task_id: str, cause: str) -> None:
    from headrace.airflow.environment import run_context
    from headrace.runtime.alerts import alert_failure

    link = f"{_run_url(dag_run.dag_id, dag_run.run_id)}/tasks/{quote(task_id)}"
    with run_context(pipeline, values_of(pipeline, dag_run)) as run:
        alert_failure(pipeline, run, {task_id: cause}, link)


def deadline_alert(graph: Graph) -> DeadlineAlert:
    """Build a deadline that counts from when the run was queued: manual and asset-triggered runs may have no logical
    date.
    """
    pipeline = graph.pipeline
    assert pipeline.deadline
    settings = {
        "name": pipeline.name,
        "file": str(pipeline.file),
        "timezone": pipeline.timezone,
        "alert": list(pipeline.alert),
        "seconds": pipeline.deadline.total_seconds(),
        "steps": [step.name for step in graph.order],
    }
    return DeadlineAlert(
        DeadlineReference.DAGRUN_QUEUED_AT, pipeline.deadline, AsyncCallback(send_deadline_alert, settings)
    )


async def send_deadline_alert(context: dict[str, Any], **settings: Any) -> None:
    """Send the alert for a late run. This runs in the triggerer, which has the pipeline's settings but not its file."""
    if context["dag_run"]["state"] in ("queued", "running"):
        await asyncio.to_thread(_send_deadline_alert, context["dag_run"], **settings)


def _send_deadline_alert(
    dag_run: dict[str, Any],
    name: str,
    file: str,
    timezone: str,
    alert: list[str],
    seconds: float,
    steps: list[str],
) -> None:
    from headrace.airflow.environment import run_context
    from headrace.model.errors import HeadraceError
    from headrace.runtime.alerts import alert_late
    from headrace.runtime.context import run_values
    from headrace.state.history import recent_runs

    pipeline = PipelineSpec(
        name, Path(file), timezone, deadline=timedelta(seconds=seconds), alert=tuple(alert)
    )
    id_ = run_id(name, dag_run["dag_id"], dag_run["dag_run_id"])
    with run_context(pipeline, run_values(pipeline, run_id=id_)) as run:
        try:
            history = recent_runs(run, name, _RUNS_SEARCHED)
        except HeadraceError:  # A lake that cannot be reached may be the very cause.
            history = []
        errors = {
            step["name"]: step["error"] for one in history if one["run_id"] == id_ for step in one["steps"]
        }
        unfinished = {step: errors.get(step) for step in steps if errors.get(step, "not run")}
        alert_late(pipeline, run, unfinished, _run_url(dag_run["dag_id"], dag_run["dag_run_id"]))


def _run_url(dag_id: str, dag_run_id: str) -> str:
    base = conf.get("api", "base_url", fallback=None) or "http://localhost:8080"
    return f"{base.rstrip('/')}/dags/{quote(dag_id)}/runs/{quote(dag_run_id, safe='')}"
