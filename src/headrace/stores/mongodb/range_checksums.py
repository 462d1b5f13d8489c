"""Computes range checksums in MongoDB."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, cast

import pyarrow as pa
from pymongo.collection import Collection

from headrace.model.names import find_name
from headrace.stores.mongodb import catalog, from_bson, reading
from headrace.stores.mongodb.extended_json import Document, decimal128, from_text
from headrace.stores.mongodb.queries import parse_aggregation, parse_filter
from headrace.stores.mongodb.sameness import is_plain_name
from headrace.stores.mongodb.store import MongoStore
from headrace.stores.range_checksums import CHECKSUM, RangeChecksum, RangeChecksums, RangeFilter
from headrace.stores.shapes import Selection, Table

# The server's hash drops the fraction of a number, so each value is hashed as text too.
_AS_TEXTS = {
    "$map": {
        "input": {"$objectToArray": "$$ROOT"},
        "in": {"$convert": {"input": "$$this.v", "to": "string", "onError": None}},
    }
}
_CHECKSUM = {"$mod": [{"$toHashedIndexKey": ["$$ROOT", _AS_TEXTS]}, 2**31]}


class StoreRangeChecksums(RangeChecksums):
    store: MongoStore

    def __init__(self, store: MongoStore, selection: Selection, table: Table | None, cursor: str) -> None:
        super().__init__(store, selection, table, cursor)
        name = selection.table
        self._stages: list[Document] = []
        if name is None:
            text, self._stages = parse_aggregation(selection.query or "")
            # Reading nothing finds a misspelt collection, for which the server would give no documents.
            nothing = store.literal({"aggregate": text, "pipeline": [{"$match": {"$expr": False}}]})
            list(store.read(Selection(query=nothing)))
            described = store.describe(store.table_name(text))
            name = described.name if described else store.table_name(text)
        with store.errors():
            self._collection: Collection[Document] = store.collection(name)
            self._types = (
                catalog.written_types(self._collection.database, name.name) if selection.table else {}
            )
            self.cursor, *self._names = map(self._field_name, (cursor, *selection.columns))

    def _field_name(self, name: str) -> str:
        known = find_name(name, self._types)
        return known or (reading.spelled_field(self._collection, name) if self.selection.table else name)

    def _test(self, operator: str, bound: object) -> Document:
        """Compare the cursor with a bound in an expression. A filter would skip values of another type."""
        value: Any = self._field()
        if isinstance(bound, str):  # ObjectIds are read as text.
            value = {"$convert": {"input": value, "to": "string", "onError": ""}}
        stored = decimal128(bound) if isinstance(bound, Decimal) else from_text(self.store.literal(bound))
        return {operator: [value, {"$literal": stored}]}

    def _field(self) -> Any:
        return f"${self.cursor}" if is_plain_name(self.cursor) else {"$getField": {"$literal": self.cursor}}

    def _is_null(self) -> Document:
        return {"$lte": [self._field(), None]}  # A missing field sorts below null.

    def _pipeline(self, ranges: RangeFilter | None) -> list[Document]:
        stages = list(self._stages)
        if self.selection.where:
            stages.append({"$match": parse_filter(self.selection.where)})
        if ranges:
            choices = [self._is_null()] * ranges.nulls
            for pair in ranges.between:
                edges = zip(("$gte", "$lt"), pair, strict=True)
                tests = [self._test(operator, bound) for operator, bound in edges if bound is not None]
                choices.append({"$and": [*tests, {"$gt": [self._field(), None]}]})
            stages.append({"$match": {"$or": [{"$expr": choice} for choice in choices]}})
        if self._names and all(map(is_plain_name, self._names)):
            stages.append({"$project": {"_id": 0} | dict.fromkeys(self._names, 1)})
        return stages

    def compute(self, bounds: Sequence[object], ranges: RangeFilter | None) -> dict[int, RangeChecksum]:
        def search(first: int, last: int) -> object:
            if first == last:
                return first + 1
            middle = (first + last) // 2
            return {
                "$cond": [self._test("$lt", bounds[middle]), search(first, middle), search(middle + 1, last)]
            }

        number = {"$cond": [self._is_null(), 0, search(0, len(bounds))]}
        group = {"$group": {"_id": number, "rows": {"$sum": 1}, "checksum": {"$sum": _CHECKSUM}}}
        with self.store.errors():
            found = self._collection.aggregate([*self._pipeline(ranges), group], self.store.session())
            return {one["_id"]: RangeChecksum(int(one["rows"]), int(one["checksum"])) for one in found}

    def read(self, ranges: RangeFilter | None) -> Iterator[pa.RecordBatch]:
        pipeline = [*self._pipeline(ranges), {"$set": {CHECKSUM: _CHECKSUM}}]
        names = [*self._names, CHECKSUM] if self._names else []
        with (
            self.store.errors(),
            self._collection.aggregate_raw_batches(pipeline, self.store.session(), allowDiskUse=True) as raw,
        ):
            scratch = self.store.context.scratch()
            yield from from_bson.batches(cast(Iterable[bytes], raw), names, self._types, scratch)
