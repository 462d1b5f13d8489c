"""Keeps a key's old row in a target when its new row was rejected."""

from collections.abc import Callable, Iterator
from itertools import chain

import pyarrow as pa

from headrace.model.errors import DataError, listed, shown, unmarked
from headrace.model.load_step import VALID_TO
from headrace.model.sql_tokens import standard_literal
from headrace.rows.collect import collect, conform
from headrace.rows.picking import POSITION, numbered, only, positions_in
from headrace.rows.rows import Rows
from headrace.rows.types import quoted
from headrace.sinks.table.target import TargetState
from headrace.stores.duckdb.session import Session
from headrace.stores.shapes import Match, Region, Selection


def with_old_rows(
    target: TargetState, rows: Rows, match: Match, region: Region, unchecked_keys: Callable[[], Rows | None]
) -> Rows:
    """Return `rows`, which fit the target, and the target's own rows for keys that only rejected rows have.

    Staged like any other, they are found to be the same, so no store needs to know of them.
    """
    load, store, table = target.load, target.store, target.table
    step, context = load.step, load.context
    assert table
    columns = tuple(name for name in rows.names if name in table.names)
    if not {*match.key, *region.scope} <= set(columns):
        return rows
    old = collect(store.read(Selection(table.name, columns=columns)), context.scratch(), step.label)
    old = conform(old, rows.schema, step.label, "Fix the rejected rows, or the column's type.")
    if not old.count:
        return rows
    with Session(context.scratch()) as session:
        removed = _removed_rows(session, step.mode, old, rows, match, region)
        if not (example := session.with_enough_memory(lambda: session.one(_example(removed, match)))):
            return rows
        if (keys := unchecked_keys()) is None:
            key = ", ".join(f"{name}={shown(value)}" for name, value in zip(match.key, example, strict=True))
            raise DataError(
                f"{step.label}: {table.name} would lose the key {key}, and there is no telling whether it "
                f"belongs to what {unmarked(listed(map(shown, load.fingerprint.rejected)))} set aside.",
                f"Fix what `headrace rejects {step.pipeline}` shows, put the check on the step that is loaded, "
                'or use mode="upsert", which removes nothing.',
            )
        session.show("unchecked", keys)
        types = session.db.sql(f"SELECT {', '.join(map(quoted, match.key))} FROM old_rows").types
        same = " AND ".join(
            f"try_cast(u.{quoted(theirs)} AS {type_}) = t.{quoted(name)}"
            for name, theirs, type_ in zip(match.key, keys.names, types, strict=True)
        )
        query = (
            f"SELECT min({POSITION}) AS {POSITION} FROM ({removed}) AS t SEMI JOIN unchecked AS u ON {same} "
            f"GROUP BY {', '.join(map(quoted, match.key))} ORDER BY 1"
        )
        found = session.with_enough_memory(lambda: collect(session.batches(query), context.scratch(), ""))
    kept = only(old, positions_in(found))

    def read(names: list[str]) -> Iterator[pa.RecordBatch]:
        return chain(rows.read(names), kept.read(names))

    return Rows(rows.schema, rows.count + kept.count, read)


def _removed_rows(session: Session, mode: str, old: Rows, rows: Rows, match: Match, region: Region) -> str:
    """Return a query for the old rows that the load would remove or close."""

    def is_staged(names: tuple[str, ...]) -> str:
        same = " AND ".join(f"s.{name} = t.{name}" for name in map(quoted, names))
        return f"EXISTS (SELECT 1 FROM new_rows AS s WHERE {same})"

    needed, conditions = [*match.key, *region.scope], [f"NOT {is_staged(match.key)}"]
    session.show("new_rows", rows.select(list(dict.fromkeys(needed))))
    if region.scope:
        conditions.append(is_staged(region.scope))
    if region.window:
        column, start, end = region.window
        needed.append(column)
        conditions.append(f"t.{quoted(column)} >= {standard_literal(start)}")
        conditions.append(f"t.{quoted(column)} < {standard_literal(end)}")
    if mode == "history":
        needed.append(next(name for name in rows.names if name.lower() == VALID_TO))
        conditions.append(f"t.{VALID_TO} IS NULL")
    session.show("old_rows", numbered(old.select(list(dict.fromkeys(needed)))))
    return f"SELECT * FROM old_rows AS t WHERE {' AND '.join(conditions)}"


def _example(query: str, match: Match) -> str:
    return f"SELECT {', '.join(f'{quoted(name)}::VARCHAR' for name in match.key)} FROM ({query}) LIMIT 1"
