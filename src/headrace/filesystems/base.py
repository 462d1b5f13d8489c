"""Defines the interface of a file system."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

TEMPORARY_SUFFIX = ".headrace-part"


@dataclass(frozen=True)
class FileInfo:
    path: str
    size: int
    version: str | None
    """Changes whenever the content does. It is None where that cannot be told without reading the file."""
    modified: float | None = None


@dataclass(frozen=True)
class Selection:
    """Filters the paths of a search, so that others cost no request."""

    takes_file: Callable[[str], bool] = lambda _: True
    enters_folder: Callable[[str], bool] = lambda _: True


class FileSystem(ABC):
    """Lists, reads and writes files.

    Paths use slashes. Methods raise Headrace's errors, or FileNotFoundError for a missing file.
    """

    has_folders = True
    """Says whether files can be listed, and so whether a path may be a glob."""
    is_local = False
    concurrent = 1
    """Says how many threads may use it at once."""
    settle_seconds = 0.0
    """Says how long a new file must stay the same to count as complete, where uploads are visible before they end."""

    @abstractmethod
    def url(self, path: str) -> str:
        """Return a file's name for messages and the ledger: the same on every machine, and without secrets."""

    @abstractmethod
    def stat(self, path: str) -> FileInfo | None: ...

    @abstractmethod
    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        """Yield the files under a folder, at most `depth` levels down. A missing folder has none."""

    @abstractmethod
    def fetch(self, path: str, scratch: Path) -> Path:
        """Return a local file with the whole content, downloaded into the folder `scratch` if need be."""

    @abstractmethod
    def put(self, local: Path, path: str) -> None:
        """Copy a file in, making folders as needed. Readers see all of it or none of it."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file, if it is there."""

    def find(self, folder: str, depth: int | None, wanted: Selection) -> Iterator[FileInfo]:
        """Yield the wanted files of `walk`."""
        return (info for info in self.walk(folder, depth) if wanted.takes_file(info.path))

    def each(self, work: Callable[[Item], Result], items: Collection[Item]) -> list[Result]:
        """Map `work` over the items, concurrently where the file system allows, since a bucket takes a round trip for
        each.
        """
        if len(items) < 2 or self.concurrent < 2:
            return list(map(work, items))

        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(self.concurrent) as pool:
            return list(pool.map(work, items))

    def prune(self, folder: str) -> None:  # noqa: B027 - object stores have no folders to leave behind
        """Remove the empty folders directly inside this one."""

    def close(self) -> None:  # noqa: B027 - most have nothing to close
        """End any connection."""
