"""Finds what a JSON type that parses its documents might not keep."""

import json
from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal

import pyarrow as pa

JSON_LIMIT = "no key twice, and numbers only as exactly as a 64-bit integer or a double does"


def lossy_rows(documents: pa.Array, kept: Callable[[list[str]], list[Decimal]]) -> list[int]:
    """Return the rows with a key twice or a number that would change. `kept` says what long numbers become."""
    suspects, wrong, row = defaultdict(list), set(), 0

    def number(text: str) -> None:
        if len(text) > 15 or "e" in text.lower():
            suspects[text].append(row)

    def pairs(members: list[tuple[str, object]]) -> None:
        if len(dict(members)) < len(members):
            wrong.add(row)

    decode = json.JSONDecoder(parse_float=number, parse_int=number, object_pairs_hook=pairs).decode
    for text in documents.storage.to_pylist():
        decode(text or "null")
        row += 1
    for given, stored in zip(suspects, kept(list(suspects)), strict=True):
        if Decimal(given) != stored:
            wrong.update(suspects[given])
    return sorted(wrong)
