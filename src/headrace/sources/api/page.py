"""Parses a response into its records and the values around them, only as deep as is needed."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import httpx
import msgspec
import xxhash

from headrace.filesystems.http_body import looks_like_html
from headrace.filesystems.http_client import without_echoes
from headrace.formats.json_paths import split_path
from headrace.model.api_step import ApiStep
from headrace.model.errors import DataError, StepError, did_you_mean, sensitive

Node = dict[str, msgspec.Raw] | list[msgspec.Raw] | str | int | Decimal | bool | None
ABSENT: Any = object()
_ONE_LEVEL = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw])
_VALUE = msgspec.json.Decoder(float_hook=Decimal)
_LIST_OF_OBJECTS = re.compile(rb"\[\s*\{")
_ERROR_FIELDS = ("error", "errors", "error_message", "errorMessage", "errorMessages", "Error Message")
_FAILED = {"ok": (False,), "success": (False,), "status": ("error", "ERROR", "fail")}


class Page:
    """One response, with the list that `records=` names."""

    def __init__(self, label: str, response: httpx.Response, body: bytes, step: ApiStep) -> None:
        self.label, self.response = label, response
        self.body = _in_utf8(label, body, step.encoding or "utf-8").removeprefix(BOM_UTF8)
        self._decoded: dict[int, tuple[msgspec.Raw, Node]] = {}
        self.root = self._parse()
        self._path = split_path(step.records)
        # What is paged is the outermost list, whatever the records inside it are.
        self.list_path = self._path[: self._path.index("*")] if "*" in self._path else self._path
        self.inner_path = self._path[len(self.list_path) + 1 :]
        """The path from each item of that list to its records."""
        self._list: Node = self.root
        for key in self.list_path:
            found = isinstance(self._list, dict) and key in self._list
            self._list = self.decode(self._list[key]) if isinstance(self._list, dict) and found else ABSENT
        self._refuse_reported_error()
        self.is_one_row = isinstance(self._list, dict) and "*" not in self._path
        self.wrapped_list: str | None = None
        """The path of the list that paging counts, where records= stops short of it."""
        self.items = self._items()
        """What paging counts. None for a lone record."""

    @property
    def is_empty(self) -> bool:
        return self._list is ABSENT or self._list in (None, [], {})

    @property
    def may_be_a_page(self) -> bool:
        """Whether it holds a list of records, or one row that has no id or name and wraps several objects."""
        if not self.is_one_row or not isinstance(row := self._list, dict):
            return True
        is_a_map = len(row) > 1 and all(first_character(raw) == "{" for raw in row.values())
        return not row.keys() & {"id", "name"} and (
            is_a_map or any(map(_LIST_OF_OBJECTS.search, row.values()))
        )

    def row_count(self) -> int:
        """Return how many rows the page gives."""
        nodes = [self._list]
        for key in self._path[len(self.list_path) :]:
            if key == "*":
                nodes = [self.decode(raw) for node in nodes for raw in _members(node)]
            else:
                nodes = [self.decode(node[key]) for node in nodes if isinstance(node, dict) and key in node]
        spread = self._path[-1:] != ["*"]
        return sum(len(node) if spread and isinstance(node, list) else 1 for node in nodes)

    def digest(self) -> int:
        """Return a hash of the items."""
        return xxhash.xxh3_128_intdigest(b",".join(self.items or []))

    def at(self, path: str, inside: msgspec.Raw | None = None) -> Any:
        """Return the node at a dotted path, or the header for "header:Name". ABSENT if there is none."""
        if path.startswith("header:"):
            return self.response.headers.get(path.removeprefix("header:"), ABSENT)
        node = self.root if inside is None else self.decode(inside)
        while path:
            head, _, rest = (path, "", "") if isinstance(node, dict) and path in node else path.partition(".")
            if isinstance(node, dict) and head in node:
                node = self.decode(node[head])
            elif isinstance(node, list) and head.isdecimal() and int(head) < len(node):
                node = self.decode(node[int(head)])
            else:
                return ABSENT
            path = rest
        return node

    def value(self, path: str, inside: msgspec.Raw | None = None) -> Any:
        """Return what `at` does, with an object or a list decoded whole."""
        node = self.at(path, inside)
        return _VALUE.decode(msgspec.json.encode(node)) if isinstance(node, dict | list) else node

    def record_keys(self, names: tuple[str, ...]) -> Iterator[bytes | None]:
        """Yield the named fields of each item's record as JSON, or None if one is missing."""
        for item in self.items or []:
            record = _object(item)
            for key in self.inner_path:
                record = _object(record[key]) if key in record else {}
            fields = record or _object(item)
            values = [fields.get(name) or _ignoring_case(fields, name) for name in names]
            yield b",".join(filter(None, values)) if all(values) else None

    def keep(self, indices: list[int]) -> None:
        """Drop all items but these, from the body too."""
        if self.items is None or len(indices) == len(self.items):
            return
        self.items = [self.items[index] for index in indices]
        if isinstance(self._list, dict):
            names = list(self._list)
            self._list = dict(zip((names[index] for index in indices), self.items, strict=True))
        else:
            self._list = self.items
        body: object = self._list
        for key in reversed(self.list_path):
            body = {key: body}
        self.body = msgspec.json.encode(body)

    def decode(self, raw: msgspec.Raw) -> Node:
        """Parse one level of a part of the body."""
        if id(raw) not in self._decoded:
            decoder = _ONE_LEVEL if first_character(raw) in "{[" else _VALUE
            self._decoded[id(raw)] = raw, decoder.decode(raw)  # Keeping `raw` keeps its id in use.
        return self._decoded[id(raw)][1]

    def require_records(self) -> None:
        """Stop if the response lacks the `records=` path."""
        if self._list is ABSENT:
            fields = self.root if isinstance(self.root, dict) else {}
            hint = (
                "" if self.list_path[0] in fields else did_you_mean(self.list_path[0], fields, "fields") + " "
            )
            raise StepError(
                f'{self.label} has no "{".".join(self.list_path)}". It says: {sensitive(self._excerpt())}',
                f'{hint}If the API leaves it out when there are no records, set if_missing="skip".',
            )

    def _items(self) -> list[msgspec.Raw] | None:
        if not self.is_one_row or not isinstance(row := self._list, dict):
            return _members(self._list)
        lists = {name: _members(self.decode(raw)) for name, raw in row.items() if first_character(raw) == "["}
        if not lists or "id" in row:
            return None
        longest = max(lists, key=lambda name: len(lists[name]))
        self.wrapped_list = ".".join([*self.list_path, longest])
        return lists[longest]

    def _parse(self) -> Node:
        try:
            return _ONE_LEVEL.decode(self.body)
        except RecursionError:
            raise DataError(
                f"{self.label} is nested too deeply.", "Ask the API for flatter records."
            ) from None
        except ValueError:
            if looks_like_html(self.body):
                raise StepError(
                    f"{self.label} is a web page, not JSON.",
                    "It may be a login or error page: check the address and the credentials.",
                ) from None
            said = f"It says: {sensitive(self._excerpt())}" if self.body.strip() else "It is empty."
            raise StepError(
                f"{self.label} is not a whole JSON object or list. {said}",
                "Check the address. For CSV, JSONL and other formats, use p.file.",
            ) from None

    def _refuse_reported_error(self) -> None:
        """Stop if the body reports an error, as some APIs do with status 200."""
        if not isinstance(root := self.root, dict):
            return
        if not self._path and "id" in root:  # A record that tells of a failure, such as a job's.
            return
        flagged = [
            name for name in _ERROR_FIELDS if [name] != self._path and name in root and self._is_set(name)
        ]
        if flagged or any(self.at(name) in values for name, values in _FAILED.items()):
            said = b" ".join(root[name] for name in flagged).decode(errors="replace")
            said = without_echoes(said, self.response.request) or self._excerpt()
            raise StepError(
                f"{self.label} reports an error: {sensitive(said)}",
                "Check the parameters and the credentials.",
            )

    def _is_set(self, name: str) -> bool:
        value = self.at(name)
        is_a_count = name == "errors" and type(value) is int
        return bool(value) and value not in ("0", "false", "none") and not is_a_count

    def _excerpt(self) -> str:
        return without_echoes(self.body[: 1 << 16].decode(errors="replace"), self.response.request)


def _in_utf8(label: str, body: bytes, encoding: str) -> bytes:
    try:
        return body.decode(encoding).encode()
    except UnicodeError:
        raise StepError(
            f"{label} is not {encoding} text.", 'Check the address, or set encoding=, such as "cp1252".'
        ) from None


def first_character(raw: msgspec.Raw) -> str:
    """Return the character that tells the kind of a JSON value."""
    return chr(memoryview(raw)[0])


def _object(raw: msgspec.Raw) -> dict[str, msgspec.Raw]:
    node = _ONE_LEVEL.decode(raw) if first_character(raw) == "{" else None
    return node if isinstance(node, dict) else {}


def _ignoring_case(fields: dict[str, msgspec.Raw], name: str) -> msgspec.Raw | None:
    return next((raw for other, raw in fields.items() if other.lower() == name.lower()), None)


def _members(node: Node) -> list[msgspec.Raw]:
    return list(node.values()) if isinstance(node, dict) else node if isinstance(node, list) else []
