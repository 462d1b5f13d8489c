"""Says what went wrong on Spark without a Java stack trace."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from headrace.engines.spark.sql.types import UnsupportedError
from headrace.model.errors import DataError, HeadraceError, PipelineError, StepError, sensitive
from headrace.model.log import log

SHARED_LAKE = (
    'Point the "lake" connection at s3, gs, or a folder that the driver and every worker have at the same path. '
    "Parquet sources must be there too."
)
_UNSEEN = re.compile(r"PATH_NOT_FOUND|FILE_NOT_EXIST|FileNotFoundException|Mkdirs failed")
_NO_CONNECTOR = re.compile(
    r"No FileSystem for scheme|S3AFileSystem not found|GoogleHadoopFileSystem not found"
)
_BAD_DATA = re.compile(r"SQLSTATE: (2[12]|P0)")


@contextmanager
def refusals(where: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise PipelineError(
            f"{where}: Spark is not known to give DuckDB's answer for {error.what}.",
            f"{error.fix or 'Keep to the SQL that docs/spark.md lists.'} "
            'Or give the step engine="duckdb", or write Spark\'s own SQL with dialect="spark".',
        ) from None


@contextmanager
def spark_errors(where: str) -> Iterator[None]:
    try:
        with refusals(where):
            yield
    except ConnectionError:
        raise StepError(
            f"{where}: Spark's Java process has ended.",
            'If it ran out of memory, raise "spark.driver.memory".',
        ) from None
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j", "grpc")):
            raise
        log.debug("%s", error)
        raise _explained(where, error) from None


def _explained(where: str, error: Exception) -> HeadraceError:
    text = str(error)
    # Of a chain of causes, the innermost that has one of Spark's error classes says most.
    lines = re.findall(r"\[[A-Z][A-Z_.]{5,}\] .*", text) or [
        line for line in text.splitlines() if line.strip() and not line.startswith("An error occurred while")
    ]
    line = lines[-1] if lines and lines[-1].startswith("[") else next(iter(lines), type(error).__name__)
    said = re.split(r" SQLSTATE| If necessary set| Use `?'?try_", line)[0].lstrip(": ")[:500]
    if _NO_CONNECTOR.search(text):
        return PipelineError(
            f"{where}: Spark has no connector for the lake's store: {said}",
            'Add it to "spark.jars.packages" in the extra of the "spark" connection. See docs/spark.md.',
        )
    if _UNSEEN.search(text):
        return StepError(f"{where}: Spark cannot see a file that this machine sees: {said}", SHARED_LAKE)
    if type(error).__name__ in ("AnalysisException", "ParseException"):
        return PipelineError(f"{where}: Spark refuses it: {said}", 'Fix the SQL, or use engine="duckdb".')
    if _BAD_DATA.search(text):
        said = said.removeprefix("[USER_RAISED_EXCEPTION] ")
        return DataError(f"{where}: {sensitive(said)}", "Fix the data, or allow for it in the SQL.")
    return StepError(f"{where}: Spark failed: {sensitive(said)}", "--verbose shows all that Spark said.")
