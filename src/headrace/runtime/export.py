"""The `export` step: a step's rows as a file, or as a file for each partition."""

import json
from collections.abc import Callable, Collection, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from headrace.filesystems.documents import read_document, write_document
from headrace.filesystems.locate import Location, lake, locate
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import DataError, listed
from headrace.model.export_step import ExportStep
from headrace.model.names import resolve_names
from headrace.model.origin import Origin, is_believable
from headrace.model.results import Counts, Status
from headrace.model.row_security import check_policies
from headrace.rows.collect import collect
from headrace.rows.rows import Rows
from headrace.rows.types import quoted

FORMAT = 2
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Export:
    """A record in the lake says what was last written. Without it, the files are just written again."""

    def __init__(self, step: ExportStep, origin: Origin, windowed: bool, context: Context) -> None:
        self._step, self._origin, self._context = step, origin, context
        self._options: dict[str, Any] = context.render(dict(step.options))
        self._version = digest(origin.version, step.format, step.partition_by, self._options)
        self._window = context.values.end.timestamp() if windowed else 0
        self.location = locate(context.render(step.url), step.conn, context)
        self._folder = "".join(self.location.path.rpartition("/")[:2])
        # Each window has partitions of its own, while a single file belongs to the newest window.
        identity = digest(self.location.url, self._window if step.partition_by else None)
        has_lake = context.find_connection("lake") is not None
        self.record = (
            lake(context) / f"_headrace/exports/{step.pipeline}/{identity}.json" if has_lake else None
        )

    def __enter__(self) -> "Export":
        return self

    def __exit__(self, *_: object) -> None:
        for location in filter(None, (self.location, self.record)):
            location.files.close()

    def last(self) -> dict[str, Any]:
        """Its "files" have whole paths. They are stored without their folder, as a project may be copied or moved."""
        last = (self.record and read_document(self.record, FORMAT, self._context)) or {
            "format": FORMAT,
            "files": {},
        }
        if last["format"] > 1:
            return last | {"files": {self._folder + name: stamp for name, stamp in last["files"].items()}}
        here = {path: stamp for path, stamp in last["files"].items() if path.startswith(self._folder)}
        return last if here == last["files"] else last | {"files": here, "version": None}

    def _stamps(self, paths: Collection[str]) -> dict[str, str | None]:
        return dict(zip(paths, self.location.files.each(self._stamp, paths), strict=True))

    def _stamp(self, path: str) -> str | None:
        info = self.location.files.stat(path)
        return (info.stamp or f"{info.size}-{info.modified}") if info else None

    def is_intact(self, last: dict[str, Any]) -> bool:
        return not self._context.full and self._stamps(last["files"]) == last["files"]

    def is_current(self) -> bool:
        last = self.last()
        return last.get("version") == self._version and self.is_intact(last)

    def run(self, rows_of_step: Callable[[], Rows]) -> tuple[Counts, Status]:
        from headrace.formats.writing import write_file

        if self.is_current():
            return Counts(), "unchanged"
        rows, step, files = rows_of_step(), self._step, self.location.files
        # All are written here first, so that a value that a format refuses leaves every file as it was.
        ready: dict[str, Path] = {}
        folder = self._context.scratch()
        for path, part in self._partitions(rows) if step.partition_by else [(self.location.path, rows)]:
            ready[path] = folder / str(len(ready))
            write_file(part, ready[path], name=files.url(path), format=step.format, options=self._options)

        last = self.last()
        age = [self._window, self._origin.read_at]
        last_window, last_read = last.get("age", age)
        last_age = [last_window, last_read if is_believable(last_read) else 0]
        if age < last_age and self.is_intact(last):
            return Counts(), "stale"
        check_policies(step, self.location.url, last.get("policies"), self._origin.policies, self._context)
        held = last.get("holdings", {})
        if self._origin.lost_since(held) and any(map(files.stat, last["files"])):
            raise self._origin.retention_error(held, step.label, self.location.url)
        gone = [path for path in last["files"] if path not in ready and files.stat(path)]
        if gone and step.old_partitions is None:
            raise DataError(
                f'{step.label}: "{step.step}" no longer has rows for {listed(map(files.url, gone))}.',
                'Say old_partitions="remove" to delete such files, or "keep" to leave them.',
            )
        if self._window and step.partition_by:
            self._claim(list(ready))
        files.each(lambda path: files.put(ready[path], path), ready)
        for path in gone if step.old_partitions == "remove" else ():
            files.remove(path)
        if self.record:
            written = {path.removeprefix(self._folder): stamp for path, stamp in self._stamps(ready).items()}
            record = {
                "version": self._version,
                "age": age,
                "files": written,
                "holdings": self._origin.held_since({}),
                "policies": self._origin.policies,
            }
            write_document(self.record, FORMAT, record, self._context)
        return Counts(rows.count, rows.count), "done"

    def _claim(self, paths: list[str]) -> None:
        """A partition's file holds one window's rows, and another window must not write over them."""
        if self.record is None:
            return
        values, files = self._context.values, self.location.files
        start, end = values.start.timestamp(), values.end.timestamp()
        folder = Location(self.record.files, self.record.path.rpartition("/")[0])
        notes = {path: folder / f"{digest(files.url(path))}.window.json" for path in paths}
        for path, note in notes.items():
            owner = read_document(note, FORMAT, self._context)
            if owner and not start <= owner["start"] < owner["end"] <= end and files.stat(path):
                raise DataError(
                    f"{self._step.label}: {files.url(path)} holds rows of another window, which would be lost.",
                    "Put the window in the file's name, as in part-{{ ts_nodash }}.parquet.",
                )
        for note in notes.values():
            write_document(note, FORMAT, {"start": start, "end": end}, self._context)

    def _partitions(self, rows: Rows) -> Iterator[tuple[str, Rows]]:
        """`out/data.csv` by day becomes `out/day=2025-01-31/data.csv`. The files keep the column too."""
        from headrace.stores.duckdb.session import Session

        step, context = self._step, self._context
        names = resolve_names(step.partition_by, rows.names, step.label)
        file = self.location.path.removeprefix(self._folder)
        with Session(context.scratch(), context.timezone) as session:
            session.show("given", rows)
            values = ", ".join(f"{quoted(name)}::VARCHAR" for name in names)
            numbered = "(SELECT *, row_number() OVER () AS _headrace_row FROM given)"
            query = (
                f"SELECT * EXCLUDE (_headrace_row), to_json([{values}]) AS _headrace_part FROM {numbered} "
                "ORDER BY _headrace_part, _headrace_row"
            )
            for key, pieces in groupby(_runs(session.batches(query)), key=lambda run: run[0]):
                parts = [
                    f"{quote(name, safe='')}={_NULL_PARTITION if value is None else quote(value, safe='')}"
                    for name, value in zip(names, json.loads(key), strict=True)
                ]
                yield (
                    self._folder + "/".join([*parts, file]),
                    collect((run[1] for run in pieces), context.scratch(), step.label),
                )


def _runs(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch]]:
    """Cuts sorted batches where their last column changes, and takes that column off."""
    for batch in batches:
        start = 0
        for run in batch.columns[-1].storage.value_counts().to_pylist():
            yield run["values"], batch.remove_column(batch.num_columns - 1).slice(start, run["counts"])
            start += run["counts"]
