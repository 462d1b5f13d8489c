"""Brings a table's mirror up to date, by reading again the ranges that differ from the source."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import accumulate, count
from typing import Any

import pyarrow as pa

from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.log import log
from headrace.model.names import find_name, resolve_names
from headrace.model.table_step import TableStep
from headrace.rows.persisted import schema_from_text, schema_text
from headrace.rows.picking import among
from headrace.rows.rows import Rows
from headrace.rows.zones import in_zone
from headrace.sources.mirror.comparison import Comparison, verification_fields
from headrace.sources.mirror.cursors import Cursor
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Manifest, Part, new_name
from headrace.sources.mirror.table_source import TableSource
from headrace.stores.range_checksums import CHECKSUM, RangeChecksum
from headrace.stores.registry import open_store

_WRITERS = 2


def read_changes(
    step: TableStep, context: Context, base: Manifest | None, folder: MirrorFolder | None
) -> "TableUpdate":
    """Read what has changed, and close the source before any file is written. Without a folder none is."""
    with open_store(step.conn, context) as store:
        update = TableUpdate(TableSource(step, store), base, folder)
        update.read()
    return update


class TableUpdate:
    def __init__(self, source: TableSource, base: Manifest | None, folder: MirrorFolder | None) -> None:
        self._source, self._folder = source, folder
        self._step, self._context = source.step, source.context
        self._base = base if base and base.source == source.identity and not source.context.full else None
        self._comparison: Comparison | None = None
        self.fresh: Rows | None = None
        """The rows that were read, with their checksums."""

    @property
    def is_whole(self) -> bool:
        return self._comparison is None

    def read(self) -> None:
        if self._base and self._source.checksums and self._base.cursor:
            # At one moment, or a row that moved between the checksums and the read could be stored twice.
            with self._source.store.snapshot():
                self._comparison = comparison = Comparison(self._source, self._base)
                comparison.stale |= self._damaged(self._base)
                # Under other policies, ranges that are not due for comparison may differ too.
                same_policies = self._source.store.applied_policies() == self._base.policies
                if same_policies and (not comparison.stale or self._read_stale(comparison)):
                    return
        self._comparison = None
        self._verified = verification_fields(self._source, self._source.cursor, [])
        self.fresh = self._source.read(None)
        self._policies = self._source.store.applied_policies()

    def _damaged(self, base: Manifest) -> set[int]:
        """Return the numbers of the ranges whose files are damaged or missing."""
        return {n for n, part in enumerate(base.parts) if self._folder and self._folder.is_damaged(part)}

    def _recover(self, rows: Rows, comparison: Comparison) -> None:
        """Give the folder the rows of each damaged range that has not changed, so that the old version is whole."""
        from headrace.sources.mirror.ranges import RowsByRange

        if not (self._folder and (damaged := self._damaged(comparison.manifest))):
            return
        with closing(
            RowsByRange(rows, comparison.cursor, comparison.bounds, self._context.scratch())
        ) as by_range:
            for number in damaged:
                if by_range.checksums[number] == (part := comparison.manifest.parts[number]).range_checksum:
                    self._folder.recover(part, self.zoned(by_range.rows(number)))

    def _read_stale(self, comparison: Comparison) -> bool:
        """Read the stale ranges. Returns False if their rows do not fit the rest of the mirror."""
        from headrace.engines.matching import try_conform
        from headrace.sources.mirror.ranges import range_numbers

        schema = schema_from_text(comparison.manifest.read_schema).append(pa.field(CHECKSUM, pa.int64()))
        while True:
            self.fresh = try_conform(self._source.read(comparison.ranges()), schema)
            # A server that sorts values otherwise than we do must cost time, and never a row.
            if (
                not self.fresh
                or range_numbers(self.fresh, comparison.cursor, comparison.bounds) - comparison.stale
            ):
                return False
            if not (moved_from := self._moved_from(comparison, self.fresh)):
                return True
            comparison.stale |= moved_from

    def _moved_from(self, comparison: Comparison, fresh: Rows) -> set[int]:
        """Return the ranges that a row has moved out of unseen, which would leave its key in the mirror twice."""
        from headrace.engines.matching import matched

        manifest, exact = (
            comparison.manifest,
            comparison.compares_all and self._source.store.capabilities.snapshots,
        )
        if exact or not manifest.key or not self._folder or not fresh.count:
            return set()
        rest = {number: part for number, part in enumerate(manifest.parts) if number not in comparison.stale}
        stored = self._folder.rows(rest.values(), manifest.schema)
        found = matched(stored, self.zoned(fresh), manifest.key, self._context)
        ends = accumulate(part.rows for part in rest.values())
        return {
            n for n, end in zip(rest, ends, strict=True) if among(found, end - rest[n].rows, rest[n].rows)
        }

    def zoned(self, rows: Rows) -> Rows:
        rows = rows.select([name for name in rows.names if name != CHECKSUM])
        return in_zone(rows, self._step.timezone, self._step.label)

    def apply(self) -> Manifest:
        """Return the next version, with its new files staged."""
        comparison, base = self._comparison, self._base
        if self.fresh is None:
            assert comparison
            return comparison.manifest
        log.info("%s: read %s rows from the source.", self._step.label, f"{self.fresh.count:,}")
        if comparison:
            self._recover(self.fresh, comparison)
            parts = self._parts(self.fresh, comparison.manifest, comparison.cursor, comparison)
            same = _total(parts) == _total(comparison.manifest.parts)
            return replace(
                comparison.manifest, parts=parts, version=comparison.manifest.version if same else new_name()
            )
        content = "" if self._source.checksums else digest(self._source.identity, self.fresh.digest())
        if base and content and base.content == content and not self._damaged(base):
            return base
        return replace(self._first_version(self.fresh), content=content, policies=self._policies)

    def _first_version(self, rows: Rows) -> Manifest:
        source, label = self._source, self._step.label
        schema = pa.schema(field for field in rows.schema if field.name != CHECKSUM)
        manifest = Manifest(
            source.scope,
            source.identity,
            new_name(),
            schema_text(schema),
            schema_text(self.zoned(rows).schema),
            **self._verified,
        )
        if not rows.count and not find_name(source.cursor_name, rows.names):  # An empty collection.
            return manifest
        [name], key, hidden = (
            resolve_names(names, schema.names, label)
            for names in ([source.cursor_name], source.key, source.hidden)
        )
        cursor = Cursor.of(self._step, name, schema.field(name).type)
        manifest = replace(manifest, cursor=name, key=key, hidden=hidden, parts=[Part(), Part()])
        return replace(manifest, parts=self._parts(rows, manifest, cursor, None))

    def _parts(
        self, rows: Rows, manifest: Manifest, cursor: Cursor, comparison: Comparison | None
    ) -> list[Part]:
        from headrace.sources.mirror.ranges import RowsByRange, compacted, new_bounds, range_size

        stale = comparison.stale if comparison else {0, 1}
        kept = {
            part.low: part for number, part in enumerate(manifest.parts) if number not in stale and number
        }
        size = range_size(rows.count + sum(part.rows for part in kept.values()))
        added: set[Any] = {
            cut for cut in new_bounds(rows, cursor, size) if not comparison or _splits(comparison, cut, size)
        }
        added |= {manifest.recent_from, *(part.low for part in manifest.parts)}
        bounds = sorted(added - {None})
        by_range = RowsByRange(rows, cursor, bounds, self._context.scratch())

        def part(number: int, low: Any) -> Part:
            file = self._folder.stage(self.zoned(by_range.rows(number))).file if self._folder else None
            return Part(file, *by_range.checksums[number], low)

        with closing(by_range), ThreadPoolExecutor(_WRITERS) as pool:
            nulls = part(0, None) if 0 in stale else manifest.parts[0]
            *closed, newest = pool.map(
                lambda n, low: kept.get(low) or part(n, low), count(1), [None, *bounds]
            )
        return [nulls, *compacted(closed, size, self._folder, manifest.schema, manifest.recent_from), newest]


def _splits(comparison: Comparison, cut: Any, size: int) -> bool:
    """Say whether to cut a range at a new bound. One that only gained a late row stays whole."""
    number = comparison.number_at(cut)
    is_newest = number == len(comparison.bounds) + 1
    return number in comparison.stale and (
        is_newest or comparison.checksums.get(number, RangeChecksum()).rows > 2 * size
    )


def _total(parts: Iterable[Part]) -> tuple[int, ...]:
    return tuple(map(sum, zip(*(part.range_checksum for part in parts), strict=True)))
