"""Encodes Arrow values in PostgreSQL's binary forms, a whole column at a time.

Each encoder gives a column's values as bytes, with NULL where they are NULL.
"""

import struct
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.rows.arrays import constant, content, number, validity
from headrace.stores.postgres.copy_format import lengths
from headrace.stores.postgres.json_keys import refuse_repeated_keys
from headrace.stores.postgres.numerics import encode_numeric
from headrace.stores.postgres.types import PgType
from headrace.stores.postgres.values import ENDLESS_DAYS, ENDLESS_MICROSECONDS, RefusedError, offsets, refuse

_DAYS_TO_2000 = 10_957


def encode(values: pa.Array, type_: PgType) -> pa.Array:
    if values.null_count == len(values):
        return pa.nulls(len(values), pa.binary())
    return _ENCODERS.get(type_.kind, _bytes)(values, type_)


def _joined(*pieces: "bytes | pa.Array", nulls_of: pa.Array | None = None) -> pa.Array:
    """Join the pieces of each row. A NULL piece adds nothing."""
    parts = [constant(piece) if isinstance(piece, bytes) else piece.cast(pa.binary()) for piece in pieces]
    joined = pc.binary_join_element_wise(*parts, constant(b""), null_handling="replace")
    if nulls_of is None:
        return joined
    return pa.Array.from_buffers(joined.type, len(joined), [validity(nulls_of), *joined.buffers()[1:]])


def _big_endian(values: pa.Array, _: object = None) -> pa.Array:
    words = np.frombuffer(content(values), f"u{values.type.byte_width}").byteswap()
    return pa.Array.from_buffers(
        pa.binary(words.itemsize), len(values), [validity(values), pa.py_buffer(words)]
    )


def _bytes(values: pa.Array, _: object = None) -> pa.Array:
    values = getattr(values, "storage", values)
    return values.view(pa.binary()) if values.type == pa.string() else values


def _limited_text(values: pa.Array, type_: PgType) -> pa.Array:
    if type_.modifier >= 0:  # The server would drop spaces to make a text fit.
        most = type_.modifier - 4
        refuse(
            pc.greater(pc.utf8_length(values), number(most, 32)), values, f"is over {most} characters long"
        )
    return _bytes(values)


def _jsonb(values: pa.Array, _: PgType) -> pa.Array:
    refuse_repeated_keys(values)
    return _joined(b"\1", _bytes(values), nulls_of=values)


def _remainder(values: pa.Array, divisor: int) -> pa.Array:
    return pc.subtract(values, pc.multiply(pc.divide(values, number(divisor)), number(divisor)))


def _microseconds(values: pa.Array, type_: PgType) -> pa.Array:
    counts = values.view(pa.int64())
    if 0 <= type_.modifier < 6:
        finite = pc.less(pc.abs(counts), number(ENDLESS_MICROSECONDS))
        rounded = pc.and_(_remainder(counts, 10 ** (6 - type_.modifier)).cast(pa.bool_()), finite)
        refuse(rounded, values, f"has more than {type_.modifier} digits after the second")
    return counts


def _timestamp(values: pa.Array, type_: PgType) -> pa.Array:
    return _since_2000(_microseconds(values, type_), _DAYS_TO_2000 * 86_400 * 10**6, ENDLESS_MICROSECONDS)


def _since_2000(counts: pa.Array, shift: int, endless: int) -> pa.Array:
    bits = counts.type.bit_width
    shifted = pc.subtract(counts, number(shift, bits))
    least, most = (edge.as_py() for edge in pc.min_max(counts).values())
    if most == endless or least < shift - endless:
        shifted = pc.if_else(pc.equal(counts, number(endless, bits)), counts, shifted)
        # What would wrap round is left as it is, which is out of the server's range too.
        shifted = pc.if_else(pc.less(counts, number(shift - endless, bits)), counts, shifted)
        shifted = pc.if_else(pc.equal(counts, number(-endless, bits)), number(-endless - 1, bits), shifted)
    return _big_endian(shifted)


def _interval(values: pa.Array, _: PgType) -> pa.Array:
    halves = content(values).cast("q")
    calendar, nanoseconds = (
        pa.Array.from_buffers(pa.int64(), len(values), [validity(values), pa.py_buffer(half.tobytes())])
        for half in (halves[0::2], halves[1::2])
    )
    refuse(_remainder(nanoseconds, 1000).cast(pa.bool_()), values, "is finer than a microsecond")
    # Months then days, turned round as one word, are days then months.
    return _joined(_big_endian(pc.divide(nanoseconds, number(1000))), _big_endian(calendar), nulls_of=values)


def _array(values: pa.Array, type_: PgType) -> pa.Array:
    assert type_.item
    values = pa.concat_arrays([values])  # A slice still points into all of its parent's items.
    edges = offsets(values)
    try:
        items = encode(values.values, type_.item)
    except RefusedError as refused:
        refused.index = pc.less_equal(edges, number(refused.index, 32)).true_count - 1
        raise
    items = _joined(_big_endian(lengths(items)), items)
    return _joined(
        struct.pack(">iiI", 1, 0, type_.item.oid),
        _big_endian(pc.subtract(edges[1:], edges[:-1])),
        struct.pack(">i", 1),
        pc.binary_join(pa.ListArray.from_arrays(edges, items), constant(b"")),
        nulls_of=values,
    )


_ENCODERS: dict[str, Callable[[pa.Array, PgType], pa.Array]] = {
    **dict.fromkeys(["int2", "int4", "int8", "float4", "float8"], _big_endian),
    "bool": lambda values, _: values.cast(pa.uint8()).view(pa.binary(1)),
    "numeric": encode_numeric,
    "varchar": _limited_text,
    "bpchar": _limited_text,
    "jsonb": _jsonb,
    "date": lambda values, _: _since_2000(values.view(pa.int32()), _DAYS_TO_2000, ENDLESS_DAYS),
    "time": lambda values, type_: _big_endian(_microseconds(values, type_)),
    "timestamp": _timestamp,
    "timestamptz": _timestamp,
    "interval": _interval,
    "array": _array,
}
