"""Handles CSV's quoting. Arrow parses it; this finds where Arrow would be lenient, and normalises what people typed."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import pyarrow as pa
import pyarrow.compute as pc

from headrace.formats.limits import MAX_COLUMNS
from headrace.formats.pieces import Span
from headrace.formats.streams import as_text, count_lines
from headrace.model.errors import DataError
from headrace.rows.arrays import octets

_LINE_END = re.compile(rb"\r\n?|\n")
# Stands for a quoted field while the text around it is normalised. No UTF-8 text holds it.
_HOLE = b"\xff"
_SMALL_BYTES = 1 << 16
_QUOTE_FIX = 'Quote the whole value and double the quotes in it, or set quote="" if quotes mean nothing here.'


@dataclass(frozen=True)
class Dialect:
    delimiter: bytes
    quote: bytes
    comment: bytes

    @cached_property
    def spaces(self) -> bytes:
        return b" \t".replace(self.delimiter, b"")

    @cached_property
    def _quoted(self) -> bytes:
        """Return the pattern of a quoted field. An unclosed one runs to the end."""
        return (
            rb"%(q)b(?:[^%(q)b]++|%(q)b%(q)b)*+(?:%(q)b|\Z)" % {b"q": self.quote} if self.quote else b"(?!)"
        )

    @cached_property
    def _field(self) -> re.Pattern[bytes]:
        return re.compile(
            rb"[%b]*+(%b)?([^%b\r\n]*+)" % (self.spaces, self._quoted, re.escape(self.delimiter))
        )

    @cached_property
    def _quoted_fields(self) -> re.Pattern[bytes]:
        start = rb"(?<![^%b\r\n])[%b]*+" % (re.escape(self.delimiter), self.spaces)
        comment = rb"(?<![^\r\n])%b[^\r\n]*+|" % re.escape(self.comment) if self.comment else b""
        return re.compile(rb"%b%b(%b)" % (comment, start, self._quoted))

    @cached_property
    def _regular(self) -> re.Pattern[bytes]:
        return re.compile(
            rb"(?:[^%(q)b]*+(?<![^%(d)b\r\n])(?:%(q)b[^%(q)b]*+%(q)b)++(?![^%(d)b\r\n]))*+[^%(q)b]*+"
            % {b"q": self.quote, b"d": re.escape(self.delimiter)}
        )

    def records(self, data: bytes, start: int = 0) -> Iterator[tuple[list[bytes], int]]:
        """Yield each record's values and its end, slowly. A comment has no values."""
        while start < len(data):
            cells = []
            is_comment = self.comment and data.startswith(self.comment, start)
            while not is_comment and (field := self._field.match(data, start)):
                inside = (field[1] or b"")[1:-1].replace(self.quote * 2, self.quote)
                cells.append(inside + field[2].rstrip(self.spaces))
                start = field.end()
                if not data.startswith(self.delimiter, start) or len(cells) > MAX_COLUMNS:
                    break
                start += 1
            start = end.end() if (end := _LINE_END.search(data, start)) else len(data)
            yield cells, start

    def regular_end(self, data: bytes) -> int | None:
        """Return where the last whole record ends, or None if there are quotes or comments to normalise."""
        if self.comment and self.comment in data:
            return None
        if not self.quote or self.quote not in data:
            return len(data)
        if len(data) < _SMALL_BYTES and self._regular.fullmatch(data):
            return len(data)
        # Each opening quote must follow the edge of a field, and each closing one come before an edge.
        view = octets(data)
        is_quote = pc.equal(view, octets(self.quote)[0])
        before = b"\n" * data.startswith(self.quote) + _as_bytes(view[:-1].filter(is_quote[1:]))
        after = _as_bytes(view[1:].filter(is_quote[:-1]))
        if (before[::2] + after[1::2]).translate(None, self.delimiter + self.quote + b"\r\n"):
            return None
        end, is_open = len(data), len(before) % 2
        while is_open:
            quote = data.rfind(self.quote, 0, end)
            start = data.rfind(b"\n", 0, quote) + 1
            start = data.rfind(b"\r", start, quote) + 1 or start
            is_open ^= data.count(self.quote, start, end) % 2
            end = start
        return end

    def normalise(self, data: bytes, span: Span, named: int, width: int) -> tuple[bytes, bytes]:
        """Give records `width` fields and no padding, on the lines they had. Also return any unfinished record."""
        as_text(data, span.name, span.first)
        parts = self._quoted_fields.split(data)
        quoted = [field for field in parts[1::2] if field is not None]
        parts[1::2] = [b"" if field is None else _HOLE for field in parts[1::2]]
        outside = self._unpadded(b"".join(parts).replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        *records, unfinished = outside.split(b"\n")

        def where(index: int) -> str:
            holes = sum(record.count(_HOLE) for record in records[:index])
            return f"{span.name} line {span.first + index + sum(map(count_lines, quoted[:holes]))}"

        if stray := re.search(rb"%b[^%b\n]" % (_HOLE, re.escape(self.delimiter)), outside):
            index = outside.count(b"\n", 0, stray.start())
            raise DataError(f"{where(index)}: a value goes on after its closing quote.", _QUOTE_FIX)
        for index, record in enumerate(records):
            if (count := record.count(self.delimiter) + 1) != width:
                bare = record.rstrip(self.delimiter)
                if bare and (count < named or bare.count(self.delimiter) >= width):
                    raise _ragged(where(index), count, named)
                records[index] = bare and bare + self.delimiter * (width - 1 - bare.count(self.delimiter))
        parts = b"\n".join([*records, _HOLE + _HOLE + unfinished]).split(_HOLE)
        cut = len(quoted) - unfinished.count(_HOLE)
        return _filled(parts[: cut + 1], quoted[:cut]), _filled(parts[cut + 2 :], quoted[cut:])

    def without_bad_lines(
        self, data: bytes, span: Span, named: int, width: int, tell: Callable[[int, bytes, DataError], None]
    ) -> bytes:
        """Blank the lines that `normalise` refuses. A bad record of several lines raises: where it ends is a guess."""
        kept, start, line = [], 0, span.first
        while start < len(data):
            end = found.end() if (found := _LINE_END.search(data, start)) else len(data)
            if has_quote := bool(self.quote) and self.quote in data[start:end]:
                end = next(self.records(data, start))[1]
            record, start = data[start:end], end
            height = count_lines(record) if has_quote else 1
            if has_quote or record.count(self.delimiter) + 1 != width or not record.isascii():
                try:
                    self.normalise(record, span._replace(first=line), named, width)
                except DataError as error:
                    if height > 1:
                        raise
                    tell(line, bare := record.rstrip(b"\r\n"), error)
                    record = record[len(bare) :]
            kept.append(record)
            line += height
        return b"".join(kept)

    def _unpadded(self, text: bytes) -> bytes:
        for edge in (self.delimiter, b"\n"):
            if any(edge + space in text or space + edge in text for space in map(bytes, zip(self.spaces))):
                text = edge.join(map(bytes.strip, text.split(edge), repeat(self.spaces)))
        return text.lstrip(self.spaces)


def unclosed_quote(where: str) -> DataError:
    return DataError(f"{where}: a quote opens and never closes.", f"The file may be cut short. {_QUOTE_FIX}")


def _ragged(where: str, count: int, expected: int) -> DataError:
    return DataError(
        f"{where}: it has {count} field{'s' * (count != 1)}, and the header has {expected}.",
        "Fix the file, or set delimiter=. For lines that are no part of the table, set header= to the line "
        "that holds the names, skip_footer= or comment=.",
    )


def _filled(around: list[bytes], fields: list[bytes]) -> bytes:
    whole = around + fields
    whole[::2], whole[1::2] = around, fields
    return b"".join(whole)


def _as_bytes(values: pa.Array) -> bytes:
    return bytes(values.buffers()[1][: len(values)])
