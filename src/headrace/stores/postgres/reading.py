"""Reads a query's rows through COPY TO as CSV, the quickest way that keeps every digit."""

from collections.abc import Iterator

import pyarrow as pa
from psycopg.pq.abc import PGresult

from headrace.model.sql_tokens import tokens
from headrace.rows.threads import one_ahead
from headrace.stores.postgres.catalog import Catalog
from headrace.stores.postgres.decode import Decoder
from headrace.stores.postgres.session import Session
from headrace.stores.postgres.types import PgType

_CHUNK_BYTES = 6 << 20
_LOT_CELLS = 1 << 20  # A NULL comes as one byte, and may take sixteen.


def result_names(shape: PGresult) -> list[str]:
    return [(shape.fname(index) or b"").decode() for index in range(shape.nfields)]


def read_texts(session: Session, query: str, decoder: Decoder) -> Iterator[pa.RecordBatch]:
    """Read a query's rows a value at a time, for where there is no COPY."""
    buffered: list[pa.RecordBatch] = []
    size = 0
    for result in session.texts(query):
        rows, columns = range(result.ntuples), range(result.nfields)
        texts = [pa.array([result.get_value(row, column) for row in rows], pa.string()) for column in columns]
        buffered.append(pa.RecordBatch.from_arrays(texts, names=list(map(str, columns))))
        size += buffered[-1].nbytes + 1000
        if size >= _CHUNK_BYTES or not rows:
            yield decoder.batch(pa.concat_batches(buffered).columns)
            buffered, size = [], 0


def _is_report(query: str) -> bool:
    """Return whether a statement gives rows but cannot be a subquery."""
    return next((token.word for token in tokens(query) if token.kind != "space"), "") in ("show", "explain")


def read_query(session: Session, catalog: Catalog, query: str) -> Iterator[pa.RecordBatch]:
    from pyarrow import csv

    shape = session.result_columns(query)
    types = catalog.types((shape.ftype(index), shape.fmod(index)) for index in range(shape.nfields))
    decoder = Decoder(session.where, result_names(shape), types)
    if _is_report(query):
        yield from read_texts(session, query, decoder)
        return
    aliases = [f"c{index}" for index in range(len(types))]
    if (exported := list(map(_exported, aliases, types))) != aliases:
        query = f"SELECT {', '.join(exported)} FROM ({query}\n) AS q ({', '.join(aliases)})"

    def parse(chunk: bytearray) -> pa.RecordBatch:
        table = csv.read_csv(
            pa.py_buffer(chunk),
            csv.ReadOptions(use_threads=False, block_size=len(chunk) + 1),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                check_utf8=False,  # The server has.
                column_types=dict.fromkeys(aliases, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        return decoder.batch([column.chunk(0) if len(column) else pa.nulls(0) for column in table.columns])

    # A header for each chunk also keeps a first value's U+FEFF from being taken for a byte order mark.
    header = f"{','.join(aliases)}\n".encode()
    copy = f"COPY ({query}\n) TO STDOUT (FORMAT csv)"
    yield from one_ahead(parse, session.copy_out(copy, header, _CHUNK_BYTES, _LOT_CELLS // len(aliases)))


def _exported(column: str, type_: PgType) -> str:
    if type_.leaf.kind == "money":
        column += "::numeric[]" if type_.item else "::numeric"
    if not type_.item:
        return column
    text = f"{column}::text"  # It starts with its bounds if they are not the usual ones.
    return f"CASE WHEN {text} LIKE '[%' THEN {text} ELSE array_to_json({text}[])::text END"
