"""Runs SQL steps on DuckDB."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import duckdb
import pyarrow as pa
from pyarrow import types as is_

from headrace.model.context import Context
from headrace.model.errors import DataError, PipelineError, did_you_mean, sensitive
from headrace.model.file_step import ORIGIN_COLUMNS
from headrace.model.sql_step import SqlStep
from headrace.model.sql_tokens import StandardDialect, bind, standard_literal
from headrace.rows.collect import collect, conform
from headrace.rows.convert import CastError, convert
from headrace.rows.rows import Rows
from headrace.rows.types import has_leaf
from headrace.stores.duckdb.session import Session, explained

# The binder handles these itself, so the catalogue does not list them.
_SYNTAX_FUNCTIONS = {"unnest", "unlist"}


def run_sql(step: SqlStep, inputs: Mapping[str, Rows], context: Context) -> Rows:
    with Session(context.scratch(), context.timezone) as session, sql_errors(step, session):
        query = parsed_sql(step, session, context)
        session.db.execute(f"set file_search_path = {standard_literal(str(context.project))}")
        for name, rows in inputs.items():
            require_columns(step, name, rows.names)
            session.show(name, rows)
        types = [field.type for rows in inputs.values() for field in rows.schema if step.may_read(field.name)]
        if step.facts.sums and any(has_leaf(type_, is_.is_floating) for type_ in types):
            # Threads add floats up in another order each time, and so to another sum.
            session.db.execute("set threads = 1")
        return session.with_enough_memory(lambda: _result(step, session, query, context))


def check_sql(step: SqlStep, context: Context) -> None:
    """Raise the errors that can be found without the inputs' columns: bad syntax, and functions that do not exist."""
    with Session() as session:
        query = parsed_sql(step, session, context)
        [tree] = session.one(f"select json_serialize_sql({standard_literal(query)})")
        called = set(re.findall(r'"function_name":"(\w+)"', tree))
        known = [
            name for (name,) in session.db.execute("select function_name from duckdb_functions()").fetchall()
        ]
    if unknown := sorted(called - {name.lower() for name in known} - _SYNTAX_FUNCTIONS):
        raise step.refuse(
            f'DuckDB has no function "{unknown[0]}".', did_you_mean(unknown[0], known, "functions")
        )


def parsed_sql(step: SqlStep, session: Session, context: Context) -> str:
    """Return the step's query with its values bound. Refuses SQL that does not parse, or is not one query."""
    with sql_errors(step, session):
        query = bind(step.sql, StandardDialect(), context)
        session.db.extract_statements(query)
    if not step.facts.is_query:
        raise step.refuse(
            "it must be one query.", "Write one SELECT, and use p.load or p.export to store it."
        )
    return query


def require_columns(step: SqlStep, name: str, columns: list[str]) -> None:
    if not columns:
        raise DataError(
            f'{step.label}: "{name}" has no rows, so its columns are not known.',
            'Declare them on its source with columns={"id": "BIGINT", ...}. A Python step can return an '
            "empty Arrow table or frame.",
        )


def kept_columns(names: list[str]) -> list[int]:
    # In `select *, _file`, the star has brought the column already.
    return [
        index for index, name in enumerate(names) if name not in ORIGIN_COLUMNS or name not in names[:index]
    ]


def _result(step: SqlStep, session: Session, query: str, context: Context) -> Rows:
    relation = session.db.sql(query)
    names, types = relation.columns, relation.types
    kept = kept_columns(names)
    batches = (batch.select(kept) for batch in session.batches(relation))
    rows = collect(batches, context.scratch(), step.label, context.progress)
    return _as_bigint(rows, [name for name, type_ in zip(names, types, strict=True) if type_.id == "hugeint"])


def _as_bigint(rows: Rows, names: list[str]) -> Rows:
    """Narrow sums of integers to BIGINT.

    They have 128 bits in DuckDB, which would make 38-digit decimals in every target.
    """
    schema = rows.schema
    for name in names:
        with suppress(CastError):
            for batch in rows.read([name]):
                convert(batch.column(0), pa.int64())
            schema = schema.set(schema.get_field_index(name), pa.field(name, pa.int64()))
    return conform(rows, schema, "", "")


@contextmanager
def sql_errors(step: SqlStep, session: Session) -> Iterator[None]:
    try:
        with session.own_errors():
            yield
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
        fix = "Fix the SQL, which is DuckDB's."
        if '"NULL"' in str(error):
            fix = "A column with no values has no type. Declare it on its source with columns=, or cast it."
        raise PipelineError(f"{step.label}: {explained(error)}", fix) from None
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        fix = "Fix the data, or allow for it in the SQL (try_cast gives NULL for what it cannot cast)."
        raise DataError(f"{step.label}: {sensitive(explained(error))}", fix) from None
