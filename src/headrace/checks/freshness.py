"""Finds a column's newest value."""

from datetime import UTC, date, datetime, time, timedelta

import pyarrow as pa
from pyarrow import types as is_

from headrace.model.check_step import CheckStep
from headrace.model.names import resolve_names
from headrace.model.schedule import zone
from headrace.rows.rows import Rows
from headrace.rows.types import is_zoned, type_name

_EPOCH = datetime(1970, 1, 1)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY = 86_400
# Times past what Python can hold, such as "infinity", count as these.
_EARLIEST, _LATEST = (
    (datetime.combine(day, time()) - _EPOCH).days * _DAY for day in (date(2, 1, 1), date(9998, 1, 1))
)


def newest(step: CheckStep, rows: Rows, column: str, timezone: str) -> float | None:
    """Return a column's newest value, in seconds since 1970.

    A date counts until its day ends. Dates and zoneless times are in `timezone`.
    """
    import pyarrow.compute as pc

    if not rows.names:
        return None
    values = rows.select(resolve_names([column], rows.names, f"{step.label}, fresh({column})"))
    [type_] = values.schema.types
    if is_.is_null(type_):
        return None
    if not (is_.is_timestamp(type_) or is_.is_date32(type_)):
        raise step.refuse(
            f'fresh= needs a date or a timestamp, and "{column}" is {type_name(type_)}.',
            "Declare its type on the source, or cast it in SQL.",
        )
    ticks = pa.int32() if is_.is_date32(type_) else pa.int64()
    highs = (pc.max(batch.column(0).view(ticks)).as_py() for batch in values.batches())
    if (high := max((high for high in highs if high is not None), default=None)) is None:
        return None
    seconds = (high + 1) * _DAY if is_.is_date32(type_) else high / _PER_SECOND[type_.unit]
    clock = _EPOCH + timedelta(seconds=min(max(seconds, _EARLIEST), _LATEST))
    return clock.replace(tzinfo=UTC if is_zoned(type_) else zone(timezone)).timestamp()
