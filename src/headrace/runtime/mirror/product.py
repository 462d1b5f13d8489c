"""A mirrored source as a product: its version is known without reading its rows."""

import time
from contextlib import closing, suppress
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from headrace.loading.refusals import only_adds
from headrace.model.api_step import ApiStep
from headrace.model.errors import DataError, HeadraceError
from headrace.model.export_step import ExportStep
from headrace.model.graph import Graph
from headrace.model.origin import Holdings, Origin
from headrace.model.results import Counts
from headrace.model.step import Source, Step
from headrace.model.table_step import TableStep
from headrace.rows.rows import Rows
from headrace.runtime.mirror import follows_parent
from headrace.runtime.mirror.folder import FileGoneError, MirrorFolder
from headrace.runtime.mirror.ledger_notes import loads_of, noted
from headrace.runtime.mirror.manifest import Manifest
from headrace.runtime.product import Product

if TYPE_CHECKING:
    from headrace.runtime.runner import Runner


def mirrored(step: Source, runner: "Runner") -> Product:
    started, deletes = time.time(), step.deletes
    if not deletes and not _could_shrink(step, runner.graph):
        deletes = "follow"  # So that nothing is set aside for good.
    folder, manifest = _updated(step, deletes, runner)

    def rows() -> Rows:
        try:
            with closing(folder):
                return folder.shown(manifest)
        except FileGoneError:  # Other runs have moved on. Their rows are newer, and no version is used twice.
            newer_folder, newer = _updated(step, deletes, runner)
            with closing(newer_folder):
                return newer_folder.shown(newer)

    parts = manifest.oldest.held
    if manifest.shows_deleted and manifest.oldest.keeper:
        parts = [*parts, f"the deleted rows that its mirror kept ({manifest.oldest.keeper[:8]})"]
    held = Holdings(manifest.scope, tuple(parts), deletes, asdict(manifest.oldest))
    origin = Origin.derived(
        manifest.version, started, [parent.origin for parent in runner.input_products(step)]
    )
    # Later tasks find the manifest by the start of the version. Rejected parents may have changed the rest.
    version = f"{manifest.version}-{origin.version}"
    holdings, policies = {**origin.holdings, step.name: held}, {**origin.policies, **manifest.policies}
    return Product(replace(origin, version=version, holdings=holdings, policies=policies), rows)


def mirrored_rows(step: Step, version: str, runner: "Runner") -> Rows:
    """For a later task of the run that made this version."""
    with closing(MirrorFolder(step, runner.context)) as folder:
        if manifest := folder.version(version.partition("-")[0]):
            return folder.shown(manifest)
    raise DataError(f"{step.label}: what its task read is no longer in the lake.", "Clear the whole run.")


def _could_shrink(source: Source, graph: Graph) -> bool:
    exported = any(isinstance(step, ExportStep) and source in graph.lineage(step) for step in graph.order)
    return exported or not all(only_adds(load, graph) for load in loads_of(source, graph))


def _updated(step: Source, deletes: str | None, runner: "Runner") -> tuple[MirrorFolder, Manifest]:
    context = runner.context
    with closing(MirrorFolder(step, context)) as folder:
        base = folder.latest()
        manifest = _read_changes(step, base, folder, runner)
        if (
            not base
            or manifest.parts != base.parts
            or manifest.version != base.version
            or base.shows_deleted != (deletes == "keep")
            or (deletes == "follow" and base.deleted)
            or any(map(folder.lacks, base.deleted))
        ):
            from headrace.runtime.mirror.retention import Retention

            retention = Retention(step, deletes, folder, context)
            manifest = retention.applied(base, manifest, lambda: _notes(step, manifest.scope, runner))
        if not base or manifest.version != base.version:  # Its own task never asks for the rows.
            runner.result_of(step).record(Counts(read=sum(part.rows for part in manifest.parts)))
        if context.dry:
            return folder, manifest
        if manifest != base:
            manifest = folder.commit(manifest)
        folder.tidy(manifest)
        return folder, manifest


def _read_changes(step: Source, base: Manifest | None, folder: MirrorFolder, runner: "Runner") -> Manifest:
    if isinstance(step, ApiStep):
        from headrace.runtime.mirror.api_update import ApiUpdate

        parents = next(iter(runner.input_rows(step).values()), None)
        return ApiUpdate(step, runner.context, folder, parents, follows_parent(step, runner.graph)).run(base)

    from headrace.runtime.mirror.table_update import read_changes

    assert isinstance(step, TableStep)
    return read_changes(step, runner.context, base, folder).apply()


def _notes(step: Source, scope: str, runner: "Runner") -> list[dict[str, Any]]:
    notes = []
    for load in loads_of(step, runner.graph):
        with suppress(HeadraceError):  # A target that is down must stop only its own load.
            notes.append(noted(step, scope, load, runner))
    return list(filter(None, notes))
