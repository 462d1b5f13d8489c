"""Follows a `records=` path to the records of a JSON document."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace.formats.json_syntax import Cursor, encode
from headrace.model.errors import DataError, did_you_mean

VALUE = "value"
"""Names the column for records that are not objects."""


def split_path(records: str | None) -> list[str]:
    """Split a `records=` path at its dots. A backslash keeps a dot inside a key."""
    return [key.replace("\\.", ".") for key in re.split(r"(?<!\\)\.", records)] if records else []


def as_record(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {} if value is None else {VALUE: value}


def walk(
    cursor: Cursor,
    path: Sequence[str],
    in_bulk: Callable[[], Iterator[Any]] | None = None,
    at: int = 0,
    keys: Sequence[str] = (),
) -> Iterator[Any]:
    """Yield the records in the value at the cursor, and whatever `in_bulk` makes of runs of them.

    `keys` are those that each `*` has stood for.
    """
    opening = cursor.peek()
    if at == len(path):
        if path and path[-1] == "*":
            yield _keyed(cursor, keys)
        elif opening == "[":
            for _ in cursor.members():
                place = cursor.place
                if in_bulk and not keys and cursor.is_long():
                    yield from in_bulk()
                if cursor.place == place:
                    yield _keyed(cursor, keys)
        elif opening == "{":
            yield _keyed(cursor, keys)
        else:
            raise _no_records(cursor, path, at)
    elif opening not in ("[", "{") or (opening == "[" and path[at] != "*"):
        raise _no_records(cursor, path, at)
    elif path[at] == "*":
        for key in cursor.members():
            yield from walk(cursor, path, in_bulk, at + 1, keys if key is None else [*keys, key])
    else:
        seen = []
        for key in cursor.members():
            seen.append(str(key))
            if key == path[at]:
                yield from walk(cursor, path, in_bulk, at + 1, keys)
            else:
                cursor.skip()
        if path[at] not in seen:
            raise DataError(
                f'{cursor.name}: records="{".".join(path)}" is not there: it has no key "{path[at]}".',
                did_you_mean(path[at], seen[:1000], "keys"),
            )


def _keyed(cursor: Cursor, keys: Sequence[str]) -> dict[str, Any]:
    record = as_record(cursor.value())
    if not keys:
        return record
    named = {f"_key{number if number > 1 else ''}": key for number, key in enumerate(keys, 1)}
    if hidden := named.keys() & record.keys():
        raise DataError(
            f'{cursor.where()}: a record has a key "{min(hidden)}" of its own, which would be hidden.',
            "Rename that key in the file.",
        )
    return named | record


def _no_records(cursor: Cursor, path: Sequence[str], at: int) -> DataError:
    place = f'"{".".join(path[:at])}"' if at else "the document"
    if cursor.peek() == "[":
        fix = f'Go through its items with records="{".".join([*path[:at], "*", *path[at:]])}".'
        return DataError(f'{cursor.name}: {place} is a list, so it has no key "{path[at]}".', fix)
    found = encode(cursor.value())[:60].decode(errors="ignore")
    return DataError(
        f"{cursor.name}: {place} is {found}, not a list or an object.", "Check records=, and what was sent."
    )
