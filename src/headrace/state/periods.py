"""Arithmetic on periods of time, each a start and an end in seconds since 1970."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import pairwise

Period = Sequence[float]


def overlap(periods: Iterable[Period], period: Period) -> float:
    """Return how many seconds of `period` the others cover. They must not overlap each other."""
    return sum(max(min(end, period[1]) - max(start, period[0]), 0) for start, end in periods)


def covers(periods: Iterable[Period], period: Period) -> bool:
    """Say whether `period` lies inside one of `periods`, which are merged."""
    return any(start <= period[0] and period[1] <= end for start, end in periods)


def merged(periods: Iterable[Period]) -> list[list[float]]:
    """Join periods that touch, so that years of windows take no room. Empty ones are dropped."""
    result: list[list[float]] = []
    for start, end in sorted(map(tuple, periods)):
        if result and start <= result[-1][1]:
            result[-1][1] = max(result[-1][1], end)
        elif start < end:
            result.append([start, end])
    return result


def gaps(periods: Sequence[Period]) -> list[Period]:
    """Return what lies between merged periods."""
    return [(before[1], after[0]) for before, after in pairwise(periods)]


def window_name(period: Period) -> str:
    """Return the name under which a window is recorded."""
    return "/".join(datetime.fromtimestamp(edge, UTC).isoformat() for edge in period)
