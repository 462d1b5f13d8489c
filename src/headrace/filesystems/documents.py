"""Reads and writes small, versioned, checksummed JSON documents in a folder or bucket."""

import json
from typing import Any

import xxhash

from headrace.filesystems.locate import Location
from headrace.model.context import Context
from headrace.model.errors import DataError, PipelineError
from headrace.model.log import log

_CHECKSUM = "_checksum"
"""Names the last key, whose value is a hash of the text before it. Headrace 0.1 wrote none."""


class DamagedFileError(DataError):
    """Signals that a file that Headrace stored is missing, or is not as it was written."""

    def __init__(self, problem: str, fix: str = "Restore it from a backup, or remove it.") -> None:
        super().__init__(problem, fix)


def read_document(location: Location, newest_format: int, context: Context) -> dict[str, Any] | None:
    """Return a document, or None if there is none. Raises DamagedFileError if it is not as it was written."""
    try:
        content = location.files.fetch(location.path, context.scratch()).read_bytes()
        document: dict[str, Any] = json.loads(content)
        is_newer = document["format"] > newest_format
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise DamagedFileError(f"{location.url} is damaged.") from None
    if is_newer:
        raise PipelineError(
            f"{location.url} is in format {document['format']}, and this Headrace reads up to {newest_format}.",
            "Upgrade Headrace.",
        )
    if document.pop(_CHECKSUM, None) and content != _sealed(content.rpartition(b", ")[0]):
        raise DamagedFileError(f"{location.url} is damaged.")
    return document


def read_replaceable(location: Location, newest_format: int, context: Context) -> dict[str, Any] | None:
    """Return a document that the run can do without. A damaged one is named in the log, and counts as missing."""
    try:
        return read_document(location, newest_format, context)
    except DamagedFileError as error:
        log.warning("%s It is ignored.", error.problem)
        return None


def write_document(location: Location, format_: int, document: dict[str, Any], context: Context) -> None:
    local = context.scratch() / "document.json"
    local.write_bytes(_sealed(json.dumps({**document, "format": format_}).encode().removesuffix(b"}")))
    location.files.put(local, location.path)


def _sealed(start: bytes) -> bytes:
    """Return the text of an unclosed JSON object, closed with its checksum."""
    return start + f', "{_CHECKSUM}": "{xxhash.xxh3_64_hexdigest(start)}"}}'.encode()
