"""Tells a source that drops its oldest rows from one whose rows are merely deleted or changed.

The loader stops when a name in `Inventory.parts` goes. So the names stay the same until the oldest rows go together,
and those rows are set aside, so that deletes="keep" can still be said afterwards.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.engines.matching import picked
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.step import Source
from headrace.model.table_step import TableStep
from headrace.rows.collect import collect
from headrace.rows.persisted import schema_from_text
from headrace.rows.rows import Rows
from headrace.rows.types import UUID
from headrace.sources.mirror.cursors import Cursor
from headrace.sources.mirror.deleted import Difference
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Manifest, Oldest, new_name

_FEWEST = 3
"""One or two rows are an ordinary delete, wherever they are."""
_CERTAIN = 100
"""So many of the oldest rows do not go by chance, however many others do."""
_MOST_NAMES = 100


class Retention:
    def __init__(self, step: Source, deletes: str | None, folder: MirrorFolder, context: Context) -> None:
        self._step, self._deletes, self._folder, self._context = step, deletes, folder, context

    def applied(self, base: Manifest | None, new: Manifest, notes: list[dict[str, Any]]) -> Manifest:
        """`notes` are what the targets' ledgers remember, for when the lake does not."""
        keeps = self._deletes == "keep"
        if base and base.scope != new.scope:
            if keeps and base.deleted:
                raise self._step.refuse(
                    "its mirror keeps deleted rows, and there is no telling which of them it asks for now.",
                    'Undo the change and filter in a sql step, or run once with deletes="follow" to let them go.',
                )
            base = None
        self._new = new = replace(new, deleted=[], deleted_schema="", shows_deleted=keeps)
        if base is None:
            oldest = Oldest(held=[] if self._deletes == "follow" else self._inherited(notes))
        elif self._deletes == "follow":
            oldest = Oldest(held=base.oldest.held)
        elif keeps:
            difference = Difference(self._step, base, new, self._folder, self._context)
            self._new = new = difference.keeping(difference.vanished(new.key))
            keeper = base.oldest.keeper or (new_name() if new.deleted else "")
            oldest = Oldest(held=[*base.oldest.lost, *base.oldest.held], keeper=keeper)
        else:
            new, oldest = self._guarded(base, new)
        if base and (base.shows_deleted != keeps) and (base.deleted or new.deleted):
            new = replace(new, version=new_name())
        return replace(new, oldest=self._witnessed(oldest))

    def _guarded(self, base: Manifest, new: Manifest) -> tuple[Manifest, Oldest]:
        oldest, first = base.oldest, self._oldest_rows()
        difference = Difference(self._step, base, new, self._folder, self._context)
        gone = None
        in_streak = oldest.streak and base.schema == new.schema
        if in_streak or self._has_passed(oldest.witnesses[:1], oldest.kind):
            vanished = difference.vanished(self._key())
            early = self._before(vanished, base, first)
            # Among many other deletes the oldest rows may go by chance, but not in run after run.
            is_most = 2 * early.count > vanished.count
            streak = oldest.streak + (early.count if is_most else min(early.count, 1))
            if vanished.count and not early.count:
                streak = 0
            if streak >= _FEWEST or early.count >= _CERTAIN or (early.count and oldest.lost):
                gone = early
                oldest = replace(oldest, lost=[*oldest.lost, *oldest.held][-_MOST_NAMES:], held=[], streak=0)
            else:
                oldest = replace(oldest, streak=streak)
        if gone or base.deleted:
            new = difference.keeping(gone)
        if not new.deleted:  # They are back.
            oldest = replace(oldest, held=[*oldest.lost, *oldest.held], lost=[])
        return new, oldest

    # The oldest rows of the new version

    def _cursor(self) -> Cursor:
        name = self._new.cursor
        return Cursor(name, schema_from_text(self._new.schema).field(name).type if name else pa.null())

    def _rows(self) -> Rows:
        return self._folder.shown(self._new, hidden=True)

    def _likely_key(self) -> list[str]:
        schema = schema_from_text(self._new.schema)
        plain = [f.name for f in schema if is_.is_integer(f.type) or f.type in (pa.string(), UUID)]
        return self._new.key or [name for name in plain if name != self._new.cursor][:1]

    def _key(self) -> list[str]:
        """Without a key, a first column that is unique serves to tell a moved row from a lost one."""
        if self._new.key or not (guess := self._likely_key()):
            return self._new.key
        repeats = "select min(at_) as at_ from a group by c0 having count(*) > 1 limit 1"
        return [] if picked(f"from ({repeats})", self._context, a=self._rows().select(guess)) else guess

    def _oldest_rows(self) -> list[pa.RecordBatch]:
        """One row each, the oldest first."""
        cursor, new = self._cursor(), self._new
        if is_.is_null(cursor.type):
            return []
        if isinstance(self._step, TableStep):  # Its ranges are in order.
            new = replace(new, parts=[part for part in new.parts[1:] if part.file][:_FEWEST])
        found = []
        columns = list(dict.fromkeys([cursor.name, *self._likely_key()]))
        for batch in self._folder.shown(new, hidden=True).read(columns):
            order, filled = pc.array_sort_indices(batch[0]), len(batch) - batch[0].null_count
            found += [batch.take(order[at : at + 1]) for at in range(min(_FEWEST, filled))]
        return sorted(found, key=self._position)[:_FEWEST]

    def _position(self, row: pa.RecordBatch) -> Any:
        cursor = self._cursor()
        return cursor.position(cursor.sortable(row[cursor.name])[0])

    def _has_passed(self, witnesses: Sequence[list[Any]], kind: str) -> bool:
        """Whether nothing is left that is as old as any of these."""
        first = self._oldest_rows()[:1]
        return bool(witnesses) and (
            not first or (kind == str(self._cursor().type) and self._position(first[0]) > witnesses[-1][0])
        )

    def _before(self, rows: Rows, base: Manifest, first: list[pa.RecordBatch]) -> Rows:
        if not first:
            return rows
        limit = first[0][self._new.cursor][0]
        early = (batch.filter(pc.less(batch[base.cursor], limit)) for batch in rows.batches())
        return collect(early, self._context.scratch(), self._step.label)

    def _witnessed(self, oldest: Oldest) -> Oldest:
        first, cursor = self._oldest_rows(), self._cursor()
        witnesses = [[self._position(row), *_digests(row, self._likely_key())] for row in first]
        held = oldest.held
        if first and not held:
            bound = cursor.bound_at(witnesses[0][0])
            held = [f"its rows from {cursor.name} {cursor.value(bound)}"]
        return replace(oldest, held=list(dict.fromkeys(held)), witnesses=witnesses, kind=str(cursor.type))

    def _inherited(self, notes: Iterable[dict[str, Any]]) -> list[str]:
        """A new mirror takes over the names that a load knew, unless all of that load's oldest rows have gone."""
        held = []
        for oldest in (Oldest(**note) for note in notes):
            passed = len(oldest.witnesses) == _FEWEST and self._has_passed(oldest.witnesses, oldest.kind)
            if not passed or self._has_any({witness[1] for witness in oldest.witnesses}):
                held += oldest.held
        return held

    def _has_any(self, digests: set[str]) -> bool:
        key = self._key() if self._rows().count else []
        return bool(key) and any(
            digests.intersection(_digests(batch, key)) for batch in self._rows().read(key)
        )


def _digests(batch: pa.RecordBatch, key: list[str]) -> list[str]:
    # Python's times have no nanoseconds.
    arrays = [
        one.cast(pa.string()) if is_.is_timestamp(one.type) else one for one in batch.select(key).columns
    ]
    rows = zip(*(array.to_pylist() for array in arrays), strict=True)
    return [digest(*values)[:16] for values in rows] or [""]
