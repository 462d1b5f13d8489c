"""Computes the keys that a load would have had, if no row had been rejected on the way."""

import duckdb
import pyarrow as pa

from headrace.model.check_step import CheckStep, ReadableStep
from headrace.model.context import Context
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.log import log
from headrace.model.names import find_name, resolve_names
from headrace.model.sql_step import SqlStep
from headrace.model.sql_tokens import StandardDialect, bind, standard_literal
from headrace.model.step import Step
from headrace.rows.collect import collect
from headrace.rows.rows import Rows
from headrace.rows.types import quoted
from headrace.state.dataset import Inputs, visible_rows
from headrace.stores.duckdb.session import Session


class _UnknownError(Exception):
    """Signals that the keys cannot be computed.

    Only SQL can be asked for its keys alone. No other code may be shown rejected rows.
    """


def unchecked_keys(load: LoadStep, graph: Graph, inputs: Inputs, context: Context) -> Rows | None:
    """Return the key columns that a load would have had with no check, or None if there is no telling."""
    if not _keys_were_read(load, graph, inputs):
        return None
    with Session(context.scratch(), context.timezone) as session:
        session.db.execute(f"set file_search_path = {standard_literal(str(context.project))}")
        try:
            with session.own_errors():
                # Through views, so that a cast of a bad value is not run unless the key needs it.
                view = _create_views(load, graph, inputs, session, context)
                queries = [f"SELECT {', '.join(map(quoted, load.key))} FROM {view}"]
                queries += _filtered_keys(load, graph, inputs, session)
            query = " UNION ALL ".join(f"({one})" for one in queries)
            return session.with_enough_memory(
                lambda: collect(session.batches(query), context.scratch(), load.label)
            )
        except (_UnknownError, duckdb.Error, pa.ArrowException) as error:
            log.debug("%s: the keys of rejected rows are not known. %s", load.label, error)
            return None


def _keys_were_read(load: LoadStep, graph: Graph, inputs: Inputs) -> bool:
    """Say whether the key columns were readable.

    What a source could not read is NULL, which SQL might turn into another key or into none.
    """
    for step in map(graph.pipeline.steps.get, inputs.fingerprints[0].rejected):
        if isinstance(step, ReadableStep):
            if step.step.lower() != load.step.lower():
                return False
            rows = inputs.rows_of(step.step)
            keys = rows.read(resolve_names(load.key, rows.names, load.label))
            if any(column.null_count for batch in keys for column in batch.columns):
                return False
    return True


def _create_views(load: LoadStep, graph: Graph, inputs: Inputs, session: Session, context: Context) -> str:
    """Create a view of what each step would read without any check, and return the name of the load's."""
    needed: list[tuple[Step, str]] = [(load, load.step)]
    for _, name in needed:
        if inputs[name].fingerprint.rejected:
            if not isinstance(step := graph.provider(name), SqlStep):
                raise _UnknownError(step.label)
            needed += [(step, read) for read in step.reads() if (step, read) not in needed]
    for reader, name in sorted(needed, key=lambda pair: graph.order.index(pair[0])):
        step, view = graph.provider(name), _view_name(reader, name)
        if isinstance(step, SqlStep) and inputs[name].fingerprint.rejected:
            tables = [f"{quoted(read)} AS (FROM {quoted(_view_name(step, read))})" for read in step.reads()]
            query = bind(step.sql, StandardDialect(), context)
            session.db.execute(
                f"CREATE OR REPLACE TEMP VIEW {quoted(view)} AS WITH {', '.join(tables)} FROM ({query})"
            )
        else:
            session.show(view, visible_rows(reader, step, inputs.rows_of(name), graph))
    return quoted(_view_name(load, load.step))


def _view_name(reader: Step, name: str) -> str:
    return f"_headrace {reader.name} {name}".lower()


def _filtered_keys(load: LoadStep, graph: Graph, inputs: Inputs, session: Session) -> list[str]:
    """Return queries for the rejected rows' own keys, where SQL hands the key on as it is.

    A filter may drop a row for the very value that got it rejected.
    """
    key, passed_sql, queries = ", ".join(map(quoted, load.key)), False, []
    for step in reversed(graph.trunk(load)[:-1]):
        if isinstance(step, SqlStep) and step.facts.row_wise:
            passed_sql = True
        elif not isinstance(step, CheckStep):
            break
        elif passed_sql and step.name in inputs[step.name].fingerprint.rejected:
            given, passed = inputs.rows_of(step.step), inputs.rows_of(step.name)
            if not all(find_name(name, given.names) for name in load.key):
                continue
            keys = {}
            for role, rows in {"given": given, "passed": passed, "loaded": inputs.first_rows()}.items():
                session.show(view := f"_headrace_{role}_keys_{step.name}", rows)
                keys[role] = f"SELECT COLUMNS(*)::VARCHAR FROM (SELECT {key} FROM {quoted(view)})"
            if not session.one(f"{keys['loaded']} EXCEPT {keys['passed']} LIMIT 1"):
                queries.append(f"{keys['given']} EXCEPT {keys['passed']}")
    return queries
