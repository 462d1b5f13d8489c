"""Reads a sheet of an Excel workbook. Its cells are formatted as text, and typed as those of a CSV file are."""

import zipfile
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa
import pyarrow.compute as pc

from headrace.formats import table_layout
from headrace.formats.limits import MAX_SHEET_CELLS, check_column_count
from headrace.formats.pieces import Piece, Places, Span
from headrace.formats.streams import DAMAGED_FIX, SourceFile, refuse_empty, whole_file
from headrace.formats.table_layout import FIGURE, SAMPLE_ROWS, Line
from headrace.formats.xlsx_archive import SheetExtent, sheet_extents
from headrace.model.errors import DataError, did_you_mean, listed, needs_extra, shown
from headrace.model.format_options import FormatOptions
from headrace.model.names import find_name
from headrace.rows.arrays import ZERO, all_match, null_where, strings

with needs_extra("excel", "Reading Excel files"):
    from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

_PIECE_CELLS = 200_000

Row = tuple[int, list[Any]]
"""Holds a row's number in the sheet, and its cells."""


def xlsx_pieces(files: Sequence[SourceFile], options: FormatOptions, folder: Path) -> Iterator[Piece]:
    for index, file in enumerate(files):
        rows = _sheet_rows(whole_file(file, folder), file.name, options)
        rows = dropwhile(lambda row: row[0] < (options.header or 0) or _is_blank(row), rows)
        if not options.keep_blank_rows:
            rows = (row for row in rows if not _is_blank(row))
        if sample := list(islice(rows, SAMPLE_ROWS + (options.skip_after_header or 0))):
            yield from _table(Span(index, file.name, 0, 0), sample, rows, options)
        elif (options.header or 0) > 1:
            raise DataError(f"{file.name}: there is no header at row {options.header}.", "Check header=.")
        else:
            refuse_empty(file.name, options)


def _table(file: Span, sample: list[Row], rest: Iterator[Row], options: FormatOptions) -> Iterator[Piece]:
    where, lines = f"{file.name} row", [_line(row, options) for row in sample if not _is_blank(row)]
    header = Line(0, [""] * len(lines[0].cells)) if options.header == 0 else lines[0]
    skip = (options.header != 0) + (options.skip_after_header or 0)
    table_layout.check_header(lines, options, where)
    table_layout.check_first_rows(lines[skip:], options, where)
    names, unnamed = table_layout.column_names(header, f"{where} {header.number}")
    rows = _without_footer(chain(sample[skip:], rest), options, where)
    some = list(islice(rows, size := _PIECE_CELLS // len(names)))
    while True:
        first, last = (some[0][0], some[-1][0]) if some else (1, 0)
        positions = [number - first for number, _ in some]
        places = Places(
            [file._replace(first=first, length=last - first + 1)], len(some), positions.copy, "row"
        )
        cells = zip(*(cells for _, cells in some), strict=True) if some else [()] * len(names)
        columns = {
            name: _column(values, name, places, options) for name, values in zip(names, cells, strict=True)
        }
        yield Piece(columns, places, unnamed)
        if not (some := list(islice(rows, size))):
            return


def _without_footer(rows: Iterator[Row], options: FormatOptions, where: str) -> Iterator[Row]:
    pending: deque[Row] = deque()
    for row in rows:
        pending.append(row)
        if len(pending) > (1 if options.skip_footer is None else options.skip_footer):
            yield pending.popleft()
    if pending and options.skip_footer is None:
        table_layout.check_last_row(_line(pending[0], options), options, where)
        yield pending[0]


def _column(cells: Sequence[Any], name: str, places: Places, options: FormatOptions) -> pa.Array:
    if CellError in set(map(type, cells)):
        for row, cell in enumerate(cells):
            if type(cell) is CellError and cell.value not in options.null_values:
                raise DataError(
                    f'{places.where(row)}, column "{name}": the cell holds the error {cell.value}.',
                    f'Fix the cell, or read it as NULL with null_values=["{cell.value}"].',
                )
    texts = strings([cell if cell is None or type(cell) is str else _text(cell, options) for cell in cells])
    trimmed = pc.utf8_trim_whitespace(texts)
    # Among figures, padding means nothing, and an empty string is how a formula says "no value".
    figures = null_where(pc.equal(pc.binary_length(trimmed), ZERO), trimmed)
    has_trimmed = len(figures) > figures.null_count and not figures.equals(texts)
    return figures if has_trimmed and all_match(figures, FIGURE) else texts


def _text(cell: Any, options: FormatOptions) -> str:
    if type(cell) is float:
        written = repr(cell).removesuffix(".0")
        if "e" in written and 1e-10 < abs(cell) < 1e20:
            written = f"{Decimal(written):f}"
        # Number cells share a column with those typed in as text, which decimal= describes.
        return written.replace(".", ",") if options.decimal == "," else written
    if type(cell) is timedelta:
        return f"PT{cell.total_seconds():.3f}".rstrip("0").rstrip(".") + "S"
    return str(cell).lower() if type(cell) is bool else cell.value if type(cell) is CellError else str(cell)


def _line(row: Row, options: FormatOptions) -> Line:
    return Line(row[0], ["" if cell is None else _text(cell, options) for cell in row[1]])


def _is_blank(row: Row) -> bool:
    return all(cell is None or (type(cell) is str and not cell.strip()) for cell in row[1])


def _sheet_rows(path: Path, name: str, options: FormatOptions) -> Iterator[Row]:
    if not path.stat().st_size:
        return
    try:
        extents = sheet_extents(path, name)
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            title = _chosen_sheet(extents, visible, name, options)
            _check_sheet(extents[title], f"{name}, sheet {shown(title)}")
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, LookupError, RuntimeError, EOFError):
        raise DataError(
            f"{name}: it does not read as an Excel workbook.",
            f"{DAMAGED_FIX} Save an .xls file, or one with a password, as a plain .xlsx.",
        ) from None
    if sheet.start:
        yield from enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1)


def _chosen_sheet(
    extents: dict[str, SheetExtent], visible: list[str], name: str, options: FormatOptions
) -> str:
    if options.sheet is not None:
        if (found := find_name(options.sheet, extents)) is None:
            raise DataError(
                f"{name}: there is no sheet {shown(options.sheet)}.",
                did_you_mean(options.sheet, extents, "sheets"),
            )
        return found
    filled = [title for title in visible if extents[title].rows]
    if len(filled) > 1:
        raise DataError(
            f"{name}: it has {len(filled)} sheets that hold something.",
            f"Set sheet= to one of {listed(map(shown, filled), most=20)}.",
        )
    return (filled or visible or list(extents))[0]


def _check_sheet(extent: SheetExtent, where: str) -> None:
    check_column_count(extent.columns, where)
    if extent.rows * extent.columns > MAX_SHEET_CELLS:
        raise DataError(
            f"{where}: {extent.rows:,} rows of {extent.columns:,} columns are more than the limit of "
            f"{MAX_SHEET_CELLS:,} cells.",
            "Clear any stray cells far from the table, or save the sheet as CSV.",
        )
    if extent.uncalculated:
        raise DataError(
            f"{where}, cell {extent.uncalculated}: its formula has never been calculated.",
            "Open the workbook in a spreadsheet program and save it.",
        )
