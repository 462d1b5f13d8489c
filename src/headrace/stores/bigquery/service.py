"""Wraps the official clients, with timeouts, and with jobs that run once however often they are sent."""

import json
import os
import random
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from google.api_core import exceptions
from google.cloud import bigquery

from headrace.filesystems.google import credentials, setting
from headrace.model.connection import Connection
from headrace.model.errors import PipelineError
from headrace.model.log import log
from headrace.stores.bigquery.errors import ContendedError, failure, own_errors
from headrace.stores.shapes import TableName

RETRY_SECONDS = 15.0  # The library's own ten minutes would multiply with the runner's retries.
_REQUEST_SECONDS = 120
_CONTENTION_SECONDS = 600
_STREAMS = 4
_CHANNEL = [("grpc.max_receive_message_length", -1), ("grpc.keepalive_time_ms", 120_000)]


class Service:
    def __init__(self, connection: Connection) -> None:
        self.where, self._connection = f'Connection "{connection.name}"', connection
        self._credentials, project = credentials(connection)
        # In bigquery://project/dataset the host is the project.
        self.project: str = setting(connection, "project") or connection.host or project or ""
        if not self.project:
            raise PipelineError(f"{self.where} names no project.", 'Add the extra "project".')
        defaults = bigquery.QueryJobConfig(use_legacy_sql=False)
        try:
            if connection.schema:
                defaults.default_dataset = self.dataset(connection.schema)
            if most := setting(connection, "maximum_bytes_billed"):
                defaults.maximum_bytes_billed = int(most)
            if labels := setting(connection, "labels"):
                defaults.labels = json.loads(labels) if isinstance(labels, str) else labels
        except ValueError:
            raise PipelineError(
                f"{self.where} has an extra that cannot be read.",
                '"maximum_bytes_billed" is a whole number, and "labels" a JSON object.',
            ) from None
        self.client: Any = bigquery.Client(
            self.project,
            self._credentials,
            location=setting(connection, "location"),
            default_query_job_config=defaults,
            client_options={"api_endpoint": setting(connection, "endpoint_url")},
        )
        # Of the data last touched. A job runs where its tables are, and outside US and EU is found only there.
        self._location: str | None = self.client.location
        retry = bigquery.DEFAULT_RETRY.with_timeout(RETRY_SECONDS).with_delay(initial=0.25)
        self.bounds: dict[str, Any] = {"retry": retry, "timeout": _REQUEST_SECONDS}

    def close(self) -> None:
        self.client.close()
        if reader := self.__dict__.get("_reader"):
            reader.transport.close()

    def errors(self) -> AbstractContextManager[None]:
        return own_errors(self.where)

    def dataset(self, schema: str) -> bigquery.DatasetReference:
        project, _, dataset = schema.rpartition(".")
        return bigquery.DatasetReference(project or self._connection.host or self.project, dataset)

    def reference(self, name: TableName) -> bigquery.TableReference:
        return bigquery.TableReference(self.dataset(name.schema), name.name)

    # Metadata is free, and needs no job.

    def table(self, name: TableName) -> Any:
        with self.errors(), suppress(exceptions.NotFound):
            return self._located(self.client.get_table(self.reference(name), **self.bounds))

    def locate(self, schema: str) -> None:
        """Make new datasets go to the location of this one."""
        with self.errors(), suppress(exceptions.NotFound):
            self._located(self.client.get_dataset(self.dataset(schema), **self.bounds))

    def _located(self, resource: Any) -> Any:
        self._location = resource.location or self._location
        return resource

    def listing(self, schema: str) -> list[Any]:
        with self.errors(), suppress(exceptions.NotFound):
            return list(self.client.list_tables(self.dataset(schema), page_size=10_000, **self.bounds))
        return []

    def create(self, name: TableName, fields: Sequence[Any], **properties: Any) -> Any:
        """Create the table, and its dataset if need be. Return None if it already exists."""
        table = bigquery.Table(self.reference(name), fields)
        for property_, value in properties.items():
            setattr(table, property_, value)
        with self.errors(), suppress(exceptions.Conflict):
            with suppress(exceptions.NotFound):
                return self._located(self.client.create_table(table, **self.bounds))
            dataset = bigquery.Dataset(self.dataset(name.schema))
            dataset.location = self._location
            self.client.create_dataset(dataset, exists_ok=True, **self.bounds)
            return self._located(self.client.create_table(table, **self.bounds))

    def update(self, table: Any, **properties: Any) -> None:
        """Set a table's properties. Its etag makes this fail if the table has changed since it was fetched."""
        for property_, value in properties.items():
            setattr(table, property_, value)
        with self.errors():
            self.client.update_table(table, list(properties), **self.bounds)

    def drop(self, name: TableName) -> None:
        with self.errors():
            self.client.delete_table(self.reference(name), not_found_ok=True, **self.bounds)

    # Jobs

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with self.errors():
            rows = self.client.query_and_wait(
                sql, retry=self.bounds["retry"], api_timeout=_REQUEST_SECONDS, job_retry=None
            )
            return [tuple(row.values()) for row in rows]

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        config = bigquery.QueryJobConfig(query_parameters=list(parameters))
        return self.run(lambda id_: self.client.query(sql, config, job_id=id_, job_retry=None, **self.bounds))

    def only_reads(self, sql: str) -> bool:
        with self.errors():
            tried = self.client.query(
                sql, bigquery.QueryJobConfig(dry_run=True), job_retry=None, **self.bounds
            )
        return bool(self._located(tried).statement_type == "SELECT")

    def run(self, start: Callable[[str], Any]) -> Any:
        """Run a job to its end, and retry it while it is contended. `start` sends it under the given id."""
        pause, give_up = 0.5, time.monotonic() + _CONTENTION_SECONDS
        while True:
            try:
                return self._run_once(start)
            except ContendedError as error:
                if time.monotonic() > give_up:
                    raise
                log.debug("%s", error.problem)
                time.sleep(random.uniform(0, pause))
                pause = min(2 * pause, 30)

    def _run_once(self, start: Callable[[str], Any]) -> Any:
        id_, pause = f"headrace_{uuid.uuid4().hex}", 0.05
        with self.errors():
            try:
                job = start(id_)
            except exceptions.Conflict:  # It arrived, but the answer did not, and so it was sent again.
                job = self.client.get_job(id_, location=self._location, **self.bounds)
            try:
                while job.state != "DONE":
                    time.sleep(pause)
                    pause = min(1.3 * pause, 5)
                    job.reload(**self.bounds)
            except KeyboardInterrupt:
                job.cancel(retry=None, timeout=5)
                raise
        if failed := job.error_result:  # DONE says only that it has ended.
            raise failure(self.where, failed.get("reason", ""), failed.get("message", ""))
        return job

    # Rows

    @cached_property
    def _reader(self) -> Any:
        import grpc
        from google.cloud.bigquery_storage_v1 import BigQueryReadClient

        endpoint = setting(self._connection, "storage_endpoint_url")
        if not endpoint and (
            setting(self._connection, "endpoint_url") or os.environ.get("BIGQUERY_EMULATOR_HOST")
        ):
            return None  # Google's own would not know these tables.
        scheme, _, address = (endpoint or "bigquerystorage.googleapis.com:443").rpartition("://")
        transport: Any = BigQueryReadClient.get_transport_class("grpc")
        if scheme == "http":
            channel = grpc.insecure_channel(address, _CHANNEL)
        else:
            channel = transport.create_channel(address, self._credentials, options=_CHANNEL)
        return BigQueryReadClient(transport=transport(channel=channel))  # type: ignore[no-untyped-call]

    def batches(self, rows: Callable[[], Any]) -> Iterator[pa.RecordBatch]:
        """Stream rows through the Storage Read API, or page by page for an account that may not use it."""
        with self.errors():
            batches = rows().to_arrow_iterable(self._reader, max_queue_size=2, max_stream_count=_STREAMS)
            try:
                first = list(islice(batches, 1))
            except exceptions.PermissionDenied:
                log.warning(
                    "%s: reading slowly, for want of the role BigQuery Read Session User.", self.where
                )
                first, batches = [], rows().to_arrow_iterable()
            yield from chain(first, batches)
