"""Reads rows from JSON documents that arrive one by one, such as an API's pages."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain

from headrace.formats.gather import Gatherer
from headrace.formats.json_column import JsonColumn
from headrace.formats.json_file import document_records, record_pieces
from headrace.formats.pieces import Piece
from headrace.model.context import Context
from headrace.model.errors import DataError
from headrace.model.format_options import FormatOptions
from headrace.rows.rows import Rows


def rows_from_json(
    documents: Iterable[tuple[str, bytes]],
    *,
    records: str | None,
    columns: Mapping[str, str] | None,
    context: Context,
    date_format: tuple[str, ...] = (),
) -> Rows:
    """Read documents, each a name for messages and a body. They are asked for once, and typed as files are."""
    options = FormatOptions(records=records, date_format=date_format)
    gatherer = Gatherer(partial(JsonColumn, options), columns)
    sizes: list[tuple[str, int]] = []
    fresh = iter(documents)

    with (context.scratch() / "documents").open("w+b") as kept:

        def bodies() -> Iterator[tuple[str, bytes]]:
            kept.seek(0)
            for name, size in sizes:
                yield name, kept.read(size)
            for name, body in fresh:
                if not body.strip():
                    raise DataError(f"{name}: it is empty, not JSON.", "Check what was sent.")
                sizes.append((name, kept.write(body)))
                yield name, body

        def parse() -> Iterator[Piece]:
            each = (
                document_records(n, name, [body], options, gatherer)
                for n, (name, body) in enumerate(bodies())
            )
            return record_pieces(chain.from_iterable(each), "record")

        return gatherer.rows(parse, context)
