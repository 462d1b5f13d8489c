"""Turns the binary rows of a prepared statement into Arrow, a whole column at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types as is_
from pymysql.constants import FIELD_TYPE, FLAG

from headrace.model.errors import DataError, PipelineError, shown
from headrace.model.sql_tokens import tokens
from headrace.rows.convert import CastError, convert
from headrace.rows.types import JSON, UUID, decimal, is_zoned
from headrace.stores.mysql.session import Session
from headrace.stores.mysql.types import DURATION, TIME_OF_DAY
from headrace.stores.shapes import Table, TableName

Numbers = NDArray[Any]

_FIXED = {
    FIELD_TYPE.TINY: "i1", FIELD_TYPE.SHORT: "i2", FIELD_TYPE.YEAR: "i2", FIELD_TYPE.INT24: "i4",
    FIELD_TYPE.LONG: "i4", FIELD_TYPE.LONGLONG: "i8", FIELD_TYPE.FLOAT: "f4", FIELD_TYPE.DOUBLE: "f8",
}  # fmt: skip
_CLOCKS = {
    FIELD_TYPE.DATE: pa.date32(),
    FIELD_TYPE.DATETIME: pa.timestamp("us"),
    FIELD_TYPE.TIMESTAMP: pa.timestamp("us", "UTC"),
    FIELD_TYPE.TIME: DURATION,
}
_MAY_BE_MARKED = (FIELD_TYPE.DATETIME, FIELD_TYPE.TIME, FIELD_TYPE.BLOB, FIELD_TYPE.STRING)
_REPORTS = ("show", "describe", "desc", "explain")
_QUERIES = ("select", "with", "values", "table", "(")
_BLOCK_CELLS = 1 << 20  # A NULL comes as one bit, and may take sixteen bytes.
_BINARY_CHARSET = 63
_DAY = 86_400 * 10**6


def read_query(
    session: Session, sql: str, describe: Callable[[TableName], Table | None]
) -> Iterator[pa.RecordBatch]:
    first = next((token.word for token in tokens(sql, True) if token.kind != "space"), "")
    statement = session.prepare(sql)
    if not (first in _REPORTS or (first in _QUERIES and statement.fields)):
        raise PipelineError(f"{session.where}: only a query that reads can be run here.", "Write a SELECT.")
    marks = {field.name: _marked(field, describe) for field in statement.fields}
    fields, received = session.run(statement)
    types = [marks.get(field.name) or _type(field) for field in fields]
    rows_before = 0
    for block in _blocks(received, len(fields)):
        arrays = []
        for index, (field, type_) in enumerate(zip(fields, types, strict=True)):
            try:
                arrays.append(block.column(index, field, type_))
            except CastError as unfit:
                where = f'{session.where} row {rows_before + unfit.index + 1}, column "{field.name}"'
                raise _unreadable(where, field.name, unfit.value, type_) from None
        rows_before += len(arrays[0])
        yield pa.RecordBatch.from_arrays(arrays, [field.name for field in fields])


def _blocks(received: Iterator[tuple[bytearray, list[int]]], columns: int) -> Iterator["_Block"]:
    most = _BLOCK_CELLS // max(columns, 1)
    for data, starts in received:
        padded = b"".join((data, bytes(16)))  # So that a look past the last value stays inside.
        for first in range(0, len(starts) or 1, most):
            yield _Block(padded, starts[first : first + most], columns)


def _marked(field: Any, describe: Callable[[TableName], Table | None]) -> pa.DataType | None:
    """Return the type of a table's column, where the result alone does not tell it."""
    if field.type_code not in _MAY_BE_MARKED or not field.db or not field.org_table:
        return None
    table = describe(TableName(field.db.decode(), field.org_table))
    column = table.column(field.org_name) if table else None
    if column and field.type_code == FIELD_TYPE.DATETIME:
        return _CLOCKS[FIELD_TYPE.TIMESTAMP] if is_zoned(column.type) else None
    return column.type if column and column.type in (TIME_OF_DAY, JSON, UUID) else None


def _type(field: Any) -> pa.DataType:
    code, unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if field.length == 1 and (code == FIELD_TYPE.BIT or (code == FIELD_TYPE.TINY and not unsigned)):
        return pa.bool_()
    if code in _FIXED:
        return pa.from_numpy_dtype(_layout(field))
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        digits = min(field.length - (not unsigned) - bool(field.scale), 76)
        return decimal(digits - field.scale, field.scale)
    others = _CLOCKS | {FIELD_TYPE.BIT: pa.uint64(), FIELD_TYPE.JSON: JSON, FIELD_TYPE.NULL: pa.null()}
    return others.get(code, pa.binary() if field.charsetnr == _BINARY_CHARSET else pa.string())


def _layout(field: Any) -> np.dtype[Any]:
    unsigned = field.flags & FLAG.UNSIGNED and field.type_code != FIELD_TYPE.YEAR
    return np.dtype("<" + _FIXED[field.type_code].replace("i", "u" if unsigned else "i"))


class _Block:
    """Decodes rows as the server sent them. Columns are taken in order, and `_at` is each row's position."""

    def __init__(self, data: bytes, starts: list[int], columns: int) -> None:
        self._data = data
        self._starts = np.array(starts, np.int64)
        self._at: Numbers = self._starts + (columns + 9) // 8
        self._valid: Numbers = np.empty(0, bool)

    def _numbers(self, layout: str | np.dtype[Any], at: Numbers) -> Numbers:
        everywhere: Numbers = np.ndarray(len(self._data) - 7, layout, self._data, strides=(1,))
        return everywhere[at]

    def _array(self, type_: pa.DataType, *buffers: Any) -> pa.Array:
        valid = np.packbits(self._valid, bitorder="little")
        return pa.Array.from_buffers(type_, len(self._at), list(map(pa.py_buffer, (valid, *buffers))))

    def _require(self, fine: Numbers, value: Callable[[int], object]) -> None:
        if len(wrong := np.flatnonzero(self._valid & ~fine)):
            raise CastError(int(wrong[0]), value(int(wrong[0])))

    def column(self, index: int, field: Any, type_: pa.DataType) -> pa.Array:
        byte, bit = divmod(index + 2, 8)
        self._valid = self._numbers("u1", self._starts + byte) & (1 << bit) == 0
        if not self._valid.any():
            return pa.nulls(len(self._at), type_)
        if field.type_code in _FIXED:
            numbers = self._numbers(_layout(field), self._at)
            self._at = self._at + self._valid * numbers.itemsize
            return self._from_numbers(numbers, type_)
        start, length = self._next_span()
        if field.type_code in _CLOCKS:
            return self._clock(start, length, type_)
        if (
            field.type_code == FIELD_TYPE.BIT
            and field.flags & FLAG.UNSIGNED
            and not field.flags & FLAG.BINARY
        ):
            spare = (64 - 8 * np.maximum(length, 1)).astype(np.uint64)
            return self._from_numbers(self._numbers(">u8", start) >> spare, type_)
        # Every second value of this array is what lies between two of the column's.
        edges = np.stack([start, start + length], axis=1).astype(np.int32).ravel()
        spans = pa.Array.from_buffers(
            pa.binary(), len(edges) - 1, [None, *map(pa.py_buffer, (edges, self._data))]
        )
        values = spans.take(self._array(pa.int64(), np.arange(0, len(edges), 2)))
        if type_ == pa.binary():
            return values
        return _from_text(values, type_)

    def _from_numbers(self, numbers: Numbers, type_: pa.DataType) -> pa.Array:
        if type_ != pa.bool_():
            return self._array(type_, numbers)
        self._require((numbers == 0) | (numbers == 1), lambda row: numbers[row])
        return self._array(type_, np.packbits(numbers == 1, bitorder="little"))

    def _next_span(self) -> tuple[Numbers, Numbers]:
        first = self._numbers("u1", self._at).astype(np.int64) * self._valid
        start, length = self._at + self._valid, first.copy()
        if first.max() > 250:
            for marker, size in ((252, 2), (253, 3), (254, 8)):
                rows = np.flatnonzero(first == marker)
                length[rows] = self._numbers("<i8", start[rows]) & (1 << 8 * min(size, 7)) - 1
                start[rows] += size
        self._at = start + length
        return start, length

    def _clock(self, start: Numbers, length: Numbers, type_: pa.DataType) -> pa.Array:
        def part(offset: int, layout: str = "u1") -> Numbers:
            """Read one part of each date or time. The server leaves trailing parts that are zero off."""
            return np.where(length > offset, self._numbers(layout, start + offset).astype(np.int64), 0)

        def microseconds(at: int) -> Numbers:
            seconds = (part(at) * 60 + part(at + 1)) * 60 + part(at + 2)
            return np.asarray(seconds * 10**6 + part(at + 3, "<u4"))

        if type_ in (DURATION, TIME_OF_DAY):
            span = (part(1, "<u4") * _DAY + microseconds(5)) * (1 - 2 * part(0))
            if type_ == TIME_OF_DAY:
                self._require((span >= 0) & (span <= _DAY), lambda row: f"{span[row] / 3.6e9:g} hours")
            return self._array(type_, span)
        year, month, day = part(0, "<u2"), part(2), part(3)
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        first, following = (some.astype("datetime64[D]").astype(np.int64) for some in (months, months + 1))
        days = first + day - 1
        real = (month > 0) & (day > 0) & (days < following)
        self._require(real, lambda row: f"{year[row]:04}-{month[row]:02}-{day[row]:02}")
        return self._array(
            type_, days.astype(np.int32) if is_.is_date(type_) else days * _DAY + microseconds(4)
        )


def _from_text(values: pa.Array, type_: pa.DataType) -> pa.Array:
    try:
        texts = values.cast(pa.string())
        return convert(texts, UUID) if type_ == UUID else texts.cast(type_)
    except pa.ArrowInvalid:
        if len(values) == 1:
            raise CastError(0, values[0].as_py()) from None
    half = len(values) // 2
    _from_text(values[:half], type_)
    try:
        return _from_text(values[half:], type_)
    except CastError as unfit:
        raise CastError(half + unfit.index, unfit.value) from None


def _unreadable(where: str, name: str, value: object, type_: pa.DataType) -> DataError:
    if type_ == pa.bool_():
        problem, way = "is neither true nor false, which a TINYINT(1) stands for", f"{name} + 0"
    elif is_.is_date(type_) or is_.is_timestamp(type_):
        problem, way = "is not a date", f"IF(MONTH({name}) AND DAY({name}), {name}, NULL)"
    else:
        problem, way = "is not a value of the column's type", f"CAST({name} AS BINARY)"
    return DataError(
        f"{where}: {shown(value)} {problem}.", f"Fix the row, or read the column with a query=, as {way}."
    )
