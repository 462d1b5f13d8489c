"""Checks and indexes a collection for a load's key."""

from collections.abc import Iterable, Sequence

import bson
from pymongo.collection import Collection

from headrace.model.errors import DataError, PipelineError, sensitive, shown
from headrace.stores.mongodb.extended_json import CODEC, Document
from headrace.stores.mongodb.sameness import is_plain_name, kind
from headrace.stores.mongodb.spill import Chunks


def refuse_unsearchable(names: Iterable[str], where: str) -> None:
    for name in names:
        if not is_plain_name(name):
            raise PipelineError(
                f'{where}: "{name}" cannot be a key, a window or a scope, because MongoDB cannot index a field '
                "whose name has a dot or starts with $.",
                "Rename the column in SQL.",
            )


def refuse_other_kinds(collection: Collection[Document], staged: Chunks[bytes], key: Sequence[str]) -> None:
    """Refuse keys of another type than the collection's: "7" would never find 7, so every row would be added again."""
    for chunk in staged if key else ():
        new, old = bson.decode(chunk[0], CODEC), collection.find_one({}, key) or {}
        for name in key:
            if old.get(name) is not None and kind(old[name]) != kind(new.get(name)):
                raise DataError(
                    f'{collection.full_name}, column "{name}": the key {shown(new.get(name))} is not of the type '
                    f"that the collection has there, as in {sensitive(repr(old[name]))}.",
                    "Cast the column in SQL, or to JSON if the collection mixes types.",
                )
        return


def ensure_index(collection: Collection[Document], key: Sequence[str]) -> None:
    """Index the key if need be. The index is not unique, since that could refuse other writers' documents."""
    for index in collection.list_indexes():
        fields = list(index["key"].items())[: len(key)]
        serves = all(name in key and direction in (1, -1, "hashed") for name, direction in fields)
        whole = len(fields) == len(key) or index.get("unique") or index["name"] == "_id_"
        if serves and whole and "partialFilterExpression" not in index:
            return
    # The usual name may be that of a partial index, which cannot find every document.
    usual = "_".join(f"{name}_1" for name in key)
    free = "_headrace_key" if usual in collection.index_information() else usual
    collection.create_index([(name, 1) for name in key], name=free)
