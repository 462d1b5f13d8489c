"""Reads and writes a mirror's folder in the lake. Files never change, and a version exists once its manifest does."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from headrace.filesystems.documents import DamagedFileError
from headrace.filesystems.locate import lake
from headrace.model.context import STATE_FOLDER, Context
from headrace.model.errors import TransientError
from headrace.model.log import log
from headrace.model.step import Step
from headrace.rows.persisted import read_persisted, schema_from_text, write_persisted
from headrace.rows.rows import Rows
from headrace.sources.mirror.copies import LocalCopies
from headrace.sources.mirror.manifest import Manifest, Part, new_name, read_manifest, write_manifest
from headrace.sources.mirror.versions import (
    Listing,
    list_folder,
    manifest_names,
    number_of,
    unused_files,
    version_of,
)
from headrace.state import garbage
from headrace.state.layout import folder_of
from headrace.state.stored_rows import checksum_if_readable, fetch_verified, store_file


class MirrorFolder:
    def __init__(self, step: Step, context: Context) -> None:
        self._step, self._context = step, context
        self._lake = lake(context)
        self._files = self._lake.files
        self.location = self._lake / folder_of("mirrors", context.pipeline_name) / step.name
        self.damaged: set[str] = set()
        """The files that could not be fetched as they were written."""
        self._local: dict[str, Path] = {}
        self._checksums: dict[str, str] = {}
        self._listing: Listing = {}
        self._base: str | None = None
        # Nothing may stay on the workers of an Airflow that we did not start.
        copied = context.embedded and not context.dry and not self._files.is_local
        cache = context.project / STATE_FOLDER / "cache/mirrors" / context.pipeline_name / step.name
        self._copies = LocalCopies(cache) if copied else None

    def close(self) -> None:
        self._files.close()

    # Reading

    def latest(self) -> Manifest | None:
        """Return the newest version. Raises DamagedFileError if its manifest is damaged."""
        self._base = self._newest()
        return self._read(self._base) if self._base else None

    def version(self, version: str) -> Manifest | None:
        """Return a given version, unless its manifest is gone or damaged."""
        self._listing = list_folder(self.location)
        names = [name for name in manifest_names(self._listing) if version_of(name) == version]
        try:
            return self._read(names[-1]) if names else None
        except DamagedFileError:
            return None

    def _newest(self) -> str | None:
        self._listing = list_folder(self.location)
        return next(reversed(manifest_names(self._listing)), None)

    def _read(self, name: str) -> Manifest:
        if not (manifest := read_manifest(self.location / name, self._context)):
            raise TransientError(f"{(self.location / name).url} is gone from the lake.", "Run again.")
        self._checksums = manifest.file_checksums | self._checksums
        return manifest

    def is_damaged(self, part: Part) -> bool:
        """Say whether a stored part's file is missing, or has been found damaged. This fetches nothing."""
        return part.file in self._checksums and (part.file in self.damaged or part.file not in self._listing)

    def is_lost(self, part: Part) -> bool:
        """Say whether a part's file is damaged, and its rows have not been read again from the source."""
        return self.is_damaged(part) and part.file not in self._local

    def rows(self, parts: Iterable[Part], schema: str) -> Rows:
        """Return the rows of `parts`. Raises DamagedFileError, with all of their damaged files noted in `damaged`."""
        filled = [part for part in parts if part.file]
        if errors := self._fetch_all(filled, schema):
            raise errors[0]
        paths = [self._local[str(part.file)] for part in filled]
        return read_persisted(paths, schema_from_text(schema), sum(part.rows for part in filled))

    def visible_rows(self, manifest: Manifest) -> Rows:
        """Return the rows that later steps see for a version."""
        from headrace.engines.matching import concatenated

        rows = self.rows(manifest.parts, manifest.schema)
        if manifest.shows_deleted and manifest.deleted:
            deleted = self.rows(manifest.deleted, manifest.deleted_schema)
            # Their schema has the wider types. A source with no rows left may tell no columns.
            schema = deleted.select(rows.names or deleted.names).schema
            rows = concatenated(schema, [rows, deleted], self._step.label)
        return rows.select([name for name in rows.names if name not in manifest.hidden])

    def check_files(self, manifest: Manifest) -> None:
        """Fetch all of a version's files, to note those that are damaged and to checksum those from 0.1."""
        self._fetch_all(manifest.parts, manifest.schema)
        self._fetch_all(manifest.deleted, manifest.deleted_schema)
        self._fetch_all([manifest.parents or Part()], manifest.parents_schema)

    def _fetch_all(self, parts: Iterable[Part], schema: str) -> list[DamagedFileError]:
        def fetch(part: Part) -> DamagedFileError | None:
            try:
                self._fetch(str(part.file), part.rows, schema)
            except DamagedFileError as error:
                if part.file not in self.damaged:
                    log.warning("%s: %s", self._step.label, error.problem)
                self.damaged.add(str(part.file))
                return error
            return None

        wanted = [part for part in parts if part.file and part.file not in self._local]
        return list(filter(None, self._files.each(fetch, wanted)))

    def _fetch(self, name: str, count: int, schema: str) -> None:
        checksum, file = self._checksums[name], self.location / name
        if self._copies and (copy := self._copies.take(name, checksum, self._context.scratch())):
            self._local[name] = copy
            return
        local = fetch_verified(file, checksum, self._context)
        self._checksums[name] = checksum or checksum_if_readable(local, file, schema, count)
        self._remember(name, local)

    def _remember(self, name: str, local: Path) -> None:
        self._local[name] = local
        if self._copies:
            self._copies.add(name, local)

    # Writing

    def stage(self, rows: Rows) -> Part:
        """Write rows to this machine. They reach the lake with `commit`."""
        if not rows.count:
            return Part()
        local = write_persisted(rows, self._context.scratch())
        self._local[name := f"new-{new_name()}{local.suffix}"] = local
        return Part(name, rows.count)

    def recover(self, part: Part, rows: Rows) -> None:
        """Use `rows`, which the source has given again, in place of a damaged part for the rest of this run."""
        self._local[str(part.file)] = write_persisted(rows, self._context.scratch())

    def commit(self, manifest: Manifest) -> Manifest:
        """Store the staged files, and make `manifest` the latest version. Returns it with their final names."""
        newest = self._newest()
        staged = {name for name in manifest.files() if name.startswith("new-")}
        if newest != self._base and (staged != manifest.files() or manifest.shows_deleted):
            raise TransientError(
                f"{self._step.label}: another run updated its mirror at the same moment.", "Run again."
            )
        number = f"{number_of(newest or '') + 1:010}"
        names = {name: number + name.removeprefix("new") for name in staged}

        def store(name: str) -> None:
            self._checksums[names[name]] = store_file(self._local[name], self.location / names[name])
            self._remember(names[name], self._local[name])

        def renamed(part: Part) -> Part:
            return part._replace(file=names.get(part.file or "", part.file))

        self._files.each(store, staged)
        manifest = replace(
            manifest,
            parts=list(map(renamed, manifest.parts)),
            deleted=list(map(renamed, manifest.deleted)),
            parents=manifest.parents and renamed(manifest.parents),
        )
        manifest = replace(
            manifest, file_checksums={name: self._checksums[name] for name in manifest.files()}
        )
        self._base = f"{number}-{manifest.version}-{new_name()}.json"
        write_manifest(self.location / self._base, manifest, self._context)
        self._listing = list_folder(self.location)
        return manifest

    def collect_garbage(self, current: Manifest) -> None:
        """Remove the files that are not needed now that `current` is the latest version."""
        if self._copies:
            self._copies.keep_only(current.files())
        if not self._base or self._base not in self._listing:
            return
        unused = unused_files(self._step, self.location, self._listing, self._base, current, self._context)
        garbage.remove(self.location, [(self.location / name).path for name in unused])
