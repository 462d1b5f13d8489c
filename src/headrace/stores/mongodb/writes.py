"""Queues a load's writes until they are all known, so that its transaction is as short as possible."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from itertools import pairwise
from typing import Any

from bson.raw_bson import RawBSONDocument
from pymongo import DeleteMany, InsertOne, UpdateOne
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.errors import PyMongoError
from pymongo.read_concern import ReadConcern

from headrace.model.errors import DataError
from headrace.stores.base import blaming
from headrace.stores.mongodb.connection import code_of
from headrace.stores.mongodb.extended_json import Document
from headrace.stores.mongodb.lease import Lease
from headrace.stores.mongodb.spill import Chunks, chunks
from headrace.stores.shapes import TableName

_DEFAULT_LIFETIME_SECONDS = 60
_TOO_LARGE = (257, 388)  # TransactionTooLarge, TransactionTooLargeForCache
_ENDED = (50, 251, 262, 290, 11601)  # How a transaction that the server has ended is reported.
_WITHOUT = "give the load a key and add transactions=false to the connection, or load fewer rows at once."

Batches = Iterable[list[Any]]


class Writes:
    def __init__(
        self,
        session: ClientSession,
        transactions: bool,
        leases: Sequence[Lease],
        errors: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self._session, self._transactions, self._leases, self._errors = session, transactions, leases, errors
        self._waiting: list[tuple[Collection[Document], Batches]] = []
        self._open, self._began = False, 0.0

    def add(self, collection: Collection[Document], batches: Batches, first: bool = False) -> None:
        self._waiting.insert(0 if first else len(self._waiting), (collection, batches))

    def sent(self) -> ClientSession:
        """Send the pending writes, and return the session that sees them."""
        if self._open and self._transactions and not self._session.in_transaction:
            self._session.start_transaction(ReadConcern("local"))
            self._began = time.monotonic()
        while self._waiting:
            collection, batches = self._waiting.pop(0)
            with blaming(TableName(collection.database.name, collection.name)), self._errors():
                for batch in batches:
                    self._confirm_leases()
                    collection.bulk_write(batch, ordered=False, session=self._session)
        return self._session

    def _confirm_leases(self) -> None:
        for lease in self._leases:
            lease.confirm()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._open = True
        try:
            yield
            if self.sent().in_transaction:
                self._confirm_leases()
                with self.within_limits():
                    self._session.commit_transaction()
        finally:
            self._open, self._waiting = False, []
            if self._session.in_transaction:
                with suppress(PyMongoError):  # A failed rollback must not hide the first error.
                    self._session.abort_transaction()

    @contextmanager
    def within_limits(self) -> Iterator[None]:
        """Report a transaction that is too large or too long as a DataError: the server calls it transient."""
        try:
            yield
        except PyMongoError as error:
            if code_of(error) in _TOO_LARGE:
                raise DataError(
                    "The load is too large for one MongoDB transaction, and nothing was written.",
                    f"Give the server a larger cache, or {_WITHOUT}",
                ) from None
            if self._began and code_of(error) in _ENDED:
                lasted, lifetime = time.monotonic() - self._began, self._lifetime()
                if lasted >= lifetime:
                    raise DataError(
                        f"The load took longer than the {lifetime} s that a transaction may last on this MongoDB "
                        "server, and nothing was written.",
                        f"Raise the server's transactionLifetimeLimitSeconds, or {_WITHOUT}",
                    ) from None
            raise

    def _lifetime(self) -> int:
        name = "transactionLifetimeLimitSeconds"
        try:
            return int(self._session.client.admin.command({"getParameter": 1, name: 1})[name])
        except PyMongoError:  # Few users may ask.
            return _DEFAULT_LIFETIME_SECONDS


def inserts(documents: Chunks[bytes]) -> Batches:
    return ([InsertOne(RawBSONDocument(raw)) for raw in some] for some in documents.joined())


def updates(changes: Chunks[tuple[Any, Any]]) -> Batches:
    return ([UpdateOne({"_id": {"$eq": id_}}, update) for id_, update in some] for some in changes.joined())


def deletes(ids: Chunks[Any]) -> Batches:
    return ([DeleteMany({"_id": {"$in": some}})] for some in ids.joined())


def close_overlaps(
    collection: Collection[Document], key: Iterable[str], validity: tuple[str, str]
) -> Batches:
    """Close the versions that a killed load without a transaction left open after adding the next."""
    start, end = validity
    stages: list[Document] = [
        {"$match": {end: None, start: {"$type": "date"}}},
        {
            "$group": {
                "_id": [f"${name}" for name in key],
                "open": {"$push": {"id": "$_id", "at": f"${start}"}},
            }
        },
        {"$match": {"open.1": {"$exists": True}}},
    ]

    def started(version: Document) -> datetime:
        return version["at"]  # type: ignore[no-any-return]

    return chunks(
        UpdateOne({"_id": earlier["id"]}, {"$set": {end: later["at"]}})
        for group in collection.aggregate(stages, allowDiskUse=True)
        for earlier, later in pairwise(sorted(group["open"], key=started))
    )
