"""Defines the timetable for `schedule=timedelta(...)`. Airflow's own counts from 1970 in UTC, whatever the zone."""

from datetime import UTC, datetime, timedelta
from typing import Any

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable

from headrace.airflow.run_values import plain
from headrace.model.schedule import Schedule, Window


class IntervalTimetable(Timetable):
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self.description = f"Every {schedule.every}, in {schedule.timezone}"

    @property
    def summary(self) -> str:
        return str(self._schedule.every)

    def serialize(self) -> dict[str, Any]:
        every, anchor = self._schedule.every, self._schedule.anchor
        assert isinstance(every, timedelta)
        return {
            "seconds": every.total_seconds(),
            "timezone": self._schedule.timezone,
            "anchor": anchor and anchor.isoformat(),
        }

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> "IntervalTimetable":
        anchor = data["anchor"] and datetime.fromisoformat(data["anchor"])
        return cls(Schedule(timedelta(seconds=data["seconds"]), data["timezone"], anchor))

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        return _interval(self._schedule.last_window(plain(run_after)))

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        not_before = [
            restriction.earliest,
            last_automated_data_interval and last_automated_data_interval.end,
            None if restriction.catchup else self._schedule.last_window(datetime.now(UTC)).start,
        ]
        if not any(not_before):
            return None
        window = self._schedule.window_from(max(plain(moment) for moment in not_before if moment))
        if restriction.latest and window.start > restriction.latest:
            return None
        return DagRunInfo.interval(*_interval(window))


def _interval(window: Window) -> DataInterval:
    return DataInterval(*(pendulum.instance(moment).in_timezone("UTC") for moment in window))
