"""Keeps the receipts of sinks that have no database, as documents in the lake."""

from collections.abc import Callable
from typing import Any

from headrace.filesystems.base import FileInfo
from headrace.filesystems.documents import read_replaceable, write_document
from headrace.filesystems.locate import Location
from headrace.model.context import Context
from headrace.state.receipts import FORMAT, Receipt


def read_receipt(
    location: Location, migrate: Callable[[dict[str, Any]], Receipt], context: Context
) -> Receipt | None:
    """Return the receipt at `location`. Without one, or with a damaged one, the sink simply writes again."""
    if not (document := read_replaceable(location, FORMAT, context)):
        return None
    return Receipt(**document) if document.pop("format") == FORMAT else migrate(document)


def write_receipt(location: Location, receipt: Receipt, context: Context) -> None:
    write_document(location, FORMAT, receipt.as_json(), context)


def recorded_version(info: FileInfo | None) -> str | None:
    """Return what a receipt keeps of a file that its sink wrote, to notice that it has changed or gone."""
    return (info.version or f"{info.size}-{info.modified}") if info else None
