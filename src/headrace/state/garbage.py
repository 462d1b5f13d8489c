"""Collects garbage: a mark function names the files of a folder that are live, and the sweep removes the rest.

A run collects in the folders that it has written to, and `headrace state --gc` in all of them. No function here marks
kept files, so they are never swept. A file that no record names yet may belong to a run that is about to commit it,
and stays live for a while.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from headrace.filesystems.base import FileInfo
from headrace.filesystems.documents import read_replaceable
from headrace.filesystems.locate import Location
from headrace.model.context import Context
from headrace.state.layout import CURRENT_REJECTS, FILE_CACHE_FORMAT, FILE_CACHE_INDEX, REJECTS_FORMAT

Files = Mapping[str, FileInfo]
"""The files directly in one folder, by name."""
Mark = Callable[[Location, Files, Context], Iterable[str]]
"""Returns the names of a folder's live files."""

KEPT_RUNS = 1000
_HOUR, _DAY = 3600, 86_400


def collect(root: Location, mark: Mark, context: Context, superseded: Collection[str] = ()) -> list[FileInfo]:
    """Remove the files under `root` that are not live, and return them.

    `superseded` are the names of files that the caller has just replaced, which go at once.
    """
    folders: dict[str, dict[str, FileInfo]] = defaultdict(dict)
    for info in root.files.walk(root.path):
        folder, _, name = info.path.rpartition("/")
        folders[folder][name] = info
    garbage = []
    for folder, files in folders.items():
        live = set(mark(Location(root.files, folder), files, context)).difference(superseded)
        garbage += [info for name, info in files.items() if name not in live]
    if garbage:
        remove(root, [info.path for info in garbage])
        root.files.prune(root.path)
    return garbage


def remove(root: Location, paths: Collection[str]) -> None:
    """Remove files. Documents go first and in order, so that a kill leaves none that names a missing file."""
    for path in sorted(path for path in paths if path.endswith(".json")):
        root.files.remove(path)
    root.files.each(root.files.remove, [path for path in paths if not path.endswith(".json")])


def live_cache_files(folder: Location, files: Files, context: Context) -> Iterable[str]:
    """Mark a file cache's documents and the parts in its index, unless it has not changed for 30 days."""
    from headrace.state.migrations import file_cache_index

    if not _younger(files, 30 * _DAY):
        return ()
    live = _younger(files, _HOUR) | {name for name in files if name.endswith(".json")}
    if files.keys() - live:
        index = read_replaceable(folder / FILE_CACHE_INDEX, FILE_CACHE_FORMAT, context)
        parts = file_cache_index(index)["parts"] if index else ()
        live.update(name for part in parts for name in part["stored"].files)
    return live


def live_rejects(folder: Location, files: Files, context: Context) -> Iterable[str]:
    """Mark the current set of rejected rows, and those replaced in the last 30 days.

    The names of a set's files start with its digest, and its document is written when it is replaced.
    """
    live = {_stem(name) for name in _younger(files, 30 * _DAY)} | {_stem(CURRENT_REJECTS)}
    if CURRENT_REJECTS in files and not live.issuperset(map(_stem, files)):
        if not (current := read_replaceable(folder / CURRENT_REJECTS, REJECTS_FORMAT, context)):
            return files
        live.add(current["content"])
    return [name for name in files if _stem(name) in live]


def live_task_outputs(folder: Location, files: Files, context: Context) -> Iterable[str]:
    """Mark a run's task outputs, unless it has written none for 7 days."""
    return files if _younger(files, 7 * _DAY) else ()


def live_history(folder: Location, files: Files, context: Context) -> Iterable[str]:
    """Mark the documents of the newest runs, whose names start with their time."""
    runs = sorted({_stem(name) for name in files if name.endswith(".json")})
    expired = set(runs[:-KEPT_RUNS])
    return [name for name in files if _stem(name) not in expired]


def only_named(names: Collection[str]) -> Mark:
    """Return a mark function for files that are live while a receipt names them."""
    return lambda folder, files, context: _younger(files, _DAY).union(names)


def _younger(files: Files, seconds: float) -> set[str]:
    since = time.time() - seconds
    return {name for name, info in files.items() if info.modified is None or info.modified >= since}


def _stem(name: str) -> str:
    return name.partition(".")[0]
