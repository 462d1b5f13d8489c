"""Manages the folder in the lake through which one run's rows go to Spark and come back."""

import os
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headrace.engines.spark.errors import SHARED_LAKE
from headrace.engines.spark.session import Frame
from headrace.filesystems.local import LocalFiles
from headrace.filesystems.locate import Location, lake
from headrace.model.context import Context
from headrace.model.errors import HeadraceError, StepError
from headrace.rows.persisted import read_persisted, write_persisted
from headrace.rows.rows import Rows
from headrace.rows.types import plain

_KILLED_RUNS_KEPT_SECONDS = 2 * 86_400
# Spark skips other files without a word, or takes their names for URLs.
_READABLE_NAME = re.compile(r"[^_.:][^:]*\.parquet")


class Workspace:
    def __init__(self, context: Context, is_local: bool) -> None:
        self._context, self._is_local, self._numbers = context, is_local, count()
        self._scratch = context.scratch().parent
        self._all = Location(LocalFiles(context.project), str(context.scratch()))
        if not context.dry:
            self._all = lake(context) / "_headrace/spark"
        self._own = self._all / f"{int(time.time())}-{os.urandom(6).hex()}"
        self._urls: dict[Path, str] = {}
        """Says where Spark finds the local files that are copies."""

    def close(self) -> None:
        """Remove its files, and those of runs that were killed long ago."""
        expired = time.time() - _KILLED_RUNS_KEPT_SECONDS
        with self._all as root, suppress(HeadraceError):
            for info in list(root.files.walk(root.path)):
                run = info.path.removeprefix(f"{root.path}/").partition("/")[0]
                started = run.partition("-")[0]
                if (root / run).path == self._own.path or (started.isdigit() and int(started) < expired):
                    root.files.remove(info.path)
                    if root.files.is_local:
                        shutil.rmtree((root / run).path, ignore_errors=True)

    def files(self, rows: Rows) -> list[str]:
        """Return Spark's names for Parquet files that hold the rows: where they lie already, if the workers can read
        that.
        """
        paths: Sequence[Path] = rows.parquet
        if not paths or not all(_READABLE_NAME.fullmatch(path.name) for path in paths):
            paths = [write_persisted(rows, self._context.scratch())]
        for path in paths:
            if path not in self._urls and not self._is_local and not self._is_shared(path):
                copy = self._own / f"{next(self._numbers)}.parquet"
                copy.files.put(path, copy.path)
                self._urls[path] = _spark_url(copy)
        urls = [self._urls.get(path) or f"file://{path}" for path in paths]
        return [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", url) for url in urls]

    def write(self, frame: Frame, schema: pa.Schema | None, where: str) -> Rows:
        """Write a frame and return its rows. Spark's own types are taken where there is no `schema`."""
        folder, counter = self._own / str(next(self._numbers)), None
        if not self._is_local:
            frame, counter = _counted(frame)
        frame.write.parquet(_spark_url(folder))
        # The names of the parts sort as their rows do.
        parts = sorted(
            info.path for info in folder.files.walk(folder.path, 1) if info.path.endswith(".parquet")
        )
        paths = [self._fetched(Location(folder.files, part)) for part in parts]
        rows = sum(pq.read_metadata(path).num_rows for path in paths)
        # A worker with a folder of its own at that path writes there, and Spark reports success.
        if not paths or (counter and counter.get.get("rows", 0) != rows):
            raise StepError(f"{where}: what Spark's workers wrote is not in {folder.url}.", SHARED_LAKE)
        schema = schema or pa.schema((field.name, plain(field.type)) for field in pq.read_schema(paths[0]))
        return read_persisted(paths, schema, rows)

    def _is_shared(self, path: Path) -> bool:
        return self._all.files.is_local and not path.is_relative_to(self._scratch)

    def _fetched(self, part: Location) -> Path:
        if part.files.is_local:
            return Path(part.path)
        path = part.files.fetch(part.path, self._context.scratch())
        path = path.rename(path.with_name(part.path.rpartition("/")[2]))
        self._urls[path] = _spark_url(part)
        return path


def _spark_url(place: Location) -> str:
    return f"file://{place.path}" if place.files.is_local else re.sub("^s3:", "s3a:", place.url)


def _counted(frame: Frame) -> tuple[Frame, Any]:
    if type(frame).__module__.startswith("pyspark.sql.connect"):
        from pyspark.sql.connect.functions import expr
        from pyspark.sql.connect.observation import Observation
    else:
        from pyspark.sql import Observation
        from pyspark.sql.functions import expr
    counter = Observation()
    return frame.observe(counter, expr("count(1) AS rows")), counter
