"""Decides whether a load must run, and refuses one that would lose, double or spoil rows."""

from dataclasses import replace

from headrace.model.errors import DataError, listed
from headrace.model.log import log
from headrace.model.row_security import check_policies
from headrace.sinks.table.append_windows import appended_before
from headrace.sinks.table.target import TargetState
from headrace.state.receipts import Decision, Receipt, decide


def decide_load(target: TargetState) -> Decision:
    """Return what to do, before any row is read. Raises if the load is unsafe whatever its rows are."""
    load, step = target.load, target.load.step
    decision = decide(_receipt_for_offer(target), target.offer, target.is_intact)
    if decision == "skip":
        return decision
    _refuse_unsafe(target)
    if decision == "stale" and step.removes_rows:
        log.warning(
            "%s: %s holds a later window or a later read, and is left as it is. --full loads this one anyway.",
            *(step.label, target.name),
        )
    return "write" if decision == "refuse" and load.graph.only_adds(step) else decision


def _receipt_for_offer(target: TargetState) -> Receipt | None:
    """Return a receipt for just that part of the table which the run would write."""
    load, last, offer = target.load, target.last, target.offer
    if load.by_file:  # It writes over nothing, so it is never stale.
        return last and Receipt(last.version, periods=last.periods)
    if load.by_window:
        return appended_before(target)
    if not last:
        return target.inherited and Receipt(inventories=target.inherited.inventories)
    if not load.window:
        return last
    same = target.same or Receipt()
    yields_to_later = load.step.owns_table or (same.version == offer.version and not load.step.window)
    # Only the last commit's checksum is known, so no earlier window can be skipped.
    reached = last.reached if yields_to_later else same.reached
    return replace(same, version=last.version, reached=reached, inventories=last.inventories)


def _refuse_unsafe(target: TargetState) -> None:
    step, capabilities = target.load.step, target.store.capabilities
    if target.filled:
        _refuse_mixed_history(target)
        _refuse_takeover(target)
        _refuse_other_method(target)
        _refuse_dropped_columns(target)
        policies = target.last.policies if target.last else None
        check_policies(
            step, str(target.name), policies, target.load.fingerprint.policies, target.load.context
        )
    if not capabilities.transactions and not step.key:
        raise step.refuse(
            f"this {capabilities.title} server has no transactions, so a load without a key could double "
            "rows on a retry.",
            "Add key=[...], or use a server that has transactions.",
        )


def _refuse_mixed_history(target: TargetState) -> None:
    step, record = target.load.step, target.record
    if record.columns and record.versioned != (step.mode == "history"):
        raise DataError(
            f"{step.label}: {target.name} holds {'a history' if record.versioned else 'plain rows'}, "
            f'which mode="{step.mode}" would spoil.',
            "Load into another table, or drop this one first.",
        )


def _refuse_takeover(target: TargetState) -> None:
    load, step = target.load, target.load.step
    if step.removes_rows and not target.last and target.record.begun_by != load.name and not load.takes_over:
        raise DataError(
            f'{step.label}: {target.name} holds rows that this load did not write, and mode="{step.mode}" '
            "would replace them.",
            f"{target.rename_advice()}Load into another table. Or, if the rows may go, run once with --takeover, "
            "or with takeover=True on the load.",
        )


def _refuse_other_method(target: TargetState) -> None:
    load = target.load
    retired = [one for name, one in target.predecessors.items() if name.startswith(f"{load.step.pipeline}/")]
    if load.step.is_keyless_append and any(
        one.method != load.method for one in ([target.last] if target.last else retired)
    ):
        raise DataError(
            f"{load.step.label}: {target.name} was loaded in another way before, so it is not known which "
            "of the rows it holds.",
            "Load with key=[...], or into another table. Only if the source still has all that the table should "
            "hold, empty the table to load it afresh.",
        )


def _refuse_dropped_columns(target: TargetState) -> None:
    """An append rewrites no row, so it cannot fill a column again."""
    load, last = target.load, target.last
    is_unedited = last is not None and last.definition == load.definition
    if load.step.mode == "append" and is_unedited and target.dropped_columns and not load.takes_over:
        raise DataError(
            f"{load.step.label}: {target.name} has lost the column {listed(target.dropped_columns)}, "
            "and an append cannot fill it in for the old rows.",
            "Restore it, leave it out of the step, or run once with --takeover to have it NULL in those rows.",
        )
