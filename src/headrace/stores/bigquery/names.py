"""Quotes and validates names and text for GoogleSQL."""

import re
from collections.abc import Iterable

from headrace.model.errors import DataError, PipelineError
from headrace.stores.shapes import TableName

_ESCAPES = {ord(mark): f"\\{mark}" for mark in "\\'"} | {code: f"\\x{code:02x}" for code in range(32)}
_DATASET = re.compile(r"([\w.:-]+\.)?\w+", re.ASCII)
_TABLE = re.compile(r"[\w -]+\*?|\*")
_BAD_COLUMN = re.compile(
    r"""[!"$()*,./;?@\[\\\]^`{}~\0-\x1f]|.{301}|^$"""
    r"|^_(TABLE_|FILE_|PARTITION|ROW_TIMESTAMP|_ROOT__|COLIDENTIFIER|CHANGE_(SEQUENCE_NUMBER|TYPE|TIMESTAMP))",
    re.IGNORECASE,
)


def text_literal(text: str) -> str:
    return f"'{text.translate(_ESCAPES)}'"


def identifier(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def valid(name: TableName) -> TableName:
    """Return the name, or raise if BigQuery does not allow it. Names become parts of URLs."""
    if not _DATASET.fullmatch(name.schema) or not _TABLE.fullmatch(name.name):
        raise PipelineError(
            f'"{name.name}" in "{name.schema}" is not the name of a BigQuery table.',
            'Write "dataset.table" or "project.dataset.table", with letters, digits and underscores.',
        )
    return name


def refuse_bad_columns(table: TableName, names: Iterable[str]) -> None:
    for name in names:
        if _BAD_COLUMN.search(name):
            raise DataError(f'{table}: BigQuery cannot name a column "{name}".', "Rename it in SQL.")
