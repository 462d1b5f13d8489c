"""Refuses values that the server would clip, round or normalise, at times without even a warning."""

import json
from collections import deque
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types as is_

from headrace.model.errors import DataError, shown
from headrace.rows.convert import value_at
from headrace.rows.rows import Rows
from headrace.rows.types import JSON
from headrace.stores.json_loss import JSON_LIMIT, lossy_rows
from headrace.stores.mysql.session import Session
from headrace.stores.mysql.types import INTEGER_BITS, Native
from headrace.stores.shapes import TableName

Mask = NDArray[Any]
_Broken = Iterator[tuple[Mask, str]]

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6}
_SECONDS = {
    "datetime": (-62_135_596_800, 253_402_300_799, "the years 1 to 9999"),
    "timestamp": (1, 2**32 - 1, "no time before 1970, and on most servers none after 2038"),
    "time": (-3_020_399, 3_020_399, "up to 838:59:59"),
}
_LONG_BYTES = {"tiny": 2**8 - 1, "": 2**16 - 1, "medium": 2**24 - 1}


def checked(
    rows: Rows, table: TableName, natives: dict[str, str], session: Session
) -> Iterator[pa.RecordBatch]:
    # The server is asked about these, which it cannot be while it takes rows.
    if documents := [name for name in rows.names if Native.parse(natives[name]).kind == "json"]:
        deque(_checked(rows.select(documents), table, natives, session), maxlen=0)
    return _checked(rows, table, natives, None)


def _checked(
    rows: Rows, table: TableName, natives: dict[str, str], session: Session | None
) -> Iterator[pa.RecordBatch]:
    parsed, rows_before = [Native.parse(natives[name]) for name in rows.names], 0
    for batch in filter(len, rows.batches()):
        for name, values, native in zip(rows.names, batch.columns, parsed, strict=True):
            for wrong, limit in _broken(values, native, session):
                if wrong.any() and len(found := np.flatnonzero(wrong & _mask(values.is_valid()))):
                    declared = natives[name].partition(" COLLATE ")[0].partition(" COMMENT ")[0]
                    raise DataError(
                        f'{table} row {rows_before + found[0] + 1}, column "{name}": '
                        f"{shown(value_at(values, found[0]))} does not fit {declared}, which holds {limit}.",
                        "Fix the data, cast or round the column in SQL, or change the column's type in the target.",
                    )
        rows_before += len(batch)
        yield batch


def raw(values: pa.Array, kind: str = "i") -> NDArray[Any]:
    """Return the numbers behind an array. They are arbitrary where it is NULL."""
    numbers = np.frombuffer(
        values.buffers()[1], f"{kind}{values.type.byte_width}", values.offset + len(values)
    )
    return numbers[values.offset :]


def _mask(flags: pa.Array) -> Mask:
    return raw(flags.cast(pa.int8())).view(bool)


def _each(values: pa.Array, is_wrong: Callable[[Any], bool]) -> Mask:
    return np.array([value is not None and is_wrong(value) for value in values.to_pylist()])


def _broken(values: pa.Array, native: Native, session: Session | None) -> _Broken:
    type_ = values.type
    if is_.is_floating(type_):
        yield ~np.isfinite(raw(values, "f")), "no NaN or infinity"
        if native.sizes:
            whole, scale = native.sizes[0] - native.sizes[1], native.sizes[1]
            numbers = raw(values, "f")
            rounded = np.round(numbers.astype(float), scale).astype(numbers.dtype)
            yield (rounded != numbers) | (abs(numbers) >= 10.0**whole), f"{whole} digits and {scale} decimals"
    elif is_.is_integer(type_):
        yield from _broken_integers(raw(values, "u" if is_.is_unsigned_integer(type_) else "i"), native)
    elif is_.is_date(type_):
        yield (raw(values) < -719_162) | (raw(values) > 2_932_896), _SECONDS["datetime"][2]
    elif is_.is_temporal(type_):
        ticks, (least, most, limit) = _TICKS[type_.unit], _SECONDS[native.kind]
        last = most * ticks + (0 if native.kind == "time" else ticks - 1)
        yield (raw(values) < least * ticks) | (raw(values) > last), limit
        if (step := ticks // 10**native.size) > 1:
            yield raw(values) % step != 0, f"{native.size} decimals of a second"
    elif type_ in (pa.string(), pa.binary()):
        yield from _broken_texts(values, native)
    elif type_ == JSON and session:
        wrong = lossy_rows(values, lambda numbers: _as_kept(numbers, session))
        yield np.isin(np.arange(len(values)), wrong), JSON_LIMIT


def _broken_integers(numbers: NDArray[Any], native: Native) -> _Broken:
    if native.kind == "year":
        yield (numbers < 1901) | (numbers > 2155), "1901 to 2155"
    elif native.kind in ("mediumint", "bit"):
        bits = INTEGER_BITS.get(native.kind, native.size)
        least = 0 if native.unsigned or native.kind == "bit" else -(2 ** (bits - 1))
        yield (numbers < least) | (numbers > least + 2**bits - 1), f"{least} to {least + 2**bits - 1}"


def _broken_texts(values: pa.Array, native: Native) -> _Broken:
    kind, size, members = native.kind, native.size, native.members
    if kind in ("char", "varchar") and raw(pc.binary_length(values)).max() > size:
        yield raw(pc.utf8_length(values)) > size, f"{size} characters"
    if kind == "char":
        yield _mask(pc.ends_with(values, " ")), "no trailing space"
    elif kind == "binary":
        yield raw(pc.binary_length(values)) != size, f"exactly {size} bytes"
    elif (
        most := size if kind == "varbinary" else kind[-4:] in ("text", "blob") and _LONG_BYTES.get(kind[:-4])
    ):
        utf8 = not native.collation or native.collation.startswith("utf8")
        yield raw((pc.binary_length if utf8 else pc.utf8_length)(values)) > most, f"{most:,} bytes"
    elif kind == "enum":
        yield _mask(pc.invert(pc.is_in(values, pa.array(members)))), "only its members, as they are spelled"
    elif kind == "set":
        yield (
            _each(values, lambda text: ",".join(each for each in members if each in text.split(",")) != text),
            "only its members, in their order",
        )


def _as_kept(numbers: list[str], session: Session) -> list[Decimal]:
    """Ask the server what it would store for these numbers: its parser does not always find the nearest double."""
    kept = []
    for start in range(0, len(numbers), 20_000):
        [(text,)] = session.fetch(f"SELECT CAST('[{','.join(numbers[start : start + 20_000])}]' AS JSON)")
        kept += json.loads(text, parse_float=Decimal, parse_int=Decimal)
    return kept
