"""Turns records that earlier releases stored into today's. Nothing is rewritten until its next commit."""

from dataclasses import replace
from typing import Any

from headrace.model.fingerprint import Fingerprint, Inventory
from headrace.state.load_receipts import LoadReceipt
from headrace.state.periods import Period, merged
from headrace.state.receipts import Receipt
from headrace.state.stored_rows import StoredRows

Record = dict[str, Any]


def load_receipt(old: Record, inputs: Record) -> LoadReceipt:
    """Migrate a load's ledger entry, with its entry of inputs, from format 1 or 2."""
    inputs = inputs if inputs.get("generation") == old["generation"] else {}
    appended, reached = inputs.get("taken", {}), old.get("newest_window", 0)
    return LoadReceipt(
        old["version"],
        old.get("revision", 0),
        old["read_at"],
        reached=reached,
        periods=appended.get("spans") or old.get("spans") or _without_gaps(reached),
        inventories=inputs.get("holdings", {}),
        generation=old["generation"],
        method=old.get("method", ""),
        written_at=old.get("written_at", 0),
        checksum=old.get("stamp", ""),
        checksum_limit=old.get("stamp_limit", 0),
        appended=appended.get("appended"),
        files=appended.get("files", {}),
        left_out=appended.get("held", {}),
        schema=appended.get("schema"),
        recipe=appended.get("recipe", ""),
        unfiltered_recipe=appended.get("columns", ""),
    )


def window_receipt(old: Record, window: Period | None) -> LoadReceipt:
    """Migrate a window's ledger entry from format 1 or 2."""
    reached = min(window[1], old["read_at"]) if window else 0
    periods = merged([(window[0], reached)]) if window else []
    return replace(load_receipt(old, {}), reached=reached, periods=periods, appended=old.get("rows"))


def export_receipt(old: Record, folder: str) -> Receipt:
    """Migrate an export's record from format 1, which has whole paths, or 2, which has them below `folder`."""
    files = {path.removeprefix(folder): version for path, version in old["files"].items()}
    # In format 1, a project that was copied still names the files of the original.
    own = {name: version for name, version in files.items() if not name.startswith("/")}
    window_end, read_at = old["age"]
    reached = window_end if window_end <= read_at else 0
    return Receipt(
        old["version"] if own == files else "",
        read_at=read_at,
        reached=reached,
        periods=_without_gaps(reached),
        inventories=old.get("holdings", {}),
        target={"files": own},
    )


def report_receipt(old: Record) -> Receipt:
    """Migrate a report's record from format 1."""
    target = {name: old[name] for name in ("content", "url", "title", "made")}
    reached = old["window"] or 0
    return Receipt(old["version"], 0, old["read_at"], "", reached, _without_gaps(reached), target=target)


def task_output(old: Record) -> tuple[Fingerprint, StoredRows | None]:
    """Migrate one dataset of a task's output from format 1."""
    fields = dict(old["origin"])
    inventories = {name: Inventory(**one) for name, one in fields.pop("holdings").items()}
    fingerprint = Fingerprint(**fields, inventories=inventories)
    if "file" not in old:
        return fingerprint, None
    files = dict.fromkeys([old["file"], *old.get("more", ())], "")
    return fingerprint, StoredRows(files, old["count"], old["schema"])


def rejects_document(stored: Record) -> Record:
    """Return the document of a set of rejected rows, in format 1 or 2, with its "stored" rows."""
    if stored["format"] == 1:
        files = {stored["file"].rpartition("/")[2]: ""}
        return stored | {"stored": StoredRows(files, stored["count"], stored["schema"])}
    return stored | {"stored": StoredRows(*stored["stored"])}


def file_cache_index(stored: Record) -> Record:
    """Return a file cache's index, in format 1 or 2, with the "stored" rows of each part."""

    def rows(part: Record) -> StoredRows:
        if stored["format"] == 1:
            files = {part["stored"]["name"]: part["stored"]["digest"]}
            return StoredRows(files, sum(part["counts"].values()), stored["schema"])
        return StoredRows(*part["stored"])

    return stored | {"parts": [part | {"stored": rows(part)} for part in stored["parts"]]}


def delivery_order(record: Record) -> tuple[int, float]:
    """Return a sort key for the deliveries of one file. Those of 0.1 come first, and have only their time."""
    return record.get("sequence", 0), record.get("at", 0)


def mirror_manifest(old: Record) -> Record:
    """Migrate a mirror's manifest from format 1, in the lake or in a receipt. Any other is returned as a copy."""
    new = dict(old)
    if "oldest" not in old:
        return new
    oldest, rows = new.pop("oldest"), sum(part[1] for part in old["parts"])
    baseline = mirror_baseline(oldest) | {"rows": rows, "key": old["key"]}
    # 0.1 set aside only the oldest rows, and stopped until all of them were back.
    before_loss = baseline | {"names": oldest["lost"], "oldest_lost": 2} if oldest["lost"] else None
    parts = [*old["parts"], *old["deleted"], old["parents"] or [None]]
    new["early_verifications"] = new.pop("prompted")
    return new | {
        "file_checksums": {part[0]: "" for part in parts if part[0]},
        "kept_id": oldest["keeper"],
        "baseline": baseline,
        "before_loss": before_loss,
    }


def mirror_baseline(old: Record) -> Record:
    """Migrate what a receipt from 0.1 records of a mirror's oldest rows. It has no count of all rows."""
    if "witnesses" not in old:
        return old
    return {
        "names": old["held"],
        "oldest": old["witnesses"],
        "oldest_lost": old["streak"],
        "cursor_type": old["kind"],
    }


def _without_gaps(reached: float) -> list[list[float]]:
    """Return the periods of a sink that recorded only its newest window."""
    return merged([(0, reached)])
