"""Derives a DAG run's window and `$now`, only from what never changes when a task is retried or cleared."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from headrace.model.context import RunValues
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.schedule import Window, zone


def plain(moment: datetime) -> datetime:
    """Convert to a standard datetime. Airflow's times are pendulum's, whose arithmetic differs."""
    return datetime.fromisoformat(moment.isoformat()).astimezone(UTC)


def run_id(pipeline: str, dag_id: str, dag_run_id: str) -> str:
    """Return a run id that includes the DAG.

    Two DAGs with one schedule have the same run ids, and may hold the same pipeline as a task group.
    """
    return dag_run_id if dag_id == pipeline else f"{dag_id}.{dag_run_id}"


def values_of(pipeline: PipelineSpec, dag_run: Any) -> RunValues:
    from headrace.runtime.context import run_values

    id_, now = run_id(pipeline.name, dag_run.dag_id, dag_run.run_id), plain(dag_run.run_after)
    start, end = dag_run.data_interval_start, dag_run.data_interval_end
    if start and end and start < end:
        return run_values(pipeline, _tick(pipeline, plain(start)), _tick(pipeline, plain(end)), now, id_)
    if not pipeline.schedule and (window := _window_of_events(dag_run.consumed_asset_events)):
        # An output can change twice in a window, so an append still counts runs.
        return replace(run_values(pipeline, *window, now, id_), has_window=False)
    as_of = plain(dag_run.logical_date or now)
    return replace(run_values(pipeline, now=as_of, run_id=id_), now=now.astimezone(zone(pipeline.timezone)))


def _tick(pipeline: PipelineSpec, moment: datetime) -> datetime:
    """Return the schedule's tick for an Airflow time.

    When clocks go back, Airflow fires a set hour in its second pass, and our windows end at the first.
    """
    if not pipeline.schedule or pipeline.schedule.at_or_before(moment) == moment:
        return moment
    first_pass = moment.astimezone(zone(pipeline.timezone)).replace(fold=0).astimezone(UTC)
    return first_pass if pipeline.schedule.at_or_before(first_pass) == first_pass else moment


def window_note(values: RunValues) -> dict[str, str]:
    """Return what an asset event says of its window, for the run that it starts."""
    if not values.has_window:
        return {}
    return {"window_start": values.start.isoformat(), "window_end": values.end.isoformat()}


def _window_of_events(events: list[Any]) -> Window | None:
    notes = [event.extra for event in events if {"window_start", "window_end"} <= set(event.extra or ())]
    if not notes:
        return None
    return Window(
        min(datetime.fromisoformat(note["window_start"]) for note in notes),
        max(datetime.fromisoformat(note["window_end"]) for note in notes),
    )
