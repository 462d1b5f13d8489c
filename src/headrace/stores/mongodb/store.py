"""Reads from MongoDB and loads into it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date, datetime, time

import pyarrow as pa
from pymongo import DeleteMany, UpdateMany
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.database import Database

from headrace.model.errors import PipelineError
from headrace.model.load_step import VALID_FROM, VALID_TO
from headrace.model.names import find_name
from headrace.rows.rows import Rows
from headrace.rows.types import JSON
from headrace.stores.base import Capabilities, Store, in_lock_order
from headrace.stores.mongodb import catalog, keys, reading, to_bson, types
from headrace.stores.mongodb.comparison import Comparison
from headrace.stores.mongodb.connection import open_client, own_errors
from headrace.stores.mongodb.extended_json import CODEC, Document, to_text
from headrace.stores.mongodb.lease import leased
from headrace.stores.mongodb.ledger import entry_writes, read_entries
from headrace.stores.mongodb.queries import Binder
from headrace.stores.mongodb.spill import Chunks
from headrace.stores.mongodb.writes import Writes, close_overlaps, deletes, inserts, updates
from headrace.stores.shapes import LedgerRow, Match, Region, SchemaChange, Selection, Staged, Table, TableName


class MongoStore(Store):
    capabilities = Capabilities(
        "MongoDB",
        "MongoDB 8.0, as a replica set and standalone",
        bulk_read="raw BSON batches",
        bulk_write="unordered bulk writes",
        transactional_ddl=False,
        fixed_schema=False,
    )

    @contextmanager
    def connect(self, write: bool) -> Iterator[None]:
        with (
            own_errors(self.connection),
            open_client(self.connection, write, self.context.pool) as self._client,
        ):
            servers = self._client.topology_description.known_servers
            replicated = all(server.server_type_name != "Standalone" for server in servers)
            transactions = replicated and self.connection.flag("transactions", default=True)
            self.capabilities = replace(self.capabilities, transactions=transactions, snapshots=replicated)
            self._snapshot: ClientSession | None = None
            self._writes: Writes | None = None
            self._comparisons: dict[TableName, Comparison] = {}
            self._tables: dict[TableName, Table] = {}
            """The staged tables, with the columns that hold ObjectIds marked."""
            yield

    @contextmanager
    def errors(self) -> Iterator[None]:
        with own_errors(self.connection), ExitStack() as stack:
            if self._writes:
                stack.enter_context(self._writes.within_limits())
            yield

    def _database(self, name: str) -> Database[Document]:
        if not name:
            raise PipelineError(
                f'Connection "{self.connection.name}" names no database.',
                'End its URL with /name, or write the table as "database.collection".',
            )
        return self._client.get_database(name, CODEC)

    def collection(self, name: TableName) -> Collection[Document]:
        return self._database(name.schema)[name.name]

    def session(self) -> ClientSession | None:
        """Send any pending writes, and return the session that sees them."""
        return self._writes.sent() if self._writes else self._snapshot

    def about(self) -> str:
        with self.errors():
            version = self._client.server_info()["version"]
        return f"MongoDB {version}, {'with' if self.capabilities.transactions else 'without'} transactions"

    def table_name(self, text: str) -> TableName:
        return TableName.parse(text, self.connection.schema)

    def literal(self, value: object) -> str:
        return to_text(_as_stored(value))

    def bind(self, text: str) -> str:
        return Binder(self.context).bind(text)

    # Reading

    def tables(self, schema: str) -> list[TableName]:
        with self.errors():
            return [
                TableName(schema, name)
                for name in catalog.collection_names(self._database(schema), views=False)
            ]

    def describe(self, name: TableName) -> Table | None:
        with self.errors():
            return catalog.describe(self._database(name.schema), name.name)

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        with self.errors():
            yield from reading.read(self, self._database, selection, self._snapshot)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with (
            self.errors(),
            self._client.start_session(snapshot=self.capabilities.snapshots) as self._snapshot,
        ):
            try:
                yield
            finally:
                self._snapshot = None

    def table_checksum(self, table: Table, limit: int) -> str:
        with self.errors():
            return reading.table_checksum(self.collection(table.name), table, limit, self.session())

    def count(self, table: Table) -> int:
        with self.errors():
            return self.collection(table.name).count_documents({}, session=self.session())

    def has_values(self, table: Table, column: str | None = None) -> bool:
        wanted = {} if column is None else reading.has_value(column)
        with self.errors():
            return self.collection(table.name).find_one(wanted, ["_id"], session=self.session()) is not None

    # Loading

    def storable(self, type_: pa.DataType) -> pa.DataType:
        return types.storable(type_)

    @contextmanager
    def lock(self, ledgers: Mapping[TableName, TableName]) -> Iterator[None]:
        with self.errors(), self._client.start_session() as session:
            tables = [
                (self._database(one.schema)[catalog.CATALOG], one.name) for one in in_lock_order(ledgers)
            ]
            with leased(tables, session) as leases:
                for ledger in set(ledgers.values()):
                    catalog.create(self.collection(ledger))
                self._writes = Writes(session, self.capabilities.transactions, leases, self.errors)
                try:
                    yield
                finally:
                    self._writes = None

    @contextmanager
    def stage(
        self, change: SchemaChange, rows: Rows, match: Match, compare: bool, number: int = 0
    ) -> Iterator[Staged]:
        table, where = catalog.with_object_ids(change.table, rows.schema), str(change.table.name)
        keys.refuse_unsearchable(match.key, where)
        versioned = find_name(VALID_FROM, table.key) and not find_name(VALID_FROM, match.key)
        if versioned and "_id" in rows.names and find_name(VALID_TO, rows.names):
            raise _shared_id(where)
        object_ids = [column.name for column in table.columns if column.native == catalog.OBJECT_ID_NAME]
        documents, their_keys = (Chunks[bytes](self.context.scratch() / name) for name in ("staged", "keys"))
        for chunk, key_chunk in to_bson.encoded_chunks(rows, match.key, object_ids, where):
            documents.add(chunk)
            their_keys.add(key_chunk)
        with self.errors():
            collection = self.collection(table.name)
            if compare and match.key:
                untyped = [column.name for column in (*change.retyped, *change.added) if column.type != JSON]
                keys.refuse_other_kinds(
                    collection, documents, [name for name in match.key if name in untyped]
                )
                keys.ensure_index(collection, match.key)
        self._tables[table.name] = table
        self._comparisons[table.name] = Comparison(
            collection, documents, their_keys, rows.names, match, self.context.scratch
        )
        yield Staged(table, rows)

    def alter(self, change: SchemaChange) -> None:
        """Create the collection, or record its new types. A wider type only changes how documents are read."""
        table = self._tables[change.table.name]
        with self.errors():
            if change:
                catalog.note(self._database(table.name.schema), table)
            if change.create and table.key and table.key != ("_id",):
                self.collection(table.name).create_index([(name, 1) for name in table.key], unique=True)
            elif change.create:
                catalog.create(self.collection(table.name))

    @property
    def _pending(self) -> Writes:
        assert self._writes, "Writes are made inside `lock`."
        return self._writes

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.errors(), self._pending.transaction():
            yield

    def insert(self, staged: Staged) -> int:
        comparison = self._comparisons[staged.table.name]
        self._pending.add(comparison.collection, inserts(comparison.staged))
        return staged.rows.count

    def insert_missing(self, staged: Staged, match: Match, among_current: bool = False) -> int:
        comparison = self._comparisons[staged.table.name]
        with self.errors():
            missing = comparison.differences("versions" if among_current else "add").missing
        # Without a transaction a new version goes in before the old is closed, so a kill leaves no gap.
        first = among_current and not self.capabilities.transactions
        self._pending.add(comparison.collection, inserts(missing), first)
        return missing.count

    def merge(self, staged: Staged, match: Match) -> tuple[int, int]:
        comparison = self._comparisons[staged.table.name]
        with self.errors():
            found = comparison.differences("update")
        for batches in (
            deletes(found.old_ids),
            updates(found.updates),
            inserts(found.with_new_ids),
            inserts(found.missing),
        ):
            self._pending.add(comparison.collection, batches)
        return found.missing.count, found.updates.count + found.old_ids.count

    def has_keys_outside(self, staged: Staged, region: Region, match: Match) -> bool:
        comparison = self._comparisons[staged.table.name]
        with self.errors():
            return comparison.has_keys_outside(_window_filter(staged, region), region.scope)

    def delete(self, staged: Staged, region: Region, match: Match) -> int:
        comparison = self._comparisons[staged.table.name]
        collection, within = comparison.collection, _window_filter(staged, region)
        with self.errors():
            if not match.key and not region.scope:
                self._pending.add(collection, [[DeleteMany(within)]])
                return collection.count_documents(within)
            kept = comparison.differences("replace").kept if match.key else None
            ids = comparison.others(within, region.scope, kept)
        self._pending.add(collection, deletes(ids))
        return ids.count

    def close_versions(self, staged: Staged, match: Match, at: datetime) -> int:
        comparison = self._comparisons[staged.table.name]
        collection, (_, end) = comparison.collection, comparison.validity
        if "_id" in staged.rows.names:
            raise _shared_id(str(staged.table.name))
        with self.errors():
            if not self.capabilities.transactions:
                self._pending.add(collection, close_overlaps(collection, match.key, comparison.validity))
                self._pending.sent()
            ids = comparison.others({end: None}, (), comparison.differences("versions").kept)
        self._pending.add(
            collection, ([UpdateMany({"_id": {"$in": some}}, {"$set": {end: at}})] for some in ids)
        )
        return ids.count

    def read_ledger(self, ledger: TableName, ids: Sequence[str]) -> list[LedgerRow]:
        with self.errors():
            return read_entries(self.collection(ledger), ids)

    def write_ledger(self, ledger: TableName, rows: Sequence[LedgerRow]) -> None:
        self._pending.add(self.collection(ledger), [entry_writes(rows)])


def _window_filter(staged: Staged, region: Region) -> Document:
    within = {}
    if region.window:
        column, start, end = region.window
        within = {column: {"$gte": _as_stored(start), "$lt": _as_stored(end)}}
    keys.refuse_unsearchable([*within, *region.scope], str(staged.table.name))
    return within


def _as_stored(value: object) -> object:
    return datetime.combine(value, time()) if type(value) is date else value


def _shared_id(where: str) -> PipelineError:
    return PipelineError(
        f'{where}: mode="history" keeps several versions of a row, and no two documents can share an "_id".',
        "Rename the column in SQL, as in: select * rename (_id as id).",
    )
