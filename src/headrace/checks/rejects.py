"""Stores rejected rows in the lake. Each step, and each of its windows, has a current set and earlier ones."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from headrace.filesystems.documents import DamagedFileError, read_replaceable, write_document
from headrace.filesystems.locate import Location, lake
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.log import log
from headrace.model.step import Step
from headrace.rows.rows import Rows
from headrace.state import garbage, migrations
from headrace.state.layout import CURRENT_REJECTS, REJECTS_FORMAT, folder_of
from headrace.state.stored_rows import StoredRows, checksum_if_readable, fetch_verified, open_rows, store_rows

RULE = "_rule"
_REBUILD = "A run with --full stores the current rejects again."


@dataclass(frozen=True)
class Rejects:
    """Describes the rows that one step rejected at one time."""

    step: str
    """The check, or the source that could not read them."""
    window: str | None
    """Its start and end in UTC, with a slash between, if the step's rows are those of one window."""
    run_id: str
    """The first run that gave this set."""
    at: datetime
    counts: Mapping[str, int]
    """By rule. A row may break several."""
    current: bool
    _folder: str
    _stored: StoredRows

    @property
    def count(self) -> int:
        return self._stored.length

    def rows(self, context: Context) -> Rows:
        """Return `_rule`, any `_file` and `_line`, and the rows' own columns. Raises DamagedFileError."""
        with lake(context) / self._folder as folder:
            return _open(self._stored, folder, context)


def read_rejects(
    pipeline: str, rejecting: Collection[str], context: Context, earlier: bool = False
) -> list[Rejects]:
    """Return these steps' current sets, oldest first. With `earlier`, add those that later runs have replaced."""
    found: dict[tuple[str, str], Rejects] = {}
    root = folder_of("rejects", pipeline)
    with lake(context) / root as folder:
        paths = [info.path.removeprefix(f"{folder.path}/") for info in folder.files.walk(folder.path)]
        for path in sorted(paths, key=lambda path: path.endswith(CURRENT_REJECTS)):
            # The folder names the step: after a rename, the document still has the old name.
            step, parent = path.partition("/")[0], path.rpartition("/")[0]
            current = path.endswith(CURRENT_REJECTS) and step in rejecting
            if (current or (earlier and path.endswith(".json"))) and (one := _read(folder / path, context)):
                at = datetime.fromisoformat(one["at"])
                found[parent, one["content"]] = Rejects(
                    step,
                    one["window"],
                    one["run_id"],
                    at,
                    one["counts"],
                    current,
                    f"{root}/{parent}",
                    one["stored"],
                )
    return sorted(found.values(), key=lambda rejects: (rejects.at, rejects.step))


def readable_rows(rejects: Rejects, context: Context) -> Rows | None:
    """Return a set's rows, or name its damaged file in the log."""
    try:
        return rejects.rows(context)
    except DamagedFileError as error:
        log.warning("%s Its rows are left out. %s", error.problem, error.fix)
        return None


def store_rejects(
    step: Step, window: str | None, rows: Rows | None, counts: Mapping[str, int], context: Context
) -> None:
    """Make `rows` the step's current set. The same rows again change nothing, so no rerun doubles them."""
    path = f"{folder_of('rejects', step.pipeline)}/{step.name}/{digest(window)[:16] if window else 'all'}"
    with lake(context) / path as folder:
        before, content = _read(folder / CURRENT_REJECTS, context), rows.digest() if rows else None
        if before and before["content"] != content:
            write_document(folder / f"{before['content']}.json", before["format"], before, context)
        elif before and _is_intact(before["stored"], folder, context):
            return
        superseded = []
        if rows is None:
            folder.files.remove((folder / CURRENT_REJECTS).path)
        else:
            # The same rows may have been stored before, and are kept only once.
            for twin in filter(None, (before, _read(folder / f"{content}.json", context))):
                superseded += [f"{content}.json", *twin["stored"].files] * (twin["content"] == content)
            document: dict[str, Any] = {"window": window, "run_id": context.values.id, "counts": counts}
            document |= {"at": datetime.now(UTC).isoformat(), "content": content}
            document["stored"] = store_rows(rows, folder, context, prefix=f"{content}.")
            write_document(folder / CURRENT_REJECTS, REJECTS_FORMAT, document, context)
        garbage.collect(folder, garbage.live_rejects, context, superseded)


def _read(location: Location, context: Context) -> dict[str, Any] | None:
    document = read_replaceable(location, REJECTS_FORMAT, context)
    return document and migrations.rejects_document(document)


def _open(stored: StoredRows, folder: Location, context: Context) -> Rows:
    try:
        for name in (name for name, checksum in stored.files.items() if not checksum):  # 0.1 stored it.
            checksum_if_readable(
                fetch_verified(folder / name, "", context), folder / name, stored.schema, stored.length
            )
        return open_rows(stored, folder, context)
    except DamagedFileError as error:
        raise DamagedFileError(error.problem, _REBUILD) from None


def _is_intact(stored: StoredRows, folder: Location, context: Context) -> bool:
    try:
        _open(stored, folder, context)
    except DamagedFileError:
        return False
    return True
