"""Reads documents as BSON bytes, which are far cheaper to compare than to decode."""

import struct
from collections.abc import Iterator, Sequence
from typing import cast

import bson
from pymongo.collection import Collection

from headrace.stores.mongodb.extended_json import CODEC, Document

_OBJECT_ID_FIELD = b"\x07_id\0"
_LENGTH = struct.Struct("<i")


def find_raw(
    collection: Collection[Document], wanted: Document, fields: Sequence[str] | None
) -> Iterator[bytes]:
    # Without a batch size, the first reply would stop at 101 documents.
    with collection.find_raw_batches(wanted, fields, batch_size=1 << 20) as batches:
        for batch in cast(Iterator[bytes], batches):
            start = 0
            while start < len(batch):
                yield batch[start : (start := start + _LENGTH.unpack_from(batch, start)[0])]


def decode_all(documents: list[bytes]) -> list[Document]:
    return bson.decode_all(b"".join(documents), CODEC)


def decode_fields(fields: bytes) -> Document:
    return bson.decode(_LENGTH.pack(len(fields) + 5) + fields + b"\0", CODEC)


def id_field(document: bytes) -> bytes:
    if document.startswith(_OBJECT_ID_FIELD, 4):
        return document[4:21]
    return bson.encode({"_id": bson.decode(document, CODEC)["_id"]})[4:-1]
