"""Finds the rows that a source has deleted between two versions of its mirror, and keeps them."""

from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from headrace.engines.matching import concatenated, matched
from headrace.model.context import Context
from headrace.model.errors import DataError
from headrace.model.log import log
from headrace.model.step import Step
from headrace.rows.collect import collect
from headrace.rows.persisted import schema_from_text, schema_text
from headrace.rows.picking import without
from headrace.rows.rows import Rows
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Manifest, Part
from headrace.sources.mirror.ranges import compacted, range_size
from headrace.sources.mirror.records import without_rows


class Difference:
    """Compares two versions of a mirror. Only the files that they do not share are read."""

    def __init__(
        self,
        step: Step,
        base: Manifest,
        new: Manifest,
        key: list[str],
        folder: MirrorFolder,
        context: Context,
    ) -> None:
        self._step, self._base, self._new, self._key = step, base, new, key
        self._folder, self._context = folder, context
        replaced = _only_in(base, new)
        self._lost = list(filter(folder.is_lost, replaced))
        self._old_parts = [part for part in replaced if part not in self._lost]
        self.is_complete = not self._lost
        """False if a damaged file may have held rows that the source has since deleted."""

    def require_complete(self) -> None:
        """Raise if deleted rows may be missing, unless the run is a full one."""
        if self.is_complete:
            return
        problem = f"{self._damage(self._lost[0])}, and may have held rows that the source has since deleted."
        if not self._context.full:
            raise DataError(problem, "Restore it, or run with --full to go on without any such rows.")
        log.warning("%s", problem)

    def count_deleted_keys(self, threshold: float) -> int:
        """Count the keys that have gone. Returns 0, and reads nothing, if they cannot be more than `threshold`."""
        if not self._key or sum(part.rows for part in self._old_parts) <= threshold:
            return 0
        old, new = self._old_rows, self._new_rows
        if not set(self._key) <= set(old.names):
            return 0
        return old.count - len(matched(old, new, self._key, self._context))

    @cached_property
    def deleted(self) -> Rows:
        """Return the rows of the old version that the new one lacks."""
        return self._unmatched(self._old_rows, self._new_rows)

    @cached_property
    def with_deleted_rows(self) -> Manifest:
        """Return the new version with the rows kept so far and those just deleted, less any that have come back."""
        base, folder, label = self._base, self._folder, self._step.label
        parts, schema = base.deleted, base.deleted_schema or base.schema
        if lost := list(filter(folder.is_lost, parts)):
            raise DataError(
                f"{self._damage(lost[0])}. It has rows that the source no longer has.",
                'Restore it, or say deletes="follow" on the source to go on without.',
            )
        if not parts and not self.deleted.count:
            return self._new
        if (kept := folder.rows(parts, schema)).count:
            arrived = self._unmatched(self._new_rows, self._old_rows)
            if self._key and self._key != base.baseline.key:
                # A new key may show that kept rows had only changed.
                arrived = folder.rows(self._new.parts, self._new.schema)
            back = matched(kept, arrived, self._identity(kept, arrived), self._context, once=True)
            parts = without_rows(parts, schema, back, folder)
        # They keep columns that the step has stopped asking for: nothing could bring those back.
        schemas = (self._new.schema, base.schema, *([schema] if parts else []))
        empties = [_empty(schema_from_text(text)) for text in schemas]
        wide = collect(empties, self._context.scratch(), f"{label}, with its deleted rows").schema
        if not wide.equals(schema_from_text(schema)):
            parts = [folder.stage(concatenated(wide, [folder.rows([part], schema)], label)) for part in parts]
        parts = [
            part for part in (*parts, folder.stage(concatenated(wide, [self.deleted], label))) if part.file
        ]
        parts = compacted(parts, range_size(sum(part.rows for part in parts)), folder, schema_text(wide))
        return replace(self._new, deleted=parts, deleted_schema=schema_text(wide) if parts else "")

    @cached_property
    def _old_rows(self) -> Rows:
        return self._folder.rows(self._old_parts, self._base.schema)

    @cached_property
    def _new_rows(self) -> Rows:
        return self._folder.rows(_only_in(self._new, self._base), self._new.schema)

    def _unmatched(self, rows: Rows, others: Rows) -> Rows:
        return without(rows, matched(rows, others, self._identity(rows, others), self._context, once=True))

    def _identity(self, rows: Rows, others: Rows) -> list[str]:
        """Return the columns that identify a row: the key, or else all that both sides have."""
        common = [name for name in rows.names if name in others.names]
        return self._key if self._key and set(self._key) <= set(common) else common

    def _damage(self, part: Part) -> str:
        return f"{self._step.label}: {self._folder.location.url}/{part.file} is damaged or gone"


def _only_in(one: Manifest, other: Manifest) -> list[Part]:
    shared = other.files()
    return [part for part in one.parts if part.file and part.file not in shared]


def _empty(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, type_) for type_ in schema.types], schema=schema)
