"""Reads a target's state: the table as it is, and what the ledger says of it."""

import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from headrace.sinks.table.load import Load
from headrace.state.ledger import TableLedger
from headrace.state.load_receipts import LoadReceipt
from headrace.state.periods import Period, covers, merged, window_name
from headrace.stores.base import TOO_LARGE, Store

_TRUSTED_UNSEEN_SECONDS = 86_400
_ROWS_COUNTED_EVERY_RUN = 1_000_000


def ledger_of(load: Load, store: Store) -> TableLedger:
    return TableLedger(store, store.table_name(load.table), load.context.render(load.step.ledger_schema))


class TargetState:
    """One look at a load's target. What is cached may be read after the store is closed."""

    def __init__(self, store: Store, load: Load) -> None:
        self.store, self.load, self.offer = store, load, load.offer
        self.name, self.ledger = store.table_name(load.table), ledger_of(load, store)
        self.table = store.describe(self.name)
        self.filled = self.table is not None and store.has_values(self.table)

        own = [load.name, *load.former_names]
        self.ledger.prefetch(own, [load.window])
        record = self.ledger.record()
        if record.filled and not self.filled:
            record = replace(
                record,
                generation=record.generation + 1,
                loads=[],
                rows=0,
                is_restored=False,
                newest_rows={},
                unrecorded_until=0,
            )
        self.record = record
        self.others = self._receipts(
            name for name in record.loads if name not in own and name not in load.siblings
        )
        """The receipts of loads that the pipeline does not have: other pipelines', or its own from before a rename."""
        self.last, self.is_renamed = self._joined(self._receipts(own) or self._proven_own())
        """The load's last receipt under any of its names, and whether that is yet to be recorded under today's."""
        self.same = self._window_receipt(self.names, load.window, self.offer.window) if load.window else None
        """Its last receipt for the run's window."""

    # Receipts

    @property
    def names(self) -> list[str]:
        return [self.load.name, *(self.last.former_names if self.last else ())]

    @property
    def predecessors(self) -> dict[str, LoadReceipt]:
        """Return the other loads that this one may be under a new name: none has committed since this one began."""
        last = self.last
        return {
            name: other
            for name, other in self.others.items()
            if not last or other.revision < last.first_revision or self._may_continue(last, name, other)
        }

    def _may_continue(self, last: LoadReceipt, name: str, other: LoadReceipt) -> bool:
        """Say whether another load may be this one, under a name that it has had since its last receipt."""
        return other.revision > last.revision and (
            name.startswith(f"{self.load.step.pipeline}/")
            or not set(other.former_names).isdisjoint(self.names)
            or (self.is_renamed and other.first_revision > last.revision)
        )

    @property
    def inherited(self) -> LoadReceipt | None:
        """Return the receipt whose sources the load goes on from. One that takes a table over keeps its guard."""
        return self.last or max(self.others.values(), key=_age, default=None)

    @property
    def is_backfill(self) -> bool:
        return not self.load.step.owns_table and self.offer.is_before(self.last)

    @property
    def baseline(self) -> LoadReceipt | None:
        """Return the commit whose columns the step should still have. An old window may predate a newer one's."""
        return self.same if self.is_backfill else self.last

    def rename_advice(self) -> str:
        """Return a sentence that gives the `renamed_from=` for the newest predecessor, if there is one."""
        if not (found := self.predecessors):
            return ""
        pipeline, _, step = max(found, key=lambda name: _age(found[name])).partition("/")
        own = self.load.step
        options = [f'renamed_from="{pipeline}" to the Pipeline'] * (pipeline != own.pipeline)
        options += [f'renamed_from="{step}" to the step "{own.step}"'] * (step != own.step.lower())
        return (
            f'If this is the load of "{step}" in "{pipeline}" under a new name, add {" and ".join(options)}. '
        )

    def window_receipts(self, windows: Iterable[Period]) -> dict[Period, LoadReceipt]:
        """Return the load's receipts for those of the windows that the table still holds."""
        named = {window_name(window): window for window in windows}
        self.ledger.prefetch(self.names, named)
        found = {window: self._window_receipt(self.names, name, window) for name, window in named.items()}
        return {window: receipt for window, receipt in found.items() if receipt}

    def window_receipt_of(self, other: str) -> LoadReceipt | None:
        """Return another load's receipt for the run's window."""
        receipt = self.load.window and self.ledger.window_receipt(other, self.load.window, self.offer.window)
        return receipt if receipt and self._is_valid(receipt) else None

    def _is_valid(self, receipt: LoadReceipt) -> bool:
        return self.table is not None and receipt.generation == self.record.generation

    def _receipts(self, loads: Iterable[str]) -> dict[str, LoadReceipt]:
        self.ledger.prefetch(names := list(loads))
        found = {name: self.ledger.receipt(name) for name in names}
        return {name: receipt for name, receipt in found.items() if receipt and self._is_valid(receipt)}

    def _window_receipt(self, loads: list[str], window: str, period: Period | None) -> LoadReceipt | None:
        found = (self.ledger.window_receipt(name, window, period) for name in loads)
        receipt = max((one for one in found if one and self._is_valid(one)), key=_age, default=None)
        # A window is void once an earlier one has been forced over it.
        is_void = receipt and self.last and not all(covers(self.last.periods, one) for one in receipt.periods)
        return None if is_void else receipt

    def _proven_own(self) -> dict[str, LoadReceipt]:
        """Return the receipt of another name, if digests prove that the table is what this load would leave."""
        if not self.load.step.removes_rows:
            return {}
        same = {name: other for name, other in self.others.items() if other.version == self.offer.version}
        return {
            name: other
            for name, other in same.items()
            if other.checksum != TOO_LARGE and self._matches(other)
        }

    def _joined(self, receipts: dict[str, LoadReceipt]) -> tuple[LoadReceipt | None, bool]:
        """Make one receipt of those under the load's names."""
        if not receipts:
            return None, False
        newest = max(receipts, key=lambda name: _age(receipts[name]))
        last, name = receipts[newest], self.load.name
        earlier = [one for known, one in receipts.items() if known not in (newest, *last.former_names)]
        every = [*sorted(earlier, key=_age), last]
        former = dict.fromkeys([*receipts, *(known for one in every for known in one.former_names)])
        joined = replace(
            last,
            former_names=[known for known in former if known != name],
            reached=last.reached if self.load.step.owns_table else max(one.reached for one in every),
            periods=merged(period for one in every for period in one.periods),
            files={url: file for one in every for url, file in one.files.items()},
            first_revision=min(one.first_revision for one in every),
        )
        return joined, newest != name or bool(earlier)

    # The table against the last receipt

    def is_intact(self) -> bool:
        """Say whether the table is as the load left it, and the receipt needs no update."""
        last, load = self.last, self.load
        if not last or self.is_renamed or self.dropped_columns or self.has_new_rules:
            return False
        if load.step.is_keyless_append:
            return not self._is_counted_every_run or not self.missing_rows
        if last.definition not in ("", load.definition) and not self.is_backfill:
            return False  # The edit must go on record, or it would excuse a column that is lost later.
        if last.policies is None and load.step.removes_rows and load.reads_postgres:
            return False  # Until they are on record, policies that begin to apply would go unnoticed.
        return (last.checksum != TOO_LARGE or self._is_trusted_unseen(last)) and self._matches(last)

    @property
    def dropped_columns(self) -> list[str]:
        """Return the columns that the load last wrote, and that the table has lost."""
        if not self.last or not self.table or not self.store.capabilities.fixed_schema:
            return []
        written = self.last.columns
        if written is None:  # 0.1 recorded only the columns of all the table's loads together.
            written = [] if self.load.step.mode == "append" else self.record.columns
        return [name for name in written if not self.table.column(name)]

    @property
    def has_new_rules(self) -> bool:
        """Say whether `not_null=` names a column that has not been checked."""
        checked = {name.lower() for name in (self.last.not_null if self.last else ())}
        checked |= {
            column.name.lower()
            for column in (self.table.columns if self.table else ())
            if not column.nullable
        }
        return not checked.issuperset(map(str.lower, self.load.step.not_null))

    @cached_property
    def row_count(self) -> int | None:
        """Count the table's rows, for a keyless append. A large table is counted once a day."""
        if not self.table or not self.filled:
            return 0
        is_due = not 0 <= time.time() - self.record.counted_at < _TRUSTED_UNSEEN_SECONDS
        return self.store.count(self.table) if self._is_counted_every_run or is_due else None

    @property
    def missing_rows(self) -> int:
        """Return how many rows fewer the table has than its loads left."""
        expected = self.record.rows
        return 0 if expected is None or self.row_count is None else max(expected - self.row_count, 0)

    @property
    def _is_counted_every_run(self) -> bool:
        return (
            self.offer.full or self.record.is_restored or (self.record.rows or 0) <= _ROWS_COUNTED_EVERY_RUN
        )

    def _matches(self, receipt: LoadReceipt) -> bool:
        return self.table is not None and receipt.checksum == self.store.table_checksum(
            self.table, receipt.checksum_limit
        )

    def _is_trusted_unseen(self, last: LoadReceipt) -> bool:
        """Where the table is far larger than the load, loading again is the cheap way to look at it."""
        load = self.load
        if not all(getattr(step, "mirror", True) for step in load.graph.trunk(load.step)):
            return True  # Its last rows were only the changes, so it would have to read all of its source.
        age = load.context.values.now.timestamp() - last.written_at
        return not load.windowed and abs(age) < _TRUSTED_UNSEEN_SECONDS

    def write_time(self) -> datetime:
        """Return the run's time, or a later one if versions were written since: a history must go forward."""
        now = self.load.context.values.now
        written_at = max((one.written_at for one in (self.last, *self.others.values()) if one), default=0)
        if now.timestamp() <= written_at + 0.001:
            now = datetime.fromtimestamp(max(time.time(), written_at + 0.002), UTC)
        return now.astimezone(UTC).replace(microsecond=now.microsecond // 1000 * 1000)


def _age(receipt: LoadReceipt) -> tuple[int, float]:
    return receipt.revision, receipt.written_at
