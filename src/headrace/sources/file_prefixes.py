"""Tells whether a file begins with content that was seen before, in one pass however many contents there are."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import xxhash

from headrace.model.errors import DataError
from headrace.sources.file_listing import FoundFile

_LINE_ENDS = b"\r\n"


class Content(NamedTuple):
    """Describes a file's decompressed bytes."""

    digest: str
    size: int


def content_of(file: FoundFile) -> Content:
    state, size = xxhash.xxh3_128(), 0
    for chunk in _chunks(file):
        state.update(chunk)
        size += len(chunk)
    return Content(state.hexdigest(), size)


def find_prefixes(file: FoundFile, contents: Mapping[str, Content], exact: Collection[str]) -> list[str]:
    """Return the names of the contents that the file equals, or continues on a new line unless they are `exact`."""
    sizes = sorted({one.size for name, one in contents.items() if name not in exact}, reverse=True)
    prefixes, state, done, last = set(), xxhash.xxh3_128(), 0, b"\n"
    for chunk in _chunks(file):
        start = 0
        while sizes and (cut := sizes[-1] - done) < len(chunk):
            state.update(chunk[start:cut])
            # Unless a line ends at the seam, the row that was last has changed.
            if chunk[cut] in _LINE_ENDS or (chunk[cut - 1] if cut else last[-1]) in _LINE_ENDS:
                prefixes.add(Content(state.hexdigest(), sizes[-1]))
            start = cut
            sizes.pop()
        state.update(chunk[start:])
        done, last = done + len(chunk), chunk
    whole = Content(state.hexdigest(), done)
    return [name for name, one in contents.items() if one == whole or (one in prefixes and name not in exact)]


def _chunks(file: FoundFile) -> Iterator[bytes]:
    from headrace.formats.streams import SourceFile, byte_chunks

    assert file.local
    with suppress(DataError):  # A file that does not unpack is the parser's to report.
        yield from byte_chunks(SourceFile(file.url, file.local))
