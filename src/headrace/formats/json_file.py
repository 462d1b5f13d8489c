"""Reads JSON documents and JSON Lines into pieces whose columns are lists of parsed values."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from headrace.formats.gather import Gatherer
from headrace.formats.json_arrays import check_keys, field_values
from headrace.formats.json_bulk import BulkParser
from headrace.formats.json_paths import split_path, walk
from headrace.formats.json_syntax import WORTH_BYTES, Cursor, plain_objects
from headrace.formats.limits import check_column_count
from headrace.formats.pieces import Piece, Places, Span
from headrace.formats.streams import SourceFile, byte_chunks, decoded, refuse_empty
from headrace.model.format_options import FormatOptions
from headrace.model.names import refuse_clashing_names
from headrace.rows.threads import ahead

PIECE_CELLS = 1 << 20
"""Limits a piece's cells, since a key that a record lacks takes memory too."""
_PIECE_CHARACTERS = 1 << 20
# Arrow refuses a single value of over a megabyte, and a character may take several bytes.
_RUN_CHARACTERS = 1 << 19

Numbered = tuple[int, str, int, dict[str, Any], int]
"""Holds a record's file and its name, its number there, the record, and its size."""


def document_records(
    index: int, name: str, chunks: Iterable[bytes], options: FormatOptions, gatherer: Gatherer
) -> Iterator[Numbered | Piece | None]:
    """Yield a document's records. None means that the records so far must be typed before any more are asked for."""
    cursor = Cursor(decoded(chunks, options.encoding, name), name)
    path, number, start = split_path(options.records), 0, 0

    def in_bulk() -> Iterator[dict[str, Any] | Piece | None]:
        yield None
        parser = BulkParser.following(gatherer.columns())

        def parse(run: tuple[int, str]) -> dict[str, Any] | None:
            return parser.items(run[1].encode(errors="surrogatepass")) if parser else None

        size = _RUN_CHARACTERS if gatherer.columns() else WORTH_BYTES
        if parser and number:
            size = min(size, PIECE_CELLS // parser.width * cursor.place // number)
        for (end, items), columns in ahead(parse, cursor.runs(size)):
            if not columns:
                if lists := plain_objects([f"[{items}]".encode(errors="surrogatepass")], as_lists=True):
                    cursor.move_to(end)
                    yield from lists[0]
                return
            cursor.move_to(end)
            span = Span(index, name, number + 1, len(next(iter(columns.values()))))
            yield Piece(columns, Places.dense([span], "record"))

    if not cursor.peek():
        refuse_empty(name, options)
    while cursor.peek():
        for record in walk(cursor, path, in_bulk):
            if type(record) is not dict:
                yield record
                number += record.places.rows if record else 0
            else:
                number += 1
                yield index, name, number, record, cursor.place - start
            start = cursor.place


def record_pieces(records: Iterable[Numbered | Piece | None], unit: str) -> Iterator[Piece]:
    pending: list[Numbered] = []
    keys: dict[str, Any] = {}
    size = 0
    for numbered in records:
        if not isinstance(numbered, tuple):
            if pending:
                yield _piece(pending, list(keys), unit)
                pending, keys, size = [], {}, 0
            if numbered:
                yield numbered
            continue
        pending.append(numbered)
        keys.update(numbered[3])
        size += numbered[4]
        if size > _PIECE_CHARACTERS or len(pending) * len(keys) > PIECE_CELLS:
            yield _piece(pending, list(keys), unit)
            pending, keys, size = [], {}, 0
    if pending:
        yield _piece(pending, list(keys), unit)


def _piece(pending: list[Numbered], keys: list[str], unit: str) -> Piece:
    spans: list[Span] = []
    positions: list[int] = []
    start = 0
    for file, group in groupby(pending, key=itemgetter(0)):
        numbers = [numbered[2] for numbered in group]
        spans.append(Span(file, pending[len(positions)][1], numbers[0], numbers[-1] - numbers[0] + 1))
        positions += [start + number - numbers[0] for number in numbers]
        start += spans[-1].length
    places = Places(spans, len(pending), lambda: positions, unit)
    check_column_count(len(keys), spans[-1].name)
    check_keys(keys, spans[-1].name)
    records = [numbered[3] for numbered in pending]
    columns: dict[str, list[Any]] = {}
    spellings: dict[str, str] = {}
    for key in keys:
        values = field_values(records, key)
        name = spellings.setdefault(_column_name(key).lower(), _column_name(key))
        if name in columns:
            _refuse_clash_within_file(pending)
            values = [old if new is None else new for old, new in zip(columns[name], values, strict=True)]
        columns[name] = values
    return Piece(columns, places)


def _column_name(key: str) -> str:
    return key or "column1"


def _refuse_clash_within_file(pending: list[Numbered]) -> None:
    """Refuse names that differ only in case within one file, which has two fields then.

    Files may differ in a name's case.
    """
    for (_, name), group in groupby(pending, key=itemgetter(0, 1)):
        keys = dict.fromkeys(chain.from_iterable(numbered[3] for numbered in group))
        refuse_clashing_names(map(_column_name, keys), name)


def json_pieces(files: Sequence[SourceFile], options: FormatOptions, gatherer: Gatherer) -> Iterator[Piece]:
    documents = (
        document_records(n, file.name, byte_chunks(file), options, gatherer) for n, file in enumerate(files)
    )
    return record_pieces(chain.from_iterable(documents), "record")
