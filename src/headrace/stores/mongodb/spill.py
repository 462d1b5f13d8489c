"""Keeps what is too large for memory in a scratch folder."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

from headrace.stores.mongodb.raw import decode_fields

Item = TypeVar("Item")

CHUNK, CHUNK_BYTES = 5_000, 4 << 20


def chunks(items: Iterable[Item], size: int = CHUNK) -> Iterator[list[Item]]:
    rest = iter(items)
    while some := list(islice(rest, size)):
        yield some


class Chunks(Generic[Item]):
    """Spills lists to a file, and reads them back in order."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sizes: list[int] = []
        self.count = 0

    def add(self, items: list[Item]) -> None:
        if items:
            with self._path.open("ab") as file:
                self._sizes.append(file.write(pickle.dumps(items)))
            self.count += len(items)

    def __iter__(self) -> Iterator[list[Item]]:
        if self._sizes:
            with self._path.open("rb") as file:
                for size in self._sizes:
                    yield pickle.loads(file.read(size))

    def joined(self) -> Iterator[list[Item]]:
        """Yield the lists with short ones joined, since each costs a round trip."""
        buffered: list[Item] = []
        size = 0
        for items, more in zip(self, self._sizes, strict=True):
            buffered, size = buffered + items, size + more
            if len(buffered) >= CHUNK or size >= CHUNK_BYTES:
                yield buffered
                buffered, size = [], 0
        if buffered:
            yield buffered


def ids_except(ids: Iterable[bytes], others: Iterable[bytes], folder: Path) -> Chunks[Any]:
    """Return each of `ids` that is not among `others`, once. They come as BSON fields, and leave as values."""
    rest: Chunks[Any] = Chunks(folder / "rest")
    with closing(sqlite3.connect(folder / "ids.sqlite")) as db:
        db.execute("PRAGMA journal_mode = OFF")
        for table, values in (("ids", ids), ("others", others)):
            db.execute(f"CREATE TABLE {table} (id BLOB)")
            db.executemany(f"INSERT INTO {table} VALUES (?)", zip(values))
        for some in chunks(db.execute("SELECT id FROM ids EXCEPT SELECT id FROM others")):
            rest.add([decode_fields(field)["_id"] for (field,) in some])
    return rest
