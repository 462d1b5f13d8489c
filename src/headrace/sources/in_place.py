"""Finds Parquet files that another engine can read as they are, with the result that our own reading would give."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from headrace.formats.parquet_file import row_count
from headrace.formats.streams import SourceFile
from headrace.rows.persisted import read_persisted
from headrace.rows.rows import Rows
from headrace.rows.types import plain


def parquet_in_place(files: Sequence[SourceFile]) -> Rows | None:
    """Return the files as rows, reading only their footers.

    Files that differ, or are damaged, are left to the reader that can explain.
    """
    schema, count = None, 0
    for source in files:
        try:
            with pq.ParquetFile(source.path, arrow_extensions_enabled=True) as file:
                own = pa.schema((field.name, plain(field.type)) for field in file.schema_arrow)
                metadata = file.metadata
                if metadata.num_rows != row_count(metadata) or _needs_folders(source, metadata):
                    return None
                count += metadata.num_rows
        except (OSError, pa.ArrowException):
            return None
        if (schema and own != schema) or len({name.lower() for name in own.names}) < len(own):
            return None
        schema = own
    rows = read_persisted([source.path for source in files], schema, count)
    return rows if rows.parquet else None


def _needs_folders(source: SourceFile, metadata: pq.FileMetaData) -> bool:
    """Return False only if the footer shows that the file has all that its partition folders would add."""
    positions = {metadata.schema.column(n).path.lower(): n for n in range(metadata.num_columns)}
    for name, value in source.partition.items():
        if (position := positions.get(name.lower())) is None:
            return True
        groups = (metadata.row_group(n).column(position).statistics for n in range(metadata.num_row_groups))
        if value is not None and not any(known and known.has_min_max for known in groups):
            return True
    return False
