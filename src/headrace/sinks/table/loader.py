"""Takes loads from their receipts to their commit: inspect, prepare, then commit one or several together."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from headrace.engines.steps import sql_version
from headrace.model.errors import TransientError
from headrace.model.fingerprint import Fingerprint
from headrace.model.graph import needs_window
from headrace.model.results import Counts, Status, StepResult
from headrace.model.sql_step import SqlStep
from headrace.sinks.gaps import warn_of_gaps
from headrace.sinks.table.commit import Commit, Prepared
from headrace.sinks.table.decision import decide_load
from headrace.sinks.table.load import Load
from headrace.sinks.table.restores import must_refill
from headrace.sinks.table.target import TargetState, ledger_of
from headrace.state.receipts import Decision, Receipt
from headrace.stores.base import Store, blaming
from headrace.stores.registry import open_target

_NO_CHANGE = Counts(None, 0, 0, 0)


def open_store_of(loads: Sequence[Load], write: bool = False) -> AbstractContextManager[Store]:
    """Open the store of these loads, or in a plan one that reads it and writes to a copy."""
    load = loads[0]
    if not load.context.dry:
        return open_target(load.step.conn, load.context, write)

    from headrace.sinks.table.dry_run import open_dry_run

    return open_dry_run(loads)


def last_receipt(load: Load, store: Store) -> Receipt:
    """Return the load's last receipt, for its sources to go on from."""
    source = load.graph.trunk(load.step)[0]
    if not getattr(source, "mirror", True):
        return _receipt_if_intact(load, store)
    ledger, names = ledger_of(load, store), [load.name, *load.former_names]
    ledger.prefetch(names)
    own = max(filter(None, map(ledger.receipt, names)), key=lambda one: one.revision, default=Receipt())
    return replace(own, revision=ledger.record().revision)


def _receipt_if_intact(load: Load, store: Store) -> Receipt:
    """A source without a mirror may hand on only its changes if the table holds just what its last rows gave."""
    recorded = ledger_of(load, store).receipt(load.name) or Receipt()
    queries = [step for step in load.graph.trunk(load.step) if isinstance(step, SqlStep)]
    version = next((one.get("note", {}).get("version") for one in recorded.inventories.values()), None)
    if version and not load.context.full and not any(step.facts.volatile for step in queries):
        for step in queries:
            version = sql_version(step, [version], load.context)
        target = TargetState(store, replace(load, fingerprint=Fingerprint(version, 0)))
        if target.last and target.last.version == target.offer.version and target.is_intact():
            return recorded
    return Receipt(revision=recorded.revision)


class Loader:
    """One load on its way. The target is not held while its rows are read and computed."""

    def __init__(self, load: Load, result: StepResult) -> None:
        self.load, self.result = load, result
        self.prepared: Prepared | None = None
        self.refill = False
        """Whether rows that a restore took from the table are to be added again."""

    def inspect(self, store: Store) -> bool:
        """Say whether the load has work to do. If it has none, its result says why."""
        load, step = self.load, self.load.step
        if step.owns_table and load.fingerprint.windowed:
            raise needs_window(step, "a Python step before it uses run.start or run.end")
        self.target = TargetState(store, load)
        if not self._has_work(self.target):
            return False
        if step.is_keyless_append:
            self.refill = must_refill(self.target)
            self._counted = self.target.row_count
        return True

    def commit_under_lock(self, store: Store) -> Commit | None:
        """Look at the target again, since other runs may have committed, and return what to write."""
        assert self.prepared
        load, before, target = self.load, self.target, TargetState(store, self.load)
        is_unmoved = target.record.revision == before.record.revision
        if load.step.is_keyless_append:
            target.row_count = self._counted if is_unmoved else None
        if not (decision := self._has_work(target)):
            return None
        if load.by_file and target.last != before.last:
            raise TransientError(
                f"{load.step.label}: another run added files at the same moment.", "Run again."
            )
        if not self.prepared.rows.names and not target.table:  # An empty JSON list has no columns.
            self._end(target, "unchanged")
            return None
        was_counted = load.step.is_keyless_append and target.row_count is not None
        return Commit(
            target, decision, replace(self.prepared, was_counted=was_counted, is_refill=self.refill)
        )

    def committed(self, commit: Commit, counts: Counts) -> None:
        assert self.prepared
        self.result.record(replace(counts, read=self.prepared.rows.count), commit.status(counts))
        self._warn_of_gaps(commit.receipt)

    def _has_work(self, target: TargetState) -> Decision | None:
        decision = decide_load(target)
        if decision == "skip" or (decision == "stale" and self.load.step.removes_rows):
            self._end(target, "unchanged" if decision == "skip" else "stale")
            return None
        return decision

    def _end(self, target: TargetState, status: Status) -> None:
        self.result.record(_NO_CHANGE, status)
        self._warn_of_gaps(target.last)

    def _warn_of_gaps(self, receipt: Receipt | None) -> None:
        load = self.load
        if receipt and load.windowed and not load.step.owns_table:
            warn_of_gaps(load.step, load.graph.pipeline, receipt.periods)


def commit_together(loaders: Sequence[Loader]) -> None:
    """Commit prepared loads of one connection in one transaction."""
    with open_store_of([one.load for one in loaders], write=True) as store:
        ledgers = {store.table_name(one.load.table): ledger_of(one.load, store).name for one in loaders}
        with store.lock(ledgers):
            commits = {}
            for loader in loaders:
                with blaming(loader.target.name):
                    if commit := loader.commit_under_lock(store):
                        commits[loader] = commit
            loaders[0].load.context.progress(0)  # An interrupted run stops here.
            counts = store.commit([commit.write for commit in commits.values()]) if commits else []
    for (loader, commit), own in zip(commits.items(), counts, strict=True):
        loader.committed(commit, own)
