"""Builds a step's first request from its templates, its cursor and a parent row."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urlencode

import httpx
import msgspec

from headrace.filesystems.http_connection import keep_if_secret, resolve
from headrace.model.api_step import CURSOR, PLACEHOLDER, ApiStep
from headrace.model.context import Context
from headrace.model.errors import DataError, shown

_DEFAULT_OVERLAP = timedelta(minutes=5)
_ENCODER = msgspec.json.Encoder(decimal_format="number")


@dataclass(frozen=True)
class Request:
    """One request for a page. With a body it is a POST."""

    url: httpx.URL
    body: Mapping[str, Any] | None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def content(self) -> bytes | None:
        return None if self.body is None else _ENCODER.encode(self.body)

    @property
    def identity(self) -> Hashable:
        return str(self.url), self.content, tuple(self.headers.items())

    def parameters(self) -> dict[str, Any]:
        """Return the values in the query, and those in the body by their dotted paths."""
        return dict(self.url.params) | _flattened(self.body or {})

    def get(self, name: str) -> Any:
        """Return a parameter of the query or the body, or None."""
        value: Any = self.body
        for part in name.split("."):
            value = value.get(part) if isinstance(value, Mapping) else None
        return self.url.params.get(name, value)

    def set(self, name: str, value: object) -> "Request":
        """Return a copy with a parameter set: in the body if there is one, unless the query has it already.

        "header:Name" sets a header.
        """
        if name.startswith("header:"):
            return replace(self, headers={**self.headers, name.removeprefix("header:"): as_text(value)})
        if self.body is None or name in self.url.params:
            return replace(self, url=with_params(self.url, {name: value}))
        return replace(self, body=_with_value(self.body, name.split("."), value))


def with_params(url: httpx.URL, params: Mapping[str, Any]) -> httpx.URL:
    """Set parameters, leaving the rest of the query as written. A list repeats its name, and None is left out."""
    pairs = [
        (name, as_text(item))
        for name, value in params.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None
    ]
    if not pairs:
        return url
    kept = [
        part for part in url.query.decode().split("&") if unquote_plus(part.partition("=")[0]) not in params
    ]
    return url.copy_with(query="&".join(filter(None, [*kept, urlencode(pairs, quote_via=quote)])).encode())


def as_text(value: object) -> str:
    """Return a value as it is written in a URL or a header."""
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bool | Mapping):
        return _ENCODER.encode(value).decode()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return format(value, "f") if isinstance(value, Decimal) else str(value)


class RequestBuilder:
    """Builds first requests.

    Templates are rendered once, before any value from the data goes in, so no value is read as a template.
    """

    def __init__(self, step: ApiStep, context: Context, since: object | None) -> None:
        self._step, self._since = step, _minus_overlap(since, step)
        self._url = context.render(step.url)
        self._params = context.render(dict(step.params))
        self._body = None if step.body is None else context.render(dict(step.body))
        self.home, self.connection = resolve(self._url, step.conn, context)
        for name, value in [*self._params.items(), *(self._body or {}).items()]:
            keep_if_secret(name, value)

    def first(self, parent: Mapping[str, object]) -> Request:
        """Return the request for the first page, with a parent row's values in place of the placeholders."""
        url = self.home
        if parent:
            url = url.copy_with(raw_path=self._with_parent(url.raw_path.decode(), parent).encode())
        params = self._substitute(self._params, parent, in_text=True)
        return Request(with_params(url, params), self._substitute(self._body, parent, in_text=False))

    def _with_parent(self, target: str, parent: Mapping[str, object]) -> str:
        def fill(text: str, in_path: bool) -> str:
            def value(found: re.Match[str]) -> str:
                name = unquote(found[1])
                if name not in parent:
                    return found[0]
                if (word := as_text(parent[name])) in ("", ".", "..") and in_path:
                    raise DataError(
                        f'{self._step.label}: {shown(word)}, in column "{name}" of "{self._step.each[0]}", '
                        "cannot be part of a path.",
                        "Filter such rows out with a sql step, and name that step in each=.",
                    )
                return quote(word, safe="")

            # Parsing the URL has percent-encoded some of the placeholders' characters.
            return re.sub(r"(?:\{|%7B)((?:[\w-]|%(?!7[BD]))+)(?:\}|%7D)", value, text)

        path, mark, query = target.partition("?")
        return fill(path, True) + mark + fill(query, False)

    def _substitute(self, value: Any, parent: Mapping[str, object], in_text: bool) -> Any:
        if isinstance(value, Mapping):
            kept = {name: item for name, item in value.items() if not self._lacks_cursor(item)}
            return {name: self._substitute(item, parent, in_text) for name, item in kept.items()}
        if isinstance(value, list | tuple):
            return [self._substitute(item, parent, in_text) for item in value if not self._lacks_cursor(item)]
        if not isinstance(value, str):
            return value
        values = {"$cursor": self._since} | {f"{{{name}}}": item for name, item in parent.items()}
        if value in values:
            return values[value]
        pattern = f"{CURSOR.pattern}|{PLACEHOLDER.pattern}" if in_text else CURSOR.pattern
        return re.sub(pattern, lambda found: as_text(values.get(found[0], found[0])), value)

    def _lacks_cursor(self, value: object) -> bool:
        return self._since is None and isinstance(value, str) and CURSOR.search(value) is not None


def _minus_overlap(since: object | None, step: ApiStep) -> object | None:
    """Return the cursor value to ask from.

    It is a little early: an API may leave out the value itself, and a record may be stamped before it is visible.
    """
    overlap = step.overlap
    if isinstance(since, date):
        span = timedelta(seconds=overlap) if isinstance(overlap, int | float) else overlap
        span = _DEFAULT_OVERLAP if span is None else span
        return since - span if isinstance(since, datetime) else since + timedelta(days=(-span).days)
    if isinstance(since, int | float | Decimal):
        amount = (
            overlap.total_seconds() if isinstance(overlap, timedelta) else 1 if overlap is None else overlap
        )
        return max(since - int(amount), min(since, 0))
    return since


def _flattened(body: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in body.items():
        path = f"{prefix}{name}"
        values |= _flattened(value, f"{path}.") if isinstance(value, Mapping) else {path: value}
    return values


def _with_value(body: Any, path: list[str], value: object) -> Any:
    if not path:
        return value
    body = body if isinstance(body, Mapping) else {}
    return {**body, path[0]: _with_value(body.get(path[0]), path[1:], value)}
