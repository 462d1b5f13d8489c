"""Holds batches for a run: in memory while they are few, then on disk."""

import mmap
import threading
from collections.abc import Iterator
from pathlib import Path
from weakref import WeakSet, finalize

import pyarrow as pa

_MEMORY_BYTES = 16 << 20
_MEMORY_BYTES_OF_ALL = 64 << 20
_alive: "WeakSet[Spool]" = WeakSet()
_registering = threading.Lock()


class Spool:
    """Buffers batches, which may differ in schema. Dictionary arrays are not supported."""

    def __init__(self, folder: Path) -> None:
        self.count = 0
        self._path = folder / "spool.arrow"
        self._in_memory: list[pa.RecordBatch] = []
        self._written: list[tuple[pa.Schema, int, int]] = []
        self._bytes = 0
        with _registering:
            self._room = min(_MEMORY_BYTES, _MEMORY_BYTES_OF_ALL - sum(other._bytes for other in _alive))
            _alive.add(self)

    def add(self, batch: pa.RecordBatch) -> pa.Buffer:
        """Store a batch and return its bytes, for a caller to hash while they are in the processor's cache."""
        self.count += batch.num_rows
        message = batch.serialize()
        # A slice keeps all of its parent, and columns of NULL are larger than their buffers say.
        size = max(batch.get_total_buffer_size(), message.size)
        if not self._written and self._bytes + size <= self._room:
            self._bytes += size
            self._in_memory.append(batch)
            return message
        if not self._written:
            finalize(self, self._path.unlink, missing_ok=True)
        with self._path.open("ab") as file:
            offset = file.tell()
            file.write(message)
            file.write(bytes(-message.size % mmap.ALLOCATIONGRANULARITY))
        self._written.append((batch.schema, offset, message.size))
        return message

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self._in_memory
        for schema, offset, size in self._written:
            # A map for each batch: unread columns cost nothing, and memory is freed with the batch.
            with self._path.open("rb") as file:
                mapped = mmap.mmap(file.fileno(), size, offset=offset, access=mmap.ACCESS_READ)
            yield pa.ipc.read_record_batch(pa.py_buffer(mapped), schema)
