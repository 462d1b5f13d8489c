"""Decides the type of a JSON field on every one of its values."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
from msgspec import Raw
from pyarrow import types as is_

from headrace.formats import json_arrays
from headrace.formats.json_arrays import Where
from headrace.formats.json_declared import build
from headrace.formats.json_syntax import NotFinite
from headrace.formats.text_column import TextColumn
from headrace.model.format_options import FormatOptions
from headrace.model.log import log
from headrace.rows.arrays import flags, offsets
from headrace.rows.types import JSON, is_number

MOST_FIELDS = 250
"""Limits a struct's fields. Objects with more keys than this between them are keyed by data, not by names."""
MOST_PARTS = 2_000
MOST_LEVELS = 24

_KINDS = {
    dict: "object", list: "list", str: "string", bool: "boolean", int: "number", Raw: "number",
    NotFinite: "number",
}  # fmt: skip
_ID = re.compile(r"[0-9]*|[0-9]{4}-[0-9]{2}(-[0-9]{2}([T ].*)?)?|[0-9a-fA-F-]{24,}")


class JsonColumn:
    """Infers the type of a column, or of a part of one.

    Its kind goes from none to that of its values, and on to "mixed".
    """

    def __init__(
        self,
        options: FormatOptions,
        declared: pa.DataType | None,
        floor: pa.DataType,
        parent: "JsonColumn | None" = None,
    ) -> None:
        self.stale = False
        self._options, self._declared = options, declared
        self._root: JsonColumn = parent._root if parent else self
        self._level: int = parent._level + 1 if parent else 0
        self._size = 0
        self._root._size += 1
        self._kind = _kind_of(floor)
        self._parts: dict[str, JsonColumn] = {}
        if is_.is_nested(floor) and self._kind != "mixed":
            self._parts = {part.name: self._part(part.type) for part in _fields(floor)}
        self._floor = floor
        self._gave_arrays = False
        self._leaf: TextColumn | None = None

    @property
    def type(self) -> pa.DataType:
        if self._declared is not None:
            return self._declared
        if self._kind == "object":
            return pa.struct({name: part.type for name, part in self._parts.items()})
        if self._kind == "list":
            return pa.list_(self._parts[""].type)
        if self._kind == "mixed":
            return JSON
        return self._leaf.type if self._leaf else self._floor

    def take(self, values: Sequence[Any], where: Where) -> pa.Array:
        if isinstance(values, pa.Array):
            return self._take_parsed(values, where)
        if self._declared is not None:
            return build(values, self._declared, self._options, where)
        kinds = {_KINDS[kind] for kind in set(map(type, values)) - {type(None)}}
        if not kinds:
            return pa.nulls(len(values))
        if len(every_kind := kinds | ({self._kind} if self._kind else set())) > 1:
            if every_kind == {"number", "string"} and self._level == 0:
                _mention_mix(values, "number" if self._kind == "string" else "string", where)
            self._mix()
        self._kind = self._kind or kinds.pop()
        if self._kind in ("object", "list"):
            nested = self._objects(values, where) if self._kind == "object" else self._lists(values, where)
            if self._level == 0 and self._size > MOST_PARTS:
                self._mix()
            elif nested is not None:
                self._gave_arrays = True
                return nested
        if self._kind == "mixed":
            return json_arrays.json_texts(values, where)
        is_text = self._kind == "string"
        return self._scalars(
            json_arrays.string_texts(values, where) if is_text else json_arrays.scalar_texts(values), where
        )

    def finish(self) -> None:
        for column in list(self._tree()):
            if column._kind == "object" and not column._parts:
                # No store has a struct without fields.
                column._mix()
            elif column._leaf:
                column._leaf.finish()
                self.stale |= column._leaf.stale
                column._leaf.stale = False

    def parser_type(self) -> pa.DataType | None:
        """Return a type in which Arrow's parser reads more values like those so far, or fails. None if none does."""
        if self._declared is not None:
            return self._declared_parser_type()
        if self._kind in ("object", "list"):
            parts = {name: part.parser_type() for name, part in self._parts.items()}
            if any(type_ is None for type_ in parts.values()):
                return None
            return pa.struct(parts) if self._kind == "object" else pa.list_(parts[""])
        if self._kind == "string":
            return pa.string()
        return None if self.type in (JSON, pa.string()) else self.type

    def _declared_parser_type(self) -> pa.DataType | None:
        type_ = self.type
        if is_.is_nested(type_) or type_ in (JSON, pa.float32()):
            return None
        return type_ if is_number(type_) or is_.is_boolean(type_) else pa.string()

    def _take_parsed(self, values: pa.Array, where: Where) -> pa.Array:
        """Accept values that are already in the `parser_type`."""
        self._gave_arrays |= not is_.is_null(values.type)
        if values.type == pa.string() and self._level == 0:
            return self._scalars(values, where)
        if self._leaf and (is_.is_integer(values.type) or is_.is_decimal(values.type)):
            self._leaf.numbers.saw(values)
        if self._parts:
            inner = values.flatten() if self._kind == "object" else [values.flatten()]
            for part, array in zip(self._parts.values(), inner, strict=True):
                part._take_parsed(array, where)
        return values

    def _scalars(self, texts: pa.Array, where: Where) -> pa.Array:
        self._gave_arrays = True
        if self._leaf is None:
            is_text = self._kind == "string"
            floor = pa.string() if is_text and self._level else self._floor
            options = self._options if is_text or self._declared is not None else FormatOptions()
            self._leaf = TextColumn(options, self._declared, floor, only_times=is_text)
        return self._leaf.take(texts, where)

    def _objects(self, values: Sequence[Any], where: Where) -> pa.Array | None:
        objects = [value or {} for value in values]
        new = [key for key in dict.fromkeys(chain.from_iterable(objects)) if key not in self._parts]
        count = len(self._parts) + len(new)
        if new and (
            count > MOST_FIELDS
            or self._root._size > MOST_PARTS
            or self._level >= MOST_LEVELS
            or any(map(_ID.fullmatch, new))
            or len({key.lower() for key in chain(self._parts, new)}) < count
            or not all(map(str.isprintable, new))
        ):
            self._mix()
            return None
        self._parts.update((key, self._part(pa.null())) for key in new)
        arrays = [
            part.take(json_arrays.field_values(objects, key), where) for key, part in self._parts.items()
        ]
        if not arrays:
            present = flags([value is not None for value in values]).buffers()[1]
            return pa.Array.from_buffers(pa.struct([]), len(values), [present], children=[])
        return pa.StructArray.from_arrays(arrays, names=list(self._parts), mask=json_arrays.nulls_of(values))

    def _lists(self, values: Sequence[Any], where: Where) -> pa.Array | None:
        if self._level >= MOST_LEVELS:
            self._mix()
            return None
        lists = [value or () for value in values]
        lengths = list(map(len, lists))
        if not self._parts:
            self._parts[""] = self._part(pa.null())
        items = self._parts[""].take(
            list(chain.from_iterable(lists)), json_arrays.item_places(lengths, where)
        )
        return pa.ListArray.from_arrays(offsets(lengths), items, mask=json_arrays.nulls_of(values))

    def _part(self, floor: pa.DataType) -> "JsonColumn":
        return JsonColumn(self._options, None, floor, self)

    def _mix(self) -> None:
        if self._kind != "mixed":
            self._root.stale |= self._gave_arrays
            self._kind, self._parts, self._leaf = "mixed", {}, None

    def _tree(self) -> Iterator["JsonColumn"]:
        yield self
        for part in self._parts.values():
            yield from part._tree()


def _mention_mix(values: Sequence[Any], odd_kind: str, where: Where) -> None:
    index = next((n for n, value in enumerate(values) if _KINDS.get(type(value)) == odd_kind), 0)
    log.warning(
        "%s: numbers and strings are mixed, so the column is JSON. Declare its type in columns= to change that.",
        where(index),
    )


def _fields(type_: pa.DataType) -> list[pa.Field]:
    return list(type_) if is_.is_struct(type_) else [pa.field("", type_.value_type)]


def _kind_of(type_: pa.DataType) -> str:
    if is_.is_null(type_):
        return ""
    if type_ == JSON or is_.is_map(type_):
        return "mixed"
    if is_.is_nested(type_):
        return "object" if is_.is_struct(type_) else "list"
    return "number" if is_number(type_) else "boolean" if is_.is_boolean(type_) else "string"
