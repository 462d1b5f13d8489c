"""Runs the queries that read a collection."""

from collections.abc import Callable, Iterable, Iterator
from typing import cast

import pyarrow as pa
from pyarrow import types as is_
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.database import Database

from headrace.model.errors import PipelineError, did_you_mean
from headrace.model.names import find_name
from headrace.rows.types import JSON
from headrace.stores.base import TOO_LARGE, Store
from headrace.stores.mongodb import catalog, from_bson
from headrace.stores.mongodb.extended_json import Document
from headrace.stores.mongodb.queries import parse_aggregation, parse_filter
from headrace.stores.mongodb.sameness import is_plain_name
from headrace.stores.mongodb.spill import CHUNK
from headrace.stores.shapes import Selection, Table

_DOCUMENTS_FOR_COLUMNS = 1000


def read(
    store: Store,
    databases: Callable[[str], Database[Document]],
    selection: Selection,
    session: ClientSession | None,
) -> Iterator[pa.RecordBatch]:
    stages: list[Document] = []
    if selection.table:
        database = databases(selection.table.schema)
        collection, written = (
            database[selection.table.name],
            catalog.written_types(database, selection.table.name),
        )
    else:
        text, stages = parse_aggregation(selection.query or "")
        name = store.table_name(text)
        database = databases(name.schema)
        # The server would answer with no documents.
        if (found := find_name(name.name, known := catalog.collection_names(database))) is None:
            raise PipelineError(
                f'Connection "{store.connection.name}" has no collection {name}.',
                did_you_mean(name.name, known, "collections"),
            )
        collection, written = database[found], {}
    names = [find_name(name, written) or name for name in selection.columns]
    if selection.table:
        names = [name if name in written else spelled_field(collection, name) for name in names]
    kept = (
        [{"$project": {"_id": 0} | dict.fromkeys(names, 1)}]
        if names and all(map(is_plain_name, names))
        else []
    )

    def batches(*more: Document) -> Iterator[pa.RecordBatch]:
        pipeline = [*stages, *more, *kept]
        with collection.aggregate_raw_batches(
            pipeline, session, batchSize=2 * CHUNK, allowDiskUse=True
        ) as raw:
            yield from from_bson.batches(cast(Iterable[bytes], raw), names, written, store.context.scratch())

    found_any = False
    for batch in batches({"$match": parse_filter(selection.where)}) if selection.where else batches():
        found_any |= bool(len(batch))
        if len(batch) or not selection.where:
            yield batch
    if selection.where and not found_any:  # SQL over a quiet day's rows still needs their columns.
        yield from (batch[:0] for batch in batches({"$limit": _DOCUMENTS_FOR_COLUMNS}))


def spelled_field(collection: Collection[Document], name: str) -> str:
    """Return a field's name as the collection spells it. A misspelt one would be read as a column of NULLs."""
    fields = {"$map": {"input": {"$objectToArray": "$$ROOT"}, "in": "$$this.k"}}
    if collection.find_one({"$expr": {"$in": [{"$literal": name}, fields]}}, ["_id"]) is not None:
        return name
    stages: list[Document] = [{"$project": {"k": fields}}, {"$unwind": "$k"}, {"$group": {"_id": "$k"}}]
    known = sorted(field["_id"] for field in collection.aggregate(stages))
    if known and not find_name(name, known):
        raise PipelineError(
            f'No document of {collection.full_name} has a field "{name}".',
            did_you_mean(name, known, "fields"),
        )
    return find_name(name, known) or name


def _field(name: str) -> Document:
    return {"$getField": {"$literal": name}}


def has_value(name: str) -> Document:
    return {"$expr": {"$ne": [{"$ifNull": [_field(name), None]}, None]}}


def table_checksum(
    collection: Collection[Document], table: Table, limit: int, session: ClientSession | None
) -> str:
    # The server's hash drops the fraction of a number, so fields that may have one are hashed as text too.
    fractions = [
        {"$convert": {"input": _field(column.name), "to": "string", "onError": None}}
        for column in table.columns
        if is_.is_floating(column.type) or is_.is_decimal(column.type) or column.type == JSON
    ]
    checksum = {"$mod": [{"$toHashedIndexKey": ["$$ROOT", *fractions]}, 2**31]}
    stages: list[Document] = [
        {"$limit": limit + 1},
        {"$group": {"_id": None, "count": {"$sum": 1}, "total": {"$sum": checksum}}},
    ]
    tally = next(collection.aggregate(stages, session), {"count": 0, "total": 0})
    return TOO_LARGE if tally["count"] > limit else f"{tally['count']}:{tally['total']}"
