"""A mirror's folder in the lake. Its files never change, and a version exists once its manifest does.

Every name starts with the number of the version that brought it, so tidying needs no lock.
"""

import time
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from headrace.filesystems.base import TEMPORARY_SUFFIX, FileInfo
from headrace.filesystems.documents import DamagedFileError, read_document, write_document
from headrace.filesystems.locate import lake
from headrace.model.context import STATE_FOLDER, Context
from headrace.model.errors import TransientError
from headrace.model.step import Step
from headrace.rows.persisted import read_persisted, schema_from_text, write_persisted
from headrace.rows.rows import Rows
from headrace.sources.mirror.copies import Copies
from headrace.sources.mirror.manifest import FORMAT, Manifest, Part, new_name
from headrace.state.task_outputs import TaskOutputs

_GRACE_SECONDS = 3600
_ABANDONED_SECONDS = 86_400


class FileGoneError(TransientError):
    """Newer versions have tidied a file away, or someone removed it."""


class MirrorFolder:
    def __init__(self, step: Step, context: Context) -> None:
        self._step, self._context = step, context
        self._lake = lake(context)
        self._files = self._lake.files
        self.location = self._lake / "_headrace/mirrors" / context.pipeline_name / step.name
        self._local: dict[str, Path] = {}
        self.listed: dict[str, FileInfo] = {}
        self._base: str | None = None
        # Nothing may stay on the workers of an Airflow that we did not start.
        copied = context.embedded and not context.dry and not self._files.is_local
        cache = context.project / STATE_FOLDER / "cache/mirrors" / context.pipeline_name / step.name
        self._copies = Copies(cache) if copied else None

    def close(self) -> None:
        self._files.close()

    # Reading

    def _manifests(self) -> list[str]:
        """Lists the folder again. The newest comes last."""
        found = self._files.walk(self.location.path, 1)
        self.listed = {info.path.rpartition("/")[2]: info for info in found}
        return sorted(name for name in self.listed if name.endswith(".json") and name[:10].isdigit())

    def _read(self, name: str) -> Manifest:
        try:
            document = read_document(self.location / name, FORMAT, self._context)
            if document is None:
                raise self._gone(name)
            return Manifest.from_json(document)
        except (DamagedFileError, ValueError, KeyError, TypeError):
            raise self._step.refuse(
                f"{(self.location / name).url} is damaged.",
                f"Restore it, or remove {self.location.url} and the source will be read again.",
            ) from None

    def latest(self) -> Manifest | None:
        self._base = next(reversed(self._manifests()), None)
        return self._read(self._base) if self._base else None

    def version(self, version: str) -> Manifest | None:
        name = next((name for name in reversed(self._manifests()) if _version(name) == version), None)
        return self._read(name) if name else None

    def lacks(self, part: Part) -> bool:
        return part.file is not None and part.file not in self.listed and part.file not in self._local

    def rows(self, parts: Iterable[Part], schema: str) -> Rows:
        filled = [part for part in parts if part.file]
        names = [str(part.file) for part in filled]
        scratch = self._context.scratch()
        self._files.each(
            lambda name: self._fetch(name, scratch), [name for name in names if name not in self._local]
        )
        paths = [self._local[name] for name in names]
        return read_persisted(paths, schema_from_text(schema), sum(part.rows for part in filled))

    def shown(self, manifest: Manifest, hidden: bool = False) -> Rows:
        """The rows that a version stands for."""
        from headrace.engines.matching import joined

        rows = self.rows(manifest.parts, manifest.schema)
        if manifest.shows_deleted and manifest.deleted:
            deleted = self.rows(manifest.deleted, manifest.deleted_schema)
            # Their schema has the wider types. A source with no rows left may tell no columns.
            schema = deleted.select(rows.names or deleted.names).schema
            rows = joined(schema, [rows, deleted], self._step.label)
        return rows.select([name for name in rows.names if hidden or name not in manifest.hidden])

    def _fetch(self, name: str, scratch: Path) -> None:
        listed = self.listed.get(name)
        if self._copies and listed and (copy := self._copies.take(name, listed.size, scratch)):
            self._local[name] = copy
            return
        try:
            local = self._files.fetch((self.location / name).path, scratch)
            if not self._files.is_local:
                local = local.rename(scratch / name)
        except FileNotFoundError:
            raise self._gone(name) from None
        if self._files.is_local:
            with suppress(OSError):  # A link outlasts another run's tidying, but cannot cross disks.
                (scratch / name).hardlink_to(local)
                local = scratch / name
        self._hold(name, local)

    def _hold(self, name: str, local: Path) -> None:
        self._local[name] = local
        if self._copies:
            self._copies.add(name, local)

    def _gone(self, name: str) -> FileGoneError:
        return FileGoneError(f"{(self.location / name).url} is gone from the lake.", "Run again.")

    # Writing

    def stage(self, rows: Rows) -> Part:
        """Writes rows to this machine. They reach the lake with `commit`."""
        if not rows.count:
            return Part()
        local = write_persisted(rows, self._context.scratch())
        self._local[name := f"new-{new_name()}{local.suffix}"] = local
        return Part(name, rows.count)

    def commit(self, manifest: Manifest) -> Manifest:
        """Makes it the latest version. Its staged files get their names in the lake."""
        newest = next(reversed(self._manifests()), None)
        staged = {name for name in manifest.files() if name.startswith("new-")}
        if newest != self._base and (staged != manifest.files() or manifest.shows_deleted):
            raise TransientError(
                f"{self._step.label}: another run updated its mirror at the same moment.", "Run again."
            )
        number = f"{_number(newest or '') + 1:010}"
        names = {name: number + name.removeprefix("new") for name in staged}
        for name, final in names.items():
            self._hold(final, self._local[name])
        self._files.each(
            lambda name: self._files.put(self._local[name], (self.location / name).path), [*names.values()]
        )

        def placed(part: Part) -> Part:
            return part._replace(file=names.get(part.file or "", part.file))

        manifest = replace(
            manifest,
            parts=list(map(placed, manifest.parts)),
            deleted=list(map(placed, manifest.deleted)),
            parents=manifest.parents and placed(manifest.parents),
        )
        self._base = f"{number}-{manifest.version}-{new_name()}.json"
        write_document(self.location / self._base, FORMAT, manifest.as_json(), self._context)
        self._manifests()
        return manifest

    def tidy(self, current: Manifest) -> None:
        """Keeps the last version, those that unfinished Airflow runs name, and for a while the one before."""
        assert self._base
        if self._copies:
            self._copies.keep_only(current.files())
        if self._base not in self.listed:
            return
        first_kept = _number(self._base) - (_age(self.listed[self._base]) < _GRACE_SECONDS)
        keep = current.files() | {self._base}
        ours = [
            name for name in self.listed.keys() - keep if _number(name) or name.endswith(TEMPORARY_SUFFIX)
        ]
        # A newer file is a killed run's only once no live run could still be about to commit it.
        old = [
            name
            for name in ours
            if 0 < _number(name) < first_kept or _age(self.listed[name]) > _ABANDONED_SECONDS
        ]
        if not old:
            return
        awaited = self._awaited()
        try:
            for name in self._manifests():
                if name != self._base and (_number(name) >= first_kept or _version(name) in awaited):
                    keep |= self._read(name).files() | {name}
        except FileGoneError:  # Another run is tidying.
            return
        unneeded = [(self.location / name).path for name in old if name not in keep]
        for manifests in (True, False):  # Manifests first, so that none is left naming files that are gone.
            self._files.each(
                self._files.remove, [path for path in unneeded if path.endswith(".json") == manifests]
            )

    def _awaited(self) -> set[str]:
        """The versions that this step has handed on to later tasks."""
        with closing(TaskOutputs(self._context)) as outputs:
            return {version.partition("-")[0] for version in outputs.versions_in_use(self._step)}


def _number(name: str) -> int:
    return int(name[:10]) if name[:10].isdigit() else 0


def _age(info: FileInfo) -> float:
    return time.time() - info.modified if info.modified else 0


def _version(name: str) -> str:
    return name.split("-")[1]
