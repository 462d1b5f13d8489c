"""Stops a load whose source has lost a column, and logs the changes of a target's schema."""

from headrace.model.errors import DataError, listed
from headrace.model.log import log
from headrace.model.names import find_name
from headrace.rows.rows import Rows
from headrace.rows.types import quoted, type_name
from headrace.sinks.table.target import TargetState
from headrace.stores.shapes import SchemaChange


def check_lost_columns(target: TargetState, rows: Rows) -> None:
    """Stop if a column with values is gone from the step, unless an edit or `evolve=True` accounts for it."""
    load, step, table = target.load, target.load.step, target.table
    baseline = target.baseline
    if not (table and baseline and rows.count):
        return
    written = baseline.columns
    if written is None:  # 0.1 recorded only the columns of all the table's loads together.
        written = target.record.columns if step.removes_rows else []
    missing = [
        column.name for name in written if not find_name(name, rows.names) and (column := table.column(name))
    ]
    if not (lost := [name for name in missing if target.store.has_values(table, name)]):
        return
    problem = f'{step.label}: "{step.step}" no longer has the column {listed(map(quoted, lost))}'
    if new := [name for name in rows.names if not find_name(name, written)]:
        problem += f" (and has gained {listed(map(quoted, new))})"
    effect = "NULL in the rows that are loaded" if step.removes_rows else "left out of date"
    edited = baseline.definition not in ("", load.definition)
    # An append changes no old row, and its new rows are NULL there just as in a rebuild.
    if not (edited or step.evolve or step.mode == "append"):
        raise DataError(
            f"{problem}. In {table.name} it has values, and would be {effect}.",
            "Check the source. If the column was renamed, give it its old name in SQL. "
            "To go on without it, add evolve=True to the load.",
        )
    log.warning("%s. In %s it is %s.", problem, table.name, effect)


def log_schema_change(target: TargetState, change: SchemaChange) -> None:
    """Log each column that a load has added to an existing table, or given another type."""
    if not target.table or target.load.context.dry:
        return
    where = f"{target.load.step.label}: {change.table.name}"
    for column in change.added:
        log.info('%s has the new column "%s" %s.', where, column.name, type_name(column.type))
    for column in change.widened + change.retyped:
        old, new = type_name(target.table[column.name].type), type_name(column.type)
        log.info('%s, column "%s" changed from %s to %s.', where, column.name, old, new)
