"""One load, from its rows to its commit."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace

from headrace.loading.evolution import Fitting
from headrace.loading.job import LoadJob, Taken
from headrace.loading.keys import table_key
from headrace.loading.modes import Write
from headrace.loading.prepare import prepare
from headrace.loading.refusals import empty_error, later_window_error, refuse_changes, refuse_unsafe
from headrace.loading.schema_drift import check_lost_columns, log_schema_change
from headrace.loading.shaping import match_of, no_rows_of, region_of, with_dropped_columns, with_validity
from headrace.loading.standing import Standing
from headrace.model.errors import TransientError
from headrace.model.graph import needs_window
from headrace.model.log import log
from headrace.model.results import Counts, Status
from headrace.rows.rows import Rows
from headrace.stores.base import Store
from headrace.stores.registry import open_target
from headrace.stores.shapes import SchemaChange

_NO_CHANGE = Counts(None, 0, 0, 0)


def is_current(job: LoadJob) -> bool:
    with open_target(job.step.conn, job.context) as store:
        return Standing(store, job).read().vouched


def run_load(job: LoadJob) -> tuple[Counts, Status]:
    step = job.step
    if step.owns_table and job.origin.windowed:
        raise needs_window(step, "a Python step before it uses run.start or run.end")

    # The target is not held while rows are read and computed, and they are not if it has them already.
    with _target_of(job) as store:
        standing = Standing(store, job).read()
        if status := _needless(standing):
            return _NO_CHANGE, status
        before = standing.taken()
    rows, taken = job.unseen_rows(before) if job.by_file else (job.rows(), Taken())
    if rows is None:
        return _NO_CHANGE, "unchanged"
    rows = prepare(step, rows, job.context)

    with _target_of(job, write=True) as store:
        standing = Standing(store, job)
        with standing.ledger.lock():
            if status := _needless(standing.read()):
                return _NO_CHANGE, status
            if job.by_file and standing.taken().own != before.own:
                raise TransientError(
                    f"{step.label}: another run added files at the same moment.", "Run again."
                )
            return _load(standing, rows, taken)


def _target_of(job: LoadJob, write: bool = False) -> AbstractContextManager[Store]:
    if not job.context.dry:
        return open_target(job.step.conn, job.context, write)

    from headrace.loading.preview import open_preview

    return open_preview(job)


def _needless(standing: Standing) -> Status | None:
    """Why nothing is to be written, if so. Raises if it would be unsafe."""
    if standing.vouched:
        return "unchanged"
    refuse_unsafe(standing)
    if standing.ordering.stale and standing.job.step.removes_rows:
        log.warning(
            "%s: %s holds a later window or a later read, and is left as it is. --full loads this one anyway.",
            standing.job.step.label,
            standing.name,
        )
        return "stale"
    return None


def _load(standing: Standing, rows: Rows, taken: Taken) -> tuple[Counts, Status]:
    job, store, step, stale = standing.job, standing.store, standing.job.step, standing.ordering.stale
    keeps_old = bool(job.origin.rejected and step.key and standing.filled and step.removes_rows)
    empties = not rows.count and standing.filled and not step.allow_empty
    if empties and step.owns_table and not keeps_old:
        raise empty_error(standing)
    check_lost_columns(standing, rows)
    columns = rows.names
    if not rows.names:  # An empty JSON list has no columns to make a table from.
        if not standing.table:
            return _NO_CHANGE, "unchanged"
        rows = no_rows_of(standing.table)

    at, rows = standing.write_time(), with_dropped_columns(standing, rows)
    rows = with_validity(rows, at) if step.mode == "history" else rows
    ours = standing.entry.created or step.evolve or not store.capabilities.fixed_schema
    fitted, change = Fitting(store, step, ours).fit(rows, standing.name, standing.table)
    match, region = match_of(job, fitted), region_of(job, rows, change.table)
    if step.mode == "replace" and not step.key and standing.table and standing.filled:
        match = replace(match, key=table_key(store, standing.table, rows, step.label))
    if keeps_old and standing.table:
        from headrace.loading.kept_rows import with_old_rows

        fitted = with_old_rows(job, store, standing.table, fitted, match, region)
        if (empties := empties and not fitted.count) and step.owns_table:
            raise empty_error(standing)
    # Where nothing can be rolled back, a window that may undo a later one gets no chance to.
    wary = not (store.capabilities.transactions or job.context.full) and standing.ordering.may_undo_later()
    # A stale upsert adds the keys that the newer one lacked, just as if it had finished first.
    write = Write("append" if stale or wary else step.mode, match, region, at, not standing.filled)

    with store.stage(change, fitted, match, write.compares) as staged, ExitStack() as transaction:
        _begin(standing, change, transaction)
        counts = write.apply(store, staged)
        counts.read = rows.count
        if change.create:
            store.filled(change)
        if empties and counts.deleted:
            raise empty_error(standing)
        if wary and counts.inserted != fitted.count:
            raise later_window_error(standing)
        refuse_changes(standing, counts)
        if not stale:
            standing.record(change, columns, counts, at, taken.own)
    if store.capabilities.transactional_ddl:
        log_schema_change(standing, change)
    wrote = counts.inserted or counts.updated or counts.deleted or change
    return counts, "done" if wrote else "stale" if stale else "unchanged"


def _begin(standing: Standing, change: SchemaChange, stack: ExitStack) -> None:
    """Changes the schema and opens the transaction, in the order that the store needs."""
    store = standing.store

    def open_transaction(within: ExitStack) -> None:
        within.enter_context(store.transaction())
        if not store.capabilities.locks:
            standing.confirm()

    if store.capabilities.transactional_ddl:
        open_transaction(stack)
        store.alter(change)
        return
    if change.create:
        with ExitStack() as claim:
            open_transaction(claim)
            standing.claim_creation()
    store.alter(change)
    log_schema_change(standing, change)  # It stays even if the load fails.
    open_transaction(stack)
    if not store.capabilities.transactions and not standing.last:
        standing.claim_rows()
