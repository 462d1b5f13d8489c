"""Builds Arrow arrays from buffers, because `pa.array` and `pa.scalar` import pandas where it is installed."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def octets(data: bytes | memoryview) -> pa.Array:
    return pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])


def count_byte(data: bytes, byte: bytes) -> int:
    if byte not in data:
        return 0
    # Arrow is a little faster, and lets other threads run.
    return (
        data.count(byte) if len(data) < 1 << 16 else int(pc.equal(octets(data), octets(byte)[0]).true_count)
    )


def flags(values: Iterable[bool]) -> pa.Array:
    return octets(bytes(values)).cast(pa.bool_())


def integers(values: Iterable[int]) -> pa.Array:
    packed = array("q", values)
    return pa.Array.from_buffers(pa.int64(), len(packed), [None, pa.py_buffer(packed)])


def offsets(lengths: Iterable[int]) -> pa.Array:
    return integers(accumulate(lengths, initial=0)).cast(pa.int32())


def binaries(values: Sequence[bytes]) -> pa.Array:
    buffers = [None, offsets(map(len, values)).buffers()[1], pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def strings(values: Sequence[str | None]) -> pa.Array:
    texts = binaries([value.encode() if value else b"" for value in values]).view(pa.string())
    return null_where(flags([value is None for value in values]), texts) if None in values else texts


@lru_cache(maxsize=256)
def constant(value: bytes | str) -> pa.Scalar:
    return (binaries([value]) if isinstance(value, bytes) else strings([value]))[0]


@lru_cache(maxsize=256)
def number(value: int, bits: int = 64) -> pa.Scalar:
    return integers([value]).cast(f"int{bits}")[0]


def validity(values: pa.Array) -> pa.Buffer | None:
    return values.is_valid().buffers()[1] if values.null_count else None


def concatenated(*parts: "str | bytes | pa.Array | pa.Scalar") -> pa.Array:
    """Concatenate texts, or bytes, row by row. The result is NULL where any part is."""
    values = [constant(part) if isinstance(part, str | bytes) else part for part in parts]
    return pc.binary_join_element_wise(*values, constant("" if values[0].type == pa.string() else b""))


def null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.nulls(1, values.type)[0], values)


def content(values: pa.Array) -> memoryview:
    """Return the bytes of all the values, end to end."""
    *_, before, data = values.buffers()
    start, end = values.offset, values.offset + len(values)
    if values.type in (pa.string(), pa.binary()):
        edges = memoryview(before).cast("B")[: 4 * (end + 1)].cast("i")
        start, end = edges[start], edges[end]
    else:
        start, end = start * values.type.byte_width, end * values.type.byte_width
    return memoryview(data or b"").cast("B")[start:end]


def text_bytes(texts: pa.Array) -> bytes:
    return bytes(content(texts))


def extremes(values: pa.Array) -> tuple[Any, Any]:
    found = pc.min_max(values)
    return found[0].as_py(), found[1].as_py()


def byte_range(texts: pa.Array) -> bytes:
    """Return the least and the greatest byte in the values, which rules out most characters at almost no cost."""
    return bytes(extremes(octets(data))) if (data := content(texts)) else b""


def matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def all_match(texts: pa.Array, pattern: str) -> bool:
    """Say whether each value but NULL matches. Searching the joined values once is several times faster."""
    present = texts.drop_null().view(pa.binary())
    if not len(present):
        return True
    # No UTF-8 text holds this byte.
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets([len(present)]), present), constant(b"\xff"))
    return bool(matches(joined, rf"(?:{pattern})(?:\xff(?:{pattern}))*")[0].as_py())


def first_true(mask: pa.Array) -> int | None:
    found = pc.indices_nonzero(mask)
    return found[0].as_py() if len(found) else None


def map_distinct(values: pa.Array, change: Callable[[Any], str | None]) -> pa.Array:
    encoded = values.dictionary_encode()
    return strings([change(value) for value in encoded.dictionary.to_pylist()]).take(encoded.indices)


# As wide as lengths are, or each comparison would first widen those.
ZERO, ONE = number(0, 32), number(1, 32)
