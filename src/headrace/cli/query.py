"""Implements `headrace query`."""

import re
import shutil
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from headrace.cli.output import show_table, with_log
from headrace.model.context import Context
from headrace.model.errors import PipelineError
from headrace.model.sql_facts import SqlFacts

if TYPE_CHECKING:
    from headrace.rows.rows import Rows

_LOOKS = re.compile(r"(?i)\s*(show|explain)\s(?!\s*\(?\s*analy)[^;]*;?\s*$")


@click.command("query")
@click.argument("sql", required=False)
@click.option("--conn", default="warehouse", show_default=True, help="A connection's name or URL.")
@click.option("--schema", help="The schema whose tables to list, if not the connection's own.")
@click.option("--format", "format_", type=click.Choice(["table", "csv", "json", "jsonl"]), default="table")
@click.option("--limit", default=40, show_default=True, help="How many rows a table shows.")
@with_log
def command(sql: str | None, conn: str, schema: str | None, format_: str, limit: int) -> None:
    """Query the warehouse, or any other connection.

    It only reads. Without SQL, it lists the tables.
    """
    from headrace.runtime.context import project_context

    with project_context() as context:
        if sql is None:
            _show_tables(conn, schema, context)
        else:
            show_query(sql, conn, context, format_, limit)


def _show_tables(conn: str, schema: str | None, context: Context) -> None:
    from headrace.sources.tables import user_tables
    from headrace.stores.registry import open_store

    with open_store(conn, context) as store:
        schema = schema or store.table_name("any").schema
        names = user_tables(store, schema)
    click.echo(
        "\n".join(names) or f'There are no tables in "{schema}". To look in another, add --schema NAME.'
    )


def show_query(sql: str, conn: str, context: Context, format_: str = "table", limit: int = 40) -> None:
    from headrace.rows.collect import collect
    from headrace.stores.registry import open_store
    from headrace.stores.shapes import Selection

    with open_store(conn, context) as store:
        if store.connection.kind == "duckdb" and not SqlFacts(sql).is_query and not _LOOKS.match(sql):
            raise PipelineError("headrace query only reads, one query at a time.", "Write one SELECT.")
        batches = store.read(Selection(query=store.bind(sql)))
        apart = (batch.rename_columns(_numbered(batch.schema.names)) for batch in batches)
        rows = collect(apart, context.scratch(), "The query")
    show_rows(rows, context, format_, limit)


def _numbered(names: list[str]) -> list[str]:
    """Number repeated column names, since a join may give one name twice."""
    folded = [name.lower() for name in names]
    return [
        f"{name}:{seen}" if (seen := folded[:index].count(name.lower())) else name
        for index, name in enumerate(names)
    ]


def show_rows(
    rows: "Rows", context: Context, format_: str, limit: int, options: Mapping[str, Any] | None = None
) -> None:
    from headrace.rows.convert import value_at

    if format_ != "table":
        from headrace.formats.writing import write_file

        write_file(
            rows, path := context.scratch() / "result", name="result", format=format_, options=options or {}
        )
        with path.open("rb") as written:
            shutil.copyfileobj(written, sys.stdout.buffer)
        return
    shown: list[list[object]] = []
    for batch in rows.batches():
        shown += [
            [value_at(column, row) for column in batch.columns]
            for row in range(min(len(batch), limit - len(shown)))
        ]
    show_table(rows.names, shown, null="NULL")
    if rows.count > limit:
        click.echo(f"({limit:,} of {rows.count:,} rows; see more with --limit, or all with --format csv)")
