"""Sets up a DuckDB connection for the store, the SQL engine and Headrace's own checks on rows."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from headrace.model.errors import PipelineError, StepError
from headrace.model.log import log
from headrace.model.sql_tokens import standard_literal
from headrace.rows.collect import BATCH_ROWS, conform
from headrace.rows.rows import Rows
from headrace.rows.types import JSON, UUID, map_leaves, plain, quoted
from headrace.stores.duckdb.instances import connected
from headrace.stores.duckdb.memory import Memory, OutOfMemoryError

Result = TypeVar("Result")

_MANY_CELLS = 1_000_000
# Arrow has no type that holds all of these values, and text does.
_AS_TEXT = {"time with time zone", "bit", "bignum", "uhugeint", "geometry"}
_AS_JSON = {"union", "variant"}


class Session:
    def __init__(
        self,
        scratch: Path | None = None,
        timezone: str = "UTC",
        path: str = ":memory:",
        read_only: bool = False,
    ) -> None:
        with ExitStack() as closing:
            self.db = closing.enter_context(connected(path, read_only))
            self._shown: list[Rows] = []
            # A setting that only some sessions make must be listed in `instances._RESET`.
            self.db.execute(
                "set autoinstall_known_extensions = false; set python_enable_replacements = false;"
                f"set enable_progress_bar = false; set TimeZone = {standard_literal(timezone)};"
                # With it, DuckDB 2.0.1 lets rows whose struct field is NULL through `where s.flag`.
                "set disabled_optimizers = 'statistics_propagation'"
            )
            if scratch:  # DuckDB's default is a folder beside the file, which others can read.
                self.db.execute(f"set temp_directory = {standard_literal(str(scratch))}")
            self.memory = Memory(self.db)
            self._closing = closing.pop_all()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *error: Any) -> None:
        self._closing.__exit__(*error)

    def with_enough_memory(self, work: Callable[[], Result]) -> Result:
        """Call `work`, and call it again with a higher limit each time that it runs out of memory."""
        while True:
            try:
                return work()
            except OutOfMemoryError:
                if not self.memory.grow():
                    raise
                log.debug("DuckDB ran out of memory; starting again with %d MB.", self.memory.megabytes)

    def show(self, name: str, rows: Rows) -> None:
        """Make rows readable as a table, in place of any that were shown under that name."""
        # `register` replaces only a view that it made itself.
        self.db.execute(f"drop view if exists temp.main.{quoted(name)}")
        if rows.count * len(rows.schema) > _MANY_CELLS:
            pa.default_memory_pool().release_unused()  # DuckDB cannot use what Arrow keeps in reserve.
        if rows.parquet:
            files = ", ".join(standard_literal(_without_wildcards(str(path))) for path in rows.parquet)
            self.db.execute(
                f"create temp view {quoted(name)} as select {', '.join(map(quoted, rows.names))} "
                f"from read_parquet([{files}], hive_partitioning = false)"
            )
        else:
            # DuckDB would drop a duration's nanoseconds without a word.
            schema = pa.schema(
                [(field.name, map_leaves(field.type, _in_microseconds)) for field in rows.schema]
            )
            self._shown.append(conform(rows, schema, f'"{name}"', "Round it to microseconds."))
            self.db.register(name, self._shown[-1])

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        """Re-raise the original error of rows that DuckDB was reading, and translate a lack of disk or memory."""
        try:
            yield
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            for rows in self._shown:
                if rows.failure:
                    raise rows.failure from None
            if "No space left on device" in str(error):
                raise StepError(explained(error), "Free some disk, and run again.") from None
            if "Out of Memory Error" in str(error) or "failed to pin block" in str(error):
                raise self.memory.error() from None
            raise

    def one(self, query: str) -> tuple[Any, ...]:
        """Run a query, and return its first row or an empty tuple."""
        with self.own_errors():
            return next(iter(self.db.execute(query).fetchall()), ())

    def batches(self, query: "str | duckdb.DuckDBPyRelation") -> Iterator[pa.RecordBatch]:
        """Stream a query's rows. There is always a batch, so an empty result has its columns."""
        with self.own_errors():
            relation = self.db.sql(query) if isinstance(query, str) else query
            if relation is None:
                raise PipelineError("That is not a query.", "Write a SELECT.")
            names, types = relation.columns, relation.types
            exported = [_exported(f"#{index + 1}", type_) for index, type_ in enumerate(types)]
            if any(not column.startswith("#") for column in exported):
                relation = relation.project(", ".join(f"{sql} as c{n}" for n, sql in enumerate(exported)))
            reader = relation.to_arrow_reader(BATCH_ROWS)
            schema = pa.schema(zip(names, map(_imported, types, reader.schema.types), strict=True))
            yield pa.RecordBatch.from_arrays([pa.nulls(0, type_) for type_ in schema.types], schema=schema)
            for batch in reader:
                yield pa.RecordBatch.from_arrays(list(map(_cast, batch.columns, schema.types)), schema=schema)

    def schema(self, query: str) -> pa.Schema:
        return next(self.batches(f"select * from ({query}) limit 0")).schema


def _in_microseconds(type_: pa.DataType) -> pa.DataType:
    return pa.duration("us") if type_ == pa.duration("ns") else type_


def _without_wildcards(path: str) -> str:
    return "".join(f"[{character}]" if character in "*?[" else character for character in path)


def _exported(column: str, type_: Any) -> str:
    if type_.id == "uuid":
        return f"unhex(replace({column}::varchar, '-', ''))"
    if type_.id in _AS_TEXT:
        return f"cast({column} as varchar)"
    return f"cast({column} as json)" if type_.id in _AS_JSON else column


def _imported(type_: Any, exported: pa.DataType) -> pa.DataType:
    if type_.id == "uuid":
        return UUID
    return JSON if str(type_) == "JSON" or type_.id in _AS_JSON else plain(exported)


def _cast(array: pa.Array, type_: pa.DataType) -> pa.Array:
    if array.type == type_:
        return array
    return array.cast(pa.binary(16)).cast(UUID) if type_ == UUID else array.cast(type_)


@cache
def arrow_type(name: str) -> pa.DataType:
    """Return the Arrow type for a DuckDB type name that a user wrote."""
    with Session() as session:
        try:
            return session.schema(f"select cast(null as {session.db.sqltype(name)})").types[0]
        except (duckdb.Error, TypeError):
            raise PipelineError(
                f"{name!r} is not a type.",
                "Use a DuckDB type name, such as VARCHAR, BIGINT, DECIMAL(12,2), DATE or TIMESTAMPTZ.",
            ) from None


def explained(error: Exception) -> str:
    """Return DuckDB's message, without its class name and any Python traceback inside it."""
    message = str(error).partition("\n\nAt:")[0].strip()
    return re.sub(r"\n\s*\n", "\n", re.sub(r"^([\w ]+ Error: )+", "", message))
