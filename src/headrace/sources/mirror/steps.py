"""The nodes of sources with a cursor. Their version is known without reading all of their rows."""

import time
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from headrace.model.api_step import ApiStep
from headrace.model.export_step import ExportStep
from headrace.model.fingerprint import Fingerprint, Inventory, find_inventory
from headrace.model.load_step import LoadStep
from headrace.model.results import Counts
from headrace.model.step import Source
from headrace.model.table_step import TableStep
from headrace.nodes import Datasets, SourceNode
from headrace.rows.persisted import read_persisted, schema_from_text
from headrace.sources.mirror import follows_parent
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Manifest
from headrace.sources.mirror.table_update import read_changes
from headrace.state.dataset import Dataset, Inputs
from headrace.stores.registry import is_server

_WITHOUT_MIRROR = "tallies"
"""The pattern under which receipts hold the range checksums of a table with `mirror=False`."""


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

    _updated: tuple[MirrorFolder, Manifest, Fingerprint] | None = None

    def probe(self, inputs: Inputs) -> Datasets | None:
        if self.step.reads():  # The requests are made from the parent's rows.
            return None
        with closing(MirrorFolder(self.step, self.context)) as folder:
            if not (base := folder.latest()):  # The receipts may know what a lost mirror held.
                return None
            self._updated = self._update(folder, base, inputs)
        return {self.step.name: Dataset(self._updated[2])}

    def produce(self, inputs: Inputs) -> Datasets:
        # Another try starts from a new version, since other runs may have removed this one's files.
        if not self._updated:
            with closing(MirrorFolder(self.step, self.context)) as folder:
                self._updated = self._update(folder, folder.latest(), inputs)
        (folder, manifest, fingerprint), self._updated = self._updated, None
        with closing(folder):
            return {self.step.name: Dataset(fingerprint, folder.shown(manifest))}

    def reproduce(self, earlier: Dataset, inputs: Inputs) -> Dataset | None:
        with closing(MirrorFolder(self.step, self.context)) as folder:
            manifest = folder.version(earlier.fingerprint.version.partition("-")[0])
            return replace(earlier, rows=folder.shown(manifest)) if manifest else None

    def is_worth_storing(self, dataset: Dataset) -> bool:
        return False

    def _update(
        self, folder: MirrorFolder, base: Manifest | None, inputs: Inputs
    ) -> tuple[MirrorFolder, Manifest, Fingerprint]:
        step, context, started = self.step, self.context, time.time()
        # Where no target could lose rows, none need be set aside.
        deletes = step.deletes or (None if self._could_shrink_a_target() else "follow")
        manifest = self._with_changes(base, folder, inputs)
        if _may_have_lost_rows(base, manifest, deletes, folder):
            from headrace.sources.mirror.retention import Retention

            notes = list(filter(None, self._notes(manifest.scope)))
            manifest = Retention(step, deletes, folder, context).applied(base, manifest, notes)
        if not base or manifest.version != base.version:
            self.result.record(Counts(read=sum(part.rows for part in manifest.parts)))
        if not context.dry:
            manifest = manifest if manifest == base else folder.commit(manifest)
            folder.tidy(manifest)
        return folder, manifest, self._fingerprint(manifest, deletes, started, inputs)

    def _with_changes(self, base: Manifest | None, folder: MirrorFolder, inputs: Inputs) -> Manifest:
        step = self.step
        if isinstance(step, TableStep):
            return read_changes(step, self.context, base, folder).apply()

        from headrace.sources.mirror.api_update import ApiUpdate

        assert isinstance(step, ApiStep)
        parents = inputs.first_rows() if step.each else None
        return ApiUpdate(step, self.context, folder, parents, follows_parent(step, self.graph)).run(base)

    def _fingerprint(
        self, manifest: Manifest, deletes: str | None, started: float, inputs: Inputs
    ) -> Fingerprint:
        parts = manifest.oldest.held
        if manifest.shows_deleted and manifest.oldest.keeper:
            parts = [*parts, f"the deleted rows that its mirror kept ({manifest.oldest.keeper[:8]})"]
        own = Inventory(manifest.scope, tuple(parts), deletes, asdict(manifest.oldest))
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


def _may_have_lost_rows(
    base: Manifest | None, new: Manifest, deletes: str | None, folder: MirrorFolder
) -> bool:
    """Say whether the source's rows, or what must be done with its deleted ones, have changed."""
    if not base or new.parts != base.parts or new.version != base.version:
        return True
    is_other_choice = base.shows_deleted != (deletes == "keep") or (
        deletes == "follow" and bool(base.deleted)
    )
    return is_other_choice or any(map(folder.lacks, base.deleted))
