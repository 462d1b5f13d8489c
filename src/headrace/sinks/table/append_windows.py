"""A keyless append by window adds each window's rows once, and those that arrive late when it is run again."""

from headrace.model.errors import DataError
from headrace.rows.picking import only, without
from headrace.rows.rows import Rows
from headrace.sinks.table.comparison import TableRows, takeover_advice
from headrace.sinks.table.target import TargetState
from headrace.state.history import unfinished_runs
from headrace.state.load_receipts import LoadReceipt
from headrace.state.periods import covers, merged, overlap
from headrace.state.receipts import Receipt

_KEYED = 'To have changes follow, load with key=[...], or with mode="replace" and window=.'


def appended_before(target: TargetState) -> Receipt | None:
    """Return a receipt for `decide`: one with the offer's version if the window is known to need nothing."""
    load, earlier, offer = target.load, _earlier_commit(target), target.offer
    # Rows that do not depend on the window are a snapshot, and one is taken for each window.
    is_taken = not load.windowed and (target.same is not None or _is_covered(target))
    if is_taken:
        return Receipt(offer.version, periods=merged(filter(None, [offer.window])))
    return (
        Receipt(offer.version, periods=earlier.periods)
        if earlier and _has_same_inputs(target, earlier)
        else None
    )


def new_rows(target: TargetState, rows: Rows) -> tuple[Rows, int]:
    """Return those of the window's rows that the table lacks, and how many of them it has had before."""
    load, earlier, nothing = target.load, _earlier_commit(target), only(rows, ())
    if not target.table or not target.filled:
        return rows, 0
    if earlier:
        return _late_rows(target, rows, earlier)
    if load.context.full and not target.offer.window and target.last:
        lacking = _lacking(target, rows)  # Without a schedule, --full repeats the last run.
        return lacking, rows.count - lacking.count
    # By windows of another length, so how many rows they gave for this one is not known.
    if _is_covered(target):
        lacking = _lacking(target, rows) if load.windowed else nothing
        if lacking.count and not load.context.full:
            raise DataError(
                f"{load.step.label}: {_window(target)} was appended as part of other windows, and {target.name} "
                f"lacks {lacking.count:,} of its rows.",
                f"If they came late, run with --full to add them. {_KEYED}",
            )
        return lacking, rows.count - lacking.count
    if target.last and target.offer.window and overlap(target.last.periods, target.offer.window):
        if load.windowed and not _lacking(target, rows).count:  # The rest came under another name.
            return nothing, rows.count
        raise DataError(
            f"{load.step.label}: a part of {_window(target)} has been appended to {target.name} already.",
            'Run the rest with --start and --end, or load with key=[...] or mode="replace" and window=.',
        )
    return (rows, 0) if load.step.takeover else _unless_appended_by_others(target, rows)


def row_counts(target: TargetState, found: int, inserted: int) -> tuple[int, int, int]:
    """Return the counts of the rows that the window has ever given, that have left it, and that were refilled."""
    earlier, held = _earlier_commit(target), found + inserted
    if not earlier or earlier.appended is None:
        is_new = not earlier and target.offer.window and not _is_covered(target)
        return held, 0, 0 if is_new else inserted
    new = min(max(held - (earlier.appended - earlier.departed), 0), inserted)
    appended = max(earlier.appended + new, held)
    return appended, appended - held, inserted - new


def _earlier_commit(target: TargetState) -> LoadReceipt | None:
    """Return the receipt of an earlier run of this window. Without a schedule, a run goes on from one that failed."""
    last = target.last
    if target.same or target.offer.window or not last:
        return target.same
    return last if last.run_id in unfinished_runs(target.load.context) else None


def _has_same_inputs(target: TargetState, earlier: LoadReceipt) -> bool:
    window = target.load.window if target.offer.window or target.same else f"run {earlier.run_id}"
    return earlier.version == target.load.version(window)


def _is_covered(target: TargetState) -> bool:
    return bool(target.last and target.offer.window and covers(target.last.periods, target.offer.window))


def _late_rows(target: TargetState, rows: Rows, earlier: LoadReceipt) -> tuple[Rows, int]:
    """Return the rows that have come since `earlier`.

    The table's rows do not say which window gave them. But if it holds just as many of today's as the window gave
    it, the rest are new.
    """
    load, before = target.load, earlier.appended
    remaining = None if before is None else before - earlier.departed
    is_same = _has_same_inputs(target, earlier)
    if (is_same and not load.context.full) or (target.same and not load.windowed):
        return only(rows, ()), remaining or 0
    if before == 0:
        return rows, 0
    lacking = _lacking(target, rows)
    found = rows.count - lacking.count
    is_next_batch = not found and not target.offer.window
    has_only_shrunk = not lacking.count and (before is None or found < before)
    if found in (before, remaining) or is_same or is_next_batch or has_only_shrunk or load.takes_over:
        return lacking, found
    raise DataError(
        f"{load.step.label}: {_window(target)} was appended to {target.name} before, and it is not known which of "
        f"today's {rows.count:,} rows are new, since the table holds {found:,} like them.",
        f"{_KEYED} To add just the {lacking.count:,} that the table lacks, run once with --takeover.",
    )


def _unless_appended_by_others(target: TargetState, rows: Rows) -> tuple[Rows, int]:
    """Return the rows of a new window, which may have come under another name or before the ledger was lost."""
    window, offer = target.offer.window, target.offer
    if not window:
        return rows, 0
    theirs = {name: target.window_receipt_of(name) for name in target.others}
    if any(one and one.version == offer.version for one in theirs.values()):
        return only(rows, ()), rows.count
    empty = {name for name, one in theirs.items() if one and one.appended == 0}
    is_suspect = any(
        overlap(other.periods, window) and other.method == target.load.method and name not in empty
        for name, other in target.predecessors.items()
    )
    is_unrecorded = window[0] < target.record.unrecorded_until or not target.record.loads
    if not rows.count or not (is_suspect or is_unrecorded):
        return rows, 0
    lacking = _lacking(target, rows)
    found = rows.count - lacking.count
    is_proven = found and (not lacking.count or any(one and one.appended == found for one in theirs.values()))
    if (is_proven and target.load.windowed) or (found and offer.full) or not (found or is_suspect):
        return lacking, found
    if target.load.takes_over and not found:
        return rows, 0
    missing = f"To add only the {lacking.count:,} rows that it lacks, run with --full. " if found else ""
    raise DataError(
        f"{target.load.step.label}: {target.name} may have had {_window(target)} under another name.",
        f"{target.rename_advice()}{missing}{takeover_advice(bool(found))}",
    )


def _lacking(target: TargetState, rows: Rows) -> Rows:
    assert target.table
    return without(rows, TableRows(target.load, target.store, target.table, rows.schema).find(rows))


def _window(target: TargetState) -> str:
    values = target.load.context.values
    return (
        f"the window {values.start:%F %R} to {values.end:%F %R}"
        if values.has_window
        else "the run that failed"
    )
