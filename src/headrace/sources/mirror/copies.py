"""Keeps local copies of a mirror that is in a bucket, so that a run downloads only the files that it has not seen."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from headrace.state.stored_rows import has_checksum


class LocalCopies:
    """Each copy is a hard link, which outlasts another run's garbage collection. A failure costs only a download."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def take(self, name: str, checksum: str, scratch: Path) -> Path | None:
        """Return a link to the copy in `scratch`, if there is an intact one. A damaged copy is removed."""
        with suppress(OSError):
            (scratch / name).hardlink_to(self._folder / name)
            if has_checksum(scratch / name, checksum):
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
