"""Manages one run's use of Spark. Steps are planned as frames, and a frame runs when its rows are asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import accumulate, count
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headrace.engines.duckdb import kept_columns, parsed_sql, require_columns, sql_errors
from headrace.engines.spark.errors import spark_errors
from headrace.engines.spark.session import Frame, close_session, is_local, open_session
from headrace.engines.spark.sql import pivot
from headrace.engines.spark.sql.queries import Queries
from headrace.engines.spark.sql.scope import Relation
from headrace.engines.spark.sql.syntax import parse
from headrace.engines.spark.sql.types import (
    Type,
    UnsupportedError,
    backticked,
    is_stored,
    spark_type,
    text_literal,
)
from headrace.engines.spark.sql.values import TypeResolver
from headrace.engines.spark.workspace import Workspace
from headrace.model.context import Context
from headrace.model.names import refuse_clashing_names
from headrace.model.sql_step import SqlStep
from headrace.model.sql_tokens import bind, standard_literal
from headrace.rows.collect import conform
from headrace.rows.picking import POSITION
from headrace.rows.rows import Rows
from headrace.rows.types import quoted
from headrace.stores.duckdb.session import Session


@dataclass
class Planned:
    """Describes rows that Spark can compute. The frame lacks the columns of types that Spark cannot read."""

    frame: Frame
    schema: pa.Schema


class SparkDialect:
    backslash_escapes = True

    def literal(self, value: object) -> str:
        if isinstance(value, datetime):
            return f"TIMESTAMP_{'LTZ' if value.tzinfo else 'NTZ'} '{value.isoformat(' ')}'"
        return text_literal(value) if isinstance(value, str) else standard_literal(value)


class Spark:
    def __init__(self, context: Context) -> None:
        self._context, self._numbers = context, count()
        # A dry run may write only to this machine's scratch folder, which no cluster can see.
        connection = context.find_connection("spark")
        self._connection = None if context.dry and not is_local(connection) else connection
        self._workspace = Workspace(context, is_local(self._connection))

    def close(self) -> None:
        if "session" in vars(self):
            close_session(self.session)
        self._workspace.close()

    @cached_property
    def session(self) -> Any:
        with spark_errors("Starting Spark"):
            return open_session(self._connection, self._context.timezone)

    def read(self, rows: Rows, where: str, numbered: bool = False) -> Planned:
        """Plan a read of the rows. With `numbered`, each row's position is the last column."""
        with Session() as session:
            types = dict(zip(rows.names, _shown_empty("given", rows.schema, session), strict=True))
        stored = rows.select([name for name in rows.names if is_stored(types[name])])
        columns = ", ".join(f"{backticked(name)} {spark_type(types[name])}" for name in stored.names)
        with spark_errors(where):
            if not stored.names:
                frame = self.session.range(rows.count).toDF(POSITION)
            else:
                files = self._workspace.files(stored)
                # Or folders named like a=1 would become columns.
                frame = self.session.read.schema(columns).option("recursiveFileLookup", True).parquet(*files)
                if numbered:
                    frame = frame.selectExpr("*", f"{_position(stored, len(files))} AS {POSITION}")
        return Planned(frame, rows.schema.append(pa.field(POSITION, pa.int64())) if numbered else rows.schema)

    def plan(self, step: SqlStep, inputs: Mapping[str, Planned]) -> Planned:
        with (
            Session(timezone=self._context.timezone) as session,
            sql_errors(step, session),
            spark_errors(step.label),
        ):
            query = parsed_sql(step, session, self._context)
            for name, given in inputs.items():
                require_columns(step, name, given.schema.names)
            return self._translated(query, inputs, session, step.label)

    def query(self, query: str, inputs: Mapping[str, Planned], where: str) -> Rows:
        """Return the rows of a query in DuckDB's SQL."""
        with Session(timezone=self._context.timezone) as session, spark_errors(where):
            return self.write(self._translated(query, inputs, session, where), where)

    def run_native(self, step: SqlStep, inputs: Mapping[str, Planned]) -> Rows:
        with spark_errors(step.label):
            for name, given in inputs.items():
                self.whole(given, name).createOrReplaceTempView(backticked(name))
            frame = self.session.sql(bind(step.sql, SparkDialect(), self._context))
            return self.write_frame(frame, step.label)

    def whole(self, given: Planned, name: str) -> Frame:
        """Return a frame with every column, for the user's own code."""
        stored = set(given.frame.columns)
        for field in given.schema:
            if field.name not in stored and field.type != pa.null():
                raise UnsupportedError(f'the type of "{field.name}" in "{name}"', "Leave it out, or cast it.")
        names = given.schema.names
        return given.frame.selectExpr(
            *(("" if name in stored else "CAST(NULL AS STRING) AS ") + backticked(name) for name in names)
        )

    def write(self, planned: Planned, where: str) -> Rows:
        stored = pa.schema(field for field in planned.schema if field.type != pa.null())
        with spark_errors(where):
            return conform(self._workspace.write(planned.frame, stored, where), planned.schema, where, "")

    def write_frame(self, frame: Frame, where: str) -> Rows:
        with spark_errors(where):
            refuse_clashing_names(frame.columns, where)
            return self._workspace.write(frame, None, where)

    def _translated(self, query: str, inputs: Mapping[str, Planned], session: Session, where: str) -> Planned:
        relations = {name.lower(): self._relation(name, given, session) for name, given in inputs.items()}
        tree = parse(query)
        if tree.key == "pivot":
            [(name, given)] = inputs.items()
            found = self._translated(pivot.values_query(tree), inputs, session, where)
            values = found.frame.toArrow().column(0).cast(found.schema.types[0])
            session.show(name, Rows.of(pivot.sample(tree, given.schema, values)))
            tree = parse(pivot.as_select(tree, given.schema.names, values, session))
        bound = session.db.sql(query)
        relation = Queries(TypeResolver(session.db)).query(tree, relations)
        for name, ours, theirs in zip(bound.columns, relation.types, bound.types, strict=True):
            if spark_type(ours) != spark_type(theirs):
                raise UnsupportedError(f'the type of the column "{name}"', f"Cast it to {theirs}.")

        names, kept = bound.columns, kept_columns(bound.columns)
        refuse_clashing_names([names[index] for index in kept], where)
        types = next(session.batches(bound.limit(0))).schema.types
        schema = pa.schema(
            (names[index], pa.int64() if bound.types[index].id == "hugeint" else types[index])
            for index in kept
        )
        stored = [f"c{index} AS {backticked(names[index])}" for index in kept if types[index] != pa.null()]
        return Planned(self.session.sql(relation.sql).selectExpr(*stored or [f"0 AS {POSITION}"]), schema)

    def _relation(self, name: str, given: Planned, session: Session) -> Relation:
        types, view = _shown_empty(name, given.schema, session), f"headrace_{next(self._numbers)}"
        columns = [
            f"{backticked(column) if is_stored(type_) else 'NULL'} AS c{number}"
            for number, (column, type_) in enumerate(zip(given.schema.names, types, strict=True))
        ]
        given.frame.selectExpr(*columns).createOrReplaceTempView(view)
        return Relation(view, given.schema.names, types)


def _shown_empty(name: str, schema: pa.Schema, session: Session) -> list[Type]:
    if not schema.names:
        return []
    session.show(name, Rows(schema, 0, lambda _: ()))
    return list(session.db.sql(f"from {quoted(name)}").types)


def _position(rows: Rows, files: int) -> str:
    """Return SQL for a row's position in what Spark wrote, whose parts all differ in name."""
    if files == 1:
        return "_metadata.row_index"
    starts = accumulate((pq.read_metadata(path).num_rows for path in rows.parquet), initial=0)
    pairs = ", ".join(
        f"{text_literal(path.name)}, {start}L" for path, start in zip(rows.parquet, starts, strict=False)
    )
    return f"map({pairs})[_metadata.file_name] + _metadata.row_index"
