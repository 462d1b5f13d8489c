"""Copies on this machine of a mirror that is in a bucket, so that a run downloads only what it has not seen.

A mirror's files never change and no name is used twice, so a copy of the right size is the file.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path


class Copies:
    """Each is a hard link, which outlasts another run's tidying. Whatever fails costs only a download."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def take(self, name: str, size: int, scratch: Path) -> Path | None:
        with suppress(OSError):
            if (self._folder / name).stat().st_size == size:
                (scratch / name).hardlink_to(self._folder / name)
                return scratch / name
            (self._folder / name).unlink()
        return None

    def add(self, name: str, local: Path) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / name).hardlink_to(local)

    def keep_only(self, names: Collection[str]) -> None:
        with suppress(OSError):
            for copy in self._folder.iterdir():
                if copy.name not in names:
                    copy.unlink(missing_ok=True)
