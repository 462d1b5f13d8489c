"""What Headrace needs of a place that holds files."""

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
    """Changes whenever the content does. None where that cannot be told without reading it."""
    modified: float | None = None


@dataclass(frozen=True)
class Selection:
    """The paths that a search wants, so that others cost no request."""

    takes_file: Callable[[str], bool] = lambda _: True
    enters_folder: Callable[[str], bool] = lambda _: True


class FileSystem(ABC):
    """Paths use slashes. Methods raise Headrace's errors, or FileNotFoundError for a missing file."""

    has_folders = True
    """Whether files can be listed, and so whether a path may be a glob."""
    is_local = False
    concurrent = 1
    """How many threads may use it at once."""
    settle_seconds = 0.0
    """Where uploads show before they are whole: how long a new file must stay the same to count as whole."""

    @abstractmethod
    def url(self, path: str) -> str:
        """How messages and the ledger name a file: the same on every machine, and without secrets."""

    @abstractmethod
    def stat(self, path: str) -> FileInfo | None: ...

    @abstractmethod
    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        """The files under a folder, at most `depth` levels down. A missing folder has none."""

    @abstractmethod
    def fetch(self, path: str, scratch: Path) -> Path:
        """A local file with the whole content, downloaded into the folder `scratch` if need be."""

    @abstractmethod
    def put(self, local: Path, path: str) -> None:
        """Copies a file in, making folders as needed. Readers see all of it or none of it."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Removes a file, if it is there."""

    def find(self, folder: str, depth: int | None, wanted: Selection) -> Iterator[FileInfo]:
        """Yield the wanted files of `walk`."""
        return (info for info in self.walk(folder, depth) if wanted.takes_file(info.path))

    def each(self, work: Callable[[Item], Result], items: Collection[Item]) -> list[Result]:
        """`map`, several at once where the place allows, since a bucket takes a round trip for each."""
        if len(items) < 2 or self.concurrent < 2:
            return list(map(work, items))

        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(self.concurrent) as pool:
            return list(pool.map(work, items))

    def prune(self, folder: str) -> None:  # noqa: B027 - object stores have no folders to leave behind
        """Removes the empty folders directly inside this one."""

    def close(self) -> None:  # noqa: B027 - most have nothing to close
        """Ends any connection."""
