"""Brings an API's mirror up to date: asks for what is past the cursor, or for the children of changed parents."""

import time
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace.engines.matching import concatenated, matched, try_conform
from headrace.model.api_step import CURSOR, ApiStep
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import HeadraceError
from headrace.model.log import log
from headrace.model.names import find_name, resolve_names
from headrace.model.table_step import verify_interval
from headrace.rows.persisted import schema_from_text, schema_text
from headrace.rows.picking import without
from headrace.rows.rows import Rows
from headrace.rows.types import JSON, is_zoned
from headrace.rows.zones import in_zone
from headrace.sources.api import read_api
from headrace.sources.mirror import ranges
from headrace.sources.mirror.api_identity import ApiIdentity
from headrace.sources.mirror.comparison import is_within
from headrace.sources.mirror.cursors import Cursor
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Manifest, Part, new_name
from headrace.sources.mirror.records import latest_by_key, pieces, replace_rows

_DAY_SECONDS = 86_400
_WINDOWS_BETWEEN_FULL_READS = 7


class ApiUpdate:
    def __init__(
        self,
        step: ApiStep,
        identity: ApiIdentity,
        context: Context,
        folder: MirrorFolder,
        parents: Rows | None,
        by_parent: bool,
    ) -> None:
        """With `by_parent`, a parent's row changes whenever its children do."""
        self._step, self._identity, self._context, self._folder = step, identity, context, folder
        self._parents, self._by_parent = parents, by_parent
        self._started = time.time()
        request = context.render([dict(step.params), dict(step.body or {})])
        self._can_narrow = by_parent or bool(CURSOR.search(str(request)))

    def run(self, base: Manifest | None) -> Manifest:
        """Return the version that follows `base`, with its new files staged."""
        if (
            not base
            or base.source != self._identity.source
            or self._context.full
            or any(map(self._folder.is_damaged, [*base.parts, base.parents or Part()]))
        ):
            return self._read_all(None)
        base = replace(base, salt=self._identity.salt)
        can_continue = (
            self._can_narrow
            and any(part.rows for part in base.parts)
            and (
                not self._parents
                or schema_from_text(base.parents_schema).equals(self._parent_values().schema)
            )
        )
        if can_continue and self._is_due(base):
            base = replace(base, verified_at=self._started)
            try:
                return self._read_all(base)
            except HeadraceError as error:  # An API may refuse so long a read, and still give its changes.
                log.warning("%s Only its changes are read, until the next try.", error.problem)
        return (self._read_changes(base) if can_continue else None) or self._read_all(base)

    def _is_due(self, base: Manifest) -> bool:
        """Say whether it is time to read everything, which alone finds deleted records and very late ones."""
        every, values = verify_interval(self._step, self._step.verify), self._context.values
        if every is None:
            window = (values.end - values.start).total_seconds() if values.has_window else 0
            every = max(_DAY_SECONDS, _WINDOWS_BETWEEN_FULL_READS * min(window, _DAY_SECONDS))
        return not is_within(base.verified_at, every, self._started)

    def _read(self, parents: Rows | None, since: object = None, base: Manifest | None = None) -> Rows:
        step = self._step
        if base:  # A few records may not show that a field holds values of several kinds.
            mixed = {field.name: "JSON" for field in schema_from_text(base.read_schema) if field.type == JSON}
            step = replace(step, columns=mixed | dict(step.columns or {}))
        rows = read_api(step, self._context, parents, since)
        log.info("%s: read %s row%s from the source.", step.label, f"{rows.count:,}", "s" * (rows.count != 1))
        return rows

    def _zoned(self, rows: Rows) -> Rows:
        return in_zone(rows, self._step.timezone, self._step.label)

    def _parent_values(self) -> Rows:
        """Return the parents, with the columns in which a change matters."""
        assert self._parents
        return self._parents if self._by_parent else self._parents.select(self._request_columns())

    def _request_columns(self) -> list[str]:
        assert self._parents
        names = self._step.parent_columns() if self._parents.names else ()
        return resolve_names(names, self._parents.names, self._step.label)

    def _read_all(self, base: Manifest | None) -> Manifest:
        step, rows = self._step, self._read(self._parents)
        content = digest("all", rows.digest())
        if base and base.content == content:  # Its position may have been set by a wrong clock.
            return self._advanced(replace(base, since=None), rows)
        manifest = Manifest(
            self._identity.scope,
            self._identity.source,
            new_name(),
            schema_text(rows.schema),
            schema_text(self._zoned(rows).schema),
            content=content,
            salt=self._identity.salt,
            verified_at=self._started,
        )
        if not rows.count:
            return manifest
        key = [*step.parent_columns().values(), *step.key] if step.key else []
        [cursor] = resolve_names([step.cursor], rows.names, step.label) if step.cursor else [""]
        manifest = replace(manifest, cursor=cursor, key=resolve_names(key, rows.names, step.label))
        manifest = self._advanced(manifest, rows)
        rows = self._zoned(self._deduplicated(rows, manifest))
        parts = [self._folder.stage(piece) for piece in pieces(rows, ranges.range_size(rows.count))]
        return self._with_parents(replace(manifest, parts=parts))

    def _deduplicated(self, rows: Rows, manifest: Manifest) -> Rows:
        if not manifest.cursor:
            return rows
        return latest_by_key(rows, manifest.key, manifest.cursor, self._step, self._context)

    def _with_parents(self, manifest: Manifest) -> Manifest:
        if not self._parents:
            return manifest
        values = self._parent_values()
        return replace(
            manifest, parents=self._folder.stage(values), parents_schema=schema_text(values.schema)
        )

    def _cursor(self, manifest: Manifest) -> Cursor:
        type_ = schema_from_text(manifest.read_schema).field(manifest.cursor).type
        if pa.types.is_floating(type_):
            raise self._step.refuse(
                f'its cursor "{manifest.cursor}" has fractions.',
                f'Declare it exactly, as in columns={{"{manifest.cursor}": "DECIMAL(20,6)"}}.',
            )
        return Cursor.of(self._step, manifest.cursor, type_)

    def _advanced(self, manifest: Manifest, rows: Rows) -> Manifest:
        """Return the manifest with `since` moved up to the highest cursor in `rows`."""
        if not manifest.cursor:
            return manifest
        cursor = self._cursor(manifest)
        arrays = [cursor.sortable(batch.column(0)).drop_null() for batch in rows.read([cursor.name])]
        seen: list[Any] = [cursor.position(pc.max(values)) for values in arrays if len(values)]
        if not seen or (manifest.since is not None and max(seen) <= manifest.since):
            return manifest
        since = max(seen)
        if cursor.ticks_a_day:
            # A record that changed during a long read may be on a page already passed, and one that is stamped
            # in the future must not hide those before it. A time without a zone may be up to 12 hours behind.
            certain = is_zoned(cursor.type)
            since = cursor.bound_at(min(since, cursor.at_time(self._started - (0 if certain else 12 * 3600))))
        return replace(manifest, since=since)

    def _read_changes(self, base: Manifest) -> Manifest | None:
        """Read the changes and return the next version, or None if their fields do not fit the mirror's."""
        schema, context = schema_from_text(base.read_schema), self._context
        since = self._cursor(base).value(base.since) if base.cursor else None
        requests: list[tuple[Rows | None, object]] = [(None, since)]
        changed_parents: Rows | None = None
        """Their stored children are all replaced by those that are read now."""
        if self._parents:
            values, used = self._parent_values(), self._request_columns()
            before = self._folder.rows([base.parents or Part()], base.parents_schema)
            changes = [
                without(one, matched(one, other, values.names, context)).select(used)
                for one, other in ((values, before), (before, values))
            ]
            changed_parents = concatenated(changes[0].schema, changes, self._step.label)
            changed = matched(self._parents, changed_parents, used, context)
            unchanged = without(self._parents, changed)
            requests = [(without(self._parents, matched(self._parents, unchanged, used, context)), None)]
            requests += [] if self._by_parent else [(unchanged, since)]
        read = [
            self._read(parents, start, base) for parents, start in requests if not parents or parents.count
        ]
        fitting = [try_conform(rows, schema) for rows in read if rows.count]
        if not all(fitting):
            log.info("%s: its fields have changed, so all of it is read again.", self._step.label)
            return None
        fresh = concatenated(schema, list(filter(None, fitting)), self._step.label)
        manifest = self._advanced(replace(base, content=fresh.digest()), fresh)
        if manifest.content == base.content and not (changed_parents and changed_parents.count):
            return manifest  # The same overlap as last time, so the mirror need not be fetched.
        parts = self._merged(base, self._zoned(self._deduplicated(fresh, base)), changed_parents)
        if parts != base.parts:
            if self._has_one_kind_again(
                self._folder.rows([part for part in parts if part.file], base.schema)
            ):
                return None
            size = ranges.range_size(sum(part.rows for part in parts))
            parts = ranges.compacted([part for part in parts if part.file], size, self._folder, base.schema)
            manifest = replace(manifest, parts=parts, version=new_name())
        return self._with_parents(manifest) if changed_parents and changed_parents.count else manifest

    def _has_one_kind_again(self, rows: Rows) -> bool:
        """Say whether a field is JSON only because of a stray value that has since been corrected."""
        declared = list(self._step.columns or ())
        for field in rows.schema:
            if field.type == JSON and not find_name(field.name, declared):
                starts: set[str | None] = set()
                for batch in rows.read([field.name]):
                    starts.update(pc.utf8_slice_codeunits(batch.column(0).storage, 0, 1).unique().to_pylist())
                if any(starts <= {None, *kind} for kind in ('"', "-0123456789", "tf")):
                    return True
        return False

    def _merged(self, base: Manifest, fresh: Rows, changed_parents: Rows | None) -> list[Part]:
        if not fresh.count and not (changed_parents and changed_parents.count):
            return base.parts
        stored, context = self._folder.rows(base.parts, base.schema), self._context
        replaced_at: set[int] = set() if self._by_parent else set(matched(stored, fresh, base.key, context))
        if changed_parents:
            columns = list(self._step.parent_columns().values())
            replaced_at.update(
                matched(
                    stored,
                    changed_parents.rename(dict(zip(changed_parents.names, columns, strict=True))),
                    columns,
                    context,
                )
            )
        return replace_rows(base.parts, base.schema, sorted(replaced_at), fresh, self._folder, context)
