"""Stores rows in the lake as immutable, checksummed files, and reads them back."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from headrace.filesystems.checksums import content_digest
from headrace.filesystems.documents import DamagedFileError
from headrace.filesystems.locate import Location
from headrace.model.context import Context
from headrace.rows.persisted import read_persisted, schema_from_text, schema_text, write_persisted
from headrace.rows.rows import Rows


class StoredRows(NamedTuple):
    """The manifest of rows in a folder. It is stored as a JSON list, inside whatever record names the rows."""

    files: dict[str, str]
    """Each file's name and checksum, in order. Files from 0.1 have an empty checksum."""
    length: int
    schema: str


def store_rows(rows: Rows, folder: Location, context: Context, prefix: str = "") -> StoredRows:
    """Write `rows` under names that were never used, so that no reader sees a file change."""
    paths = rows.parquet if _is_whole_parquet(rows) else [write_persisted(rows, context.scratch())]
    files = {}
    for local in paths:
        name = prefix + os.urandom(8).hex() + local.suffix
        files[name] = store_file(local, folder / name)
    return StoredRows(files, rows.count, schema_text(rows.schema))


def store_file(local: Path, file: Location) -> str:
    """Copy a local file to the lake, and return its checksum."""
    checksum = content_digest(local)[0]
    file.files.put(local, file.path)
    return checksum


def open_rows(stored: StoredRows, folder: Location, context: Context) -> Rows:
    """Return stored rows. Raises DamagedFileError if a file is missing or its checksum differs."""
    paths = [fetch_verified(folder / name, checksum, context) for name, checksum in stored.files.items()]
    return read_persisted(paths, schema_from_text(stored.schema), stored.length)


def fetch_verified(file: Location, checksum: str, context: Context) -> Path:
    """Return a private copy of a stored file, which outlasts another run's garbage collection."""
    own = context.scratch() / file.path.rpartition("/")[2]
    try:
        local = file.files.fetch(file.path, own.parent)
        try:
            own.hardlink_to(local)
        except OSError:  # Links cannot cross disks.
            shutil.copyfile(local, own)
    except FileNotFoundError:
        raise DamagedFileError(f"{file.url} is gone from the lake.") from None
    if checksum and not has_checksum(own, checksum):
        raise DamagedFileError(f"{file.url} is damaged.")
    return own


def has_checksum(local: Path, checksum: str) -> bool:
    return content_digest(local)[0] == checksum


def checksum_if_readable(local: Path, file: Location, schema: str, length: int) -> str:
    """Return a checksum for a copy of a file that 0.1 stored without one. Raises DamagedFileError if it is invalid."""
    found = 0
    with suppress(pa.ArrowException, OSError, KeyError, ValueError):
        for batch in read_persisted([local], schema_from_text(schema), length).batches():
            batch.validate(full=True)
            found += len(batch)
        if found == length:
            return content_digest(local)[0]
    raise DamagedFileError(f"{file.url} is damaged.")


def _is_whole_parquet(rows: Rows) -> bool:
    """Say whether the rows are Parquet files already, with no other columns that must not be stored."""
    if not rows.parquet:
        return False

    from pyarrow.parquet import read_schema

    return all(read_schema(path).names == rows.names for path in rows.parquet)
