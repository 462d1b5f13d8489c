"""Compares staged documents with a collection to work out the writes, without changing it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import bson
from pymongo.collection import Collection

from headrace.model.errors import DataError, shown
from headrace.model.load_step import VALID_FROM, VALID_TO
from headrace.model.names import find_name
from headrace.stores.mongodb.extended_json import CODEC, Document
from headrace.stores.mongodb.raw import decode_all, find_raw, id_field
from headrace.stores.mongodb.sameness import filters, is_later, is_plain_name, key_of, same
from headrace.stores.mongodb.spill import Chunks, ids_except
from headrace.stores.shapes import Match

Purpose = Literal["add", "update", "replace", "versions"]


class Differences:
    def __init__(self, folder: Path) -> None:
        self.missing: Chunks[bytes] = Chunks(folder / "missing")
        self.updates: Chunks[tuple[Any, Any]] = Chunks(folder / "updates")
        """Each is an _id, and the update for its document."""
        self.kept: Chunks[bytes] = Chunks(folder / "kept")
        """The _id field of each document that a staged row stands for."""
        self.old_ids: Chunks[Any] = Chunks(folder / "old_ids")
        self.with_new_ids: Chunks[bytes] = Chunks(folder / "with_new_ids")
        """An _id cannot be updated, so such documents are removed and added again."""


class Comparison:
    def __init__(
        self,
        collection: Collection[Document],
        staged: Chunks[bytes],
        keys: Chunks[bytes],
        names: list[str],
        match: Match,
        scratch: Callable[[], Path],
    ) -> None:
        self.collection, self.staged, self._keys = collection, staged, keys
        self._names, self._match, self._scratch = names, match, scratch
        self._found: Differences | None = None

    @cached_property
    def validity(self) -> tuple[str, str]:
        start, end = (find_name(name, self._names) or name for name in (VALID_FROM, VALID_TO))
        return start, end

    def differences(self, purpose: Purpose) -> Differences:
        """Return the differences. They are computed once, for the purpose that a load names first."""
        if self._found is None:
            self._found = Differences(self._scratch())
            for chunk, keys in zip(self.staged, self._keys, strict=True):
                self._compare(chunk, keys, purpose, self._found)
        return self._found

    def others(self, within: Document, scope: Sequence[str], kept: Chunks[bytes] | None) -> Chunks[Any]:
        """Return the _id of each document in a region, except those that are kept."""
        if not scope and kept and kept.count == self.collection.count_documents(within):
            return Chunks(self._scratch() / "none")
        if scope:
            groups = (
                self._with_staged_keys(decode_all(chunk), scope, within, scope) for chunk in self.staged
            )
            documents: Iterator[bytes] = (bson.encode(document) for group in groups for document in group)
        else:
            documents = find_raw(self.collection, within, ["_id"])
        return ids_except(map(id_field, documents), chain.from_iterable(kept or ()), self._scratch())

    def has_keys_outside(self, within: Document, scope: Sequence[str]) -> bool:
        key = self._match.key
        groups = (
            {key_of(document, scope) for chunk in self.staged for document in decode_all(chunk)}
            if scope
            else set()
        )
        for keys in map(decode_all, self._keys):
            if within and any(self._with_staged_keys(keys, key, {"$nor": [within]}, key)):
                return True
            found = self._with_staged_keys(keys, key, {}, list({*key, *scope})) if scope else ()
            if any(key_of(document, scope) not in groups for document in found):
                return True
        return False

    def _candidates(
        self, staged: list[Document], key: Sequence[str], within: Document, fields: Sequence[str] | None
    ) -> Iterator[bytes]:
        """Find documents that may have a staged key. The server also matches items of arrays, and by collation."""
        for wanted in filters(staged, key):
            yield from find_raw(self.collection, wanted | within, fields)

    def _with_staged_keys(
        self, staged: list[Document], key: Sequence[str], within: Document, fields: Sequence[str]
    ) -> Iterator[Document]:
        """Return the collection's documents that have a staged one's key."""
        wanted = {key_of(document, key) for document in staged}
        documents = (bson.decode(raw, CODEC) for raw in self._candidates(staged, key, within, fields))
        return (document for document in documents if key_of(document, key) in wanted)

    def _pairs(
        self, chunk: list[bytes], keys: list[bytes], purpose: Purpose
    ) -> Iterator[tuple[int, bytes, Document | None]]:
        """Yield each document with a staged key as that row's position, its _id, and itself unless its bytes match."""
        key, history = self._match.key, purpose == "versions"
        names = self._compared(purpose)
        whole = ("_id" in names and "_id" not in key) or not all(map(is_plain_name, names))
        began = bson.decode(chunk[0], CODEC).get(self.validity[0]) if history else None
        ending = bson.encode({self.validity[0]: began})[4:] if history else b"\0"
        bodies = {
            raw[4:].removesuffix(ending): n for n, raw in enumerate(keys if purpose == "add" else chunk)
        }
        wanted, has_id = decode_all(keys), "_id" in names
        positions: dict[object, int] = {}
        within = {self.validity[1]: None} if history else {}
        for raw in self._candidates(wanted, key, within, None if whole else names):
            id_ = id_field(raw)
            if (position := bodies.get(raw[4:-1] if has_id else raw[4:-1].removeprefix(id_))) is not None:
                yield position, id_, None
                continue
            positions = positions or {key_of(document, key): n for n, document in enumerate(wanted)}
            if (position := positions.get(key_of(old := bson.decode(raw, CODEC), key))) is not None:
                yield position, id_, old

    def _compared(self, purpose: Purpose) -> list[str]:
        if purpose == "add":
            return list(self._match.key)
        return [name for name in self._names if purpose != "versions" or name not in self.validity]

    def _compare(self, chunk: list[bytes], keys: list[bytes], purpose: Purpose, found: Differences) -> None:
        compared = [name for name in self._compared(purpose) if name not in self._match.key]
        paired: set[int] = set()
        kept, updates, old_ids, with_new_ids = [], [], [], []
        for position, id_, old in self._pairs(chunk, keys, purpose):
            if purpose == "replace" and position in paired:
                continue  # A second document with this key is not kept.
            new = bson.decode(chunk[position], CODEC) if old else {}
            changed = self._changed(old, new, compared) if old else []
            if purpose == "versions" and changed:
                continue
            paired.add(position)
            kept.append(id_)
            if not old or not changed or self._holds_later(old, new):
                continue
            if "_id" in changed:
                old_ids.append(old["_id"])
                with_new_ids.append(bson.encode({n: old[n] for n in old if n not in self._names} | new))
            else:
                updates.append((old["_id"], _update(new, changed)))
        found.missing.add([raw for position, raw in enumerate(chunk) if position not in paired])
        found.kept.add(kept)
        found.updates.add(updates)
        found.old_ids.add(old_ids)
        found.with_new_ids.add(with_new_ids)

    def _changed(self, old: Document, new: Document, names: list[str]) -> list[str]:
        rough, new = self._match.approximate, {"_id": old["_id"]} | new
        return [name for name in names if not same(old.get(name), new.get(name), name in rough)]

    def _holds_later(self, old: Document, new: Document) -> bool:
        if (name := self._match.latest) is None:
            return False
        try:
            return is_later(old.get(name), new.get(name))
        except TypeError:
            raise DataError(
                f'{self.collection.full_name}, column "{name}": it holds {shown(old[name])}, which is neither '
                f"before nor after {shown(new[name])}.",
                "Cast the column in SQL to the type that the collection has, or name another in latest=.",
            ) from None


def _update(new: Document, changed: list[str]) -> Document | list[Document]:
    values = {name: new[name] for name in changed if name in new}
    emptied = [name for name in changed if name not in new]
    if all(map(is_plain_name, changed)):
        return {"$set": values, "$unset": dict.fromkeys(emptied, "")}
    fields = {"$objectToArray": {"$mergeObjects": ["$$ROOT", {"$literal": values}]}}
    stays = {"$not": {"$in": ["$$this.k", {"$literal": emptied}]}}
    return [{"$replaceWith": {"$arrayToObject": {"$filter": {"input": fields, "cond": stays}}}}]
