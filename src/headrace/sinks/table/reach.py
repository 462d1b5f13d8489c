"""Finds the part of a target that a load can touch, so that a plan need not copy the rest."""

from pyarrow import types as is_

from headrace.rows.rows import Rows
from headrace.sinks.table.load import Load
from headrace.sinks.table.shaping import region_of
from headrace.stores.base import Store
from headrace.stores.shapes import Match, Table
from headrace.stores.sql_store import SqlStore


def reach(load: Load, store: Store, table: Table, rows: Rows, match: Match) -> str | None:
    """Return a condition that is never NULL, on the table as it is now, or None for the whole table."""
    step = load.step
    if not isinstance(store, SqlStore) or (
        step.removes_rows and not (step.window and table.column(step.window))
    ):
        return None
    ranges = []
    window = region_of(load, rows, table).window if step.window and not step.scope else None
    if window:
        ranges.append(_between(store, *window, "<"))
    elif step.window:
        return None
    if match.key and not (window and window[0] in match.key):
        if not (keys := _key_range(store, table, rows, match)):
            return None
        ranges.append(keys)
    return " OR ".join(ranges) or None


def _key_range(store: SqlStore, table: Table, rows: Rows, match: Match) -> str | None:
    import pyarrow.compute as pc

    for name in match.key:
        type_ = rows.schema.field(name).type
        # Text would be compared in the server's own order.
        if (
            (is_.is_integer(type_) or is_.is_date(type_))
            and name in table.names
            and table[name].type == type_
        ):
            edges = [
                edge.as_py()
                for batch in filter(len, rows.read([name]))
                for edge in pc.min_max(batch[0]).values()
            ]
            return _between(store, name, min(edges), max(edges), "<=") if edges else None
    return None


def _between(store: SqlStore, name: str, low: object, high: object, below: str) -> str:
    column = store.quote(name)
    return f"({column} IS NOT NULL AND {column} >= {store.literal(low)} AND {column} {below} {store.literal(high)})"
