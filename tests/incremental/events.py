"""A table of events, and a pipeline that sums them by day."""

from datetime import datetime, timedelta

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from headrace import Pipeline
from headrace.model.sql_tokens import standard_literal
from tests.stores.matrix import on

START = datetime(2025, 3, 1)


def sources(*names):
    return pytest.mark.parametrize("source", on(*names), indirect=True)


def hour(number):
    return START + timedelta(hours=number)


def insert(source, rows, table="events", columns=("id", "made", "amount")):
    if hasattr(source, "db"):
        source.db[table].insert_many([dict(zip(columns, row, strict=True)) for row in rows])
        return
    values = ", ".join(f"({', '.join(map(standard_literal, row))})" for row in rows)
    source.sql(f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values}")


def make_events(source, count=96, keyed=True):
    """One an hour, each with an amount of 1."""
    if source.declares_columns:
        key = " PRIMARY KEY" * (keyed and source.enforces_constraints)
        source.create(
            "events",
            id=f"BIGINT{key}",
            made="TIMESTAMP NULL" if "sql" in source.name else "TIMESTAMP",
            amount="BIGINT",
        )
    if count:
        insert(source, [(number, hour(number), 1) for number in range(count)])


def daily(**options):
    p = Pipeline("job")
    p.table("events", "source", **{"table": "events", "cursor": "made"} | options)
    p.sql("daily", "select made::date as day, sum(amount) as total from events group by all")
    p.load("daily", mode="replace", name="load")
    return p


def totals(project):
    return [total for (total,) in project.sql("select total from daily order by day")]


def flip_a_value(file, column="amount"):
    """Change a column's values in a Parquet file, which stays valid."""
    table = pq.read_table(file)
    changed = table.set_column(table.schema.get_field_index(column), column, pc.add(table[column], 2))
    pq.write_table(changed, file, use_dictionary=False)


def lake_files(project):
    return {path: path.read_bytes() for path in project.lake.rglob("*") if path.is_file()}
