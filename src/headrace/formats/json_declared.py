"""Reads JSON values as the type that `columns=` declares."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
from pyarrow import types as is_

from headrace.formats import json_arrays
from headrace.formats.declared import parse_declared
from headrace.formats.json_arrays import Where
from headrace.formats.json_syntax import Cursor, NotFinite, encode
from headrace.model.errors import DataError, sensitive, shown
from headrace.model.format_options import FormatOptions
from headrace.rows.arrays import offsets
from headrace.rows.types import JSON, type_name


def build(values: Sequence[Any], type_: pa.DataType, options: FormatOptions, where: Where) -> pa.Array:
    if type_ == JSON:
        return json_arrays.json_texts(values, where)
    if is_.is_nested(type_):
        return _nested(values, type_, options, where)
    kinds = set(map(type, values))
    if not kinds & {str, dict, list}:
        texts = json_arrays.scalar_texts(values)
    else:
        if kinds & {dict, list}:
            json_arrays.json_texts(values, where)
        written = [v if v is None or type(v) in (str, NotFinite) else encode(v).decode() for v in values]
        texts = json_arrays.string_texts(
            written if type_ == pa.string() else [v or None for v in written], where
        )
    return texts if type_ == pa.string() else parse_declared(texts, type_, options, where)


def build_from_texts(texts: pa.Array, type_: pa.DataType, options: FormatOptions, where: Where) -> pa.Array:
    """Parse table cells that hold JSON."""
    values = []
    for index, cell in enumerate(texts.to_pylist()):
        cursor = Cursor.over(cell or "null", "", None)
        try:
            values.append(cursor.value())
            if cursor.peek():
                raise cursor.invalid("more follows the value")
        except DataError as error:
            raise DataError(where(index) + error.marked_problem, error.marked_fix) from None
    return build(values, type_, options, where)


def _nested(values: Sequence[Any], type_: pa.DataType, options: FormatOptions, where: Where) -> pa.Array:
    kind = list if is_.is_list(type_) else dict
    for index, value in enumerate(values):
        if value is not None and type(value) is not kind:
            found = encode(value)[:60].decode(errors="ignore")
            raise DataError(
                f"{where(index)}: {sensitive(found)} is not a {type_name(type_)}.", "Declare it as JSON."
            )
    nulls = json_arrays.nulls_of(values)
    filled: list[Any] = [value or kind() for value in values]
    if is_.is_struct(type_):
        return _struct(filled, type_, nulls, options, where)
    lengths = list(map(len, filled))
    inner = json_arrays.item_places(lengths, where)
    firsts = list(chain.from_iterable(filled))
    if kind is list:
        items = build(firsts, type_.value_type, options, inner)
        return pa.ListArray.from_arrays(offsets(lengths), items, type_, mask=nulls)
    keys = build(firsts, type_.key_type, options, inner)
    if keys.null_count:
        raise DataError(f"{inner(firsts.index(''))}: a key is empty.", "Declare the keys as VARCHAR.")
    items = build(list(chain.from_iterable(map(dict.values, filled))), type_.item_type, options, inner)
    return pa.MapArray.from_arrays(offsets(lengths), keys, items, type=type_, mask=nulls)


def _struct(
    objects: list[Any], type_: pa.DataType, nulls: pa.Array, options: FormatOptions, where: Where
) -> pa.Array:
    names = set(type_.names)
    for index, entries in enumerate(objects):
        if not names.issuperset(entries):
            for key in (key for key in entries if key not in names and entries[key] is not None):
                raise DataError(
                    f"{where(index)}: the key {shown(key)} is not in the declared {type_name(type_)}.",
                    "Add it to the type, or declare the column as JSON.",
                )
    parts = [build(json_arrays.field_values(objects, part.name), part.type, options, where) for part in type_]
    return pa.StructArray.from_arrays(parts, fields=list(type_), mask=nulls)
