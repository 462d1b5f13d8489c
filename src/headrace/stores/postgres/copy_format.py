"""Joins encoded columns into the rows of a binary COPY: a count of values, then each value after its length."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types as is_

from headrace.rows.arrays import content, number

HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
TRAILER = b"\xff\xff"


def lengths(values: pa.Array) -> pa.Array:
    return pc.coalesce(pc.binary_length(values), number(-1, 32))


def copy_rows(columns: Sequence[pa.Array]) -> memoryview:
    """Return the columns as COPY rows. Fixed-width values go into a frame at once, and the others are interleaved."""
    fields: list[tuple[str, object]] = [(">i2", len(columns))]
    loose, places, width = [], [], 2
    for values in columns:
        width += 4
        if is_.is_fixed_size_binary(values.type) and not values.null_count:
            size = values.type.byte_width
            fields += [(">i4", size), (f"V{size}", np.frombuffer(content(values), f"V{size}"))]
            width += size
        else:
            fields.append((">i4", np.frombuffer(content(lengths(values)), np.int32)))
            loose.append(values.cast(pa.binary()))
            places.append(width)
    frame = np.empty(len(columns[0]), [(f"f{index}", type_) for index, (type_, _) in enumerate(fields)])
    for index, (_, field) in enumerate(fields):
        frame[f"f{index}"] = field
    return _interleaved(frame, loose, np.array(places)) if loose else frame.view(np.uint8).data


def _interleaved(frame: NDArray[np.void], loose: list[pa.Array], places: NDArray[np.int64]) -> memoryview:
    """Interleave values with the frame in one `take`, where a NULL costs nothing. Arrow's join is slower."""
    count = len(frame)
    present = np.stack(
        [np.frombuffer(content(values.is_valid().cast(pa.uint8())), bool) for values in loose], 1
    )
    row, column = np.divmod(np.flatnonzero(present), len(loose))
    cuts = np.concatenate([[0], row * frame.itemsize + places[column], [frame.nbytes]], dtype=np.int32)
    between = pa.Array.from_buffers(
        pa.binary(), len(row) + 1, [None, pa.py_buffer(cuts), pa.py_buffer(frame.view(np.uint8))]
    )
    order = np.empty(2 * len(row) + 1, np.int64)
    order[0::2] = np.arange(len(between))
    order[1::2] = len(between) + column * count + row
    indices = pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)])
    return content(pa.concat_arrays([between, *loose]).take(indices))
