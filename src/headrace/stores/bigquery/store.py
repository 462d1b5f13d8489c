"""Reads from BigQuery and loads into it."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from itertools import product
from typing import Any

import pyarrow as pa

from headrace.model.errors import HeadraceError, PipelineError
from headrace.model.names import find_name
from headrace.rows.rows import Rows
from headrace.stores.base import Capabilities, blaming
from headrace.stores.bigquery import altering, names, types
from headrace.stores.bigquery.commits import LedgerView, OptimisticLock, commit_script
from headrace.stores.bigquery.errors import STAGING_PREFIX
from headrace.stores.bigquery.service import Service
from headrace.stores.bigquery.staging import upload
from headrace.stores.bigquery.writes import Writes
from headrace.stores.shapes import Column, LedgerRow, Match, SchemaChange, Selection, Staged, Table, TableName

_LISTABLE = ("TABLE", "SNAPSHOT", "CLONE")


class BigQueryStore(Writes):
    capabilities = Capabilities(
        "BigQuery",
        "an emulator only, never BigQuery itself",
        bulk_read="Storage Read API",
        bulk_write="Parquet load jobs",
        transactional_ddl=False,
        locks=False,
        enforces_keys=False,
        snapshots=False,
        billed_scans=True,
    )

    @contextmanager
    def connect(self, write: bool) -> Iterator[None]:
        self._described: dict[TableName, Any] = {}
        self._counted: dict[TableName, int] = {}
        self._locks: dict[str, OptimisticLock] = {}
        """By the table's name in lower case."""
        self._ledger_views: dict[TableName, LedgerView] = {}
        with closing(Service(self.connection)) as self.service:
            yield

    def about(self) -> str:
        self.service.only_reads("SELECT 1")  # Connecting asks nothing of Google, and this is free.
        return f"BigQuery, project {self.service.project}"

    def table_name(self, text: str) -> TableName:
        name = TableName.parse(text.strip("`"), self.connection.schema)
        if not name.schema:
            raise PipelineError(f"{self.service.where} names no dataset.", f'Write "dataset.{text}".')
        return names.valid(name)

    def qualified(self, name: TableName) -> str:
        dataset = self.service.dataset(names.valid(name).schema)
        return self.quote(f"{dataset.project}.{dataset.dataset_id}.{name.name}")

    # Tables

    def tables(self, schema: str) -> list[TableName]:
        listing = self.service.listing(schema)
        return [TableName(schema, each.table_id) for each in listing if each.table_type in _LISTABLE]

    def describe(self, name: TableName) -> Table | None:
        if name.name.endswith("*"):  # A wildcard has the columns of its newest table.
            parts = [
                each for each in self.service.listing(name.schema) if each.table_id.startswith(name.name[:-1])
            ]
            newest = max(parts, key=lambda each: (each.created, each.table_id), default=None)
            existing = newest and self.service.table(name._replace(name=newest.table_id))
        elif (existing := self.service.table(name)) is None:
            spelled = find_name(name.name, [each.table_id for each in self.service.listing(name.schema)])
            existing = spelled and self.service.table(name := name._replace(name=spelled))
        if not existing:
            return None
        self._described[name] = existing
        self._counted.pop(name, None)
        key = existing.table_constraints and existing.table_constraints.primary_key
        return Table(name, tuple(map(types.column_of, existing.schema)), tuple(key.columns) if key else ())

    def storable(self, type_: pa.DataType) -> pa.DataType:
        return types.storable(type_)

    def native_type(self, column: Column, in_key: bool) -> str:
        return types.native(altering.new_field(column))

    def alter(self, change: SchemaChange) -> None:
        if change:
            altering.alter(self.service, change, self.qualified(change.table.name), [*self._locks.values()])

    # Reading

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        name = selection.table
        existing = (
            name and not name.name.endswith("*") and (self._described.get(name) or self.service.table(name))
        )
        if selection.where or not existing or not _is_listable(existing):
            return self.stream(self.select(selection))
        fields = {field.name: field for field in existing.schema}
        wanted = [fields[column] for column in selection.columns or fields]
        # Either way of reading gives the columns in the table's order.
        selected = [field for field in existing.schema if field in wanted] if selection.columns else None
        return self._batches(
            lambda: self.service.client.list_rows(existing, selected, **self.service.bounds), wanted
        )

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        service = self.service
        if not service.only_reads(sql):
            raise PipelineError(
                f"{service.where}: only a query that reads can be run here.", "Write one SELECT."
            )
        job = service.query(sql)
        with service.errors():
            fields = job.result(job_retry=None, **service.bounds).schema
        return self._batches(lambda: job.result(job_retry=None, **service.bounds), fields)

    def _batches(self, rows: Any, fields: list[Any]) -> Iterator[pa.RecordBatch]:
        schema = pa.schema((field.name, types.arrow_type(field)) for field in fields)
        yield pa.RecordBatch.from_pylist([], schema)
        for batch in self.service.batches(rows):
            yield pa.record_batch([batch[field.name].cast(field.type) for field in schema], schema=schema)

    def snapshot(self) -> AbstractContextManager[object]:
        return nullcontext()

    def counts_for_free(self, name: TableName) -> bool:
        existing = self._described.get(name)
        return bool(existing and existing.table_type == "TABLE" and not existing.require_partition_filter)

    def described_rows(self, table: Table) -> int:
        if table.name not in self._counted:
            self._counted[table.name] = self._count_rows(table)
        return self._counted[table.name]

    def _count_rows(self, table: Table) -> int:
        service, existing = self.service, self._described.get(table.name)
        if existing is None:  # It has only just been made.
            return 0
        if not _is_listable(existing):
            return int(self.fetch(f"SELECT COUNT(*) FROM {self.qualified(table.name)}")[0][0])
        with service.errors():  # Free, and takes no job.
            listing = service.client.list_rows(
                existing.reference, existing.schema[:1], max_results=1, **service.bounds
            )
            return max(len(list(listing)), listing.total_rows or 0)

    # Loading

    @contextmanager
    def lock(self, ledgers: Mapping[TableName, TableName]) -> Iterator[None]:
        try:
            for name, ledger in ledgers.items():
                with blaming(name):
                    self._lock_table(name, ledger)
            yield
        finally:
            self._locks, self._ledger_views = {}, {}

    def _lock_table(self, name: TableName, ledger: TableName) -> None:
        if name.name.endswith("*"):
            raise PipelineError(f"{name} is a wildcard, which can only be read.", "Load into one table.")
        view = self._ledger_views[ledger] = self._ledger_view(ledger)
        if not view.exists and ledger.schema != name.schema:
            self.service.locate(name.schema)  # A script cannot reach from one location to another.
        view.create()
        self._locks[name.folded] = OptimisticLock(view, self.qualified(name))

    def _ledger_view(self, ledger: TableName) -> LedgerView:
        """Return the ledger as it was when it was locked. If it has changed since, nothing will commit."""
        return self._ledger_views.get(ledger) or LedgerView(self.service, ledger, self.qualified(ledger))

    @contextmanager
    def stage(
        self, change: SchemaChange, rows: Rows, match: Match, compare: bool, number: int = 0
    ) -> Iterator[Staged]:
        table = change.table
        described = None if change.create else self._described[table.name]
        if described and described.table_type != "TABLE":
            raise PipelineError(f"{table.name} is a {described.table_type.lower()}.", "Load into a table.")
        existing = {field.name: field for field in described.schema} if described else {}
        altering.refuse_impossible(change, existing)
        fields = [
            existing[name] if table[name].native else altering.new_field(table[name]) for name in rows.names
        ]
        lock = self._locks[table.name.folded]
        own = f"{STAGING_PREFIX}{lock.id}_{lock.token}_{uuid.uuid4().hex[:8]}"
        into = TableName(lock.ledger.name.schema, own)
        try:
            columns = upload(self.service, rows, fields, table.name, into, self.context.scratch())
            yield Staged(table, rows, f"(SELECT {columns} FROM {self.qualified(into)})")
        except BaseException:
            with suppress(HeadraceError):
                self.service.drop(into)
            raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.collecting() as script:
            yield
        commit_script([*self._locks.values()], script.statements, script.entries)
        if script.from_staged:
            self._drop_old_staging()

    def _drop_old_staging(self) -> None:
        """Drop this commit's staging tables, and those of killed or overtaken loads, which can no longer commit."""
        with suppress(HeadraceError):  # They expire anyway.
            for schema in {ledger.schema for ledger in self._ledger_views}:
                for each, lock in product(self.service.listing(schema), self._locks.values()):
                    name = each.table_id
                    if name.startswith(f"{STAGING_PREFIX}{lock.id}_") and lock.token not in name:
                        self.service.drop(TableName(schema, name))

    def read_ledger(self, ledger: TableName, ids: Sequence[str]) -> list[LedgerRow]:
        return self._ledger_view(ledger).rows(ids)


def _is_listable(table: Any) -> bool:
    """Return whether the table can be read without a query.

    Only a query is sure to see rows that have just been streamed in.
    """
    return table.table_type in _LISTABLE and not table.streaming_buffer
