"""Stops sinks when a source has lost its three oldest rows, or more than half of all its rows.

A sink stops when a name in `Inventory.parts` goes. So the names stay the same until such a loss. The lost rows are
set aside in the mirror, so that deletes="keep" can still be said afterwards.
"""

from collections.abc import Sequence
from dataclasses import replace

from headrace.model.context import Context
from headrace.model.step import Source
from headrace.model.table_step import TableStep
from headrace.sources.mirror.deleted import Difference
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Baseline, Manifest, new_name
from headrace.sources.mirror.oldest_rows import FEWEST, OldestRows


class Retention:
    """Applies `deletes=` to a new version of a mirror."""

    def __init__(
        self, step: Source, new: Manifest, key: list[str], folder: MirrorFolder, context: Context
    ) -> None:
        self._step, self._key, self._folder, self._context = step, key, folder, context
        self._new = replace(
            new, deleted=[], deleted_schema="", shows_deleted=False, kept_id="", before_loss=None, loss=""
        )
        self._oldest = OldestRows(new, key, folder, in_ranges=isinstance(step, TableStep))

    def apply(self, deletes: str | None, base: Manifest | None, recorded: Sequence[Baseline]) -> Manifest:
        """Return the version with its deleted rows and baseline. `recorded` are the baselines in the receipts."""
        if base and base.scope != self._new.scope:
            if deletes == "keep" and base.deleted:
                raise self._step.refuse(
                    "its mirror keeps deleted rows, and there is no telling which of them it asks for now.",
                    'Undo the change and filter in a sql step, or run once with deletes="follow" to let them go.',
                )
            base = None
        if deletes == "follow":
            new = replace(self._new, baseline=self._baseline(base.baseline.names if base else []))
        elif base:
            difference = Difference(self._step, base, self._new, self._key, self._folder, self._context)
            new = self._keep(base, difference) if deletes else self._guard(base, difference)
        else:
            new = self._guard_without_mirror(recorded)
        new = replace(new, shows_deleted=deletes == "keep")
        if base and base.shows_deleted != new.shows_deleted and (base.deleted or new.deleted):
            return replace(new, version=new_name())
        return new

    def _keep(self, base: Manifest, difference: Difference) -> Manifest:
        difference.require_complete()
        new = difference.with_deleted_rows
        names = [*(base.before_loss.names if base.before_loss else ()), *base.baseline.names]
        kept_id = base.kept_id or (new_name() if new.deleted else "")
        return replace(new, baseline=self._baseline(names), kept_id=kept_id)

    def _guard(self, base: Manifest, difference: Difference) -> Manifest:
        before, earlier = base.baseline, base.before_loss
        oldest, total = self._oldest.lost_since(before), before.rows - self._new.rows
        if self._oldest.have_passed(before):
            oldest = max(oldest, self._oldest.count_older(difference.deleted))
        # New rows may hide a loss from the count.
        loss = self._loss(before, oldest, max(total, difference.count_deleted_keys(before.rows / 2)))
        new = difference.with_deleted_rows if loss or earlier or base.deleted else self._new
        baseline = self._baseline(None if loss else before.names, self._oldest.add_up(before, oldest))
        if loss:
            # Without all of the rows, neither keeping nor restoring them may give the sinks their names back.
            names = [*(earlier.names if earlier else ()), *before.names] if difference.is_complete else []
            earlier = replace(earlier or before, names=names)
        elif earlier and earlier.names:
            missing = self._folder.rows(new.deleted, new.deleted_schema or new.schema)
            if not self._loss(earlier, self._oldest.count_older(missing), missing.count):  # They are back.
                baseline = replace(baseline, names=[*earlier.names, *before.names])
                return replace(new if base.kept_id else self._new, baseline=baseline, kept_id=base.kept_id)
        return replace(
            new, baseline=baseline, before_loss=earlier, loss=loss or base.loss, kept_id=base.kept_id
        )

    def _guard_without_mirror(self, recorded: Sequence[Baseline]) -> Manifest:
        """Take over the names in the receipts, except those of a baseline since which there has been a loss."""
        losses: dict[str, str] = {}
        names, oldest_lost = [], 0
        for before in recorded:
            oldest = self._oldest.lost_since(before)
            if loss := self._loss(before, oldest, before.rows - self._new.rows):
                losses |= dict.fromkeys(before.names, loss)
            names += before.names
            oldest_lost = max(oldest_lost, self._oldest.add_up(before, oldest))
        names = [name for name in names if name not in losses]
        baseline = self._baseline(None if losses and not names else names, oldest_lost)
        return replace(self._new, baseline=baseline, loss=next(iter(losses.values()), ""))

    def _loss(self, before: Baseline, oldest: int, total: int) -> str:
        """Return a loss in words, or "" for an ordinary delete. `oldest` rows are older than all that is left."""
        if before.names and total >= FEWEST and 2 * total > before.rows:
            return f"{total:,} of its {before.rows:,} rows"
        if before.names and oldest and before.oldest_lost + oldest >= FEWEST:
            hint = "" if self._key else " (without key=, a row whose cursor changed counts as lost)"
            return self._oldest.describe(before) + hint
        return ""

    def _baseline(self, names: list[str] | None, oldest_lost: int = 0) -> Baseline:
        """Return the new version's baseline. With None for `names`, it gets one that no receipt has."""
        baseline = Baseline([], self._new.rows, self._oldest.found, 0, self._oldest.cursor_type, self._key)
        name = self._oldest.describe(baseline)
        if names is None:
            return replace(baseline, names=[f"{name} ({new_name()[:8]})"])
        # The first name is not random, so that two first runs at once agree on it.
        names = names or [name] * bool(self._new.cursor and self._new.rows)
        return replace(baseline, names=list(dict.fromkeys(names)), oldest_lost=oldest_lost)
