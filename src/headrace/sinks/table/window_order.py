"""Makes windows that are loaded out of order give what they would in order.

Each window's keys are kept in the lake, and named by its receipt. An earlier window then leaves the keys of later ones
alone. In an append, where the first row of a key stays, it replaces those that only later windows had.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from headrace.filesystems.locate import Location, lake
from headrace.model.errors import DataError, HeadraceError
from headrace.model.log import log
from headrace.model.names import resolve_names
from headrace.rows.collect import collect
from headrace.rows.picking import without
from headrace.rows.rows import Rows
from headrace.sinks.table.target import TargetState
from headrace.state.periods import Period, covers, merged
from headrace.state.stored_rows import StoredRows, open_rows, store_rows


@dataclass
class Ordered:
    rows: Rows
    mode: str
    is_unproven: bool = False
    """Whether other windows' keys are not known, so that the write must change no row."""


def in_window_order(target: TargetState, rows: Rows) -> Ordered:
    """Return the rows to write, and the mode to write them in."""
    load, offer, mode = target.load, target.offer, target.load.step.mode
    if not load.shared_columns or not target.filled or not rows.count or not offer.window:
        return Ordered(rows, mode)
    unproven = Ordered(rows, "upsert" if mode == "append" else mode, is_unproven=True)
    if not load.takes_over and any(_is_same_load(target, rows, name) for name in target.predecessors):
        return unproven
    if not offer.is_before(target.last):
        return Ordered(rows, mode)
    keys, end = _keys_of(target, rows), offer.window[1]
    if (later := _positions_in_windows(target, keys, (end, offer.now))) is None:
        return Ordered(rows, mode) if mode == "append" and load.takes_over else unproven
    if mode != "append":
        return Ordered(without(rows, later), mode)
    if not later:
        return Ordered(rows, mode)
    # Only where all rows are this load's is a key that no earlier window had sure to be from a later one.
    is_own_table = set(target.record.loads) <= set(target.names) and not target.record.unrecorded_until
    earlier = _positions_in_windows(target, keys, (0, end)) if is_own_table else None
    if earlier is None:
        return Ordered(rows, mode) if load.takes_over else unproven
    return Ordered(without(rows, earlier), "upsert")


def store_keys(target: TargetState, rows: Rows) -> tuple[str, list[list[Any]]]:
    """Store a window's keys in the lake, and return the load's folder and all of the window's manifests."""
    load, context, window = target.load, target.load.context, target.offer.window
    folder = (
        target.last and target.last.keys_folder
    ) or f"_headrace/keys/{load.step.pipeline}/{os.urandom(8).hex()}"
    keeps_nothing = not all(getattr(step, "mirror", True) for step in load.graph.trunk(load.step))
    if (
        not load.shared_columns
        or not window
        or context.dry
        or keeps_nothing
        or not context.find_connection("lake")
    ):
        return "", []
    before = target.same.keys if target.same else []
    if target.same and (target.same.version == target.offer.version or not before):
        return folder, before  # Nothing is new, or what it wrote at first is not known.
    with _lake_folder(target, folder) as location:
        stored = store_rows(_keys_of(target, rows), location, context, prefix=f"{window[0]}_{window[1]}_")
        return folder, [*before, list(stored)]
    return folder, []


def stored_windows(folder: Location) -> set[Period]:
    """Return the windows that have files in a load's folder of keys."""
    names = (info.path.rpartition("/")[2].split("_") for info in folder.files.walk(folder.path))
    return {(float(name[0]), float(name[1])) for name in names if len(name) == 3}


def later_window_error(target: TargetState) -> DataError:
    step, values = target.load.step, target.load.context.values
    start, end = (edge.isoformat(timespec="seconds") for edge in (values.start, values.end))
    option = 'latest="<a column that grows as a row changes>"' if step.mode == "upsert" else "window="
    fix = (
        f"Add {option}. Or load the windows again in order: `headrace run {step.pipeline} --full --start {start} "
        f"--end {end}`, then `headrace backfill {step.pipeline} --start {end}`."
    )
    if step.mode == "append":
        fix = "Empty the table and backfill it in order. Or, to leave its rows as they are, run with --takeover."
    return DataError(
        f"{step.label}: the window from {start} would change rows of {target.name} that a later window "
        "may have written.",
        target.rename_advice() + fix,
    )


def _is_same_load(target: TargetState, rows: Rows, name: str) -> bool:
    """Say whether a predecessor has written later windows in the same way."""
    other = target.others[name]
    has_same_columns = other.columns is None or sorted(other.columns) == sorted(rows.names)
    return other.method == target.load.method and has_same_columns and target.offer.is_before(other)


def _keys_of(target: TargetState, rows: Rows) -> Rows:
    load = target.load
    names = resolve_names(load.shared_columns, rows.names, load.step.label) if rows.names else []
    return rows.select(names).rename({name: name.lower() for name in names})


def _positions_in_windows(target: TargetState, keys: Rows, period: Period) -> Sequence[int] | None:
    """Return where `keys` are among those of the windows that start in `period`, or None if any are not known."""
    from headrace.engines.matching import matched

    last, context = target.last, target.load.context
    if not last or not last.keys_folder:
        return None
    with _lake_folder(target, last.keys_folder) as folder:
        stored = stored_windows(folder)
        receipts = target.window_receipts(one for one in stored if one[0] < period[1] and one[1] > period[0])
        known = merged(window for window, receipt in receipts.items() if receipt.keys)
        loaded = merged((max(start, period[0]), min(end, period[1])) for start, end in last.periods)
        if not all(covers(known, one) for one in loaded):
            return None
        # A window that overlaps the run's is neither earlier nor later, and the newer read wins.
        manifests = [
            StoredRows(*one) for window, own in receipts.items() if window[0] >= period[0] for one in own.keys
        ]
        batches = (batch for one in manifests for batch in open_rows(one, folder, context).batches())
        theirs = collect(batches, context.scratch(), target.load.step.label)
        if not theirs.count:
            return ()
        return (
            matched(keys, theirs, keys.names, context) if sorted(theirs.names) == sorted(keys.names) else None
        )
    return None


@contextmanager
def _lake_folder(target: TargetState, path: str) -> Iterator[Location]:
    """A fault in the lake ends the block with a warning: the keys are then unknown, which is safe."""
    try:
        with lake(target.load.context) / path as folder:
            yield folder
    except (HeadraceError, OSError) as error:
        log.warning("%s goes on without its windows' keys: %s", target.load.step.label, error)
