"""Refuses a glob over a table whose log, and not its folder, says which files count.

Such a folder also holds files that were replaced or never committed, and rows that were deleted.
"""

from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from headrace.filesystems.base import FileSystem
from headrace.model.errors import AccessError, DataError, StepError, TransientError


class _Kind(NamedTuple):
    name: str
    log: str
    """Holds the folder of its log, directly under the table's."""
    entry: str
    """Holds a pattern that some file in the log matches."""
    data: str
    """Holds the path from the table's folder to its data files."""
    reader: str


_KINDS = (
    _Kind("a Delta Lake table", "_delta_log", "[0-9]*", "", "deltalake"),
    _Kind("an Iceberg table", "metadata", "*.metadata.json*", "data/", "pyiceberg"),
    _Kind("a Hudi table", ".hoodie", "hoodie.properties", "", "Spark"),
    _Kind("the output of a Spark stream", "_spark_metadata", "[0-9]*", "", "Spark"),
)
LOG_FOLDERS = frozenset(kind.log for kind in _KINDS)


def is_log_entry(path: str) -> bool:
    """Return whether a file at this path shows that the folder above its own is such a table."""
    folder, _, name = path.rpartition("/")
    log = folder.rpartition("/")[2]
    return log in LOG_FOLDERS and any(kind.log == log and fnmatchcase(name, kind.entry) for kind in _KINDS)


def refuse_tables(system: FileSystem, base: str, paths: Collection[str], entries: Iterable[str]) -> None:
    """Stop if one of the files belongs to a table format.

    `entries` are the log entries found under `base`, where the glob starts. The logs of that folder and of
    those above it are looked up here.
    """
    folders = {folder for path in {path.rpartition("/")[0] for path in paths} for folder in _ancestors(path)}
    base = f"{base.rstrip('/')}/"
    possible = {
        folder.removesuffix(kind.data) + kind.log: (folder.removesuffix(kind.data), kind)
        for folder in sorted(folders)
        for kind in _KINDS
        # A glob that starts inside a log asks for the log's own files.
        if folder.endswith(f"/{kind.data}") and f"/{kind.log}/" not in base[len(folder) - 1 :]
    }
    above = [log for log, (root, _) in possible.items() if base.startswith(root)]
    found = {entry.rpartition("/")[0] for entry in entries}
    found.update(*system.each(lambda log: [log] if _has_entries(system, log) else [], above))
    if logs := sorted(found & possible.keys()):
        root, kind = possible[logs[0]]
        raise DataError(
            f"{system.url(root) or './'} is {kind.name}: only its log, {kind.log}/, tells which files count. "
            "A glob would also take replaced, deleted and uncommitted rows.",
            f"Read it with {kind.reader} in a @p.python step, or narrow the pattern to leave it out.",
        )


def _ancestors(folder: str) -> Iterator[str]:
    """Yield the folder and all above it, each with a final slash."""
    parts = folder.split("/")
    return ("/".join([*parts[:count], ""]) for count in range(1, len(parts) + 1))


def _has_entries(system: FileSystem, log: str) -> bool:
    try:
        return any(is_log_entry(info.path) for info in system.walk(log, 1))
    except TransientError:
        raise
    except (AccessError, StepError):  # A login may be confined to the folder that it reads.
        return False
