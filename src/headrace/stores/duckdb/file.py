"""Opens a DuckDB file, waiting for whoever has it: one writing process locks out all others."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import duckdb

from headrace.model.errors import StepError
from headrace.model.log import log
from headrace.stores.duckdb.instances import connected
from headrace.stores.duckdb.session import Session

_LOCK_TIMEOUT_SECONDS = 3600


@contextmanager
def open_file(path: Path, scratch: Path, timezone: str, write: bool) -> Iterator[Session]:
    try:
        if write and not path.exists():
            _create(path)
        session = _wait_for(path, scratch, timezone, write)
    except (duckdb.Error, OSError) as error:
        fix = (
            "Check that it is a DuckDB file that this user can use, and that this program has not opened it."
        )
        raise StepError(f"{path} cannot be opened: {error}", fix) from None
    with session:
        yield session


def _create(path: Path) -> None:
    """Create the file under a temporary name: a kill while DuckDB writes the header would leave it unreadable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid4().hex}.duckdb")
    with connected(str(temporary), read_only=False):
        pass
    try:
        path.hardlink_to(temporary)
    except OSError:  # Another run was first, or the disk has no links and DuckDB will make the file itself.
        pass
    finally:
        temporary.unlink()


def _wait_for(path: Path, scratch: Path, timezone: str, write: bool) -> Session:
    started, told = time.monotonic(), False
    while True:
        try:
            return Session(scratch, timezone, path=str(path), read_only=not write)
        except duckdb.Error as error:
            waited = time.monotonic() - started
            if "Could not set lock" not in str(error) or waited > _LOCK_TIMEOUT_SECONDS:
                raise
            if waited > 3 and not told:
                log.warning("Waiting for %s: another program has it open.", path.name)
                told = True
            time.sleep(random.uniform(0.01, 0.1))
