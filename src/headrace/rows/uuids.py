"""Converts UUIDs to text and back, a column at a time."""

from binascii import hexlify, unhexlify
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from headrace.rows.arrays import constant, content, validity
from headrace.rows.types import UUID


def as_text(uuids: pa.Array) -> pa.Array:
    digits = _fixed(hexlify(content(uuids.storage)), 32, uuids).cast(pa.binary())
    groups = [pc.binary_slice(digits, *span) for span in pairwise((0, 8, 12, 16, 20, 32))]
    return pc.binary_join_element_wise(*groups, constant(b"-")).view(pa.string())


def from_text(texts: pa.Array) -> pa.Array:
    """Parse UUIDs, with or without hyphens and braces. Raises ValueError for anything else."""
    digits = pc.coalesce(pc.ascii_trim(pc.replace_substring(texts, "-", ""), "{}"), constant("0" * 32))
    return _fixed(unhexlify(content(digits.cast(pa.binary(32)))), 16, texts).cast(UUID)


def _fixed(data: bytes, width: int, nulls_of: pa.Array) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(width), len(nulls_of), [validity(nulls_of), pa.py_buffer(data)])
