"""Stages rows in a table that expires, through one Parquet file and one load job."""

from base64 import b64encode
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
from google.cloud import bigquery
from pyarrow.parquet import ParquetWriter

from headrace.model.errors import DataError, PipelineError
from headrace.rows.rows import Rows
from headrace.rows.types import INTERVAL, JSON, map_leaves
from headrace.stores.bigquery.limits import refuse_unfit
from headrace.stores.bigquery.names import identifier
from headrace.stores.bigquery.service import Service
from headrace.stores.bigquery.types import arrow_type, field_of, kind, native, storable
from headrace.stores.shapes import TableName

_LIFE = timedelta(days=1)
_UPLOAD_SECONDS = 600
# A load job takes no such types from Parquet. Numbers in JSON are known by then to survive the rounding.
_REBUILT = {
    "JSON": "PARSE_JSON({0}, wide_number_mode => 'round')",
    "INTERVAL": "INTERVAL {0}.months MONTH + INTERVAL {0}.days DAY + INTERVAL {0}.micros MICROSECOND",
    "GEOGRAPHY": "ST_GEOGFROMTEXT({0})",
}
_SPAN = pa.struct([(part, pa.int64()) for part in ("months", "days", "micros")])


def upload(
    service: Service, rows: Rows, fields: list[Any], target: TableName, into: TableName, folder: Path
) -> str:
    """Upload the rows, and return the select list that gives their columns the target's names and types."""
    for field in fields:
        if not _is_writable(field):
            raise PipelineError(
                f'{target}: a load cannot write the column "{field.name}", which is {native(field)}.',
                "Leave it out of the step.",
            )
    # Plain names, because a load job does not take every name that a table does.
    schema = pa.schema((f"c{n}", _carried(type_)) for n, type_ in enumerate(rows.schema.types))
    path, rows_before = folder / "rows.parquet", 0
    with ParquetWriter(path, schema, store_schema=False) as writer:
        for batch in filter(len, rows.batches()):
            for values, field in zip(batch.columns, fields, strict=True):
                refuse_unfit(values, field, target, rows_before)
            writer.write_batch(
                pa.record_batch(list(map(_as_carried, batch.columns, schema.types)), schema=schema)
            )
            rows_before += len(batch)

    staged = [field_of(field.name, field.type) for field in schema]
    service.create(into, staged, expires=datetime.now(UTC) + _LIFE)
    if rows.count and (loaded := _load(service, path, staged, into)) != rows.count:
        raise DataError(f"{target}: BigQuery took {loaded:,} of {rows.count:,} rows.", "Run again.")
    path.unlink()
    return ", ".join(
        f"{_rebuilt(field).format(name)} AS {identifier(field.name)}"
        for name, field in zip(schema.names, fields, strict=True)
    )


def _load(service: Service, path: Path, fields: list[Any], into: TableName) -> int:
    config = bigquery.LoadJobConfig(
        schema=fields,
        source_format="PARQUET",
        create_disposition="CREATE_NEVER",
        write_disposition="WRITE_APPEND",
    )
    config.decimal_target_types = {"NUMERIC", "BIGNUMERIC"}
    config.parquet_options = bigquery.ParquetOptions.from_api_repr({"enableListInference": True})

    def start(id_: str) -> Any:
        with path.open("rb") as file:
            return service.client.load_table_from_file(
                file,
                service.reference(into),
                size=path.stat().st_size,
                num_retries=3,
                job_id=id_,
                job_config=config,
                timeout=_UPLOAD_SECONDS,
            )

    return int(service.run(start).output_rows)


def _is_writable(field: Any, nested: bool = False) -> bool:
    if kind(field) == "RANGE" or (kind(field) in _REBUILT and (nested or field.mode == "REPEATED")):
        return False
    return all(_is_writable(part, nested=True) for part in field.fields)


def _carried(type_: pa.DataType) -> pa.DataType:
    # Bytes go as base64, which emulators can load too.
    if type_ in (JSON, pa.binary()):
        return pa.string()
    return _SPAN if type_ == INTERVAL else map_leaves(type_, storable)


def _as_carried(values: pa.Array, type_: pa.DataType) -> pa.Array:
    if values.type == INTERVAL:
        spans = values.to_pylist()
        return pa.array(
            [span and (span.months, span.days, span.nanoseconds // 1000) for span in spans], type_
        )
    if values.type == pa.binary():
        return pa.array([data and b64encode(data) for data in values.to_pylist()], type_)
    return values.cast(type_)


def _rebuilt(field: Any) -> str:
    return "FROM_BASE64({0})" if arrow_type(field) == pa.binary() else _REBUILT.get(kind(field), "{0}")
