"""The ledger is a table in each target database that holds its loads' receipts, and commits with their rows."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from typing import Any, NamedTuple

from headrace.model.digest import digest
from headrace.model.errors import PipelineError
from headrace.state import migrations
from headrace.state.load_receipts import LoadReceipt, TableRecord
from headrace.state.periods import Period
from headrace.state.receipts import FORMAT
from headrace.stores.base import LEDGER_TABLE, Store
from headrace.stores.shapes import LedgerRow, TableName

_PART_CHARACTERS = 60_000  # Redshift's longest text is 65,535 bytes.
_IDS_A_QUERY = 500


class _Entry(NamedTuple):
    format: int
    state: Any


class Ledger:
    """Named JSON entries about one target."""

    def __init__(self, store: Store, target: TableName, schema: str | None = None) -> None:
        self._store, self._target = store, target
        # Beside the target by default: a user who may write there may have no other schema.
        self.name = TableName(schema or target.schema, LEDGER_TABLE)
        self._key = str(target).lower()

    def lock(self) -> AbstractContextManager[object]:
        return self._store.lock({self._target: self.name})

    def read(self, entries: Iterable[str]) -> dict[str, Any]:
        """Return those of the entries that exist."""
        return {name: entry.state for name, entry in self._read(entries).items()}

    def write(self, entries: Mapping[str, Any]) -> None:
        self._store.write_ledger(self.name, self.rows(entries))

    def rows(self, entries: Mapping[str, Any]) -> list[LedgerRow]:
        """Return the ledger rows that hold these entries."""
        rows = []
        for entry, state in entries.items():
            # No spaces at all: some stores drop those at the end of a text, where a part may be cut.
            text = json.dumps(state, separators=(",", ":")).replace(" ", "\\u0020")
            for part, start in enumerate(range(0, len(text), _PART_CHARACTERS)):
                piece = text[start : start + _PART_CHARACTERS]
                rows.append(LedgerRow(self.id_of(entry), part, self._key, entry[:250], FORMAT, piece))
        return rows

    def _read(self, entries: Iterable[str]) -> dict[str, _Entry]:
        names = {self.id_of(entry): entry for entry in entries}
        return {
            names[id_]: entry for id_, entry in _read_entries(self._store, self.name, list(names)).items()
        }

    def id_of(self, entry: str) -> str:
        # Without the schema where the ledger's own place says it, so that a restore under another name works.
        beside = self.name.schema == self._target.schema
        return digest(self._target.name.lower() if beside else self._key, entry)


def _read_entries(store: Store, ledger: TableName, ids: list[str]) -> dict[str, _Entry]:
    rows = sorted(
        row
        for start in range(0, len(ids), _IDS_A_QUERY)
        for row in store.read_ledger(ledger, ids[start : start + _IDS_A_QUERY])
    )
    if newer := [row.format for row in rows if row.format > FORMAT]:
        raise PipelineError(
            f"{ledger} is in format {newer[0]}, and this Headrace reads up to format {FORMAT}.",
            "Upgrade Headrace.",
        )
    parts = {id_: list(group) for id_, group in groupby(rows, key=lambda row: row.id)}
    return {
        id_: _Entry(own[0].format, json.loads("".join(row.state for row in own)))
        for id_, own in parts.items()
    }


def table_revisions(store: Store, schema: str, names: Sequence[str]) -> dict[str, int]:
    """Return the revisions of many tables of one schema, by name, in one query."""
    ledgers = {name: Ledger(store, TableName(schema, name)) for name in names}
    ids = {ledger.id_of("table"): name for name, ledger in ledgers.items()}
    found = _read_entries(store, TableName(schema, LEDGER_TABLE), list(ids))
    return {name: found[id_].state["revision"] if id_ in found else 0 for id_, name in ids.items()}


class TableLedger(Ledger):
    """A table's record and receipts. Entries are cached, so make a new one to see later commits."""

    def __init__(self, store: Store, target: TableName, schema: str | None = None) -> None:
        super().__init__(store, target, schema)
        self._cache: dict[str, _Entry | None] = {}

    def prefetch(self, loads: Iterable[str], windows: Iterable[str | None] = ()) -> None:
        """Read the table's record, these loads' receipts and theirs for these windows, in one query."""
        loads, entries = list(loads), ["table"]
        entries += [f"load {load}" for load in loads]
        entries += [f"window {load} {window}" for window in windows if window for load in loads]
        self._fetch(entries)

    def record(self) -> TableRecord:
        entry = self._entry("table")
        return TableRecord(**entry.state) if entry else TableRecord()

    def receipt(self, load: str) -> LoadReceipt | None:
        entry = self._entry(f"load {load}")
        if entry and entry.format < FORMAT:
            inputs = self._entry(f"inputs {load}")
            return migrations.load_receipt(entry.state, inputs.state if inputs else {})
        return entry and LoadReceipt(**entry.state)

    def window_receipt(self, load: str, window: str, period: Period | None) -> LoadReceipt | None:
        entry = self._entry(f"window {load} {window}")
        if entry and entry.format < FORMAT:
            return migrations.window_receipt(entry.state, period)
        return entry and LoadReceipt(**entry.state)

    def rows_for(
        self,
        record: TableRecord,
        load: str = "",
        receipt: LoadReceipt | None = None,
        windows: Mapping[str, LoadReceipt] | None = None,
    ) -> list[LedgerRow]:
        """Return the ledger rows for one commit."""
        entries: dict[str, Any] = {"table": vars(record)}
        if receipt:
            entries[f"load {load}"] = receipt.as_json()
        entries |= {f"window {load} {name}": one.as_json() for name, one in (windows or {}).items()}
        return self.rows(entries)

    def _entry(self, name: str) -> _Entry | None:
        self._fetch([name])
        return self._cache[name]

    def _fetch(self, entries: list[str]) -> None:
        if missing := [name for name in entries if name not in self._cache]:
            self._cache |= dict.fromkeys(missing) | self._read(missing)
