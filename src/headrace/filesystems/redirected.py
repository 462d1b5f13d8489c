"""Shows files at other paths than their own, without moving them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from headrace.filesystems.base import FileInfo, FileSystem


class RedirectedFiles(FileSystem):
    """Reads each key of `redirects` from the path that is its value, and passes all else on to `files`."""

    def __init__(self, files: FileSystem, redirects: Mapping[str, FileInfo]) -> None:
        self._files, self._redirects = files, redirects
        self.is_local, self.concurrent = files.is_local, files.concurrent

    def url(self, path: str) -> str:
        return self._files.url(path)

    def stat(self, path: str) -> FileInfo | None:
        return (
            replace(self._redirects[path], path=path) if path in self._redirects else self._files.stat(path)
        )

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        yield from (info for info in self._files.walk(folder, depth) if info.path not in self._redirects)
        prefix = f"{folder.rstrip('/')}/"
        for path, info in self._redirects.items():
            if path.startswith(prefix) and (depth is None or path.removeprefix(prefix).count("/") < depth):
                yield replace(info, path=path)

    def fetch(self, path: str, scratch: Path) -> Path:
        return self._files.fetch(self._redirects[path].path if path in self._redirects else path, scratch)

    def put(self, local: Path, path: str) -> None:
        self._files.put(local, path)

    def remove(self, path: str) -> None:
        self._files.remove(path)

    def close(self) -> None:
        self._files.close()
