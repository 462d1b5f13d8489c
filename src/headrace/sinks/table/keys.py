"""Leaves one row for each key, or says why it cannot."""

from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa

from headrace.model.context import Context
from headrace.model.errors import DataError, shown
from headrace.model.names import find_name
from headrace.rows.collect import collect
from headrace.rows.picking import ascends
from headrace.rows.rows import Rows
from headrace.rows.types import quoted
from headrace.stores.base import Store
from headrace.stores.shapes import Table

if TYPE_CHECKING:
    from headrace.stores.duckdb.session import Session


def one_row_per_key(rows: Rows, key: list[str], latest: str | None, where: str, context: Context) -> Rows:
    """Deduplicate rows by key.

    Identical rows count once. Of rows that differ, the one with the greatest `latest` wins.
    """
    if rows.count < 2 or (len(key) == 1 and ascends(rows.select(key))):
        return rows

    from headrace.stores.duckdb.session import Session

    with Session(context.scratch()) as session:

        def gathered(*queries: str) -> Rows:
            return session.with_enough_memory(
                lambda: collect(chain.from_iterable(map(session.batches, queries)), context.scratch(), where)
            )

        session.show("keys", rows.select(key))
        if not (repeated := gathered(_repeated("keys", key))).count:
            return rows
        # Only the rows of those keys are compared, so the others need not be held.
        session.show("given", rows)
        session.show("repeated", repeated)
        winners = _joined("given", "SEMI", "repeated", key)
        if latest:
            by_key, last = ", ".join(map(quoted, key)), quoted(latest)
            newest = f"(SELECT {by_key}, max({last}) AS {last} FROM ({winners}) GROUP BY {by_key})"
            winners = _joined("given", "SEMI", newest, [*key, latest])
        session.show("kept", kept := gathered(f"SELECT DISTINCT * {winners}"))
        if session.with_enough_memory(lambda: session.one(f"{_repeated('kept', key)} LIMIT 1")):
            raise _conflict(session, kept.names, key, latest, where)
        distinct = gathered(_joined("given", "ANTI", "repeated", key), "FROM kept")
        noted = [
            field.with_type(type_) for field, type_ in zip(rows.schema, distinct.schema.types, strict=True)
        ]
        return Rows(pa.schema(noted), distinct.count, distinct.read)


def table_key(store: Store, table: Table, rows: Rows, where: str) -> tuple[str, ...]:
    """Return the table's primary key, if a `replace` without `key=` can match these rows by it."""
    names = [name for column in table.key if (name := find_name(column, rows.names))]
    if not names or len(names) < len(table.key) or not (key := store.replace_key(table)):
        return ()
    if rows.count < 2 or (len(names) == 1 and ascends(rows.select(names))):
        return key

    from headrace.stores.duckdb.session import Session

    with Session(store.context.scratch()) as session:
        session.show("keys", rows.select(names))
        query = f"SELECT COLUMNS(*)::VARCHAR FROM ({_repeated('keys', names)}) LIMIT 1"
        if repeated := session.with_enough_memory(lambda: session.one(query)):
            values = ", ".join(f"{name}={shown(value)}" for name, value in zip(key, repeated, strict=True))
            raise DataError(
                f"{where}: {values} comes twice, and is the primary key of {table.name}.",
                "Remove the repeats in SQL, or give the load that key with key= and latest=.",
            )
    return key


def _repeated(table: str, key: list[str]) -> str:
    columns = ", ".join(map(quoted, key))
    return f"SELECT {columns} FROM {table} GROUP BY {columns} HAVING count(*) > 1"


def _joined(left: str, kind: str, right: str, names: list[str]) -> str:
    same = " AND ".join(f"a.{name} IS NOT DISTINCT FROM b.{name}" for name in map(quoted, names))
    return f"FROM {left} AS a {kind} JOIN {right} AS b ON {same}"


def _conflict(
    session: "Session", names: list[str], key: list[str], latest: str | None, where: str
) -> DataError:
    pair = "SELECT COLUMNS(*)::VARCHAR " + _joined("kept", "SEMI", f"({_repeated('kept', key)} LIMIT 1)", key)
    one, other = (
        dict(zip(names, row, strict=True))
        for row in session.db.execute(f"{pair} ORDER BY ALL LIMIT 2").fetchall()
    )
    column = next(name for name in names if one[name] != other[name])
    return DataError(
        f"{where}: the key {', '.join(f'{name}={shown(one[name])}' for name in key)} comes twice, with "
        f'"{column}" {shown(one[column])} and {shown(other[column])}.',
        f'They tie in "{latest}" too. Make the key unique, or pick one row in SQL.'
        if latest
        else 'Make the key unique, or add latest="<column>" to keep the row that is greatest in it.',
    )
