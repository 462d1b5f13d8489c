"""Manages a run's temporary folders, which go away even if it is killed."""

import fcntl
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

_PREFIX = "headrace-run-"


class Scratch:
    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._root: Path | None = None
        self._numbers = count()
        self._making = threading.Lock()

    def folder(self) -> Path:
        with self._making:
            self._root = self._root or self._open()
            folder = self._root / str(next(self._numbers))
        folder.mkdir()
        return folder

    def close(self) -> None:
        if self._root:
            shutil.rmtree(self._root, ignore_errors=True)
            os.close(self._lock_descriptor)
            self._root = None

    def _open(self) -> Path:
        self._parent.mkdir(parents=True, exist_ok=True)
        for left in self._parent.glob(f"{_PREFIX}*"):
            _remove_if_abandoned(left)
        root = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=self._parent))
        # The system drops the lock when the process ends, however it ends.
        self._lock_descriptor = os.open(root, os.O_RDONLY)
        fcntl.flock(self._lock_descriptor, fcntl.LOCK_EX)
        (root / "held").touch()
        return root


def _remove_if_abandoned(root: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(root, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if (root / "held").exists():  # Else its run is only just starting.
                shutil.rmtree(root)
        finally:
            os.close(descriptor)
