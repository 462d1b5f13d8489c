"""Copies rows through binary COPY into a table, or into a temporary table shaped like the target."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import psycopg
import pyarrow as pa

from headrace.model.errors import DataError, HeadraceError, sensitive, shown
from headrace.rows.convert import value_at
from headrace.rows.rows import Rows
from headrace.rows.threads import one_ahead
from headrace.rows.types import quoted
from headrace.stores.postgres.catalog import pg_type
from headrace.stores.postgres.copy_format import HEADER, TRAILER, copy_rows
from headrace.stores.postgres.encode import encode
from headrace.stores.postgres.errors import explained, statement_error
from headrace.stores.postgres.session import Session
from headrace.stores.postgres.types import PgType, built_in
from headrace.stores.postgres.values import RefusedError
from headrace.stores.shapes import Column, Table

_CHUNK_BYTES = 2 << 20
_COPY_PLACE = re.compile(r"^COPY .*?, line (\d+)(?:, column (.*?)(?:: \".*)?)?$", re.MULTILINE)
_CUT_SHORT = ("name", '"char"')
_FIX = "Fix the data, cast or round the column in SQL, or change the column's type in the target."


def needs_cast(column: Column) -> bool:
    return _sent_as(pg_type(column)) != pg_type(column)


def _sent_as(type_: PgType) -> PgType:
    """Return the type to send values as. Where the binary form or rounding is unknown, the server casts another."""
    if type_.item:
        item = _sent_as(type_.item)
        return type_ if item == type_.item else replace(type_, item=item)
    if type_.kind == "money" or (type_.digits and type_.digits[1] < 0):
        return built_in("numeric")
    if type_.kind == "interval" and type_.modifier >= 0:
        return built_in("interval")
    return built_in("text") if type_.kind == "other" else type_


def stage_rows(session: Session, staging: str, table: Table, rows: Rows) -> None:
    """Create and fill the table `staging`, which has the target's types and lasts for the transaction."""
    columns = [table[name] for name in rows.names]
    declared = [
        f"{quoted(column.name)} "
        + (column.native if column.native and not needs_cast(column) else _sent_as(pg_type(column)).sql)
        for column in columns
    ]
    session.later(f"CREATE TEMP TABLE {staging} ({', '.join(declared)}) ON COMMIT DROP")
    copy_into(session, staging, table, rows)
    if cast := list(filter(needs_cast, columns)):
        _cast(session, staging, table, rows, cast)


def _cast(session: Session, staging: str, table: Table, rows: Rows, columns: Sequence[Column]) -> None:
    changes = []
    for column in columns:
        name, type_ = quoted(column.name), pg_type(column)
        if type_.leaf.kind in ("interval", "numeric") or type_.leaf.bare in _CUT_SHORT:
            numbered = f"SELECT row_number() OVER () AS n, {name} AS v FROM {staging}"
            changed = f"v::{column.native}::{_sent_as(type_).sql} <> v"
            for row, value in session.run(
                f"SELECT n, v::text FROM ({numbered}) AS q WHERE {changed} LIMIT 1"
            ):
                raise refusal(table, row, column.name, f"{shown(value)} would be rounded or cut")
        # Without the length: a cast cuts to it, where an assignment refuses.
        changes.append(f"ALTER {name} TYPE {column.native} USING {name}::{type_.sql}")
    try:
        session.run(f"ALTER TABLE {staging} {', '.join(changes)}")
    except DataError:
        _find_bad_text(
            session, staging, table, rows.select([c.name for c in columns if c.type == pa.string()])
        )
        raise


def _find_bad_text(session: Session, staging: str, table: Table, texts: Rows) -> None:
    """Find the row that failed a cast, through a COPY of the same text. This rolls the load back."""
    from pyarrow import csv

    def pieces() -> Iterator[memoryview]:
        for _, batch in chunks(texts):
            csv.write_csv(batch, sink := pa.BufferOutputStream(), csv.WriteOptions(include_header=False))
            yield memoryview(sink.getvalue()).cast("B")

    if texts.names:
        session.rollback()
        declared = ", ".join(f"{quoted(name)} {table[name].native}" for name in texts.names)
        session.later(f"CREATE TEMP TABLE {staging} ({declared})")
        _copy(session, f"COPY {staging} FROM STDIN (FORMAT csv)", pieces(), table, texts)


def copy_into(session: Session, name: str, table: Table, rows: Rows, options: str = "") -> int:
    types = {column: _sent_as(pg_type(table[column])) for column in rows.names}

    def encoded(chunk: tuple[int, pa.RecordBatch]) -> memoryview:
        return copy_rows(each_column(table, chunk, lambda values, column: encode(values, types[column.name])))

    def pieces() -> Iterator[memoryview]:
        yield memoryview(HEADER)
        yield from one_ahead(encoded, chunks(rows))
        yield memoryview(TRAILER)

    statement = f"COPY {name} ({', '.join(map(quoted, rows.names))}) FROM STDIN (FORMAT binary{options})"
    return _copy(session, statement, pieces(), table, rows)


def _copy(session: Session, statement: str, pieces: Iterator[memoryview], table: Table, rows: Rows) -> int:
    try:
        return session.copy_in(statement, pieces)
    except psycopg.Error as error:
        raise _copy_error(session, table, rows, error) from None


def chunks(rows: Rows) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield slices that fit the processor's cache, each with the number of rows before it."""
    rows_before = 0
    for batch in filter(len, rows.batches()):
        size = max(len(batch) * _CHUNK_BYTES * min(1 + batch.num_columns // 20, 8) // max(batch.nbytes, 1), 1)
        for start in range(0, len(batch), size):
            yield rows_before + start, batch.slice(start, size)
        rows_before += len(batch)


def refusal(table: Table, row: int, column: str, problem: str, fix: str = _FIX) -> DataError:
    declared = f" ({table[column].native})" if table[column].native else ""
    return DataError(f'{table.name} row {row}, column "{column}"{declared}: {problem.rstrip(".")}.', fix)


def each_column(
    table: Table, chunk: tuple[int, pa.RecordBatch], change: Callable[[pa.Array, Column], pa.Array]
) -> list[pa.Array]:
    """Apply `change` to each column of a chunk. A value that it refuses is named by its row and column."""
    rows_before, batch = chunk
    changed, columns = [], {column.name: column for column in table.columns}
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        try:
            changed.append(change(values, columns[name]))
        except RefusedError as refused:
            problem = f"{shown(refused.value)} {refused.reason}"
            raise refusal(table, rows_before + refused.index + 1, name, problem) from None
    return changed


def _copy_error(session: Session, table: Table, rows: Rows, error: psycopg.Error) -> HeadraceError:
    general, place = (
        statement_error(session.where, error, session.is_loading),
        _COPY_PLACE.search(error.diag.context or ""),
    )
    if not place or not isinstance(general, DataError):
        return general
    row, column = min(int(place[1]), rows.count), place[2]
    if column not in rows.names:
        return DataError(f"{table.name} row {row}: {sensitive(explained(error))}", general.marked_fix)
    value = next(
        value_at(batch.column(0), row - 1 - before)
        for before, batch in chunks(rows.select([column]))
        if row <= before + len(batch)
    )
    if re.search(r"0x00|\\u0000", explained(error)):
        fix = "Remove it in SQL with replace(column, chr(0), ''), or load the column as a BLOB."
        return refusal(
            table, row, column, f"{shown(value)} holds a NUL character, which PostgreSQL cannot", fix
        )
    return refusal(table, row, column, f"{shown(value)} is refused: {sensitive(explained(error))}")
