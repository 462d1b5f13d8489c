"""Finds the rows that two sets have in common. DuckDB only picks positions, so no value passes through it."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from headrace.model.context import Context
from headrace.model.errors import DataError
from headrace.rows.collect import conform
from headrace.rows.rows import Rows
from headrace.rows.types import INTERVAL, JSON, common_type, has_leaf
from headrace.stores.duckdb.session import Session

Positions = Sequence[int]
"""Row numbers, in ascending order."""


def matched(
    rows: Rows, others: Rows, columns: Sequence[str], context: Context, once: bool = False
) -> Positions:
    """Return the positions of the `rows` that equal one of `others` in `columns`.

    With `once`, each of `others` matches at most one row.
    """
    if not rows.count or not others.count or not columns:
        return ()
    names = [f"c{index}" for index in range(len(columns))]
    listed = ", ".join(names)
    query = f"select at_ from a semi join b on {_same(names)}"
    if once:
        occurrence = f"row_number() over (partition by {listed} order by at_) as occurrence"
        candidates = f"select *, {occurrence} from a semi join b on {_same(names)}"
        same = _same([*names, "occurrence"])
        query = f"select at_ from ({candidates}) a semi join (select *, {occurrence} from b) b on {same}"
    return query_positions(query, context, a=rows.select(columns), b=others.select(columns))


def query_positions(query: str, context: Context, **sides: Rows) -> Positions:
    """Run a query that selects `at_`, a row's position. It sees each side's columns as c0, c1 and so on."""
    # Types that differ are compared as text, which any two have in common.
    as_text = [
        len(set(map(str, types))) > 1 or has_leaf(types[0], lambda leaf: leaf in (JSON, pa.null(), INTERVAL))
        for types in zip(*(side.schema.types for side in sides.values()), strict=True)
    ]
    names = [f"c{index}" for index in range(len(as_text))]
    values = ", ".join(
        f"{name}{'::varchar' * text} as {name}" for name, text in zip(names, as_text, strict=True)
    )
    with Session(context.scratch()) as session:
        for view, side in sides.items():
            session.show(f"{view}_rows", _numbered(side, names))
            session.db.execute(f"create temp view {view} as select at_, {values} from {view}_rows")
        found = session.with_enough_memory(
            lambda: pa.concat_arrays([batch.column(0) for batch in session.batches(f"{query} order by at_")])
        )
    return memoryview(found.buffers()[1]).cast("B")[: 8 * len(found)].cast("q") if len(found) else ()


def _same(names: Sequence[str]) -> str:
    return " and ".join(f"a.{name} is not distinct from b.{name}" for name in names)


def _numbered(rows: Rows, names: list[str]) -> Rows:
    schema = pa.schema([*zip(names, rows.schema.types, strict=True), ("at_", pa.int64())])

    def read(wanted: list[str]) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in rows.batches():
            arrays = [*batch.columns, pa.arange(start, start + len(batch))]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema).select(wanted)
            start += len(batch)

    return Rows(schema, rows.count, read)


def concatenated(schema: pa.Schema, pieces: Sequence[Rows], where: str) -> Rows:
    """Return the rows of `pieces` one after the other, in one schema."""
    fix = "Give the column a type that holds its old and its new values."
    filled = [conform(piece, schema, where, fix) for piece in pieces if piece.count]
    files = (
        [path for piece in filled for path in piece.parquet] if all(piece.parquet for piece in filled) else ()
    )
    return Rows(
        schema,
        sum(piece.count for piece in filled),
        lambda names: (batch for piece in filled for batch in piece.read(names)),
        parquet=files,
    )


def try_conform(rows: Rows, schema: pa.Schema) -> Rows | None:
    """Return the rows in `schema`, or None if a read of the whole source would give them another one."""
    for field in rows.schema:
        if field.name not in schema.names:
            return None
        stored = schema.field(field.name).type
        # What is read as JSON is formatted by the source, and not as we would convert it.
        converts = common_type(stored, field.type) == stored and not has_leaf(stored, JSON.equals)
        # JavaScript writes 12.0 as 12. The values are checked below.
        converts |= pa.types.is_integer(field.type) and pa.types.is_decimal(stored)
        if not (converts or field.type in (stored, pa.null())):
            return None
    conformed = conform(rows, schema, "", "")
    try:
        for _ in conformed.batches() if conformed is not rows else ():
            pass
    except DataError:
        return None
    return conformed
