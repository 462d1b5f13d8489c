"""Finds JSON objects that have a key twice: a type that stores JSON parsed keeps only one of the values."""

import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from headrace.model.errors import sensitive
from headrace.rows.arrays import constant, content
from headrace.stores.postgres.values import RefusedError


def refuse_repeated_keys(documents: pa.Array) -> None:
    import msgspec

    texts = documents.storage
    lines = bytes(content(pc.binary_join_element_wise(texts, constant("\n"), constant(""))))
    # A key that parsing drops takes its colon with it. Counting is far quicker than looking at each object.
    with suppress(msgspec.MsgspecError, RecursionError):
        kept = msgspec.json.encode(msgspec.json.Decoder().decode_lines(lines)).count(b":")
        if kept == lines.count(b":") and b"\\u003" not in lines:
            return
    for index, text in enumerate(texts.to_pylist()):
        try:
            json.loads(text or "0", object_pairs_hook=_distinct, parse_int=str)
        except KeyError as repeated:
            raise RefusedError(
                index, text, f"has the key {sensitive(repeated)} twice, and would lose one"
            ) from None
        except (ValueError, RecursionError):  # For the server to refuse.
            pass


def _distinct(pairs: list[tuple[str, object]]) -> None:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise KeyError(key)
        seen.add(key)
