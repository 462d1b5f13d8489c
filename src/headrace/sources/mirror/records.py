"""Merges an API's new records into those that a mirror has."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import pyarrow as pa

from headrace.engines.matching import Positions, concatenated, matched, query_positions
from headrace.model.context import Context
from headrace.model.errors import DataError, sensitive
from headrace.model.step import Step
from headrace.rows.convert import value_at
from headrace.rows.persisted import schema_from_text
from headrace.rows.picking import among, only, without
from headrace.rows.rows import Rows
from headrace.sources.mirror.folder import MirrorFolder
from headrace.sources.mirror.manifest import Part


def latest_by_key(rows: Rows, key: Sequence[str], cursor: str, step: Step, context: Context) -> Rows:
    """Return the latest record of each key. One that changes while the pages are read can come twice."""
    for batch in rows.read(list(key)) if rows.count else ():
        if lacking := [name for name in key if batch[name].null_count]:
            raise DataError(
                f'{step.label}: a record has no "{lacking[0]}", which is its key.',
                "Name a key that every record has.",
            )
    columns = list(dict.fromkeys([*key, cursor]))
    by_key = ", ".join(f"c{columns.index(name)}" for name in key)
    newest_first = f"partition by {by_key} order by c{columns.index(cursor)} desc nulls last"
    ranked = (
        f"select at_, rank() over ({newest_first}) as place, row_number() over ({newest_first}) as nth from a"
    )
    if not (
        repeated := query_positions(
            f"select at_ from ({ranked}) where nth > 1", context, a=rows.select(columns)
        )
    ):
        return rows
    winners = without(rows, repeated)
    tied = only(
        rows,
        query_positions(
            f"select at_ from ({ranked}) where nth > 1 and place = 1", context, a=rows.select(columns)
        ),
    )
    if (unlike := without(tied, matched(tied, winners, rows.names, context))).count:
        batch = next(filter(len, unlike.read(list(key))))
        values = {name: value_at(batch[name], 0) for name in key}
        raise DataError(
            f'{step.label}: two records have the key {sensitive(values)} and the same "{cursor}", and yet differ.',
            "Name a key that tells them apart. If the record changed just as it was read, run again.",
        )
    return winners


def pieces(rows: Rows, size: int) -> Iterator[Rows]:
    """Split `rows` into pieces of at least `size` rows, and a last one with the rest."""
    batches: list[pa.RecordBatch] = []
    for batch in rows.batches():
        batches.append(batch)
        if sum(map(len, batches)) >= size:
            yield Rows.of(pa.Table.from_batches(batches, rows.schema))
            batches = []
    yield Rows.of(pa.Table.from_batches(batches, rows.schema))


def replace_rows(
    parts: Sequence[Part],
    schema: str,
    positions: Positions,
    fresh: Rows,
    folder: MirrorFolder,
    context: Context,
) -> list[Part]:
    """Drop the rows at `positions` and add `fresh`. A row that is in both is left where it is."""
    starts = [0, *accumulate(part.rows for part in parts)]
    touched = [
        only(folder.rows([part], schema), own)
        for part, start in zip(parts, starts, strict=False)
        if (own := among(positions, start, part.rows))
    ]
    old = concatenated(schema_from_text(schema), touched, "")
    staying = set(matched(old, fresh, fresh.names, context, once=True))
    added = without(fresh, matched(fresh, old, fresh.names, context, once=True))
    dropped = [position for index, position in enumerate(positions) if index not in staying]
    return [*without_rows(parts, schema, dropped, folder), *([folder.stage(added)] if added.count else [])]


def without_rows(parts: Sequence[Part], schema: str, dropped: Positions, folder: MirrorFolder) -> list[Part]:
    """Drop the rows at some positions, rewriting only the files that lose any."""
    starts = [0, *accumulate(part.rows for part in parts)]
    return [
        folder.stage(without(folder.rows([part], schema), own))
        if (own := among(dropped, start, part.rows))
        else part
        for part, start in zip(parts, starts, strict=False)
    ]
