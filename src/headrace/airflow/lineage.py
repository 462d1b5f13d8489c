"""Names sources and targets as OpenLineage datasets, the way that other tools name the same ones."""

from collections.abc import Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics

from headrace.filesystems.locate import locate
from headrace.model.copy_step import CopyStep
from headrace.model.errors import HeadraceError
from headrace.model.graph import Graph
from headrace.model.results import StepResult
from headrace.model.step import Step
from headrace.model.tables_step import TablesStep
from headrace.runtime.context import RunContext

_PORTS = {"postgres": 5432, "mysql": 3306, "mongo": 27017, "redshift": 5439}
_SCHEMES = {"mongo": "mongodb"}


def lineage(graph: Graph, steps: list[Step], results: list[StepResult], run: RunContext) -> Any:
    """Return a task's lineage. A target's task names all the sources behind it: the steps between are not datasets."""
    parts = dict.fromkeys(part for step in steps for part in graph.lineage(step))
    inputs = [InputDataset(*name) for step in parts if (name := _dataset(_source_of(step), run))]
    written = {result.name: (result.inserted or 0) + (result.updated or 0) for result in results}
    outputs = []
    for step in steps:
        for name in filter(None, (_dataset(target, run) for target in _targets_of(step))):
            # A copy counts files.
            rows = written.get(step.name) if step.reads() else None
            facet = statistics.OutputStatisticsOutputDatasetFacet(rowCount=rows)
            outputs.append(OutputDataset(*name, outputFacets={"outputStatistics": facet}))
    return OperatorLineage(inputs=inputs, outputs=outputs)


def _source_of(step: Step) -> object:
    if isinstance(step, TablesStep):
        return SimpleNamespace(conn=step.conn, table=step.pattern)
    return step if step.has_rows or isinstance(step, CopyStep) else None


def _targets_of(step: Step) -> Sequence[object]:
    if isinstance(step, TablesStep):
        names = [step.schema, step.pattern.rpartition(".")[2]]
        return [SimpleNamespace(conn=step.to, table=".".join(filter(None, names)))]
    if isinstance(step, CopyStep):
        return step.to
    return [] if step.has_rows else [step]


def _dataset(place: object, run: RunContext) -> tuple[str, str] | None:
    """Return the namespace and the name of what has a `table` or a `url`."""
    conn, table, url = (getattr(place, option, None) for option in ("conn", "table", "url"))
    with suppress(HeadraceError):  # The task itself reports what is wrong with it.
        if conn and table:
            return _table(conn, run.render(table), run)
        if url:
            with locate(run.render(url), conn, run) as location:
                if location.files.is_local:
                    return "file", location.path
                parts = urlsplit(location.url)
                path = parts.path.lstrip("/") if parts.scheme in ("s3", "gs") else parts.path
                return f"{parts.scheme}://{parts.netloc}", path
    return None


def _table(conn: str, table: str, run: RunContext) -> tuple[str, str]:
    connection = run.connection(conn)
    kind, database, qualified = connection.kind, connection.schema, "." in table
    if kind == "duckdb":
        return f"duckdb://{run.project / database}", table if qualified else f"main.{table}"
    if kind == "google_cloud_platform":
        parts = [connection.extra.get("project") or connection.host, database][: 2 - table.count(".")]
        return "bigquery", ".".join([*filter(None, parts), table])
    if kind in ("postgres", "redshift"):
        table = f"{database}.{table}" if qualified else f"{database}.public.{table}"
    elif not qualified:
        table = f"{database}.{table}"
    return f"{_SCHEMES.get(kind, kind)}://{connection.host}:{connection.port or _PORTS.get(kind)}", table
