"""Writes an Excel workbook. Text is never a formula, a link or a number; what Excel would round is text."""

import math
from collections.abc import Callable, Sequence
from datetime import date, datetime
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow as pa
from pyarrow import types as is_

from headrace.formats.value_text import as_texts
from headrace.model.errors import DataError, PipelineError, needs_extra, shown
from headrace.model.format_options import FormatOptions
from headrace.rows.rows import Rows
from headrace.rows.types import is_number, is_zoneless

with needs_extra("excel", "Writing Excel files"):
    import xlsxwriter  # type: ignore[import-untyped]
    from xlsxwriter.exceptions import InvalidWorksheetName  # type: ignore[import-untyped]

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_EXCEL_DIGITS = 15
_SLICE_BYTES = 4 << 20
_OTHER_FORMAT = "Export it as CSV or Parquet."


class _Unrounded(float):
    """Keeps all of a double's digits. XlsxWriter prints 16, and a double can need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def write_xlsx(rows: Rows, stream: IO[bytes], name: str, options: FormatOptions) -> None:
    if rows.count > _MOST_ROWS or len(rows.names) > _MOST_COLUMNS:
        raise DataError(
            f"{name}: {rows.count:,} rows of {len(rows.names):,} columns do not fit a sheet, which holds "
            f"{_MOST_ROWS:,} rows of {_MOST_COLUMNS:,}.",
            _OTHER_FORMAT,
        )
    with (
        TemporaryDirectory() as folder,
        xlsxwriter.Workbook(stream, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book,
    ):
        book.set_properties({"created": datetime(2000, 1, 1)})
        sheet = _Sheet(book, name, options)
        names = rows.names
        sheet.add([sheet.text] * len(names), names, names)
        writers = [sheet.writer(type_) for type_ in rows.schema.types]
        for batch in rows.batches():
            length = 1 + min(4_096, len(batch) * _SLICE_BYTES // max(batch.nbytes, 1))
            for start in range(0, len(batch), length):
                columns = [as_texts(column).to_pylist() for column in batch.slice(start, length).columns]
                for texts in zip(*columns, strict=True):
                    sheet.add(writers, texts, names)


class _Sheet:
    """Writes one sheet.

    Each cell is written from the value's text, which is also what it holds if Excel has no such value.
    """

    def __init__(self, book: Any, name: str, options: FormatOptions) -> None:
        try:
            self._sheet = book.add_worksheet(options.sheet)
        except InvalidWorksheetName as error:
            raise PipelineError(f"{name}: {shown(options.sheet)} cannot name a sheet.", str(error)) from None
        self._name, self._row = name, 0
        self._day = book.add_format({"num_format": "yyyy-mm-dd"})
        self._moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._sheet.freeze_panes(1, 0)
        # Excel shows ### for a date in a column of the default width.
        self._sheet.set_column(0, _MOST_COLUMNS - 1, 19)

    def writer(self, type_: pa.DataType) -> Callable[[int, str], None]:
        if is_number(type_):
            return self._float if is_.is_floating(type_) else self._number
        if is_.is_date(type_) or is_zoneless(type_):
            return self._time
        return self._boolean if is_.is_boolean(type_) else self.text

    def add(
        self, writers: list[Callable[[int, str], None]], texts: Sequence[str | None], names: list[str]
    ) -> None:
        for column, text in enumerate(texts):
            if text is not None:
                if len(text) > _MOST_CHARACTERS:
                    raise DataError(
                        f'{self._name} row {self._row + 1}, column "{names[column]}": {shown(text)} is longer '
                        f"than the {_MOST_CHARACTERS:,} characters that a cell holds.",
                        _OTHER_FORMAT,
                    )
                writers[column](column, text)
        self._row += 1

    def text(self, column: int, text: str) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup, and write it unescaped.
            self._sheet.write_rich_string(self._row, column, "<", "r", text[2:])
        else:
            self._sheet.write_string(self._row, column, text)

    def _boolean(self, column: int, text: str) -> None:
        self._sheet.write_boolean(self._row, column, text == "true")

    def _float(self, column: int, text: str) -> None:
        if math.isfinite(number := _Unrounded(text)):
            self._sheet.write_number(self._row, column, number)
        else:
            self.text(column, text)

    def _number(self, column: int, text: str) -> None:
        digits = text.lstrip("-0.").replace(".", "")
        if len(digits.rstrip("0") if "." in text else digits) <= _EXCEL_DIGITS:
            self._sheet.write_number(self._row, column, _Unrounded(text))
        else:
            self.text(column, text)

    def _time(self, column: int, text: str) -> None:
        day, _, clock = text.partition(" ")
        # Excel's calendar is wrong before March 1900, and its clock stops at milliseconds.
        if (
            len(day) != len("1900-03-01")
            or day < "1900-03-01"
            or len(clock.partition(".")[2].rstrip("0")) > 3
        ):
            self.text(column, text)
        elif clock:
            self._sheet.write_datetime(self._row, column, datetime.fromisoformat(text), self._moment)
        else:
            self._sheet.write_datetime(self._row, column, date.fromisoformat(text), self._day)
