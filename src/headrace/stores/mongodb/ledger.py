"""Stores the ledger as a collection. An entry is one document, so that it is whole even without a transaction."""

from collections.abc import Sequence

from pymongo import ReplaceOne
from pymongo.collection import Collection

from headrace.stores.mongodb.extended_json import Document
from headrace.stores.shapes import LedgerRow


def read_entries(ledger: Collection[Document], ids: Sequence[str]) -> list[LedgerRow]:
    return [
        LedgerRow(entry["_id"], part, entry["target"], entry["entry"], entry["format"], state)
        for entry in ledger.find({"_id": {"$in": list(ids)}})
        for part, state in enumerate(entry["state"])
    ]


def entry_writes(rows: Sequence[LedgerRow]) -> list[ReplaceOne[Document]]:
    entries: dict[str, Document] = {}
    for row in sorted(rows, key=lambda row: row.part):
        entry = {"target": row.target, "entry": row.entry, "format": row.format, "state": []}
        entries.setdefault(row.id, entry)["state"].append(row.state)
    # The table's own entry comes first in `rows`, and says that the load is complete.
    return [ReplaceOne({"_id": id_}, entries[id_], upsert=True) for id_ in reversed(entries)]
