"""Implements the `table` source."""

from headrace.model.context import Context
from headrace.model.errors import PipelineError, did_you_mean
from headrace.model.names import resolve_names
from headrace.model.row_security import Policies
from headrace.model.table_step import TableStep
from headrace.rows.collect import collect
from headrace.rows.rows import Rows
from headrace.sources.run_times import bind_for
from headrace.stores.base import Store
from headrace.stores.registry import open_store
from headrace.stores.shapes import Selection, Table


def read_table(step: TableStep, context: Context) -> tuple[Rows, Policies]:
    """Return the step's rows, and the row-level security that they were read through."""
    with open_store(step.conn, context) as store:
        rows = collect(store.read(selection(step, store)[0]), context.scratch(), step.label, context.progress)
        return rows, store.applied_policies()


def selection(step: TableStep, store: Store) -> tuple[Selection, Table | None]:
    """Return what to read, and the table that it is in, unless it is a query."""
    if step.query:
        query, where = (text and bind_for(step, text, None, store) for text in (step.query, step.where))
        return Selection(query=query, columns=step.columns, where=where), None
    name = store.table_name(store.context.render(step.table))
    if (table := store.describe(name)) is None:
        raise PipelineError(
            f'{step.label}: connection "{store.connection.name}" has no table {name}.',
            did_you_mean(name.name, user_tables(store, name.schema), "tables"),
        )
    where = step.where and bind_for(step, step.where, table, store)
    fixed = store.capabilities.fixed_schema
    columns = resolve_names(step.columns, table.names, step.label) if fixed else step.columns
    return Selection(table.name, columns=tuple(columns), where=where), table


def user_tables(store: Store, schema: str) -> list[str]:
    return sorted(table.name for table in store.tables(schema) if not table.name.startswith("_headrace"))
