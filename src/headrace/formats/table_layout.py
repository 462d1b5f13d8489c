"""Detects the rows that people add around a table: titles above it, units under its header, totals below it.

They are never dropped on a guess. What looks like one stops the run until an option says what it is.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from headrace.formats.limits import check_column_count
from headrace.model.errors import DataError, shown
from headrace.model.format_options import FormatOptions
from headrace.model.names import refuse_clashing_names

SAMPLE_ROWS = 60
FIGURE = r"[-+]?\.?[0-9][-+0-9.,:/' TZ]*(?:[eE][-+]?[0-9]+)?"
"""Matches a number, date or time in any format."""
TOTAL_WORDS = "total|totaal|sum|somme|gesamt|合计|合計|總計"
_TOTAL = rf"(?:grand |sub-?|ins)?(?:{TOTAL_WORDS})(?:s|e|a|me)?:?"

_MOST_EXTRA_ROWS = 20


class Line(NamedTuple):
    number: int
    cells: list[str]


def column_names(header: Line, where: str) -> tuple[list[str], list[str]]:
    """Return the column names, and those among them that were generated."""
    check_column_count(len(header.cells), where)
    names = [cell.strip() or f"column{index}" for index, cell in enumerate(header.cells, 1)]
    refuse_clashing_names(names, where)
    return names, [name for name, cell in zip(names, header.cells, strict=True) if not cell.strip()]


def check_header(lines: Sequence[Line], options: FormatOptions, where: str) -> None:
    """Refuse a first line that is not the header.

    `lines` start with it, and none is blank. `where` ends in "line" or "row".
    """
    if options.header is not None:
        return
    header, *rows = lines
    named = _filled(header.cells)
    if len(named) > 1 and all(map(_is_figure, named)):
        raise DataError(
            f"{where} {header.number}: it holds values, not column names.",
            f"If there is no header, set header=False. If these are the names, set header={header.number}.",
        )
    for row in rows[:_MOST_EXTRA_ROWS]:
        count = len(_filled(row.cells))
        if count >= 2 * len(named) and could_be_names(row):
            # One unnamed column before the others is how data frames write their index.
            if len(named) == count - 1 == len(header.cells) - 1 and not header.cells[0]:
                return
            raise title_error(header, row.number, where)
        if count > 2:
            return


def could_be_names(line: Line) -> bool:
    """Say whether a line holds words, perhaps with years among them."""
    cells = _filled(line.cells)
    figures = [cell for cell in cells if _is_figure(cell)]
    return len(figures) < len(cells) and all(re.fullmatch("(19|20)[0-9]{2}", cell) for cell in figures)


def title_error(title: Line, header_number: int, where: str) -> DataError:
    return DataError(
        f"{where} {title.number}: {shown(_filled(title.cells)[0])} looks like a title or comment, not a header.",
        f"If the column names are in {where.rpartition(' ')[2]} {header_number}, set header={header_number}. "
        f"If they are here, set header={title.number}.",
    )


def check_first_rows(rows: Sequence[Line], options: FormatOptions, where: str) -> None:
    """Refuse words that stand between the header and columns of figures."""
    if options.skip_after_header is not None or len(rows) < 2 or len(rows[0].cells) < 2:
        return
    if any(map(_is_figure, rows[0].cells)):
        return
    suspects = []
    for index, word in enumerate(rows[0].cells):
        column = [row.cells[index].strip() if index < len(row.cells) else "" for row in rows]
        words = max((n for n, cell in enumerate(column, 1) if cell and not _is_figure(cell)), default=0)
        figures = len(_filled(column[words:]))
        is_word = word.strip() not in ("", *options.null_values)
        if is_word and words <= _MOST_EXTRA_ROWS and figures >= (1 if words == 1 else 3 * words):
            suspects.append((words, word.strip(), figures))
    # One code such as A7 above a few that are all digits is no unit.
    if len(suspects) == 1 and (suspects[0][2] < 2 or re.fullmatch(r"\w*\d\w*", suspects[0][1])):
        return
    if suspects:
        count, word, _ = max(suspects)
        raise DataError(
            f"{where} {rows[0].number}: {shown(word)} stands above figures, like a unit or a second header.",
            f"Set skip_after_header={count} to leave it out, header={rows[count - 1].number} if the names are "
            "there, or skip_after_header=0 to keep it as data.",
        )


def check_last_row(row: Line, options: FormatOptions, where: str) -> None:
    cells = _filled(row.cells)
    labels = [cell for cell in cells if not _is_figure(cell)]
    is_labelled = len(row.cells) > 1 and len(labels) == 1
    if options.skip_footer is None and is_labelled and re.fullmatch(_TOTAL, labels[0], re.IGNORECASE):
        raise DataError(
            f"{where} {row.number}: {shown(labels[0])} looks like a row of totals.",
            "Set skip_footer=1 to leave it out, or skip_footer=0 to keep it as data.",
        )


def _filled(cells: Sequence[str]) -> list[str]:
    return [stripped for cell in cells if (stripped := cell.strip())]


def _is_figure(cell: str) -> bool:
    return re.fullmatch(FIGURE, cell.strip()) is not None
