"""Runs sources with a cursor, whose version is known without reading all of their rows."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from headrace.filesystems.documents import DamagedFileError
from headrace.model.api_step import ApiStep
from headrace.model.errors import DataError
from headrace.model.export_step import ExportStep
from headrace.model.fingerprint import Fingerprint, Inventory, find_inventory
from headrace.model.load_step import LoadStep
from headrace.model.log import log
from headrace.model.names import find_name
from headrace.model.results import Counts
from headrace.model.step import Source
from headrace.model.table_step import TableStep
from headrace.nodes import Datasets, SourceNode
from headrace.rows.persisted import read_persisted, schema_from_text
from headrace.sources.mirror import follows_parent
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Baseline, Manifest
from headrace.sources.mirror.table_update import read_changes
from headrace.state import migrations
from headrace.state.dataset import Dataset, Inputs
from headrace.stores.registry import is_server

Result = TypeVar("Result")
_WITHOUT_MIRROR = "tallies"
"""The pattern under which receipts hold the range checksums of a table with `mirror=False`."""


class _Read(NamedTuple):
    """A source's changes, staged and not yet committed."""

    base: Manifest | None
    new: Manifest
    started: float


class _CursorNode(SourceNode[Source]):
    uses_receipts = True

    def mostly_waits(self, with_rows: bool) -> bool:
        return not isinstance(self.step, TableStep) or is_server(self.step.conn, self.context)

    def _notes(self, pattern: str) -> list[dict[str, Any]]:
        """Return what this source had each sink record with its last commit."""
        return [
            find_inventory(one.inventories, self.step.name, pattern).get("note", {}) for one in self.since
        ]


class MirrorNode(_CursorNode):
    """Brings the mirror up to date when it is probed, and reads it only if its rows are needed."""

    _probed: tuple[Manifest, Fingerprint] | None = None
    _uncommitted: _Read | None = None

    @cached_property
    def _folder(self) -> MirrorFolder:
        return MirrorFolder(self.step, self.context)

    def probe(self, inputs: Inputs) -> Datasets | None:
        if self.step.reads():  # The requests are made from the parent's rows.
            return None
        with closing(self._folder):
            self._probed = self._repairing(lambda: self._update_without_receipts(inputs))
        return self._probed and {self.step.name: Dataset(self._probed[1])}

    def produce(self, inputs: Inputs) -> Datasets:
        def read() -> Dataset:
            # Another try starts from a new version, since this one's files may be damaged or gone.
            (manifest, fingerprint), self._probed = self._probed or self._update(inputs), None
            return Dataset(fingerprint, self._folder.visible_rows(manifest))

        with closing(self._folder):
            return {self.step.name: self._repairing(read)}

    def reproduce(self, earlier: Dataset, inputs: Inputs) -> Dataset | None:
        with closing(self._folder) as folder:
            if not (manifest := folder.version(earlier.fingerprint.version.partition("-")[0])):
                return None
            with suppress(DamagedFileError):
                return replace(earlier, rows=folder.visible_rows(manifest))
            # This repairs the mirror, and recovers each damaged range that the source still has as it was.
            self._repairing(lambda: self._update(inputs))
            with suppress(DamagedFileError):
                return replace(earlier, rows=folder.visible_rows(manifest))
            return None

    def is_worth_storing(self, dataset: Dataset) -> bool:
        return False

    def _repairing(self, work: Callable[[], Result]) -> Result:
        """Call `work` again whenever it finds more damaged files, since an update replaces those that are known."""
        while True:
            known = len(self._folder.damaged)
            try:
                return work()
            except DamagedFileError:
                if len(self._folder.damaged) == known:
                    raise

    def _update_without_receipts(self, inputs: Inputs) -> tuple[Manifest, Fingerprint] | None:
        """Return None where there is no mirror of these rows, so that only the receipts can show a loss."""
        try:
            base = self._folder.latest()
        except DamagedFileError:
            base = None
        if not base:
            return None
        if (read := self._read(base, inputs)).new.scope == base.scope:
            return self._commit(read, inputs)
        self._uncommitted = read
        return None

    def _update(self, inputs: Inputs) -> tuple[Manifest, Fingerprint]:
        read, self._uncommitted = self._uncommitted or self._read(self._latest(), inputs), None
        return self._commit(read, inputs)

    def _read(self, base: Manifest | None, inputs: Inputs) -> _Read:
        started = time.time()
        # One read of the source should repair all files, and those from 0.1 need a checksum.
        if base and (self._folder.damaged or not base.has_checksums):
            self._folder.check_files(base)
        return _Read(base, self._with_changes(base, inputs), started)

    def _commit(self, read: _Read, inputs: Inputs) -> tuple[Manifest, Fingerprint]:
        step, context, folder, (base, manifest, started) = self.step, self.context, self._folder, read
        # Where no target could lose rows, none need be set aside.
        deletes = step.deletes or (None if self._could_shrink_a_target() else "follow")
        key = self._key(manifest)
        if not base or key != base.baseline.key or _may_have_lost_rows(base, manifest, deletes, folder):
            from headrace.sources.mirror.retention import Retention

            recorded = [_baseline_in(note) for note in self._notes(manifest.scope) if note]
            manifest = Retention(step, manifest, key, folder, context).apply(deletes, base, recorded)
        if not base or manifest.version != base.version:
            self.result.record(Counts(read=manifest.rows))
        if not context.dry:
            manifest = manifest if manifest == base and manifest.has_checksums else folder.commit(manifest)
            folder.collect_garbage(manifest)
        return manifest, self._fingerprint(manifest, deletes, started, inputs)

    def _latest(self) -> Manifest | None:
        try:
            return self._folder.latest()
        except DamagedFileError as error:
            if self.step.deletes == "keep":
                raise DataError(
                    f'{self.step.label}: {error.problem} It lists the rows that deletes="keep" has kept.',
                    'Restore it, or say deletes="follow" on the source to go on without.',
                ) from None
            log.warning("%s: %s The source is read again.", self.step.label, error.problem)
            return None

    def _with_changes(self, base: Manifest | None, inputs: Inputs) -> Manifest:
        step = self.step
        if isinstance(step, TableStep):
            return read_changes(step, self.context, base, self._folder).apply()

        from headrace.sources.mirror.api_identity import identify
        from headrace.sources.mirror.api_update import ApiUpdate

        assert isinstance(step, ApiStep)
        parents, by_parent = inputs.first_rows() if step.each else None, follows_parent(step, self.graph)
        identity = identify(step, self.graph.pipeline, by_parent, base, self.since, self.context)
        return ApiUpdate(step, identity, self.context, self._folder, parents, by_parent).run(base)

    def _key(self, manifest: Manifest) -> list[str]:
        """Return the source's key, or else that of a load which copies all of its rows."""
        names = schema_from_text(manifest.schema).names
        loads = [one for one in self.graph.readers(self.step) if isinstance(one, LoadStep) and one.owns_table]
        keys = ([find_name(name, names) or "" for name in load.key] for load in loads if not load.latest)
        return manifest.key or next((key for key in keys if key and all(key)), [])

    def _fingerprint(
        self, manifest: Manifest, deletes: str | None, started: float, inputs: Inputs
    ) -> Fingerprint:
        parts = manifest.baseline.names
        if manifest.shows_deleted and manifest.kept_id:
            parts = [*parts, f"the deleted rows that its mirror kept ({manifest.kept_id[:8]})"]
        note = asdict(manifest.baseline) | {"salt": manifest.salt}
        own = Inventory(manifest.scope, tuple(parts), deletes, note, loss=manifest.loss)
        derived = Fingerprint.derived(manifest.version, started, inputs.fingerprints)
        # Later tasks find the manifest by the start of the version. Rejected parents may have changed the rest.
        version = f"{manifest.version}-{derived.version}"
        return replace(
            derived,
            version=version,
            inventories={**derived.inventories, self.step.name: own},
            policies={**derived.policies, **manifest.policies},
        )

    def _could_shrink_a_target(self) -> bool:
        graph = self.graph
        return any(
            isinstance(sink, ExportStep)
            or (isinstance(sink, LoadStep) and self.step in graph.trunk(sink) and not graph.only_adds(sink))
            for sink in graph.followers(self.step)
        )


class UnmirroredNode(_CursorNode):
    """A table with `mirror=False`. Its range checksums are in the receipts, and it gives only ranges that differ."""

    def produce(self, inputs: Inputs) -> Datasets:
        assert isinstance(self.step, TableStep)
        started, base = time.time(), self._last_loaded()
        update = read_changes(self.step, self.context, base, None)
        manifest = update.apply()
        rows = (
            update.zoned(update.fresh)
            if update.fresh
            else read_persisted([], schema_from_text(manifest.schema), 0)
        )
        rows = rows.select([name for name in rows.names if name not in manifest.hidden])
        since = "" if update.is_whole or not base else base.version
        own = Inventory(_WITHOUT_MIRROR, (), "follow", manifest.as_json(), since)
        fingerprint = Fingerprint(
            manifest.version, started, False, {self.step.name: own}, policies=manifest.policies
        )
        return {self.step.name: Dataset(fingerprint, rows)}

    def _last_loaded(self) -> Manifest | None:
        """Return the checksums of what was last read, if every target holds just what those rows gave."""
        notes = self._notes(_WITHOUT_MIRROR)
        loads = [step for step in self.graph.followers(self.step) if isinstance(step, LoadStep)]
        if len(notes) < len(loads) or not notes or not all(notes):
            return None
        return Manifest.from_json(notes[0]) if len({note["version"] for note in notes}) == 1 else None


def _may_have_lost_rows(base: Manifest, new: Manifest, deletes: str | None, folder: MirrorFolder) -> bool:
    """Say whether the source's rows, or what must be done with its deleted ones, have changed."""
    if new.parts != base.parts or new.version != base.version:
        return True
    is_other_choice = base.shows_deleted != (deletes == "keep") or (
        deletes == "follow" and bool(base.deleted)
    )
    return is_other_choice or any(map(folder.is_lost, base.deleted))


def _baseline_in(note: dict[str, Any]) -> Baseline:
    return Baseline(
        **{name: value for name, value in migrations.mirror_baseline(note).items() if name != "salt"}
    )
