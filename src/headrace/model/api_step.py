"""Declares the `api` step."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from headrace.model.api_paging import Paging
from headrace.model.format_options import read_options
from headrace.model.step import Source, as_names
from headrace.model.table_step import verify_interval

CURSOR = re.compile(r"\$cursor\b")
# A parent's column, as in /issues/{number}. Templates have two braces.
PLACEHOLDER = re.compile(r"(?<!\{)\{(\w[\w -]*)\}")
_HOST = re.compile(r"https?://[^/?#]*", re.IGNORECASE)


@dataclass(kw_only=True, eq=False, repr=False)
class ApiStep(Source):
    """Declares a JSON API as a source."""

    kind = "api"

    url: str
    records: str | None = None
    paginate: str | bool | Mapping[str, Any] | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Mapping[str, Any] | None = None
    """Holds JSON to send, with POST."""
    cursor: str | None = None
    overlap: timedelta | float | None = None
    """Says how far before the highest cursor value a run asks from."""
    verify: str | timedelta | float | None = None
    """Says how often all records are read again, to find deleted and late ones."""
    key: tuple[str, ...] = ()
    each: tuple[str, ...] = ()
    columns: Mapping[str, str] | None = None
    date_format: tuple[str, ...] = ()
    encoding: str | None = None
    if_missing: str = "fail"
    rate: float | None = None
    """Limits the requests per second."""
    timeout: float | None = None
    concurrency: int = 4
    max_pages: int = 10_000

    def __post_init__(self) -> None:
        super().__post_init__()
        self.key, self.each = as_names(self.key), as_names(self.each)
        self.params, self.headers = self.params or {}, self.headers or {}
        self.require_choice("if_missing", ("fail", "skip"))
        self._check_types()
        self.paging()
        verify_interval(self, self.verify)
        spelling = {"date_format": self.date_format, "encoding": self.encoding}
        self.date_format = read_options(self.label, "json", spelling).date_format
        if not self.conn and not _HOST.match(self.url) and not self.url.startswith(("{{", "{%")):
            raise self.refuse(
                "its URL has no host.", "Start it with https://, or give conn= an http connection."
            )
        self._check_each()
        self._check_cursor()

    def reads(self) -> tuple[str, ...]:
        return self.each

    def paging(self) -> Paging:
        return Paging.parse(self.paginate, self.label)

    def parent_columns(self) -> dict[str, str]:
        """Return the parent's columns that a request uses, each with its name in this step's rows."""
        if not self.each:
            return {}
        # In a body only a whole value counts: GraphQL has braces of its own.
        whole = [text for text in _texts(self.body) if PLACEHOLDER.fullmatch(text)]
        names = PLACEHOLDER.findall("\n".join([self.url, *_texts(self.params), *whole]))
        return {name: f"{self.each[0]}_{name}" for name in names}

    def _check_types(self) -> None:
        for wanted, types, options in (
            ("text", str, ("url", "records", "cursor")),
            ("a dict", Mapping, ("params", "headers", "body", "columns")),
            ("a number above 0", (int, float), ("rate", "timeout")),
            ("a whole number above 0", int, ("concurrency", "max_pages")),
            ("a timedelta or a number", (timedelta, int, float), ("overlap",)),
        ):
            for option in options:
                value = getattr(self, option)
                if value is None and option not in ("url", "concurrency", "max_pages"):
                    continue
                if not isinstance(value, types) or (wanted.endswith("0") and not value > 0):  # type: ignore[operator]
                    raise self.refuse(f"{option}= must be {wanted}.", "See docs/apis.md for examples.")

    def _check_each(self) -> None:
        if len(self.each) > 1:
            raise self.refuse(
                "each= names several steps.", "Name one, joining them in a sql step if need be."
            )
        if not self.each and (found := PLACEHOLDER.search(self.url.partition("?")[0])):
            raise self.refuse(
                f"its URL holds {found[0]}, and nothing fills it.",
                "Name the step that has that column with each=.",
            )
        if self.each and not self.parent_columns():
            raise self.refuse(
                f'every row of "{self.each[0]}" would make the same request.',
                'Put one of its columns in the URL or params, as in "/issues/{number}/comments".',
            )
        if (host := _HOST.match(self.url)) and PLACEHOLDER.search(host[0]):
            raise self.refuse("a parent's value cannot choose the host.", "Use it in the path or the query.")

    def _check_cursor(self) -> None:
        if CURSOR.search(self.url):
            raise self.refuse("$cursor cannot be in the URL.", 'Move it to params={"since": "$cursor"}.')
        if not self.cursor and any(map(CURSOR.search, _texts([self.params, self.body]))):
            raise self.refuse(
                "it uses $cursor and has no cursor.", 'Name the column, as in cursor="updated_at".'
            )
        if self.cursor and not self.key:
            raise self.refuse(
                "a cursor needs a key, to tell a changed record from a new one.", 'Add one, as in key="id".'
            )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
