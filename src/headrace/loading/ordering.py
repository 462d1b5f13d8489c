"""Keeps a slow run, or one of an earlier window, from writing over what newer inputs gave."""

from dataclasses import replace

from headrace.loading.entries import LoadEntry
from headrace.loading.job import LoadJob
from headrace.loading.spans import joined, overlap
from headrace.model.origin import is_believable
from headrace.model.results import Counts


class Ordering:
    """`last` is the load's last commit, and `same` its last for the run's window."""

    def __init__(self, job: LoadJob, last: LoadEntry | None, same: LoadEntry | None) -> None:
        self._job, self._last = job, last or LoadEntry(0, "", 0)
        self._start, self._end = job.span
        # A window that reaches into the future has brought only what there was when it was read.
        self._reached = min(self._end, job.origin.read_at)
        self._same = None if not same or self._last.undoes(same, self._end) else same
        self._is_earlier = job.windowed and not job.step.window and self._end < self._last.newest_window
        self._is_backfill = job.windowed and not job.step.owns_table and self._end < self._last.newest_window
        self.baseline = same if self._is_backfill else last
        """The commit whose columns the step should still have. An old window may predate a newer one's."""

    @property
    def stale(self) -> bool:
        """Whether newer inputs have been written since these were read."""
        job = self._job
        if job.by_file or job.once_per_window:
            return False
        same = self._same if job.window else self._last
        if same and job.origin.read_at < same.read_at and is_believable(same.read_at):
            return True
        if not self._is_earlier or job.context.full:
            return False
        return job.step.owns_table or (same is not None and same.version == job.version)

    def may_undo_later(self, counts: Counts | None = None) -> bool:
        """Whether the rows that it changes could be those of a later window.

        No row says which window wrote it. But while each window has brought only keys of its own, and
        this one meets no more rows than it gave before, they are its own.
        """
        if not self._is_earlier or not self._job.windows_share_rows or self.stale:
            return False
        return self._last.shared_until > self._end or not self._meets_only_its_own(counts or Counts())

    def _meets_only_its_own(self, counts: Counts) -> bool:
        if self._same:
            return self._same.rows is None or _met(counts) <= self._same.rows
        return overlap(self._last.spans, self._job.span) == self._end - self._start

    def for_window(self, commit: LoadEntry, counts: Counts) -> LoadEntry:
        before = self._same.rows if self._same else 0
        added = (counts.inserted or 0) - (counts.deleted or 0)
        # Unknown where it lies over windows of another length.
        is_known = before is not None and (self._same or not overlap(self._last.spans, self._job.span))
        return replace(commit, rows=(before or 0) + added if is_known else None)

    def for_load(self, commit: LoadEntry, counts: Counts) -> LoadEntry:
        job, last = self._job, self._last
        if self._is_backfill:
            commit = replace(commit, columns=last.columns, definition=last.definition)
        end = self._reached if job.windowed else 0
        newest = end if job.step.owns_table else max(end, last.newest_window)
        if not job.windows_share_rows:
            return replace(commit, newest_window=newest)
        shares = _met(counts) and not self._meets_only_its_own(counts)
        commit = replace(
            commit,
            newest_window=newest,
            spans=joined([*last.spans, (self._start, end)]) if self._start < end else last.spans,
            shared_until=max(last.shared_until, newest if shares else 0),
            rewound=last.rewound,
        )
        if not ((counts.updated or counts.deleted) and self.may_undo_later(counts)):
            return commit
        earlier = [[start, min(stop, end)] for start, stop in commit.spans if start < end]
        return replace(commit, newest_window=end, spans=earlier, rewound=[end, commit.revision])


def _met(counts: Counts) -> int:
    """How many of the target's rows a write found under its keys, or in its groups."""
    return (counts.read or 0) - (counts.inserted or 0) + (counts.deleted or 0)
