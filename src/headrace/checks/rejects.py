"""Rejected rows in the lake. Each step, and each of its windows, has a current set and the sets before it."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from headrace.filesystems.documents import read_document, write_document
from headrace.filesystems.locate import Location, lake
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import StepError
from headrace.model.step import Step
from headrace.rows.persisted import read_persisted, schema_from_text, schema_text, write_persisted
from headrace.rows.rows import Rows

FORMAT = 1
RULE = "_rule"
_CURRENT = "current.json"
_EARLIER_SETS_KEPT_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class Rejects:
    """The rows that one step set aside at one time."""

    step: str
    """The check, or the source that could not read them."""
    window: str | None
    """Its start and end in UTC, with a slash between, if the step's rows are those of one window."""
    run_id: str
    """The first run that gave this set."""
    at: datetime
    counts: Mapping[str, int]
    """By rule. A row may break several."""
    count: int
    current: bool
    _file: str
    _schema: str

    def rows(self, context: Context) -> Rows:
        """`_rule`, then `_file` and `_line` where there are such, and the row's own columns."""
        with lake(context) / self._file as file:
            try:
                local = file.files.fetch(file.path, context.scratch())
            except FileNotFoundError:
                raise StepError(f"{file.url} is gone from the lake.", "Run again with --full.") from None
        if local.suffix != (suffix := "." + self._file.rpartition(".")[2]):
            local = local.rename(local.with_suffix(suffix))
        return read_persisted([local], schema_from_text(self._schema), self.count)


def read_rejects(
    pipeline: str, rejecting: Collection[str], context: Context, earlier: bool = False
) -> list[Rejects]:
    """What these steps have set aside now, oldest first. With `earlier`, also what later runs have replaced."""
    found: dict[str, Rejects] = {}
    with lake(context) / _folder(pipeline) as folder:
        paths = [info.path for info in folder.files.walk(folder.path)]
        for path in sorted(paths, key=lambda path: path.endswith(_CURRENT)):
            is_latest = path.endswith(_CURRENT)
            if not (is_latest or (earlier and path.endswith(".json"))):
                continue
            note = read_document(Location(folder.files, path), FORMAT, context)
            if note and ((current := is_latest and note["step"] in rejecting) or earlier):
                found[note["file"]] = Rejects(
                    **{name: note[name] for name in ("step", "window", "run_id", "counts", "count")},
                    at=datetime.fromisoformat(note["at"]),
                    current=current,
                    _file=note["file"],
                    _schema=note["schema"],
                )
    return sorted(found.values(), key=lambda rejects: (rejects.at, rejects.step))


def keep_rejects(
    step: Step, window: str | None, rows: Rows | None, counts: Mapping[str, int], context: Context
) -> None:
    """Makes these the current set. The same rows again change nothing, so no rerun doubles them."""
    place = f"{_folder(step.pipeline)}/{step.name}/{digest(window)[:16] if window else 'all'}"
    with lake(context) / place as folder:
        before = read_document(folder / _CURRENT, FORMAT, context)
        content = rows.digest() if rows else None
        if content == (before and before["content"]):
            return
        if before:
            write_document(folder / f"{before['content']}.json", FORMAT, before, context)
        if rows is None:
            folder.files.remove((folder / _CURRENT).path)
        else:
            local = write_persisted(rows, context.scratch())
            folder.files.put(local, (folder / f"{content}{local.suffix}").path)
            note: dict[str, Any] = {"step": step.name, "window": window, "run_id": context.values.id}
            note |= {"at": datetime.now(UTC).isoformat(), "counts": counts, "count": rows.count}
            note |= {"content": content, "file": f"{place}/{content}{local.suffix}"}
            write_document(folder / _CURRENT, FORMAT, note | {"schema": schema_text(rows.schema)}, context)
        _tidy(folder, content)


def _folder(pipeline: str) -> str:
    return f"_headrace/rejects/{pipeline}"


def _tidy(folder: Location, current: str | None) -> None:
    """A set's age counts from when it was replaced, which is when its own note was written."""
    expired = time.time() - _EARLIER_SETS_KEPT_SECONDS
    sets: dict[str, list[tuple[str, float]]] = {}
    for info in folder.files.walk(folder.path):
        name = info.path.rpartition("/")[2].partition(".")[0]
        sets.setdefault(name, []).append((info.path, info.modified or expired))
    for name, files in sets.items():
        if name not in (current, "current") and all(modified < expired for _, modified in files):
            for path, _ in sorted(files, key=lambda file: not file[0].endswith(".json")):
                folder.files.remove(path)
