"""Runs Python steps."""

import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import DataError, HeadraceError, PipelineError, StepError, sensitive
from headrace.model.log import log
from headrace.model.python_step import RUN_PARAMETER, PythonStep
from headrace.rows.collect import collect
from headrace.rows.records import batch_from_records
from headrace.rows.rows import Rows
from headrace.rows.types import JSON, UUID

_RECORDS_A_BATCH = 10_000
_NO_DEFAULT: Any = object()


class SparkEngine(Protocol):
    """Describes what a Python step needs of the Spark engine."""

    @property
    def session(self) -> Any: ...

    def write_frame(self, frame: Any, label: str, /) -> Rows: ...


class Run:
    """Describes the run to a Python step that has a parameter named `run`."""

    def __init__(self, context: Context, spark: SparkEngine | None = None) -> None:
        self._context, self._spark = context, spark
        self.id, self.now, self.project = context.values.id, context.values.now, context.project
        self.log = log
        self.window_used = False

    @property
    def start(self) -> datetime:
        self.window_used = True
        return self._context.values.start

    @property
    def end(self) -> datetime:
        self.window_used = True
        return self._context.values.end

    @property
    def spark(self) -> Any:
        if not self._spark:
            raise PipelineError("run.spark is for steps on Spark.", 'Write @p.python(engine="spark").')
        return self._spark.session

    def variable(self, name: str, default: Any = _NO_DEFAULT) -> Any:
        if default is not _NO_DEFAULT and self._context.find_variable(name) is None:
            return default
        return self._context.variable(name)

    def connection(self, name: str) -> Connection:
        return self._context.connection(name)


def run_python(
    step: PythonStep, inputs: Mapping[str, Any], context: Context, spark: SparkEngine | None = None
) -> tuple[Rows, bool]:
    """Return the step's rows, and whether it looked at the run's window. With `spark`, the inputs are its frames."""
    run = Run(context, spark)
    try:
        arguments = {
            name: run if name == RUN_PARAMETER else _as_annotated(inputs[name], parameter.annotation, step)
            for name, parameter in step.parameters.items()
        }
        result = step.function(**arguments)
        if spark and type(result).__module__.startswith("pyspark"):
            return spark.write_frame(result, step.label), run.window_used
        batches = batches_of(result, step.label)
        return collect(batches, context.scratch(), step.label, context.progress), run.window_used
    except HeadraceError:
        raise
    except (Exception, SystemExit) as error:
        raise _failure(step, error, context.project) from None


def _as_annotated(rows: Rows, annotation: Any, step: PythonStep) -> Any:
    if step.engine == "spark":
        return rows
    if isinstance(annotation, str):
        # Not `eval`: a name that is imported only for type checkers would not be there.
        alias, _, rest = annotation.partition(".")
        named = step.function.__globals__.get(alias)
        library = getattr(named, "__module__", None) or getattr(named, "__name__", alias)
        annotation = f"{ {'pd': 'pandas', 'pl': 'polars'}.get(library, library) }.{rest or alias}"
    elif isinstance(annotation, type):
        annotation = f"{annotation.__module__}.{annotation.__name__}"
    text = str(annotation)
    if "RecordBatch" in text:
        return pa.RecordBatchReader.from_batches(rows.schema, rows.batches())
    if re.search(r"(?i)list|sequence|dict|mapping|itera|generator", text) and "DataFrame" not in text:
        records = (record for batch in rows.batches() for record in batch.to_pylist())
        return records if re.search("Itera|Generator", text) else list(records)
    if text.startswith("pandas"):
        import pandas as pd

        # NumPy's types would turn an integer column that has a NULL into floats.
        return rows.table().to_pandas(types_mapper=lambda t: None if t in (JSON, UUID) else pd.ArrowDtype(t))
    if text.startswith("polars"):
        import polars as pl

        frame = pl.DataFrame(rows.table())
        return frame.lazy() if "Lazy" in text else frame
    return rows.table()


def batches_of(result: Any, where: str) -> Iterator[pa.RecordBatch]:
    """Yield the batches of a table, a frame, a dict, or any number of them."""
    if result is None:
        return
    if _is_table(result):
        yield from _table_batches(result, where)
        return
    if isinstance(result, str | bytes) or not isinstance(result, Iterable):
        raise _not_rows(result, where)
    records: list[Mapping[str, Any]] = []
    for item in [result] if isinstance(result, Mapping) else result:
        is_record = type(item) is dict or isinstance(item, Mapping)
        if is_record:
            records.append({**item})  # A generator may fill the same dict again.
            if len(records) < _RECORDS_A_BATCH:
                continue
        if records:
            yield batch_from_records(records, where)
            records = []
        if not is_record:
            yield from batches_of(item, where)
    if records:
        yield batch_from_records(records, where)


def _is_table(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__") or type(value).__name__ in ("DataFrame", "LazyFrame")


def _table_batches(table: Any, where: str) -> Iterator[pa.RecordBatch]:
    library = type(table).__module__.partition(".")[0]
    if library == "pandas":
        # A named index holds data, such as the keys of a groupby.
        named = [name for name in table.index.names if name is not None and name not in table.columns]
        table = pa.Table.from_pandas(table.reset_index(named) if named else table, preserve_index=False)
    elif library == "polars":
        table = table.lazy().collect().to_arrow()
    try:
        reader = pa.RecordBatchReader.from_stream(table)
    except (pa.ArrowInvalid, TypeError):
        raise _not_rows(table, where) from None
    yield pa.RecordBatch.from_pylist([], reader.schema)
    yield from reader


def _not_rows(value: Any, where: str) -> DataError:
    return DataError(
        f"{where}: it gave a {type(value).__name__}, which is not rows.",
        "Return or yield dicts, Arrow tables, or pandas or Polars frames.",
    )


def _failure(step: PythonStep, error: BaseException, project: Path) -> StepError:
    own_file = getattr(getattr(step.function, "__code__", None), "co_filename", None)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == own_file]
    place = f", {frames[-1].filename.removeprefix(f'{project}/')} line {frames[-1].lineno}" if frames else ""
    log.debug("%s", "".join(traceback.format_exception(error)))
    return StepError(
        f"{step.label}{place}: {type(error).__name__}: {sensitive(error)}",
        "Fix the function. --verbose shows the traceback.",
    )
