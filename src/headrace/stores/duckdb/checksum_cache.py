"""Caches a large table's checksum for as long as nothing is written to its file."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from headrace.model.context import Context
from headrace.model.digest import digest

_WORTH_KEEPING_SECONDS = 0.02
# Some disks count time in steps this long, and a second write within one step would not show.
_SETTLED_SECONDS = 2


def cached_checksum(file: Path, key: object, context: Context, compute: Callable[[], str]) -> str:
    """Return the cached checksum, or compute it. The caller has the file open read-only, so nobody can write."""
    found = file.stat()
    if time.time() - found.st_ctime < _SETTLED_SECONDS or Path(f"{file.resolve()}.wal").exists():
        return compute()
    # Unlike the modification time, no program can set the change time back.
    state = digest(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    cache = context.project / ".headrace/cache"
    entry = cache / f"checksum-{digest(file, key)}.json"
    with suppress(OSError, ValueError, KeyError):
        return str(json.loads(entry.read_bytes())[state])
    started, checksum = time.monotonic(), compute()
    if time.monotonic() - started >= _WORTH_KEEPING_SECONDS and not context.dry:
        with suppress(OSError):
            cache.mkdir(exist_ok=True)  # Fails where the project keeps no state, as on a worker.
            entry.write_text(json.dumps({state: checksum}))
    return checksum
