"""Records, in the warehouse's ledger, which files each destination has had."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, BinaryIO, Protocol

from headrace.filesystems.documents import DamagedFileError
from headrace.model.context import Context
from headrace.model.errors import PipelineError
from headrace.state.ledger import Ledger
from headrace.state.receipts import FORMAT
from headrace.stores.base import Store
from headrace.stores.registry import open_store

WAREHOUSE = "warehouse"
_FORMAT_KEY = "format/"  # No file's URL ends in a slash.

Record = dict[str, Any]
"""One delivery of a file: its "digest", its version as "stamp", the URL that it went "to", and its "sequence"."""


class Records(Protocol):
    def read(self, entries: Iterable[str]) -> dict[str, Any]: ...

    def locked(self, entry: str) -> AbstractContextManager[Any]:
        """Give an entry as it is now. Other runs wait for this destination until the block ends."""

    def write(self, entries: Mapping[str, Any]) -> None:
        """Write entries so that they survive a kill. Call it at most once inside `locked`."""


@contextmanager
def open_records(sink_id: str, context: Context) -> Iterator[Records]:
    """Open a destination's records for a delivery."""
    warehouse = context.connection(WAREHOUSE)
    if warehouse.kind != "duckdb":
        with ledger_records(sink_id, context) as records:
            yield records
        return
    database = context.project / "/".join(filter(None, (warehouse.host, warehouse.schema)))
    database.parent.mkdir(parents=True, exist_ok=True)
    with database.with_name(f".{database.name}.{sink_id}").open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        journal = _Journal(file, sink_id, context)
        journal.flush()
        try:
            yield journal
        finally:
            journal.flush()


class _LedgerRecords:
    """Reads and writes the ledger directly. A store's lock lasts for one transaction, so each file takes it anew."""

    def __init__(self, store: Store, sink_id: str) -> None:
        self._store, self.ledger = store, Ledger(store, store.table_name(f"_headrace_copy_{sink_id}"))

    def read(self, entries: Iterable[str]) -> dict[str, Any]:
        with self.ledger.lock():
            return self.ledger.read(entries)

    @contextmanager
    def locked(self, entry: str) -> Iterator[Any]:
        with self.ledger.lock():
            yield self.ledger.read([entry]).get(entry)

    def write(self, entries: Mapping[str, Any]) -> None:
        with self._store.transaction():
            self.ledger.write(entries)


@contextmanager
def ledger_records(sink_id: str, context: Context) -> Iterator[_LedgerRecords]:
    with open_store(WAREHOUSE, context, write=True) as store:
        yield _LedgerRecords(store, sink_id)


class _Journal:
    """Writes records to a small file beside a DuckDB warehouse, which is also the destination's lock.

    A DuckDB file cannot stay open through an upload, and is slow to open after each.
    """

    def __init__(self, file: BinaryIO, sink_id: str, context: Context) -> None:
        self._file, self._sink_id, self._context = file, sink_id, context
        self._known: dict[str, Any] = {}

    def read(self, entries: Iterable[str]) -> dict[str, Any]:
        with ledger_records(self._sink_id, self._context) as records:
            self._known = records.read(entries)
        return self._known

    def locked(self, entry: str) -> AbstractContextManager[Any]:
        return nullcontext(self._known.get(entry))

    def write(self, entries: Mapping[str, Any]) -> None:
        self._file.write(json.dumps({**entries, _FORMAT_KEY: FORMAT}).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())

    def flush(self) -> None:
        """Move the journal's whole lines to the ledger."""
        self._file.seek(0)
        try:
            whole = [json.loads(line) for line in self._file if line.endswith(b"\n")]
        except ValueError:
            raise DamagedFileError(
                f"{self._file.name} is damaged.", "Remove it. The files that it lists may then be sent again."
            ) from None
        if max((entries.pop(_FORMAT_KEY, 1) for entries in whole), default=0) > FORMAT:
            raise PipelineError(f"{self._file.name} was left by a newer release.", "Upgrade Headrace.")
        if whole:
            with ledger_records(self._sink_id, self._context) as records, records.ledger.lock():
                records.write({entry: state for entries in whole for entry, state in entries.items()})
        self._file.truncate(0)
