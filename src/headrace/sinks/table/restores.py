"""Notices a table that was restored without its ledger, which a keyless append would never fill again.

A restore takes the newest rows away, and ordinary clean-up takes older ones. So the ledger keeps the digests of a few
of the newest rows, and they are looked for when the table has fewer rows than its loads left.
"""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import xxhash

from headrace.model.errors import DataError
from headrace.model.log import log
from headrace.rows.collect import collect
from headrace.rows.picking import only
from headrace.rows.rows import Rows
from headrace.sinks.table.comparison import normalised
from headrace.sinks.table.target import TargetState
from headrace.stores.base import Store
from headrace.stores.shapes import Selection, Table

_ROWS_A_COMMIT = 3
_MOST_DIGESTS = 1000


def must_refill(target: TargetState) -> bool:
    """Say whether the table has lost its newest rows and --full asks for them. Raises if nothing was asked."""
    load, missing = target.load, target.missing_rows
    if not missing or load.takes_over:
        return False
    record = target.record
    if not record.is_restored and not any(_lacks(target, one) for one in record.newest_rows.values()):
        log.info(
            "%s: %s older rows were deleted from %s, and stay so.",
            load.step.label,
            f"{missing:,}",
            target.name,
        )
        return False
    if load.context.full:
        return True
    again = "run again with --full"
    if not load.by_file and target.offer.window:
        again = f"run `headrace backfill {load.step.pipeline} --again --full --start <a window that the backup has>`"
    raise DataError(
        f"{load.step.label}: {target.name} has {missing:,} fewer rows than were appended, and lost some of the "
        "newest. It may have been restored from an older backup.",
        f"To add the missing rows that the source still has, {again}. To leave them out, run once with --takeover.",
    )


def newest_rows(target: TargetState, table: Table, appended: Rows, was_counted: bool) -> dict[str, Any]:
    """Return the record of each load's newest rows, once `appended`, which fit `table`, are committed."""
    recorded = {} if target.missing_rows and was_counted else dict(target.record.newest_rows)
    if not appended.count:
        return recorded
    last = only(appended, range(max(appended.count - _ROWS_A_COMMIT, 0), appended.count))
    before = recorded.get(target.load.name, {})
    # Until the table is counted, a restore may yet turn out to have taken those of earlier commits.
    unchecked = before["digests"] if not was_counted and before.get("columns") == last.names else []
    digests = [*unchecked, *_digests(last, table, target.store)][-_MOST_DIGESTS:]
    return recorded | {target.load.name: {"columns": last.names, "digests": digests}}


def _lacks(target: TargetState, newest: dict[str, Any]) -> bool:
    table, store, context = target.table, target.store, target.load.context
    if not table or not all(name in table.names for name in newest["columns"]):
        return False
    selection = Selection(table.name, columns=tuple(newest["columns"]))
    rows = collect(store.read(selection), context.scratch(), target.load.step.label, context.progress)
    return bool(set(newest["digests"]).difference(_digests(rows, table, store)))


def _digests(rows: Rows, table: Table, store: Store) -> Iterator[str]:
    from headrace.formats.value_text import as_json

    schema = pa.schema((name, table[name].type) for name in rows.names)
    for batch in normalised(rows, schema, table, store).batches():
        for values in zip(*(as_json(column).to_pylist() for column in batch.columns), strict=True):
            yield xxhash.xxh3_64_hexdigest(repr(values).encode())
