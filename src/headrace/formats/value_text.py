"""Formats values as the text that files hold, so that reading it gives them back."""

import json

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.rows.arrays import concatenated, constant, map_distinct, strings, text_bytes
from headrace.rows.convert import convert
from headrace.rows.json_text import json_values, to_json
from headrace.rows.temporal_text import temporal_texts
from headrace.rows.types import INTERVAL, JSON, UUID, is_zoned

_CONTROL_CHARACTERS = bytes(range(32))


def holds_any(texts: pa.Array, characters: bytes) -> bool:
    data = text_bytes(texts)
    return any(character in data for character in characters)


def as_texts(values: pa.Array) -> pa.Array:
    type_ = values.type
    if is_.is_nested(type_):
        return to_json(values).storage
    if type_ in (JSON, UUID):
        return convert(values, pa.string())
    if is_.is_binary(type_):
        from base64 import b64encode

        return map_distinct(values, lambda value: b64encode(value).decode())
    if is_.is_duration(type_) or type_ == INTERVAL:
        return strings(json_values(values if type_ == pa.duration("ns") else convert(values, INTERVAL)))
    if is_.is_temporal(type_):
        texts = temporal_texts(values)
        return texts if is_.is_date(type_) else _without_idle_fraction(texts, "Z" * is_zoned(type_))
    texts = values.cast(pa.string())
    if is_.is_decimal(type_) and holds_any(texts, b"E"):
        return map_distinct(values, lambda value: f"{value:f}")
    if is_.is_floating(type_) and holds_any(texts, b"n"):
        return pc.replace_substring(pc.replace_substring(texts, "nan", "NaN"), "inf", "Infinity")
    return texts


def _without_idle_fraction(texts: pa.Array, zone: str) -> pa.Array:
    for zeros in (".000000000", ".000000", ".000"):
        if (idle := pc.ends_with(texts, zeros + zone)).true_count:
            return pc.if_else(idle, pc.binary_replace_slice(texts, -len(zeros + zone), 99, zone), texts)
    return texts


def as_json(values: pa.Array) -> pa.Array:
    """Format each value as JSON on one line, with `null` for NULL."""
    type_, texts = values.type, as_texts(values)
    if type_ == JSON or is_.is_nested(type_):
        # Valid JSON has line breaks only between its values.
        if holds_any(texts, b"\r\n"):
            texts = pc.replace_substring_regex(texts, r"[\r\n]", " ")
    elif is_.is_floating(type_):
        # JSON has no NaN or Infinity.
        texts = pc.if_else(pc.is_finite(values), texts, concatenated('"', texts, '"'))
    elif not (is_.is_integer(type_) or is_.is_decimal(type_) or is_.is_boolean(type_)):
        if is_.is_timestamp(type_):
            texts = pc.replace_substring(texts, " ", "T")
        texts = concatenated('"', _escaped(texts), '"')
    return texts.fill_null(constant("null")) if texts.null_count else texts


def _escaped(texts: pa.Array) -> pa.Array:
    data = text_bytes(texts)
    for code in b'\\"' + _CONTROL_CHARACTERS:
        if code in data:
            texts = pc.replace_substring(texts, chr(code), json.dumps(chr(code))[1:-1])
    return texts
