"""Parses JSON of any size one record at a time, keeping every digit of its numbers."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from headrace.formats.limits import check_record_size, too_deep
from headrace.model.errors import DataError, shown

_SPACE = re.compile(r"[ \t\r\n]*")
_LONGEST_TOKEN = len("-Infinity") + 3
_FIRST_KEY = re.compile(r'[ \t\r\n]*(\{\s*"[^"]*")')
WORTH_BYTES = 1 << 16
"""Sets the size below which JSON is parsed one record at a time."""


class NotFinite(str):
    """Represents NaN or Infinity, which Python writes although JSON has no such numbers."""

    __slots__ = ()


class _RepeatedKeyError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        for key, value in pairs:
            if entries[key] != value:
                raise _RepeatedKeyError(key)
    return entries


# A number with a point stays as it was written. `strict=False` allows raw control characters in strings.
_decode = json.JSONDecoder(
    parse_float=msgspec.Raw, parse_constant=NotFinite, object_pairs_hook=_object, strict=False
).raw_decode
encode = msgspec.json.Encoder(enc_hook=str).encode
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


def plain_objects(texts: Sequence[bytes], as_lists: bool = False) -> list[Any] | None:
    """Parse objects, or lists of them, as `Cursor` would but faster. Return None if any needs the careful parser."""
    decoder = msgspec.json.Decoder(list[dict[str, Any]] if as_lists else dict, float_hook=msgspec.Raw)
    try:
        values = list(map(decoder.decode, texts))
        colons = encode(values).count(b":")
    except (ValueError, RecursionError):
        return None
    # Of a key that comes twice one is gone, with its colon.
    written = b"".join(texts)
    is_whole = colons == written.count(b":") and not _ESCAPED_COLON.search(written)
    return values if is_whole else None


class Cursor:
    """Tracks a position in a stream of JSON text."""

    def __init__(self, chunks: Iterator[str], name: str, line: int | None = 1) -> None:
        self.name = name
        self._chunks, self._line = chunks, line
        self._text, self._at = "", 0
        self._dropped = 0
        self._next_try = 0

    @classmethod
    def over(cls, text: str, name: str, line: int | None) -> "Cursor":
        cursor = cls(iter(()), name, line)
        cursor._text = text
        return cursor

    @property
    def place(self) -> int:
        """Return how many characters have been read."""
        return self._dropped + self._at

    def where(self, at: int | None = None) -> str:
        if self._line is None:
            return self.name
        return f"{self.name} line {self._line + self._text.count(chr(10), 0, self._at if at is None else at)}"

    def peek(self) -> str:
        """Return the next character that is not a space, or "" at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self._text) - _LONGEST_TOKEN or error.msg.startswith(
                    "Unterminated"
                )
                if cut_short and self._more():
                    continue
                raise self.invalid(
                    error.msg.removesuffix(" at").removesuffix(" starting"), error.pos
                ) from None
            except RecursionError:
                raise too_deep(self.where()) from None
            except ValueError:
                raise self.invalid("a number has thousands of digits") from None
            except _RepeatedKeyError as error:
                raise DataError(
                    f"{self.where()}: an object has the key {shown(error.args[0])} twice, with different values.",
                    "Fix the file: one of the values would be lost.",
                ) from None
            # A number may go on in the next chunk.
            if end + 2 >= len(self._text) and self._more():
                continue
            self._at = end
            return value

    def is_long(self) -> bool:
        """Say whether so much lies ahead that `runs` is worth a try. After one, it waits a while."""
        return self.place >= self._next_try and len(self._text) - self._at > WORTH_BYTES

    def runs(self, size: int) -> Iterator[tuple[int, str]]:
        """Guess at the runs of an array's objects that lie ahead: where each ends, and its text.

        A wrong guess does not parse. The cursor stays where it is until `move_to` accepts a run.
        """
        start = self.place
        self._next_try = start + size
        while True:
            if self._dropped + len(self._text) - start < size:
                self._more()
            if not (comma := _end_of_run(self._text, start - self._dropped, size)):
                return
            run, start = self._text[start - self._dropped : comma], self._dropped + comma + 1
            yield start - 1, run

    def move_to(self, end: int) -> None:
        self._at, self._next_try = end - self._dropped, 0

    def members(self) -> Iterator[str | None]:
        """Step through an array, or an object and its keys. The caller takes each value."""
        closing = "]" if self.peek() == "[" else "}"
        self._at += 1
        more = self.peek() != closing
        while more:
            key = None
            if closing == "}":
                if self.peek() != '"':
                    raise self.invalid("Expecting a key in double quotes")
                key = self.value()
                self._expect(":")
            yield key
            if more := self.peek() != closing:
                self._expect(",")
        self._at += 1

    def skip(self, levels: int = 2) -> None:
        """Skip a value that may be larger than any record."""
        if levels and self.peek() in ("[", "{") and len(self._text) > 1 << 20:
            for _ in self.members():
                self.skip(levels - 1)
        else:
            self.value()

    def invalid(self, reason: str, at: int | None = None) -> DataError:
        at = self._at if at is None else at
        found = self._text[at : at + 30].partition("\n")[0]
        fix = "Fix it, or check that it is whole and that its format is JSON."
        if found.startswith("<"):
            fix = "It looks like a web page or XML: check where it comes from."
        elif "\0" in found:
            fix = 'If it was saved as UTF-16, set encoding="utf-16-le" or "utf-16-be".'
        place = shown(found) if found else "the end"
        return DataError(f"{self.where(at)}: it is not valid JSON at {place} ({reason.lower()}).", fix)

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            raise self.invalid(f"Expecting '{character}'")
        self._at += 1

    def _more(self) -> bool:
        rest, added = self._text[self._at :], ""
        check_record_size(len(rest), self.name, "Set records= to the path of the rows inside it.")
        # Doubling keeps the work on a long value linear.
        for chunk in self._chunks:
            added += chunk
            if len(added) > len(rest):
                break
        if not added:
            return False
        if self._line is not None:
            self._line += self._text.count("\n", 0, self._at)
        self._dropped += self._at
        self._text, self._at = rest + added if self._text else added.removeprefix("\ufeff"), 0
        return True


def _end_of_run(text: str, start: int, size: int) -> int | None:
    """Return the last comma, within `size`, before an object that starts as the one at `start` does."""
    if not (opening := _FIRST_KEY.match(text, start)):
        return None
    end = min(start + size, len(text))
    depth = _opened(text, start, end)
    while (cut := text.rfind(opening[1], opening.end(), end)) > 0:
        depth, end = depth - _opened(text, cut, end), cut
        comma = text.rfind(",", start, cut)
        if not depth and comma > 0 and not text[comma + 1 : cut].strip(" \t\r\n"):
            return comma
    return None


def _opened(text: str, start: int, end: int) -> int:
    # Finding that there are none is many times faster than counting.
    left, right = (text.find(mark, start, end) >= 0 and text.count(mark, start, end) for mark in "[]")
    return left - right
