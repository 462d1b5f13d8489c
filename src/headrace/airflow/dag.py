"""Builds a pipeline's DAG or task group. Airflow calls this on every parse, so it stays light."""

import sys
from datetime import timedelta
from functools import partial
from typing import Any

import pendulum
from airflow.sdk import DAG, Asset, AssetAny, CronDataIntervalTimetable, TaskGroup, TriggerRule

from headrace.airflow.alerts import alert_for_dead_tasks, deadline_alert
from headrace.airflow.operators import PipelineOperator, StepOperator, output_asset
from headrace.airflow.pod import PodPipelineOperator, PodStepOperator
from headrace.model.errors import PipelineError
from headrace.model.graph import Graph
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.step import Step
from headrace.runtime.airflow_home import is_local_airflow

_DAG_FILE_MODULES = "unusual_prefix_"


def build_dag(pipeline: PipelineSpec, single_task: bool, dag_args: dict[str, Any]) -> DAG:
    graph = Graph(pipeline)
    retries = {"retries": pipeline.retries, "retry_delay": pipeline.retry_delay}
    summary = _module_frames()[0].f_globals.get("__doc__") or ""
    settings: dict[str, Any] = {
        "dag_id": pipeline.name,
        "description": summary.strip().partition("\n")[0] or None,
        "schedule": _schedule(pipeline),
        "start_date": pipeline.start and pendulum.instance(pipeline.start).in_timezone(pipeline.timezone),
        "catchup": False,
        "max_active_runs": 1,
        "tags": ["headrace"],
        "auto_register": not _is_imported_by_another_dag_file(),
    }
    if is_local_airflow() and not pipeline.schedule:  # Paused, it would miss what triggers it.
        settings["is_paused_upon_creation"] = False
    settings |= dag_args | {"default_args": retries | dag_args.get("default_args", {})}
    with DAG(**settings) as dag:
        _add_tasks(graph, single_task, shows_skips=True)
    _add_alerts(dag, graph, dag.task_ids)
    return dag


def build_task_group(pipeline: PipelineSpec, single_task: bool, group_args: dict[str, Any]) -> TaskGroup:
    graph = Graph(pipeline)
    retries = {"retries": pipeline.retries, "retry_delay": pipeline.retry_delay} if pipeline.retries else {}
    settings: dict[str, Any] = {"group_id": pipeline.name} | group_args
    settings["default_args"] = retries | group_args.get("default_args", {})
    with TaskGroup(**settings) as group:
        # A skip would pass on to the DAG's own tasks, and could not be told from a branch not taken.
        _add_tasks(graph, single_task, shows_skips=False)
    _add_alerts(group.dag, graph, [task.task_id for task in group.iter_tasks()])
    return group


def _schedule(pipeline: PipelineSpec) -> Any:
    if pipeline.triggers:
        # Any, not all: an output with nothing new sends no event, and would hold the others back.
        return AssetAny(
            *(Asset.ref(uri=name) if "://" in name else output_asset(name) for name in pipeline.triggers)
        )
    if pipeline.schedule is None:
        return None
    if isinstance(pipeline.schedule.every, timedelta):
        from headrace.airflow.timetable import IntervalTimetable

        return IntervalTimetable(pipeline.schedule)
    return CronDataIntervalTimetable(pipeline.schedule.cron, pipeline.timezone)


def _add_tasks(graph: Graph, single_task: bool, shows_skips: bool) -> None:
    if single_task:
        shared = _shared_options(graph.order)
        whole = PodPipelineOperator if any(map(_has_image, graph.order)) else PipelineOperator
        whole(graph=graph, shows_skips=shows_skips, **{"task_id": "run"} | shared)
        return
    tasks: dict[Step, StepOperator] = {}
    for step in graph.order:
        if (
            first := graph.together(step)[0]
        ) is not step:  # A transaction's task is named after its first load.
            tasks[step] = tasks[first]
            continue
        upstream = list(dict.fromkeys(tasks[earlier] for earlier in graph.upstream(step)))
        options: dict[str, Any] = {"task_id": step.name, **_shared_options(graph.together(step))}
        if upstream:
            if "trigger_rule" in options:
                raise step.refuse("a trigger rule could turn a failed run green.", "Remove trigger_rule.")
            options["trigger_rule"] = TriggerRule.NONE_FAILED if shows_skips else TriggerRule.ALL_SUCCESS
        try:
            operator = PodStepOperator if _has_image(step) else StepOperator
            tasks[step] = operator(graph=graph, step=step, shows_skips=shows_skips, **options)
        except TypeError as error:
            raise step.refuse(
                f"Airflow refused its options: {' '.join(str(error).split())}",
                'airflow={...} takes the arguments of an Airflow task, such as "pool" and "queue".',
            ) from None
        tasks[step].set_upstream(upstream)


def _has_image(step: Step) -> bool:
    return bool(getattr(step, "image", None))


def _shared_options(steps: list[Step]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for step in steps:
        for name, value in step.airflow.items():
            if options.setdefault(name, value) != value:
                raise PipelineError(
                    f'{step.label}: its Airflow option "{name}" differs from that of an earlier step.',
                    "With single_task=True, or in a transaction, they share one task: give them the same value.",
                )
    return options


def _add_alerts(dag: Any, graph: Graph, task_ids: list[str]) -> None:
    if graph.pipeline.alert:
        own = dag.on_failure_callback or []
        ours = partial(alert_for_dead_tasks, graph.pipeline, task_ids)
        dag.on_failure_callback = [*(own if isinstance(own, list) else [own]), ours]
        dag.has_on_failure_callback = True
    if graph.pipeline.deadline:
        dag.deadline = [*(dag.deadline or []), deadline_alert(graph)]


def _module_frames() -> list[Any]:
    """Return the frames of the modules that are being imported, innermost first."""
    frames, frame = [], sys._getframe().f_back
    while frame:
        if frame.f_code.co_name == "<module>" or not frame.f_back:
            frames.append(frame)
        frame = frame.f_back
    return frames


def _is_imported_by_another_dag_file() -> bool:
    """Say whether another DAG file is importing this one, to be scheduled on its outputs.

    The DAG still belongs to its own file.
    """
    return any(
        frame.f_globals.get("__name__", "").startswith(_DAG_FILE_MODULES) for frame in _module_frames()[1:]
    )
