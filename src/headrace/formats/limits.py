"""Defines the sizes past which a file is refused. docs/formats.md states them."""

from headrace.model.errors import DataError

MAX_RECORD_BYTES = 32 << 20
MAX_UNREADABLE_LINES = 10_000
MAX_COLUMNS = 10_000
MAX_DEPTH = 200
MAX_EXPANSION = 500
EXPANSION_ALLOWANCE = 128 << 20
"""Says how many bytes may come out of any compressed file, however small."""
MAX_SHEET_CELLS = 50_000_000


def check_record_size(size: int, where: str, fix: str) -> None:
    if size > MAX_RECORD_BYTES:
        raise DataError(f"{where}: a record is longer than the limit of {MAX_RECORD_BYTES >> 20} MB.", fix)


def check_column_count(count: int, where: str) -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"{where}: there are more columns than the limit of {MAX_COLUMNS:,}.",
            'Split the file. If it is JSON whose keys are ids, read each entry as a row with records="*".',
        )


def check_expansion(packed: int, unpacked: int, name: str) -> None:
    if unpacked > max(EXPANSION_ALLOWANCE, packed * MAX_EXPANSION):
        raise DataError(
            f"{name}: it unpacks to more than the limit of {MAX_EXPANSION} times its size.",
            "If you trust the file, unpack it first.",
        )


def too_deep(where: str) -> DataError:
    return DataError(
        f"{where}: values are nested deeper than the limit of {MAX_DEPTH} levels.",
        'Flatten them, or read the file as text with format="lines".',
    )


def check_unreadable_lines(count: int, name: str, last: DataError) -> None:
    if count > MAX_UNREADABLE_LINES:
        raise DataError(
            f"{name}: over {MAX_UNREADABLE_LINES:,} of its lines cannot be read, such as {last.marked_problem}",
            last.fix,
        )
