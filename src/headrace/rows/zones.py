"""Handles timestamps that have no time zone."""

from collections.abc import Iterator

import pyarrow as pa

from headrace.model.check_step import CheckStep
from headrace.model.errors import DataError, sensitive
from headrace.model.schedule import zone
from headrace.model.sql_step import SqlStep
from headrace.model.step import Step
from headrace.rows.convert import convert
from headrace.rows.rows import Rows
from headrace.rows.types import has_leaf, is_zoneless, map_leaves


def in_zone(rows: Rows, timezone: str | None, where: str) -> Rows:
    """Convert a source's zoneless timestamps to instants, using the zone that it declares."""
    if timezone is None or not any(has_leaf(type_, is_zoneless) for type_ in rows.schema.types):
        return rows
    zone(timezone)
    schema = pa.schema(field.with_type(map_leaves(field.type, _zoned)) for field in rows.schema)

    def read(names: list[str]) -> Iterator[pa.RecordBatch]:
        for batch in rows.read(names):
            arrays = [_instants(batch[name], timezone, f'{where}, column "{name}"') for name in names]
            yield pa.RecordBatch.from_arrays(arrays, names=names)

    return Rows(schema, rows.count, read)


def _zoned(type_: pa.DataType) -> pa.DataType:
    return pa.timestamp(type_.unit, "UTC") if is_zoneless(type_) else type_


def _instants(array: pa.Array, timezone: str, where: str) -> pa.Array:
    import pyarrow.compute as pc

    if timezone == "UTC" or not has_leaf(array.type, is_zoneless):
        return convert(array, map_leaves(array.type, _zoned))
    if not is_zoneless(array.type):
        raise DataError(
            f"{where}: timestamps inside a struct or list cannot be read as {timezone}.",
            'Read them with timezone="UTC", and shift them in SQL with AT TIME ZONE.',
        )
    try:
        return pc.assume_timezone(array, timezone).cast(pa.timestamp(array.type.unit, "UTC"))
    except pa.ArrowInvalid as error:
        raise DataError(
            f"{where}: {sensitive(str(error).partition(' It could be')[0].splitlines()[0])}",
            'The clocks changed then. Fix the data, or read the column with timezone="UTC" and shift it in SQL.',
        ) from None


def refuse_zoneless(step: Step | CheckStep, provider: Step, rows: Rows, timezone: str) -> None:
    """Refuse zoneless timestamps that the step's SQL can see.

    SQL would take them as local time, and put rows on the wrong day if they were UTC.
    """
    if timezone == "UTC" or isinstance(provider, SqlStep):
        return
    for field in rows.schema:
        if has_leaf(field.type, is_zoneless) and step.may_read(field.name):
            raise step.refuse(
                f'"{field.name}" of {provider.label} has no time zone, and the pipeline is in {timezone}.',
                f'Say which zone it is in: add timezone="UTC" or timezone="{timezone}" to "{provider.name}".',
            )
