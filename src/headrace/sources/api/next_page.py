"""Works out the request for the page after a given one, in each style of paging."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import httpx

from headrace.filesystems.http_connection import same_site
from headrace.model.api_paging import Paging
from headrace.model.errors import PipelineError, StepError
from headrace.model.secrets import is_secret_name
from headrace.sources.api.completeness import sign_of_more
from headrace.sources.api.fields import words
from headrace.sources.api.page import ABSENT, Page
from headrace.sources.api.request import Request, with_params
from headrace.sources.api.signals import Signals
from headrace.sources.api.suggestion import incomplete_error

_POSITION_PARAMETER = re.compile(
    r"(.* )?(p|page( number| no| num| index)?|offset|skip|start( at| index)?|from)"
)
_CURSOR_PARAMETER = re.compile(r"after|cursor")


@dataclass(frozen=True)
class Position:
    """Where a page lies in its list."""

    pages: int = 0
    """How many pages come before it."""
    records: int = 0
    """How many records come before it."""
    overlap: int = 0
    """How many of its records were also on the page before."""

    def after(self, page: Page, overlaps: bool) -> "Position":
        """Return the next page's position. If it `overlaps`, it starts with this page's last record."""
        count = len(page.items or [])
        overlap = int(overlaps and count > 1)
        return Position(self.pages + 1, self.records + count - overlap, overlap)


def has_next_numbered(paging: Paging, start: int, page: Page, signals: Signals, position: Position) -> bool:
    """Return whether to ask for another page, when paging by page number or offset."""
    if page.items is None:
        raise PipelineError(f"{page.label} holds no list to page through.", "Name it with records=.")
    if signals.has_more:
        return True
    if signals.is_last or (signals.empty_next and not (signals.next_url or signals.next_token)):
        return False
    total = signals.total.number if signals.total else None
    end = position.records + len(page.items)
    below_total = bool(page.items) and end < (total or 0)
    if paging.style == "page" and signals.pages and start <= 1:
        return position.pages + 1 < int(signals.pages.value) or below_total
    if len(page.items) <= position.overlap:
        return below_total
    # A short page proves nothing: the server may cap its size. Nor does a first page that holds its "total",
    # which may be a count of that page alone, or an offset that reaches it, since offsets may count from 1.
    trusts_total = position.pages and start <= 1 and (paging.style == "page" or paging.stable)
    return not (trusts_total and end == total)


def next_by_reference(
    paging: Paging, first: Request, request: Request, page: Page, signals: Signals
) -> Request | None:
    """Return the request that a page's link or cursor leads to. Stop if it has neither, yet suggests more."""
    if paging.style in ("cursor", "last"):
        if signals.is_last:
            return None
        if (cursor := _cursor(paging, page)) is not None:
            following = request.set(paging.param, cursor)
            # Solr, CouchDB and others end by giving the same cursor back.
            ends = (following == request) + (not page.items) + bool(signals.maybe_last) >= 2
            return None if ends and not signals.has_more else following
    elif link := _link(paging, page, signals):
        return _follow(first, request, page, str(link))
    sign = signals.has_more
    # A declared field that is there and empty has the last word, as does one that led to this page.
    is_told = paging.style == "last" or (paging.path and page.at(paging.path) is not ABSENT)
    if request == first and not is_told:
        sign = sign_of_more(page, request, signals, paging)
    if sign:
        raise incomplete_error(page, request, sign)
    return None


def is_by_position(paging: Paging, first: Request, second: Request) -> bool:
    """Return whether the second page is asked for by a number that shifts when records come and go."""
    if paging.is_numbered:
        return True
    before = first.parameters()
    changed = {
        words(name): str(value) for name, value in second.parameters().items() if before.get(name) != value
    }
    if any(map(_CURSOR_PARAMETER.search, changed)):
        return False
    by_parameter = any(
        _POSITION_PARAMETER.fullmatch(name) and value.isdecimal() for name, value in changed.items()
    )
    return by_parameter or re.search(r"/page/\d+/?$", second.url.path) is not None


def _cursor(paging: Paging, page: Page) -> Any:
    if paging.style == "cursor":
        cursor = page.value(paging.path)
        return cursor if _is_given(cursor) and cursor != 0 else None
    if not page.items:
        return None
    if not _is_given(cursor := page.value(paging.path, inside=page.items[-1])):
        raise PipelineError(f'{page.label}: its last record has no "{paging.path}".', "Correct paginate=.")
    return cursor


def _link(paging: Paging, page: Page, signals: Signals) -> Any:
    if paging.style != "next":
        return signals.next_url.value if signals.next_url and not signals.is_last else None
    link = page.value(paging.path)
    if _is_given(link) and not isinstance(link, str):
        raise PipelineError(
            f'{page.label}: its "{paging.path}" is not an address.',
            'Give the path of the address itself, or send the value with {"cursor": ..., "param": ...}.',
        )
    return link if _is_given(link) else None


def _follow(first: Request, request: Request, page: Page, link: str) -> Request:
    try:
        url = page.response.url.join(link).copy_with(userinfo=b"")
    except (httpx.InvalidURL, ValueError):
        raise StepError(f"{page.label}: its next link is not an address.", "Check paginate=.") from None
    if not same_site(first.url, url):
        return Request(url, None)
    # Servers leave a key out of the links that they write.
    keys = first.url.params.items()
    missing = {name: key for name, key in keys if is_secret_name(name) and name not in url.params}
    return replace(request, url=with_params(url, missing))


def _is_given(value: object) -> bool:
    if isinstance(value, str | dict | list):
        return bool(value) and value != "null"
    return isinstance(value, int | Decimal) and not isinstance(value, bool)
