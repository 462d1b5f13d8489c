"""One response: its records, and the values around them. Only the parts asked for are parsed."""

from codecs import BOM_UTF8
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
_TOP_LEVEL = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw])
_SCALAR = msgspec.json.Decoder(float_hook=Decimal)
_ERROR_FIELDS = ("error", "errors", "error_message", "errorMessage", "errorMessages", "Error Message")
_FAILED = {"ok": (False,), "success": (False,), "status": ("error", "ERROR", "fail")}


class Page:
    def __init__(self, label: str, response: httpx.Response, body: bytes, step: ApiStep) -> None:
        self.label, self.response = label, response
        self.body = _in_utf8(label, body, step.encoding or "utf-8").removeprefix(BOM_UTF8)
        self._parsed: dict[int, Node] = {}
        self._root = self._parse()
        self._keys = split_path(step.records)
        # What is paged is the outermost list, whatever the records inside it are.
        self.holder = self._keys[: self._keys.index("*")] if "*" in self._keys else self._keys
        self._held: Node = self._root
        for key in self.holder:
            self._held = (
                self._open(self._held[key]) if isinstance(self._held, dict) and key in self._held else ABSENT
            )
        self._refuse_reported_error()
        self.wrapped: str | None = None
        """The path of the list that paging counts, where records= stops short of it."""
        self.items = self._items()
        """What paging counts. None for a lone record, which is not a page of anything."""

    @property
    def is_empty(self) -> bool:
        return self._held is ABSENT or self._held in (None, [], {})

    def row_count(self) -> int:
        """How many rows typing will make of it."""
        nodes = [self._held]
        for key in self._keys[len(self.holder) :]:
            if key == "*":
                nodes = [self._open(raw) for node in nodes for raw in _members(node)]
            else:
                nodes = [self._open(node[key]) for node in nodes if isinstance(node, dict) and key in node]
        spread = self._keys[-1:] != ["*"]
        return sum(len(node) if spread and isinstance(node, list) else 1 for node in nodes)

    def digest(self) -> int:
        return xxhash.xxh3_128_intdigest(b",".join(self.items or []))

    def at(self, path: str, inside: msgspec.Raw | None = None) -> Any:
        """The value at a dotted path, or in a header for "header:Name". ABSENT if there is none."""
        if path.startswith("header:"):
            return self.response.headers.get(path.removeprefix("header:"), ABSENT)
        node = self._root if inside is None else self._open(inside)
        while path:
            head, _, rest = (path, "", "") if isinstance(node, dict) and path in node else path.partition(".")
            if isinstance(node, dict) and head in node:
                node = self._open(node[head])
            elif isinstance(node, list) and head.isdecimal() and int(head) < len(node):
                node = self._open(node[int(head)])
            else:
                return ABSENT
            path = rest
        return node

    def surroundings(self) -> dict[str, Any]:
        """The plain values outside the records, by path, and the headers."""
        found: dict[str, Any] = {f"header:{name}": value for name, value in self.response.headers.items()}
        levels = [("", self._root)] if isinstance(self._root, dict) else []
        for prefix, level in levels:
            for name, raw in level.items():
                path = prefix + name
                if _first(raw) == "[":
                    continue
                if not isinstance(node := self._open(raw), dict):
                    found[path] = node
                elif prefix.count(".") < len(self.holder) + 2 and (node is not self._held or self.wrapped):
                    levels.append((f"{path}.", node))
        return found

    def require_records(self) -> None:
        if self._held is ABSENT:
            fields = self._root if isinstance(self._root, dict) else {}
            hint = "" if self.holder[0] in fields else did_you_mean(self.holder[0], fields, "fields") + " "
            raise StepError(
                f'{self.label} has no "{".".join(self.holder)}". It says: {sensitive(self._start())}',
                f'{hint}If the API leaves it out when there are no records, set if_missing="skip".',
            )

    def _items(self) -> list[msgspec.Raw] | None:
        if not isinstance(self._held, dict) or self.holder != self._keys:
            return _members(self._held)
        lists = {name: _members(self._open(raw)) for name, raw in self._held.items() if _first(raw) == "["}
        if not lists or "id" in self._held:
            return None
        longest = max(lists, key=lambda name: len(lists[name]))
        self.wrapped = ".".join([*self.holder, longest])
        return lists[longest]

    def _open(self, raw: msgspec.Raw) -> Node:
        if id(raw) not in self._parsed:
            decoder = _TOP_LEVEL if _first(raw) in "{[" else _SCALAR
            self._parsed[id(raw)] = decoder.decode(raw)
        return self._parsed[id(raw)]

    def _parse(self) -> Node:
        try:
            return _TOP_LEVEL.decode(self.body)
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
            said = f"It says: {sensitive(self._start())}" if self.body.strip() else "It is empty."
            raise StepError(
                f"{self.label} is not a whole JSON object or list. {said}",
                "Check the address. For CSV, JSONL and other formats, use p.file.",
            ) from None

    def _refuse_reported_error(self) -> None:
        """Some APIs answer 200 whatever happened."""
        if not isinstance(root := self._root, dict):
            return
        if not self._keys and "id" in root:  # A record that tells of a failure, such as a job's.
            return
        flagged = [
            name for name in _ERROR_FIELDS if [name] != self._keys and name in root and self._is_set(name)
        ]
        if flagged or any(self.at(name) in values for name, values in _FAILED.items()):
            said = b" ".join(root[name] for name in flagged).decode(errors="replace")
            said = without_echoes(said, self.response.request) or self._start()
            raise StepError(
                f"{self.label} reports an error: {sensitive(said)}",
                "Check the parameters and the credentials.",
            )

    def _is_set(self, name: str) -> bool:
        value = self.at(name)
        is_a_count = name == "errors" and type(value) is int
        return bool(value) and value not in ("0", "false", "none") and not is_a_count

    def _start(self) -> str:
        return without_echoes(self.body[: 1 << 16].decode(errors="replace"), self.response.request)


def _in_utf8(label: str, body: bytes, encoding: str) -> bytes:
    try:
        return body.decode(encoding).encode()
    except UnicodeError:
        raise StepError(
            f"{label} is not {encoding} text.", 'Check the address, or set encoding=, such as "cp1252".'
        ) from None


def _first(raw: msgspec.Raw) -> str:
    return chr(memoryview(raw)[0])


def _members(node: Node) -> list[msgspec.Raw]:
    return list(node.values()) if isinstance(node, dict) else node if isinstance(node, list) else []
