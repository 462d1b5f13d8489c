"""Lists the fields and headers that lie beside a response's records."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import msgspec

from headrace.sources.api.page import Node, Page, first_character

_MAX_DEPTH = 4
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# Any other list beside the records holds data, such as the users that the records refer to.
_METADATA_LIST = re.compile(r"link|next|after|cursor|continu|pag(e|ing|ination)\b|meta|warning|token|last")
_PAGING_OBJECT = re.compile(r"next|cursor|continu|pag|last|link|meta")
# httpx's own `links` loses a link whose address holds a semicolon, or that has an "=" in a title.
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^<"])*)')
_REL = re.compile(r"""(?i);\s*rel\s*=\s*("[^"]*"|[^\s;,]*)""")


@dataclass(frozen=True)
class Field:
    """One plain value of a response."""

    path: str
    """Where the value is, as `paginate=` spells it."""
    value: Any
    parents: tuple[str, ...] = ()
    """The names of the objects around it, apart from those that also hold the records."""
    rel: str = ""
    """The relation of a link, such as "next"."""
    in_entity: bool = False
    """Whether it belongs to something with an id or a name, such as the order whose lines are the records."""

    @property
    def name(self) -> str:
        return self.rel or self.path.removeprefix("header:").rpartition(".")[2]

    @property
    def text(self) -> str:
        return str(self.value).lower()

    @property
    def is_header(self) -> bool:
        return self.path.startswith("header:")

    @property
    def number(self) -> int | None:
        return int(self.text) if self.text.isdecimal() and len(self.text) < 20 else None


def words(*names: str) -> str:
    """Return names as lower-case words: "nextPageToken" becomes "next page token"."""
    return " ".join(_WORD.findall(" ".join(names))).lower()


def header_fields(page: Page) -> Iterator[Field]:
    """Yield each header, and each link of the Link header."""
    for name, value in page.response.headers.items():
        if name != "link":
            yield Field(f"header:{name}", value)
    for url, parameters in _LINK.findall(page.response.headers.get("Link", "")):
        for rels in _REL.findall(parameters):
            yield from (Field("header:link", url, rel=rel) for rel in rels.strip("\"'").lower().split())


def body_fields(page: Page) -> Iterator[Field]:
    """Yield the values of the body that are outside the records."""
    return _fields(page, page.root, (), (), page.list_path)


def inner_lists(page: Page) -> Iterator[tuple[Iterator[Field], int]]:
    """Yield the fields beside each inner list and its length, for a path such as "repos.*.issues.nodes"."""
    path = list(takewhile(lambda name: name != "*", page.inner_path))
    for number, item in enumerate(page.items or [] if path else []):
        if isinstance(inner := page.at(".".join(path), inside=item), list):
            prefix = (*page.list_path, str(number))
            yield _fields(page, page.decode(item), prefix, (), [*prefix, *path]), len(inner)


def _fields(
    page: Page, node: Node, path: tuple[str, ...], parents: tuple[str, ...], records: list[str]
) -> Iterator[Field]:
    if not isinstance(node, dict | list) or len(parents) > _MAX_DEPTH:
        return
    if list(path) == records and not (path == tuple(page.list_path) and page.is_one_row):
        return
    members = node if isinstance(node, dict) else {str(index): raw for index, raw in enumerate(node)}
    if link := _link(page, members, path, parents):
        yield link
        return
    in_entity = "id" in members or "name" in members
    if in_entity and parents and not _PAGING_OBJECT.search(words(*parents)):
        return
    for name, raw in members.items():
        inner = (*path, name)
        holds_records = list(inner) == records[: len(inner)]
        if first_character(raw) not in "{[":
            yield Field(".".join(inner), page.decode(raw), parents, in_entity=in_entity)
        elif ".".join(inner) == page.wrapped_list:
            continue
        elif first_character(raw) == "{" or holds_records or _METADATA_LIST.search(words(name)):
            around = parents if holds_records else (*parents, name)
            yield from _fields(page, page.decode(raw), inner, around, records)


def _link(
    page: Page, members: dict[str, msgspec.Raw], path: tuple[str, ...], parents: tuple[str, ...]
) -> Field | None:
    """Return the link that an object such as {"rel": "next", "href": "..."} stands for."""
    rel = next((name for name in ("rel", "relation", "@ref", "@rel") if name in members), None)
    url = next((name for name in ("href", "url", "uri", "@href") if name in members), None)
    if not (rel and url and parents):
        return None
    return Field(".".join((*path, url)), page.decode(members[url]), parents, str(page.decode(members[rel])))
