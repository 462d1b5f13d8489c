"""Decides whether rows that were parsed earlier have the types that parsing all of today's files would give."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
from pyarrow import types as is_

from headrace.formats.reading import ParsedFiles
from headrace.formats.text_values import NUMBER
from headrace.model.errors import DataError
from headrace.rows.arrays import all_match, matches
from headrace.rows.rows import Rows
from headrace.rows.types import JSON
from headrace.sources.file_listing import FoundFile

Parse = Callable[[Sequence[FoundFile], pa.Schema | None], ParsedFiles]

_EMPTY_OBJECT = r"\{\}"
_BEYOND_A_DECIMAL = r".*[eEnN].*|.{39,}"


def empty_objects(rows: Rows, is_json: bool) -> set[str] | None:
    """Return the fields that are JSON only for want of values: {} fits a struct, should one come.

    None if a field may be numbers that only text can hold, which no schema tells from strings.
    """
    if not is_json:
        return set()
    empty = pa.RecordBatch.from_arrays(
        [pa.nulls(0, type_) for type_ in rows.schema.types], schema=rows.schema
    )
    blank = {path for path, _ in _texts(empty)}
    only_numbers, odd = set(blank), set()
    for batch in rows.batches() if blank else ():
        for path, texts in _texts(batch):
            if path in blank and not all_match(texts, _EMPTY_OBJECT):
                blank.remove(path)
            if path in only_numbers and not all_match(texts, NUMBER):
                only_numbers.remove(path)
            if path in only_numbers and matches(texts, _BEYOND_A_DECIMAL).true_count:
                odd.add(path)
        if not blank and not only_numbers:
            break
    return None if odd & only_numbers else blank


def decided_by_few(
    schema: pa.Schema, blank: set[str], files: Sequence[FoundFile], parse: Parse, is_json: bool
) -> bool:
    """Say whether these files, which start with the source's first, need the whole schema by themselves.

    Types only widen as files are added. So if all files fit the schema and a few need it, it is exact.
    """
    try:
        rows = parse(files[:1], None).rows
        # The order and spelling of names are those of the first file that has them.
        if list(_names(rows.schema)) != list(_names(schema)):
            return False
        if len(files) > 1 and (rows.schema != schema or empty_objects(rows, is_json) != blank):
            rows = parse(files, None).rows
    except DataError:
        return False
    return bool(rows.schema == schema and empty_objects(rows, is_json) == blank)


def _names(fields: pa.Schema | pa.StructType, path: str = "") -> Iterator[str]:
    for field in fields:
        yield (own := f"{path}\0{field.name}")
        type_ = field.type
        while is_.is_list(type_):
            type_ = type_.value_type
        if is_.is_struct(type_):
            yield from _names(type_, own)


def _texts(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
    waiting = list(zip(batch.schema.names, batch.columns, strict=True))
    for path, array in waiting:
        if is_.is_struct(array.type):
            waiting += zip((f"{path}\0{name}" for name in array.type.names), array.flatten(), strict=True)
        elif is_.is_list(array.type):
            waiting.append((path, array.flatten()))
        elif array.type in (JSON, pa.string()):
            yield path, array.storage if array.type == JSON else array
