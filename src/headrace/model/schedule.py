"""Computes schedules and the windows between their ticks. Every window comes from here."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from headrace.model.errors import PipelineError, did_you_mean

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}
_A_MONDAY = datetime(2001, 1, 1)
_LONGEST_CLOCK_CHANGE = timedelta(hours=3)
_INSTANT = timedelta(microseconds=1)


class Window(NamedTuple):
    """Is a half-open time range.

    It is in UTC, because Python compares and subtracts times of one zone by the wall clock.
    """

    start: datetime
    end: datetime

    @property
    def period(self) -> tuple[float, float]:
        """Return the window in seconds since 1970."""
        return self.start.timestamp(), self.end.timestamp()


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
        hint = did_you_mean(str(name), available_timezones(), "zones")
        raise PipelineError(f"{name!r} is not a time zone.", hint) from None


def moment(value: str | date, timezone: str) -> datetime:
    """Convert a user's date or time to UTC. Without a zone of its own it is in `timezone`."""
    try:
        parsed = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        fix = "Write it as 2025-03-31 or 2025-03-31T14:00."
        raise PipelineError(f'"{value}" is not a date or time.', fix) from None
    if not isinstance(parsed, date) or not 1900 <= parsed.year <= 9000:
        raise PipelineError(f'"{value}" is not a date between the years 1900 and 9000.', "Give one that is.")
    whole = parsed if isinstance(parsed, datetime) else datetime.combine(parsed, time())
    return (whole if whole.tzinfo else whole.replace(tzinfo=zone(timezone))).astimezone(UTC)


@dataclass(frozen=True)
class Schedule:
    every: str | timedelta
    """Is a cron line, a preset or an interval. Intervals of whole days follow the wall clock."""
    timezone: str = "UTC"
    anchor: datetime | None = None
    """Fixes one tick of an interval."""

    def __post_init__(self) -> None:
        from cronsim import CronSim, CronSimError

        if isinstance(self.every, timedelta):
            if self.every < timedelta(seconds=1):
                raise PipelineError(f"schedule={self.every} is too short.", "Give a second or more.")
        elif self.cron.startswith("@"):
            raise PipelineError(
                f'"{self.every}" is not a preset.', did_you_mean(self.cron, PRESETS, "presets")
            )
        else:
            try:
                if len(self.cron.split()) != 5:
                    raise CronSimError("it needs five fields")
                next(CronSim(self.cron, _A_MONDAY))
            except (CronSimError, StopIteration) as error:
                raise PipelineError(
                    f'schedule="{self.every}" is not a cron line: {str(error).lower() or "it never fires"}.',
                    'Write minute, hour, day, month and weekday, as in "0 2 * * *", or a preset such as "@daily".',
                ) from None

    @property
    def cron(self) -> str:
        return PRESETS.get(str(self.every), str(self.every))

    def at_or_before(self, when: datetime) -> datetime:
        return max(tick for tick in self._ticks_around(when) if tick <= when.astimezone(UTC))

    def after(self, when: datetime) -> datetime:
        return min(tick for tick in self._ticks_around(when) if tick > when.astimezone(UTC))

    def last_window(self, when: datetime) -> Window:
        """Return the last whole interval at that moment."""
        end = self.at_or_before(when)
        return Window(self.at_or_before(end - _INSTANT), end)

    def window_from(self, when: datetime) -> Window:
        """Return the first interval that starts at that moment or later."""
        start = self.after(when.astimezone(UTC) - _INSTANT)
        return Window(start, self.after(start))

    def windows(self, start: datetime, end: datetime) -> Iterator[Window]:
        """Yield each interval that starts in [start, end)."""
        window = self.window_from(start)
        while window.start < end.astimezone(UTC):
            yield window
            window = Window(window.end, self.after(window.end))

    def _ticks_around(self, when: datetime) -> list[datetime]:
        local = zone(self.timezone)
        wall = when.astimezone(local).replace(tzinfo=None)
        if isinstance(self.every, str):
            return self._cron_ticks(wall, local)
        anchor = (self.anchor or _A_MONDAY.replace(tzinfo=local)).astimezone(local)
        if self.every % timedelta(days=1):
            anchor = anchor.astimezone(UTC)
        passed = (when.astimezone(anchor.tzinfo) - anchor) // self.every
        return [(anchor + self.every * (passed + step)).astimezone(UTC) for step in (-1, 0, 1, 2)]

    def _cron_ticks(self, wall: datetime, local: ZoneInfo) -> list[datetime]:
        from cronsim import CronSim

        steady = local.utcoffset(wall - timedelta(days=1)) == local.utcoffset(wall + timedelta(days=1))
        margin = timedelta(seconds=1) if steady else _LONGEST_CLOCK_CHANGE
        first = next(CronSim(self.cron, wall - margin, reverse=True))
        last = next(CronSim(self.cron, wall + margin))
        between = takewhile(lambda tick: tick < last, CronSim(self.cron, first))
        # An hourly line fires in both passes of a repeated hour; a line for set hours fires once.
        folds = (0, 1) if self.cron.split()[1] in ("*", "*/1") else (0,)
        return [
            tick.replace(tzinfo=local, fold=fold).astimezone(UTC)
            for tick in (first, *between, last)
            for fold in folds
        ]

    def likely_mistake(self) -> tuple[str, str] | None:
        """Return a problem and its fix, for a cron line that is valid but seldom meant."""
        if isinstance(self.every, timedelta):
            return None
        minute, hour, day, month, weekday = fields = self.cron.split()
        if minute == "*" and fields[1:] != ["*"] * 4:
            once = " ".join(["0", "0" if hour == "*" else hour, day, month, weekday])
            return (
                f'"{self.cron}" fires every minute: 60 times in each hour that it matches.',
                f'Did you mean "{once}"?',
            )
        if day != "*" and weekday != "*":
            return f'"{self.cron}" fires when the day OR the weekday matches.', "Set one of the two to *."
        for text, span in ((minute, 60), (hour, 24)):
            if text.startswith("*/") and text[2:].isdigit() and span % int(text[2:]):
                return f'"{self.cron}" fires unevenly: {text} starts again at {span}.', "Use a timedelta."
        return None
