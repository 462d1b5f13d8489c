"""Where a load stands with its target: what the ledger says, held against the real table."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from headrace.loading.entries import LoadEntry, TableEntry
from headrace.loading.job import LoadJob, Taken, related, window_name
from headrace.loading.ledger import Ledger
from headrace.loading.ordering import Ordering
from headrace.loading.spans import joined, overlap
from headrace.model.errors import TransientError
from headrace.model.results import Counts
from headrace.model.schedule import Window
from headrace.stores.base import TOO_LARGE, Store
from headrace.stores.shapes import SchemaChange

_LEAST_ROWS_STAMPED = 200_000
_TRUSTED_UNSEEN_SECONDS = 86_400


class Standing:
    def __init__(self, store: Store, job: LoadJob) -> None:
        self.store, self.job = store, job
        self.name = store.table_name(job.table)
        self.ledger = Ledger(store, self.name, job.context.render(job.step.ledger_schema))

    # Reading

    def read(self) -> "Standing":
        job = self.job
        self.table = self.store.describe(self.name)
        self.filled = self.table is not None and self.store.has_values(self.table)
        self._entries = self.ledger.read(["table", *self._keys(job.identity)])
        recorded = TableEntry(**self._entries.get("table", {}))
        self.entry = replace(recorded, generation=recorded.generation + (recorded.filled and not self.filled))
        self._last_name = self._find_last_name()
        self.last = self._load(f"load {job.identity}")
        self.previous = self._load(f"load {self._last_name}")
        """Its last commit, under whichever name."""
        self.ordering = Ordering(job, self.previous, self._for_window(self._last_name))
        return self

    def _keys(self, name: str) -> list[str]:
        return [f"load {name}", f"inputs {name}", f"window {name} {self.job.window}"]

    def _fetch(self, names: Iterable[str]) -> None:
        self._entries |= self.ledger.read(key for name in names for key in self._keys(name))

    def _find_last_name(self) -> str:
        """The name under which this load last ran: its step may have been renamed, or another put in front."""
        job = self.job
        retired = [name for name in self.entry.loads if self._is_ours(name) and name not in job.siblings]
        self._namesakes = self._find_namesakes()
        self._fetch([*retired, *self._namesakes])
        times = {
            name: entry.written_at
            for name in (job.identity, *retired)
            if (entry := self._load(f"load {name}"))
            and (name == job.identity or job.identity not in entry.siblings)
        }
        return max(times, key=times.__getitem__, default=job.identity)

    def _is_ours(self, name: str) -> bool:
        return name.startswith(f"{self.job.step.pipeline}/")

    def _find_namesakes(self) -> list[str]:
        """Other pipelines' loads that may be this one from before its pipeline was renamed."""
        job = self.job
        is_new = job.identity not in self.entry.loads
        if not is_new and not job.step.is_keyless_append:
            return []
        names = (
            self.entry.loads if is_new and job.step.owns_table else related(job.identity, self.entry.loads)
        )
        return [name for name in names if not self._is_ours(name)]

    def _current(self, entry: dict[str, Any] | None) -> dict[str, Any]:
        return entry if entry and self.table and entry["generation"] == self.entry.generation else {}

    def _load(self, key: str) -> LoadEntry | None:
        entry = self._current(self._entries.get(key))
        return LoadEntry(**entry) if entry else None

    def _for_window(self, name: str) -> LoadEntry | None:
        return self._load(f"window {name} {self.job.window}")

    def _input(self, kind: str, name: str | None = None) -> dict[str, Any]:
        return dict(self._current(self._entries.get(f"inputs {name or self._last_name}")).get(kind, {}))

    # What the target holds

    @property
    def vouched(self) -> bool:
        """Whether the target already holds what this load would write."""
        job, last = self.job, self.last
        if job.once_per_window:
            repeats = job.context.full and not job.context.values.has_window and last
            return bool(self._for_window(job.identity) or repeats or self.share_appended() == 1)
        if not self.table or not last or last.version != job.version:
            return False
        if job.by_file:
            return True
        if last.definition not in ("", job.definition) and self.ordering.baseline == last:
            return False  # The edit must go on record, or it would excuse a column that is lost later.
        if last.policies is None and job.step.removes_rows and job.reads_postgres:
            return False  # Until they are on record, policies that begin to apply would go unnoticed.
        if job.context.full or (last.stamp == TOO_LARGE and not self._is_trusted_unseen(last)):
            return False
        return last.stamp == self.store.stamp(self.table, last.stamp_limit)

    def _is_trusted_unseen(self, last: LoadEntry) -> bool:
        """Where the table is far larger than the load, loading again is the cheap way to look at it."""
        job = self.job
        if not all(getattr(step, "mirror", True) for step in job.graph.trunk(job.step)):
            return True  # Its last rows were only the changes, so it would have to read all of its source.
        age = job.context.values.now.timestamp() - last.written_at
        return not job.windowed and age < _TRUSTED_UNSEEN_SECONDS

    def window_entries(self, windows: Iterable[Window]) -> dict[Window, LoadEntry]:
        """This load's last commit for each of the windows that the table still holds."""
        keys = {f"window {self.job.identity} {window_name(*window)}": window for window in windows}
        self._entries |= self.ledger.read(keys)
        return {
            window: entry
            for key, window in keys.items()
            if (entry := self._load(key))
            and not (self.last and self.last.undoes(entry, window.end.timestamp()))
        }

    def share_appended(self) -> float:
        """How much of the run's window an append without a key has added."""
        start, end = span = self.job.span
        spans = self._input("taken").get("spans", ()) if self.job.context.values.has_window else ()
        return overlap(spans, span) / (end - start)

    def appended_the_same(self) -> str | None:
        """Another pipeline that has added rows for this window from the same inputs."""
        for name in self._namesakes:
            if (entry := self._for_window(name)) and entry.version == self.job.version and entry.rows != 0:
                return name.rpartition("/")[0]
        return None

    def taken(self) -> Taken:
        others = [taken for name in self._namesakes if (taken := self._input("taken", name))]
        is_first = not self.previous and not set(self.entry.loads) & set(self.job.siblings) - {
            self.job.identity
        }
        return Taken(self._input("taken"), others, self.table if self.filled else None, is_first)

    def holdings(self) -> dict[str, Any]:
        """By source, what it held at the last commit. A renamed pipeline goes on from its old name's."""
        names = [self._last_name] if self.previous else self._namesakes
        return {source: held for name in names for source, held in self._input("holdings", name).items()}

    def note(self, source: str, pattern: str) -> dict[str, Any]:
        """What a source had recorded with this load's last commit."""
        return dict(self.job.origin.recorded(self.holdings(), source, pattern).get("note", {}))

    def write_time(self) -> datetime:
        """The run's time, unless versions were written since: history must go forward."""
        now = self.job.context.values.now
        commits = filter(None, (self._load(f"load {name}") for name in (self._last_name, *self._namesakes)))
        written_at = max((commit.written_at for commit in commits), default=0)
        if now.timestamp() <= written_at + 0.001:
            now = datetime.fromtimestamp(max(time.time(), written_at + 0.002), UTC)
        return now.astimezone(UTC).replace(microsecond=now.microsecond // 1000 * 1000)

    # Writing

    def confirm(self) -> None:
        """For stores without locks: inside the transaction, checks that no other load got in first."""
        if self.ledger.read(["table"]).get("table", {}).get("revision", 0) != self.entry.revision:
            raise TransientError(f"Another run loaded {self.name} at the same moment.", "Run again.")

    def claim_creation(self) -> None:
        """Where DDL commits by itself: a table left by a killed load must still be known as ours."""
        self.entry = replace(self.entry, created=True, filled=False, revision=self.entry.revision + 1)
        self.ledger.write({"table": asdict(self.entry)})

    def claim_rows(self) -> None:
        """Without transactions: rows left by a killed first load must still be known as its own."""
        revision = self.entry.revision + 1
        self.entry = replace(self.entry, begun_by=self.job.identity, filled=self.filled, revision=revision)
        self.ledger.write({"table": asdict(self.entry)})

    def record(
        self, change: SchemaChange, columns: list[str], counts: Counts, at: datetime, taken: Mapping[str, Any]
    ) -> None:
        job, before = self.job, self.entry
        table = TableEntry(
            revision=before.revision + 1,
            generation=before.generation,
            filled=self.store.has_values(change.table),
            created=change.create or before.created,
            versioned=job.step.mode == "history",
            columns=list(dict.fromkeys([*([] if change.create else before.columns), *columns])),
            loads=list(dict.fromkeys([*before.loads, job.identity])),
        )
        commit = LoadEntry(table.generation, job.version, job.origin.read_at, revision=table.revision)
        if not counts.read and (baseline := self.ordering.baseline):  # No rows say nothing of columns.
            commit = replace(commit, columns=baseline.columns, definition=baseline.definition)
        else:
            commit = replace(commit, columns=columns, definition=job.definition)
        # A look at the table may cost as much as the load, and no more.
        limit = max(_LEAST_ROWS_STAMPED, 2 * (counts.read or 0))
        load = replace(
            self.ordering.for_load(commit, counts),
            written_at=at.timestamp(),
            stamp="" if job.step.is_keyless_append else self.store.stamp(change.table, limit),
            stamp_limit=limit,
            method=job.method,
            siblings=job.siblings,
            policies=dict(job.origin.policies),
        )
        load_key, inputs_key, window_key = self._keys(job.identity)
        entries = {"table": asdict(table), load_key: asdict(load)}
        if job.window:
            entries[window_key] = asdict(self.ordering.for_window(commit, counts))
        if job.once_per_window and job.context.values.has_window:
            taken = {"spans": joined([*self._input("taken").get("spans", ()), job.span])}
        if taken or job.origin.holdings or inputs_key in self._entries:
            holdings = {} if job.by_file else job.origin.held_since(self.holdings())
            entries[inputs_key] = {"generation": table.generation, "taken": taken, "holdings": holdings}
        self.ledger.write(entries)
