"""Rewrites a dynamic PIVOT as a plain query. Only the values that become columns leave Spark."""

from collections.abc import Sequence

import pyarrow as pa
from sqlglot import exp

from headrace.engines.spark.sql.syntax import Node, written
from headrace.engines.spark.sql.types import UnsupportedError
from headrace.model.sql_tokens import standard_literal
from headrace.rows.types import quoted, type_name
from headrace.stores.duckdb.session import Session

MOST_VALUES = 2_000


def values_query(pivot: Node) -> str:
    column = quoted(pivot.expressions[0].name)
    return f"select distinct {column} from {quoted(pivot.this.name)} order by 1 limit {MOST_VALUES + 1}"


def sample(pivot: Node, schema: pa.Schema, values: pa.ChunkedArray) -> pa.Table:
    """Build a small substitute for the input, so that DuckDB's own PIVOT names the columns."""
    name = pivot.expressions[0].name.lower()
    if len(values) > MOST_VALUES:
        raise UnsupportedError(f"a PIVOT into more than {MOST_VALUES:,} columns")
    arrays = [
        values.cast(field.type) if field.name.lower() == name else pa.nulls(len(values), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def as_select(pivot: Node, names: Sequence[str], values: pa.ChunkedArray, session: Session) -> str:
    """Rewrite the pivot as a SELECT. `names` are the input's columns."""
    if type_name(values.type) not in ("VARCHAR", "DATE", "BOOLEAN") and not pa.types.is_integer(values.type):
        raise UnsupportedError(f"a PIVOT on {type_name(values.type)}")
    column, used = written(pivot.expressions[0]), [*pivot.expressions, *pivot.args["using"]]
    if group := pivot.args.get("group"):
        keys = list(map(written, group.expressions))
    else:
        taken = {found.parts[0].name.lower() for node in used for found in node.find_all(exp.Column)}
        keys = [quoted(name) for name in names if name.lower() not in taken]
    session.db.register(
        "_pivoted", pa.table({"value": values, "place": range(len(values)), "one": [1] * len(values)})
    )
    in_order = session.one("pivot _pivoted on value using max(place) group by one")[1:]
    cells = []
    for value in (values[place].as_py() for place in in_order):
        test = f"{column} is not distinct from {standard_literal(value)}"
        for using in pivot.args["using"]:
            if not isinstance(using.unalias(), exp.Anonymous):
                raise UnsupportedError(f"PIVOT USING {written(using)}")
            cells.append(f"{written(using.unalias())} filter (where {test})")
    grouping = f" group by {', '.join(keys)}" if keys else ""
    return f"select {', '.join([*keys, *cells])} from {written(pivot.this)}{grouping}"
