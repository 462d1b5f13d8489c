"""Finds a CSV file's delimiter and column names, from its header and never from its values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from headrace.formats import table_layout
from headrace.formats.csv_syntax import Dialect, unclosed_quote
from headrace.formats.limits import MAX_COLUMNS, check_column_count
from headrace.formats.pieces import Span
from headrace.formats.streams import as_text, count_lines, wrong_encoding
from headrace.formats.table_layout import SAMPLE_ROWS, Line
from headrace.formats.text_values import DATE
from headrace.model.errors import DataError, shown
from headrace.model.format_options import FormatOptions, split_name

_DELIMITERS = (b",", b";", b"\t", b"|")
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)")
_SEP_LINE = re.compile(rb'"?sep=([^\r\n\w"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_BLANK_LINES = re.compile(rb'(?:(?:[ \t,;]|"")*+(?:\r\n?|\n))*+')
_POINTED = re.compile(rb'[;\r\n][ "]*-?([0-9]*+\.[0-9]++)(?=[ "]*[;\r\n])')
_SAMPLE_BYTES = 1 << 16


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: tuple[str, ...]
    unnamed: tuple[str, ...]
    quotes_everything: bool = False
    """Says whether every field is quoted. Such a file has no way but `""` to write NULL."""

    @property
    def named(self) -> int:
        """Return how many fields a row must have: it may leave out unnamed ones at the end."""
        return max((n for n, name in enumerate(self.names, 1) if name not in self.unnamed), default=1)


class Headers:
    """Reads the top of each file. The work is done once for files that start alike."""

    def __init__(self, options: FormatOptions) -> None:
        self._options = options
        self._known: dict[bytes, Layout] = {}

    def read(self, data: bytes, name: str) -> tuple[Layout, int] | None:
        """Return the layout and where the rows start, or None for an empty file."""
        start = first.end() if (first := _LINE.match(data)) else 0
        if (layout := self._known.get(data[:start])) is None:
            if (found := self._find(data, name)) is None:
                return None
            layout, start = found
            if len(layout.names) > 1 and self._options.header != 0:
                self._known[data[:start]] = layout
        dialect = layout.dialect
        if skip := self._options.skip_after_header:
            for _, end in islice(_filled_records(dialect, data, start), skip):
                start = end
        elif _starts_without_figures(dialect.delimiter, data, start):
            table_layout.check_first_rows(_sample(dialect, data, start), self._options, f"{name} line")
        if dialect.delimiter == b";" and not (self._options.decimal or self._options.thousands):
            _check_points(data, start, name)
        if data.startswith(b'"', start) and _quotes_everything(dialect.delimiter, data, start):
            layout = replace(layout, quotes_everything=True)
        return layout, start

    def _find(self, data: bytes, name: str) -> tuple[Layout, int] | None:
        options, start = self._options, 0
        delimiter = options.delimiter.encode() if options.delimiter else None
        if sep_line := _SEP_LINE.match(data):
            delimiter, start = delimiter or sep_line[1], sep_line.end()
        if options.header and options.header > 1:
            start = max((line.end() for line in islice(_LINE.finditer(data), options.header - 1)), default=0)
        start = self._past_blanks(data, start)
        if start == len(data):
            if start and (options.header or 0) > 1:
                raise DataError(f"{name}: there is no header at line {options.header}.", "Check header=.")
            return None
        dialect = self._dialect(delimiter or self._delimiter(data, start, name))
        for cells, end in dialect.records(data, start):
            if any(cells) or len(cells) > MAX_COLUMNS:
                break
            start = end
        else:
            return None
        number = count_lines(data[:start]) + 1
        check_column_count(len(cells), name)
        header = as_text(data[start:end], name, number)
        if "\0" in header:
            raise wrong_encoding(f"{name} line {number}", options.encoding)
        if re.match(r"\s*<(!doctype|html|\?xml)", header, re.IGNORECASE):
            raise DataError(f"{name}: it is a web page or XML, not CSV.", "Check where it comes from.")
        if dialect.normalise(
            data[start:end].rstrip(b"\r\n") + b"\n", Span(0, name, number, 1), 1, len(cells)
        )[1]:
            raise unclosed_quote(f"{name} line {number}")
        if options.header == 0:
            names = tuple(f"column{index + 1}" for index in range(len(cells)))
            return Layout(dialect, names, ()), start
        lines = _sample(dialect, data, start)
        if len(cells) == 1 and not delimiter:
            self._check_single_column(data, start, lines[0], name)
        table_layout.check_header(lines, options, f"{name} line")
        named, unnamed = table_layout.column_names(lines[0], f"{name} line {number}")
        return Layout(dialect, tuple(named), tuple(unnamed)), end

    def _past_blanks(self, data: bytes, start: int) -> int:
        comment = self._dialect(b",").comment
        while blanks := _BLANK_LINES.match(data, start):
            start = blanks.end()
            if not (comment and data.startswith(comment, start) and (line := _LINE.match(data, start))):
                break
            start = line.end()
        return start

    def _dialect(self, delimiter: bytes) -> Dialect:
        return _dialect(delimiter, self._options.quote.encode(), (self._options.comment or "").encode())

    def _widths(self, delimiter: bytes, data: bytes, start: int) -> list[int]:
        return [len(line.cells) for line in _sample(self._dialect(delimiter), data, start)] or [1]

    def _delimiter(self, data: bytes, start: int, name: str) -> bytes:
        is_tsv = split_name(name)[0] == "tsv"
        header = re.compile(rb'(?:"[^"]*+"|[^\r\n])*+').match(data, start)
        bare = re.sub(rb'"[^"]*"', b"", header[0] if header else b"")
        found = [delimiter for delimiter in _DELIMITERS if delimiter in bare]
        if is_tsv and (not found or b"\t" in found):
            return b"\t"
        if len(found) < 2:
            return found[0] if found else b","
        widths = {delimiter: self._widths(delimiter, data, start) for delimiter in found}
        even = [delimiter for delimiter in found if len(set(widths[delimiter])) == 1] or found
        best, *others = sorted(even, key=lambda delimiter: -widths[delimiter][0])
        if others and widths[others[0]][0] == widths[best][0]:
            choices = " or ".join(f"delimiter={mark.decode()!r}" for mark in (best, others[0]))
            raise DataError(f"{name}: its header can be split in two ways.", f"Set {choices}.")
        return best

    def _check_single_column(self, data: bytes, start: int, title: Line, name: str) -> None:
        """Refuse a title above the table.

        It has no delimiter, so the table under it would pass for one column of text.
        """
        if self._options.header is not None:
            return
        for delimiter in _DELIMITERS:
            lines = _sample(self._dialect(delimiter), data, start)
            width = max(len(line.cells) for line in lines[len(lines) // 2 :])
            table = [line for line in lines if len(line.cells) == width > 1]
            is_table = len(table) > 1 and 2 * len(table) > len(lines) - lines.index(table[0])
            if is_table and table_layout.could_be_names(table[0]):
                raise table_layout.title_error(title, table[0].number, f"{name} line")


_dialect = cache(Dialect)


@cache
def _figure(delimiter: bytes) -> re.Pattern[bytes]:
    return re.compile(
        rb'(?<![^%b\r\n]) *"?[-.]*[0-9][-0-9.,:/ TZ]*?"?[%b\r\n]' % ((re.escape(delimiter),) * 2)
    )


def _starts_without_figures(delimiter: bytes, data: bytes, start: int) -> bool:
    """Say whether the file starts without numbers or dates. This quick test spares most files a closer one."""
    found = _figure(delimiter).search(data, start, start + _SAMPLE_BYTES)
    return found is not None and count_lines(data[start : found.start()]) > 0


def _check_points(data: bytes, start: int, name: str) -> None:
    """Refuse ambiguous points in numbers. Semicolons suggest decimal commas, and there 12.000 is twelve thousand."""
    first = None
    for number in _POINTED.finditer(data, max(start - 1, 0)):
        if not re.fullmatch(rb"[1-9][0-9]{0,2}\.[0-9]{3}", number[1]):
            return
        first = first or number
    if first:
        raise DataError(
            f"{name} line {count_lines(data[: first.end()]) + 1}: in a file with semicolons, "
            f"{shown(first[1].decode())} could have a decimal point or a thousands separator.",
            'Set decimal=".", or thousands="." and decimal=",".',
        )


def _quotes_everything(delimiter: bytes, data: bytes, start: int) -> bool:
    head, mark = data[: start + _SAMPLE_BYTES], re.escape(delimiter)
    quoted = re.match(rb'(?:"(?:[^"]++|"")*+"(?:%b|[\r\n]+))*+' % mark, head)
    rest = head[quoted.end() if quoted else 0 :]
    if rest and not (len(data) > len(head) and rest.startswith(b'"')):
        return False
    # Where only text is quoted, "" is text. A quoted number or date shows that the quotes mean nothing.
    figure = re.compile(rb'[\r\n%b]"(?:-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?"|%b)' % (mark, DATE.encode()))
    return figure.search(head, max(start - 1, 0)) is not None


def _filled_records(dialect: Dialect, data: bytes, start: int) -> Iterator[tuple[Line, int]]:
    number = count_lines(data[:start]) + 1
    for cells, end in dialect.records(data, start):
        if any(cells):
            yield Line(number, [cell.decode(errors="replace") for cell in cells]), end
        number, start = number + count_lines(data[start:end]), end


def _sample(dialect: Dialect, data: bytes, start: int) -> list[Line]:
    lines = []
    for line, end in islice(_filled_records(dialect, data, start), SAMPLE_ROWS):
        lines.append(line)
        if end > start + _SAMPLE_BYTES and len(lines) > 2:
            break
    return lines
