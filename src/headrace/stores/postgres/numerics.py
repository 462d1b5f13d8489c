"""Encodes decimals as binary `numeric`: a header, then digits in groups of four, aligned at the point."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headrace.rows.arrays import content, validity
from headrace.stores.postgres.types import PgType

Words = NDArray[np.uint64]

_NEGATIVE = 0x4000


def encode_numeric(values: pa.Array, type_: PgType) -> pa.Array:
    """Encode decimals with as many groups as the longest needs. The server drops groups of zeros at either end."""
    scale = values.type.scale
    negative, limbs = _magnitudes(values)
    after, odd = -(-scale // 4), scale % 4
    groups = [_divide(limbs, 10**odd) * 10 ** (4 - odd)] if odd else []
    while len(groups) <= after or len(limbs) > 1 or limbs[0].any():
        groups.append(_divide(limbs, 10_000))

    packed = np.empty((len(values), 4 + len(groups)), ">u2")
    packed[:, 0], packed[:, 1] = len(groups), len(groups) - after - 1
    packed[:, 2] = negative * _NEGATIVE
    # A column without a scale keeps the places that it is given, and ours are mostly padding.
    packed[:, 3] = scale if type_.digits else _places(groups[:after], len(values))
    for position, group in enumerate(reversed(groups), start=4):
        packed[:, position] = group
    return pa.Array.from_buffers(
        pa.binary(2 * packed.shape[1]), len(values), [validity(values), pa.py_buffer(packed)]
    )


def _magnitudes(values: pa.Array) -> tuple[NDArray[np.bool_], list[Words]]:
    """Return which values are negative, and each one's magnitude in 32-bit limbs with the highest first."""
    halves = np.frombuffer(content(values), np.uint32).reshape(len(values), -1)
    negative = halves[:, -1] >= 2**31
    limbs = list(np.ascontiguousarray(halves.T, np.uint64))
    if negative.any():
        carry = negative.astype(np.uint64)
        flip = carry * (2**32 - 1)
        for index, limb in enumerate(limbs):
            total = (limb ^ flip) + carry
            limbs[index], carry = total & (2**32 - 1), total >> 32
    return negative, limbs[::-1]


def _divide(limbs: list[Words], divisor: int) -> Words:
    """Divide the limbs in place by long division, and return the remainders."""
    while len(limbs) > 1 and limbs[0].max() < 2**32:  # The highest limb may use all 64 bits.
        limbs[:2] = [limbs[0] << np.uint64(32) | limbs[1]]
    rest = limbs[0]
    for index, limb in enumerate(limbs):
        part = rest << 32 | limb if index else limb
        limbs[index] = part // divisor
        rest = part - limbs[index] * divisor
    return rest


def _places(fraction: list[Words], count: int) -> NDArray[np.int64]:
    """Return how many digits there are after the point, up to the last that is not zero."""
    in_group = np.full(10_000, 4)
    for zeros in (1, 2, 3):
        in_group[:: 10**zeros] = 4 - zeros
    places = np.zeros(count, np.int64)
    for position, group in enumerate(reversed(fraction)):
        if group.any():
            places = np.where(group, 4 * position + in_group[group], places)
    return places
