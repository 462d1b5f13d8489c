"""Tells the user of windows that were passed over."""

from collections.abc import Sequence
from datetime import UTC, datetime

from headrace.model.log import log
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.schedule import zone
from headrace.model.step import Step
from headrace.state.periods import Period, gaps


def warn_of_gaps(step: Step, pipeline: PipelineSpec, periods: Sequence[Period]) -> None:
    """Log the backfill that fills what lies between a scheduled sink's committed `periods`."""
    if not pipeline.schedule or not (missing := gaps(periods)):
        return
    start, end = (datetime.fromtimestamp(edge, UTC) for edge in (missing[0][0], missing[-1][1]))
    # A window that was run before it ended is missing in part.
    first, last = (
        edge.astimezone(zone(pipeline.timezone)).isoformat(timespec="seconds")
        for edge in (pipeline.schedule.at_or_before(start), end)
    )
    log.warning(
        "%s: windows are missing between %s and %s. Fill them with: headrace backfill %s --start %s --end %s",
        *(step.label, first, last, pipeline.name, first, last),
    )
