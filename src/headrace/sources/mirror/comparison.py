"""Finds the ranges of a mirror that differ from its source."""

import time
from bisect import bisect_right
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from headrace.rows.persisted import schema_from_text
from headrace.sources.mirror.cursors import Cursor
from headrace.sources.mirror.manifest import Manifest
from headrace.sources.mirror.table_source import TableSource
from headrace.stores.range_checksums import RangeChecksum, RangeFilter

_RECENT_SECONDS = 86_400
# A table that gets late rows all day must not be scanned, and billed, at every run.
_MOST_EARLY_VERIFICATIONS = 12
# Past this, a query's conditions cost more than reading the ranges between them.
_MOST_INTERVALS = 100


class Comparison:
    """Asks the source for its range checksums, and compares them with those in a manifest."""

    def __init__(self, source: TableSource, manifest: Manifest) -> None:
        assert source.checksums
        self.cursor = Cursor(
            manifest.cursor, schema_from_text(manifest.read_schema).field(manifest.cursor).type
        )
        self.bounds: list[Any] = [part.low for part in manifest.parts[2:]]
        value, recent, every = self.cursor.value, manifest.recent_from, verify_seconds(source)
        now = time.time()
        self.compares_all = recent is None or not is_within(manifest.verified_at, every, now)
        """Whether every range is compared, and not only the recent ones."""
        early = [at for at in manifest.early_verifications if is_within(at, _RECENT_SECONDS, now)]
        may_count = (
            not self.compares_all
            and manifest.older_count is not None
            and len(early) < _MOST_EARLY_VERIFICATIONS
        )
        if may_count and source.checksums.count_before(value(recent)) != manifest.older_count:
            self.compares_all, manifest = True, replace(manifest, early_verifications=[*early, now])
        self.manifest = (
            replace(manifest, **verification_fields(source, self.cursor, self.bounds))
            if self.compares_all
            else manifest
        )

        skipped = 0 if self.compares_all else self.bounds.index(recent)
        ranges = None if self.compares_all else RangeFilter([(value(recent), None)], nulls=True)
        checksums = source.checksums.compute(list(map(value, self.bounds[skipped:])), ranges)
        self.checksums = {number and number + skipped: checksum for number, checksum in checksums.items()}
        compared = (0, *range(1 if self.compares_all else skipped + 2, len(manifest.parts)))
        self.stale = {
            n for n in compared if self.checksums.get(n, RangeChecksum()) != manifest.parts[n].range_checksum
        }
        """The numbers of the ranges to read again."""
        if (recent := self.manifest.recent_from) is not None and recent not in self.bounds:
            self.stale.add(self.number_at(recent))  # To be cut there.

    def number_at(self, position: Any) -> int:
        return bisect_right(self.bounds, position) + 1

    def ranges(self) -> RangeFilter:
        """Return the filter for the stale ranges. It may include some between them, which then count as stale."""
        gaps = [(low, high) for low, high in pairwise(sorted(self.stale - {0})) if high - low > 1]
        for low, high in sorted(gaps, key=lambda gap: gap[0] - gap[1])[_MOST_INTERVALS:]:
            self.stale.update(range(low, high))
        edges = [None, None, *map(self.cursor.value, self.bounds), None]
        runs = [
            list(run) for stale, run in groupby(range(1, len(edges) - 1), self.stale.__contains__) if stale
        ]
        return RangeFilter([(edges[run[0]], edges[run[-1] + 1]) for run in runs], nulls=0 in self.stale)


def is_within(moment: float, seconds: float, now: float) -> bool:
    """Say whether `moment` is in the last `seconds`. One in the future came from a wrong clock, and does not count."""
    return 0 <= now - moment < seconds


def verify_seconds(source: TableSource) -> float:
    return source.step.verify_seconds(source.store.capabilities.billed_scans)


def verification_fields(source: TableSource, cursor: Cursor | None, bounds: list[Any]) -> dict[str, Any]:
    """Return the manifest's fields for a verification. Call it before reading, so that no change falls between."""
    if not cursor or not source.checksums or not verify_seconds(source):
        return {}
    now, recent = time.time(), next(iter(bounds[-2:]), None)
    if cursor.ticks_a_day:
        newest = min([cursor.at_time(now), *bounds[-1:]])
        recent = cursor.bound_at(newest - cursor.at_time(_RECENT_SECONDS))
    # A user who says how often to verify has said what may be spent.
    older = (
        None
        if recent is None or source.step.verify is not None
        else source.checksums.count_before(cursor.value(recent))
    )
    return {"verified_at": now, "recent_from": recent, "older_count": older}
