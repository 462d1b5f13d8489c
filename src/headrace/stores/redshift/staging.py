"""Uploads rows to S3 as Parquet files, for COPY to read into a temporary table."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types as is_

from headrace.filesystems.remote import bucket_connection, split_url
from headrace.filesystems.s3 import S3Files
from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import HeadraceError, PipelineError
from headrace.model.log import log
from headrace.rows.rows import Rows
from headrace.rows.threads import one_ahead
from headrace.rows.types import JSON, MAX_DIGITS, quoted
from headrace.stores.json_loss import lossy_rows
from headrace.stores.postgres.json_keys import refuse_repeated_keys
from headrace.stores.postgres.values import RefusedError, refuse
from headrace.stores.postgres.writing import chunks, each_column
from headrace.stores.redshift import types
from headrace.stores.redshift.settings import aws_connection
from headrace.stores.shapes import Column, Table

_GROUP_BYTES = 16 << 20
_FILE_BYTES = 64 << 20
# The days from 1970 to 4713 BC and to the year 294277.
_FIRST_DAY, _END_DAY = -2_440_550, 106_762_940


def parsed(column: Column) -> str | None:
    """Return the SQL that parses a column's text, if COPY cannot take its type from Parquet."""
    name = quoted(column.name)
    if column.type == JSON:
        return f"JSON_PARSE({name})"
    if is_.is_time(column.type) or (column.type == pa.string() and not types.is_text(column)):
        return f"CAST({name} AS {types.native_type(column)})"
    return None


@contextmanager
def uploaded(connection: Connection, context: Context, table: Table, rows: Rows) -> Iterator[str]:
    """Upload the rows, and yield their folder's URL until the block ends. The caller holds the table's lock."""
    files, root = _bucket(connection, context)
    # The same for each load of this table, so that the next one finds what a killed one left.
    home = f"{root.rstrip('/')}/_headrace_staging/"
    home += digest(connection.host, connection.schema, str(table.name).lower())
    folder, sent = f"{home}/{uuid4().hex}/", []

    def upload(local: Path) -> None:
        sent.append(folder + local.name)
        files.put(local, sent[-1])
        local.unlink()

    with closing(files):
        for left in list(files.walk(home)):
            files.remove(left.path)
        try:
            list(one_ahead(upload, _written(table, rows, context.scratch())))
            yield files.url(folder)
        finally:
            with suppress(HeadraceError):
                while sent:
                    files.remove(sent[-1])
                    sent.pop()
            if sent:
                log.warning(
                    "%s could not be removed. The next load of this table does so.", files.url(folder)
                )


def _bucket(connection: Connection, context: Context) -> tuple[S3Files, str]:
    if url := connection.extra.get("s3_staging"):
        own, root = split_url(url)
        if own.kind == "s3" and own.host:
            return S3Files(own.host, aws_connection(connection, context)), root
    elif (lake := context.find_connection("lake")) and lake.kind == "s3":
        return S3Files(
            lake.host, bucket_connection(lake, None, ("aws", "s3"), "aws_default", context)
        ), f"/{lake.schema}"
    raise PipelineError(
        f'Connection "{connection.name}": Redshift loads through S3, and no bucket is named.',
        'Add the extra "s3_staging": "s3://bucket/folder", with a bucket in the same region.',
    )


def _written(table: Table, rows: Rows, folder: Path) -> Iterator[Path]:
    groups, number = _groups(table, rows), 0
    while (first := next(groups, None)) is not None:
        path = folder / f"{number:05}.parquet"
        with pq.ParquetWriter(path, first.schema, compression="snappy", store_schema=False) as writer:
            writer.write_table(first)
            while path.stat().st_size < _FILE_BYTES and (group := next(groups, None)) is not None:
                writer.write_table(group)
        yield path
        number += 1


def _groups(table: Table, rows: Rows) -> Iterator[pa.Table]:
    names = [f"c{index}" for index in range(len(rows.names))]  # COPY goes by position.
    buffered, size = [], 0
    for chunk in chunks(rows):
        buffered.append(pa.RecordBatch.from_arrays(each_column(table, chunk, _checked), names=names))
        size += buffered[-1].nbytes
        if size >= _GROUP_BYTES:
            yield pa.Table.from_batches(buffered)
            buffered, size = [], 0
    if buffered:
        yield pa.Table.from_batches(buffered)


def _checked(values: pa.Array, column: Column) -> pa.Array:
    """Return the values as they go into Parquet. Refuse those that Redshift would cut, or reject without naming."""
    if column.type == JSON:
        refuse_repeated_keys(values)
        _refuse_long_numbers(values)
        values = values.storage
    elif is_.is_time(column.type):
        refuse(
            pc.equal(values.view(pa.int64()), 86_400 * 10**6),
            values.view(pa.int64()),
            "microseconds is 24:00",
        )
        return values.cast(pa.string())
    elif is_.is_date(column.type) or is_.is_timestamp(column.type):
        counts, day = (
            (values.view(pa.int32()), 1)
            if is_.is_date(column.type)
            else (values.view(pa.int64()), 86_400 * 10**6)
        )
        days = pc.divide(counts, day)
        outside = pc.or_(pc.less(days, _FIRST_DAY), pc.greater_equal(days, _END_DAY))
        refuse(outside, values, "is outside the years 4713 BC to 294276")
    if values.type in (pa.string(), pa.binary()):
        most = types.longest(column)
        refuse(pc.greater(pc.binary_length(values), most), values, f"is over {most:,} bytes long")
    if values.type == pa.string():
        refuse(pc.match_substring(values, "\0"), values, "holds a NUL character, which Redshift cannot")
    if column.native.startswith("character("):
        refuse(pc.invert(pc.string_is_ascii(values)), values, "is not ASCII, as a CHAR must be")
    return values


def _refuse_long_numbers(documents: pa.Array) -> None:
    """Refuse numbers that a SUPER would round. It stores a DECIMAL at best, and otherwise a double."""

    def kept(numbers: list[str]) -> list[Decimal]:
        fit = (sum(map(str.isdigit, text)) <= MAX_DIGITS and "e" not in text.lower() for text in numbers)
        return [Decimal(text if fits else repr(float(text))) for text, fits in zip(numbers, fit, strict=True)]

    if pc.match_substring_regex(documents.storage, r"[\d.]{39}|\d[eE][+-]?\d+\s*([],}]|$)").true_count:
        for row in lossy_rows(documents, kept):
            raise RefusedError(row, documents[row].as_py(), "holds a number that Redshift would round")
