"""Turns a load's rows into one write for its store, with the receipts that commit with it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from headrace.model.errors import DataError
from headrace.model.log import log
from headrace.model.results import Counts, Status
from headrace.rows.rows import Rows
from headrace.sinks.table import append_windows, restores
from headrace.sinks.table.evolution import SchemaEvolution
from headrace.sinks.table.keys import table_key
from headrace.sinks.table.schema_drift import check_lost_columns, log_schema_change
from headrace.sinks.table.shaping import match_of, no_rows_of, region_of, with_dropped_columns, with_validity
from headrace.sinks.table.target import TargetState
from headrace.sinks.table.window_order import Ordered, in_window_order, later_window_error, store_keys
from headrace.state.load_receipts import LoadReceipt, TableRecord
from headrace.state.periods import merged
from headrace.state.receipts import Decision
from headrace.stores.shapes import LedgerRow, Write

_LEAST_ROWS_CHECKSUMMED = 200_000


@dataclass
class Prepared:
    """A load's rows, validated, with what was found out about them before the target was locked."""

    rows: Rows
    unchecked_keys: Callable[[], Rows | None] = lambda: None
    """Gives the keys that the rows would have if none had been rejected, or None if there is no telling."""
    receipt_fields: Mapping[str, Any] = field(default_factory=dict)
    refilled: int = 0
    """For an append by file: how many of the rows were appended before, and lost in a restore."""
    was_counted: bool = False
    is_refill: bool = False


class Commit:
    """Make it while the target is locked."""

    def __init__(self, target: TargetState, decision: Decision, prepared: Prepared) -> None:
        self._target, self._load, self._decision, self._prepared = target, target.load, decision, prepared
        self._record, self._columns = target.record, prepared.rows.names
        self.receipt = target.last
        """The load's receipt, once the write is committed."""
        self.write = self._write(prepared.rows)

    def status(self, counts: Counts) -> Status:
        wrote = counts.inserted or counts.updated or counts.deleted or self.write.change
        return "done" if wrote else "stale" if self._decision == "stale" else "unchanged"

    # The write

    def _write(self, rows: Rows) -> Write:
        target, load, step, store = self._target, self._load, self._load.step, self._target.store
        keeps_old = bool(load.fingerprint.rejected and step.key and target.filled and step.removes_rows)
        self._empties = not rows.count and target.filled and not step.allow_empty
        if self._empties and step.owns_table and not keeps_old:
            raise self._empty_error()
        check_lost_columns(target, rows)
        if not rows.names and target.table:  # An empty JSON list has no columns.
            rows = no_rows_of(target.table)

        self._keys_folder, self._keys = store_keys(target, rows)
        self._appended_before = 0
        if load.by_window:
            rows, self._appended_before = append_windows.new_rows(target, rows)
        # A stale upsert adds the keys that the newer one lacked, just as if it had finished first.
        self._ordered = (
            Ordered(rows, "append") if self._decision == "stale" else in_window_order(target, rows)
        )

        at, rows = target.write_time(), with_dropped_columns(target, self._ordered.rows)
        rows = with_validity(rows, at) if step.mode == "history" else rows
        is_ours = target.record.created or step.evolve or not store.capabilities.fixed_schema
        fitted, change = SchemaEvolution(store, step, is_ours).fit(rows, target.name, target.table)
        match, region = match_of(load, fitted), region_of(load, rows, change.table)
        if step.mode == "replace" and not step.key and target.table and target.filled:
            match = replace(match, key=table_key(store, target.table, rows, step.label))
        if keeps_old and target.table:
            from headrace.sinks.table.kept_rows import with_old_rows

            fitted = with_old_rows(target, fitted, match, region, self._prepared.unchecked_keys)
            self._empties &= not fitted.count
            if self._empties and step.owns_table:
                raise self._empty_error()
        return Write(
            change,
            fitted,
            self._safe_mode(),
            match,
            region,
            at,
            not target.filled,
            target.ledger.name,
            self._receipts,
            self._claim(change.create),
            lambda: log_schema_change(target, change),
        )

    def _safe_mode(self) -> str:
        """Where nothing can be rolled back, a write that must change no row gets no chance to."""
        if self._target.store.capabilities.transactions:
            return self._ordered.mode
        if self._decision == "refuse":
            raise self._retention_error()
        return "append" if self._must_only_add else self._ordered.mode

    @property
    def _must_only_add(self) -> bool:
        return self._ordered.is_unproven and not (
            self._load.context.full and self._load.step.mode != "append"
        )

    def _claim(self, creates: bool) -> list[LedgerRow]:
        """Where tables or rows commit by themselves, what a killed load leaves must still be known as its own."""
        target, capabilities = self._target, self._target.store.capabilities
        begins = not capabilities.transactions and not target.last
        if not begins and (not creates or capabilities.transactional_ddl):
            return []
        self._record = record = replace(
            target.record,
            revision=target.record.revision + 1,
            filled=target.filled,
            created=creates or target.record.created,
            begun_by=self._load.name if begins else "",
        )
        return target.ledger.rows_for(record)

    # Inside the transaction

    def _receipts(self, counts: Counts) -> list[LedgerRow]:
        """Return the ledger rows for what the write did, or raise if it did what it must not."""
        self._load.context.progress(0)  # The last chance for an interrupted run to stop.
        self._refuse_harm(counts)
        if self._decision == "stale":
            return []
        target, load, offer = self._target, self._load, self._target.offer
        appended, departed, refilled = (
            append_windows.row_counts(target, self._appended_before, counts.inserted or 0)
            if load.by_window
            else (None, 0, self._prepared.refilled)
        )
        record = self._table_record(counts, refilled)
        window = LoadReceipt(
            offer.version,
            record.revision,
            load.fingerprint.read_at,
            offer.run_id,
            offer.reached,
            offer.periods,
            generation=record.generation,
            appended=appended,
            departed=departed,
            keys=self._keys,
        )
        if self._prepared.rows.count or not target.baseline:
            window = replace(window, columns=self._columns, definition=load.definition)
        else:  # No rows say nothing of columns.
            kept = [name for name in target.baseline.columns or () if name not in target.dropped_columns]
            window = replace(
                window, columns=target.baseline.columns and kept, definition=target.baseline.definition
            )
        self.receipt = self._load_receipt(window, counts)
        return target.ledger.rows_for(
            record, load.name, self.receipt, {load.window: window} if load.window else {}
        )

    def _refuse_harm(self, counts: Counts) -> None:
        write, changed = self.write, bool(counts.updated or counts.deleted)
        if self._empties and counts.deleted:
            raise self._empty_error()
        if self._decision == "refuse" and changed:
            raise self._retention_error()
        was_held_back = write.mode != self._ordered.mode and counts.inserted != write.rows.count
        if self._must_only_add and (changed or was_held_back):
            raise later_window_error(self._target)

    def _table_record(self, counts: Counts, refilled: int) -> TableRecord:
        target, load, before, change = self._target, self._load, self._record, self.write.change
        is_unrecorded = (
            target.filled and not before.loads and not before.begun_by and not load.step.owns_table
        )
        record = TableRecord(
            revision=before.revision + 1,
            generation=before.generation,
            filled=(target.filled and not load.step.removes_rows) or target.store.has_values(change.table),
            created=change.create or before.created,
            versioned=load.step.mode == "history",
            loads=[name for name in before.loads if name not in target.names] + [load.name],
            columns=list(dict.fromkeys([*([] if change.create else before.columns), *self._columns])),
            unrecorded_until=0
            if load.step.takeover
            else time.time()
            if is_unrecorded
            else before.unrecorded_until,
        )
        counted = target.row_count if self._prepared.was_counted else None
        if (rows := before.rows if counted is None else counted) is None:
            return record
        newest = before.newest_rows
        if load.step.is_keyless_append:
            newest = restores.newest_rows(target, change.table, self.write.rows, counted is not None)
        # What other loads and windows have lost stays on record, until they are refilled too.
        missing = max(target.missing_rows - refilled, 0) if self._prepared.is_refill else 0
        return replace(
            record,
            rows=rows + missing + (counts.inserted or 0) - (counts.deleted or 0),
            is_restored=before.is_restored if counted is None else bool(missing),
            counted_at=before.counted_at if counted is None else time.time(),
            newest_rows=newest,
        )

    def _load_receipt(self, window: LoadReceipt, counts: Counts) -> LoadReceipt:
        target, load, step, offer = self._target, self._load, self._load.step, self._target.offer
        last = target.last or LoadReceipt(first_revision=window.revision)
        periods = merged(
            [*last.periods, *([offer.window] if load.by_window and offer.window else window.periods)]
        )
        reached = max(window.reached, last.reached if last.reached <= offer.now else 0)
        if step.owns_table or not load.windowed:
            reached = window.reached if load.windowed else 0
        elif self._ordered.is_unproven and (counts.updated or counts.deleted):
            log.warning("%s: the later windows must now be backfilled.", step.label)
            reached, periods = (
                window.reached,
                merged((start, min(end, window.reached)) for start, end in periods),
            )
        # A look at the table may cost as much as the load, and no more.
        limit = max(_LEAST_ROWS_CHECKSUMMED, 2 * (counts.read or 0))
        begins_anew = any(one.revision > last.revision for one in target.predecessors.values())
        described = last if target.is_backfill else window
        inherited = target.inherited.inventories if target.inherited else {}
        receipt = replace(
            window,
            reached=reached,
            periods=periods,
            inventories={} if load.by_file else load.fingerprint.inventories_after(inherited),
            policies=dict(load.fingerprint.policies),
            method=load.method,
            first_revision=0 if step.takeover else window.revision if begins_anew else last.first_revision,
            former_names=last.former_names,
            written_at=self.write.at.timestamp(),
            checksum=""
            if step.is_keyless_append
            else target.store.table_checksum(self.write.change.table, limit),
            checksum_limit=limit,
            columns=described.columns,
            definition=described.definition,
            not_null=list(step.not_null),
            keys_folder=self._keys_folder,
            keys=[],
        )
        return replace(receipt, **self._prepared.receipt_fields)

    def _empty_error(self) -> DataError:
        step = self._load.step
        return DataError(
            f'{step.label}: "{step.step}" has no rows, so {self._target.name} would lose '
            f"{'those of this window' if step.window else 'all of its own'}.",
            "Check the source. If no rows is right, add allow_empty=True.",
        )

    def _retention_error(self) -> DataError:
        target = self._target
        assert target.inherited
        return self._load.fingerprint.retention_error(
            target.inherited.inventories, self._load.step.label, str(target.name)
        )
