"""The rows that a source no longer has."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from headrace.engines.matching import joined, matched
from headrace.model.context import Context
from headrace.model.errors import DataError
from headrace.model.step import Step
from headrace.rows.collect import collect
from headrace.rows.persisted import schema_from_text, schema_text
from headrace.rows.picking import without
from headrace.rows.rows import Rows
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Manifest
from headrace.sources.mirror.ranges import compacted, range_size
from headrace.sources.mirror.records import less


class Difference:
    """Between two versions of a mirror. Only the files that they do not share are looked at."""

    def __init__(
        self, step: Step, base: Manifest, new: Manifest, folder: MirrorFolder, context: Context
    ) -> None:
        self._step, self._base, self._new, self._folder, self._context = step, base, new, folder, context

    def _only_in(self, one: Manifest, other: Manifest) -> Rows:
        shared = other.files()
        parts = [part for part in one.parts if part.file not in shared and not self._folder.lacks(part)]
        return self._folder.rows(parts, one.schema)

    @cached_property
    def _removed(self) -> Rows:
        return self._only_in(self._base, self._new)

    @cached_property
    def _added(self) -> Rows:
        return self._only_in(self._new, self._base)

    def _identity(self, key: Sequence[str], rows: Rows) -> list[str]:
        """Without a key, a row is known by all that it holds."""
        common = [name for name in rows.names if name in self._added.names]
        return list(key) if key and set(key) <= set(common) else common

    def vanished(self, key: Sequence[str]) -> Rows:
        columns = self._identity(key, self._removed)
        return without(self._removed, matched(self._removed, self._added, columns, self._context, once=True))

    def keeping(self, vanished: Rows | None) -> Manifest:
        """The new version with these rows kept too, and without those that the source has again."""
        base, folder, context = self._base, self._folder, self._context
        parts, schema = base.deleted, base.deleted_schema or base.schema
        if lacking := [part.file for part in parts if folder.lacks(part)]:
            raise DataError(
                f"{self._step.label}: {folder.location.url}/{lacking[0]}, with rows that the source no longer "
                "has, is gone.",
                'Restore it, or say deletes="follow" on the source to go on without.',
            )
        if not parts and not (vanished and vanished.count):
            return self._new
        held = folder.rows(parts, schema)
        if held.count:
            columns = self._identity(self._new.key, self._removed)
            arrived = without(self._added, matched(self._added, self._removed, columns, context, once=True))
            back = matched(held, arrived, self._identity(self._new.key, held), context, once=True)
            parts = less(parts, schema, back, folder)
        # They keep columns that the step has stopped asking for: nothing could bring those back.
        schemas = (self._new.schema, base.schema, *([schema] if parts else []))
        empties = [_empty(schema_from_text(text)) for text in schemas]
        wide = collect(empties, context.scratch(), f"{self._step.label}, with its deleted rows").schema
        if not wide.equals(schema_from_text(schema)):
            parts = [
                folder.stage(joined(wide, [folder.rows([part], schema)], self._step.label)) for part in parts
            ]
        if vanished:
            parts = [*parts, folder.stage(joined(wide, [vanished], self._step.label))]
        parts = [part for part in parts if part.file]
        parts = compacted(parts, range_size(sum(part.rows for part in parts)), folder, schema_text(wide))
        return replace(self._new, deleted=parts, deleted_schema=schema_text(wide) if parts else "")


def _empty(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, type_) for type_ in schema.types], schema=schema)
