"""The loads that would lose, double or spoil a target's rows."""

from headrace.loading.standing import Standing
from headrace.model.errors import DataError
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.log import log
from headrace.model.results import Counts
from headrace.model.row_security import check_policies


def only_adds(step: LoadStep, graph: Graph) -> bool:
    return step.mode == "append" or (step.mode == "upsert" and graph.row_wise_source(step) is not None)


def refuse_unsafe(standing: Standing) -> None:
    """What can be told before any row is read."""
    if standing.filled:
        _refuse_mixed_history(standing)
        _refuse_takeover(standing)
        _refuse_hidden_rows(standing)
    _refuse_doubling(standing)
    step, capabilities = standing.job.step, standing.store.capabilities
    if capabilities.transactions:
        return
    if not step.key:
        raise step.refuse(
            f"this {capabilities.title} server has no transactions, so a load without a key could double "
            "rows on a retry.",
            "Add key=[...], or use a server that has transactions.",
        )
    _refuse_retention(standing)  # There would be no rolling back.


def refuse_changes(standing: Standing, counts: Counts) -> None:
    """In the transaction, once it is known what the write did."""
    if counts.updated or counts.deleted:
        _refuse_retention(standing)
        if standing.ordering.may_undo_later(counts):
            if not standing.job.context.full:
                raise later_window_error(standing)
            log.warning("%s: the later windows must now be backfilled.", standing.job.step.label)


def later_window_error(standing: Standing) -> DataError:
    step, values = standing.job.step, standing.job.context.values
    start, end = (edge.isoformat(timespec="seconds") for edge in (values.start, values.end))
    column = 'latest="<a column that grows as a row changes>"' if step.mode == "upsert" else "window="
    return DataError(
        f"{step.label}: the window from {start} would change rows of {standing.name} that a later window "
        "may have written.",
        f"Add {column}. Or load the windows again in order: `headrace run {step.pipeline} --full --start {start} "
        f"--end {end}`, then `headrace backfill {step.pipeline} --start {end}`.",
    )


def empty_error(standing: Standing) -> DataError:
    step = standing.job.step
    return DataError(
        f'{step.label}: "{step.step}" has no rows, so {standing.name} would lose '
        f"{'those of this window' if step.window else 'all of its own'}.",
        "Check the source. If no rows is right, add allow_empty=True.",
    )


def _refuse_retention(standing: Standing) -> None:
    job = standing.job
    if not only_adds(job.step, job.graph) and job.origin.lost_since(standing.holdings()):
        raise job.origin.retention_error(standing.holdings(), job.step.label, str(standing.name))


def _refuse_hidden_rows(standing: Standing) -> None:
    job, before = standing.job, standing.previous.policies if standing.previous else None
    check_policies(job.step, str(standing.name), before, job.origin.policies, job.context)


def _refuse_takeover(standing: Standing) -> None:
    step, its_own = standing.job.step, standing.last or standing.entry.begun_by == standing.job.identity
    if step.removes_rows and not its_own and not step.takeover:
        raise DataError(
            f'{step.label}: {standing.name} holds rows that this load did not write, and mode="{step.mode}" '
            "would replace them.",
            "Load into another table, or add takeover=True if they may go.",
        )


def _refuse_mixed_history(standing: Standing) -> None:
    step, entry = standing.job.step, standing.entry
    if entry.columns and entry.versioned != (step.mode == "history"):
        raise DataError(
            f"{step.label}: {standing.name} holds {'a history' if entry.versioned else 'plain rows'}, "
            f'which mode="{step.mode}" would spoil.',
            "Load into another table, or drop this one first.",
        )


def _refuse_doubling(standing: Standing) -> None:
    """For an append without a key, which has only the ledger to tell it what the table holds."""
    job, previous = standing.job, standing.previous
    step, values = job.step, job.context.values
    if step.is_keyless_append and standing.filled and previous and previous.method != job.method:
        raise DataError(
            f"{step.label}: {standing.name} was loaded in another way before, so it is not known which "
            "of the rows it holds.",
            "Load with key=[...], or into another table. Only if the source still has all that the table should "
            "hold, empty the table to load it afresh.",
        )
    if not job.once_per_window:
        return
    if standing.share_appended():
        raise DataError(
            f"{step.label}: a part of the window {values.start:%F %R} to {values.end:%F %R} has been appended "
            f"to {standing.name} already.",
            'Run the rest with --start and --end, or load with key=[...] or mode="replace" and window=.',
        )
    if not step.takeover and (twin := standing.appended_the_same()):
        raise DataError(
            f'{step.label}: pipeline "{twin}" has appended these very rows to {standing.name} for the window '
            f"from {values.start:%F %R}.",
            "If this is that pipeline under a new name, go on with a later window. Else add takeover=True.",
        )
