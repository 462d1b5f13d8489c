"""Compares BSON values, and builds filters for documents that have given values."""

import math
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import bson
from bson import Decimal128, Int64, ObjectId

from headrace.stores.mongodb.extended_json import Document, to_decimal
from headrace.stores.mongodb.spill import chunks
from headrace.stores.shapes import FLOAT_NOISE

_PLAIN = (str, int, ObjectId, datetime, type(None))
_EXACT = {*_PLAIN, bool, Int64, Decimal128}
_CLAUSES_A_QUERY = 500


def is_plain_name(name: str) -> bool:
    """Return whether a filter, an index or $set can name the field. They read a dot as a path."""
    return bool(name) and "." not in name and not name.startswith("$")


def identity(value: Any) -> Hashable:
    """Return a value that is equal for values that MongoDB treats as one key."""
    if type(value) in _PLAIN:
        return value  # type: ignore[no-any-return]
    if isinstance(value, dict):
        return "object", tuple((name, identity(item)) for name, item in value.items())
    if isinstance(value, list):
        return "array", tuple(map(identity, value))
    if (number := _number(value)) is not None:
        return ("NaN",) if number.is_nan() else number
    return "other", bson.encode({"": value})


def same(old: Any, new: Any, approximate: bool = False) -> bool:
    if type(old) is type(new) and type(old) in _EXACT and old == new:
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(same(old[name], new[name]) for name in new)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(same, old, new))
    if type(old) is float and type(new) is float:
        return repr(old) == repr(new) or (
            approximate and abs(old - new) < FLOAT_NOISE * min(abs(old), abs(new))
        )
    return identity(old) == identity(new)


def is_later(old: Any, new: Any) -> bool:
    """Return whether `old` is later than `new`. NULL is the earliest. Raises TypeError if they have no order."""
    if old is None or new is None:
        return old is not None
    a, b = _number(old), _number(new)
    if a is not None and b is not None:
        return not b.is_nan() and (a.is_nan() or a > b)
    if {type(old), type(new)} == {datetime, bson.DatetimeMS}:
        return bson.DatetimeMS(old) > bson.DatetimeMS(new)
    return bool(old > new)


def kind(value: Any) -> str:
    """Return the value's kind. Values of different kinds are never equal."""
    if _number(value) is not None:
        return "number"
    return "datetime" if isinstance(value, bson.DatetimeMS) else type(value).__name__


def _number(value: Any) -> Decimal | None:
    if isinstance(value, Decimal128):
        return to_decimal(value)
    if isinstance(value, float) and math.isnan(value):
        return Decimal("NaN")
    return Decimal(value) if isinstance(value, int | float) and not isinstance(value, bool) else None


def key_of(document: Document, names: Sequence[str]) -> tuple[Hashable, ...]:
    return tuple(map(identity, map(document.get, names)))


def filters(documents: list[Document], names: Sequence[str]) -> Iterator[Document]:
    """Yield filters with few clauses that together find all that equals one of the documents in these fields."""
    if len(names) == 1:
        return iter([{names[0]: {"$in": [document.get(names[0]) for document in documents]}}])
    *others, most_varied = sorted(names, key=lambda name: len({identity(one.get(name)) for one in documents}))
    clauses: dict[Hashable, Document] = {}
    for document in documents:
        if (group := key_of(document, others)) not in clauses:
            clauses[group] = {name: {"$eq": document.get(name)} for name in others} | {
                most_varied: {"$in": []}
            }
        clauses[group][most_varied]["$in"].append(document.get(most_varied))
    return ({"$or": some} for some in chunks(clauses.values(), _CLAUSES_A_QUERY))
