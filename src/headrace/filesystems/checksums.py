"""Computes checksums of local files."""

from pathlib import Path

import xxhash

_CHUNK_BYTES = 4 << 20


def content_digest(path: Path, size: int | None = None) -> tuple[str, int]:
    """Return the digest and length of a file, or of its first `size` bytes."""
    state, done = xxhash.xxh3_128(), 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_BYTES if size is None else min(_CHUNK_BYTES, size - done)):
            state.update(chunk)
            done += len(chunk)
    return state.hexdigest(), done
