"""Fixes the times of a run's context, to tell what stays the same from run to run."""

from copy import copy
from datetime import UTC, datetime

from headrace.model.context import Context, RunValues

_NO_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def with_fixed_time(context: Context) -> Context:
    """Return a copy of the context whose templates give the same text every day."""
    fixed = copy(context)
    fixed.values = RunValues("", _NO_TIME, _NO_TIME, _NO_TIME, True)
    return fixed
