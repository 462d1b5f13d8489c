"""Reads a list's pages from the first to the last, or stops with an error."""

from collections import Counter
from collections.abc import Container, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from threading import Event

import httpx

from headrace.filesystems.http_body import body_chunks
from headrace.filesystems.http_client import HttpClient
from headrace.filesystems.http_connection import shown_url
from headrace.model.api_step import ApiStep
from headrace.model.errors import DataError, PipelineError, StepError
from headrace.sources.api.completeness import sign_of_more_inside
from headrace.sources.api.next_page import Position, has_next_numbered, is_by_position, next_by_reference
from headrace.sources.api.page import Page
from headrace.sources.api.request import Request
from headrace.sources.api.seen import Fingerprint, SeenRecords
from headrace.sources.api.signals import Signals

MAX_RESPONSE_BYTES = 256 << 20
MAX_EMPTY_PAGES = 1000
_MAX_STEPS_BACK = 10
_TIMEOUTS_PER_RESPONSE = 10
_PAST_THE_END = (400, 404, 416, 422)
# Some servers answer page 0 with a 500. A 429 or a 503 says nothing about that page.
_NO_PAGE_ZERO = (*_PAST_THE_END, 405, 406, 409, 410, 412, 500)
_IF_STABLE = 'If the list never changes during a run, add "stable": True to paginate=.'


@dataclass
class _Visit:
    """A page that has been read."""

    request: Request
    position: Position
    last_record: Fingerprint | None
    may_be_last: bool
    """Whether an error or a repeat after it means the end of the list."""


class Paginator:
    """Walks through the pages of one list.

    Offsets and page numbers shift when a record is added or deleted during the walk. So each such page must be
    shown to join the one before it. If it does not, the walk steps back until one does.
    """

    def __init__(self, step: ApiStep, client: HttpClient, first: Request, pages_start_at_one: Event) -> None:
        """The walks of one step share `pages_start_at_one`, so that not each of them has to try page 0."""
        self._step, self._client, self._paging = step, client, step.paging()
        self._first, self._pages_start_at_one = first, pages_start_at_one
        self._where = f"{step.label}: {shown_url(first.url)}"
        start = first.get(self._paging.param) if self._paging.start is None else self._paging.start
        by_page = self._paging.style == "page"
        self._start_is_a_guess = start is None
        self._start = int(start) if self._paging.is_numbered and str(start).isdecimal() else int(by_page)
        self._starts_midway = self._start > int(by_page)
        self._checks_shifts = False
        self._overlaps = self._paging.style == "offset" and not self._paging.stable
        # With a cursor, a newer version of a record is a new record: the mirror keeps the latest.
        self._seen = SeenRecords(
            (*step.key, step.cursor) if step.cursor else step.key, self._where, _IF_STABLE
        )
        self._visits: list[_Visit] = []
        self._steps_back: Counter[int] = Counter()
        self._count = self._empty_pages = 0
        self._total: int | None = None
        self._depths: dict[Hashable, int] = {}
        self._digests: dict[int, Request] = {}

    def pages(self) -> Iterator[Page]:
        """Yield the pages, without the records that an earlier page gave."""
        yield from self._walk(second_pass=False)
        filled = sum(visit.last_record is not None for visit in self._visits)
        if self._checks_shifts and self._seen.has_keys and (self._seen.shifted or filled > 1):
            # In a list that is sorted newest first, an edit moves an unread record to the front.
            self._seen.note_shift()
            yield from self._walk(second_pass=True)
        self._require_total()

    def _walk(self, second_pass: bool) -> Iterator[Page]:
        """Yield pages from the first on. A second pass ends at known records, if the total is reached."""
        self._visits.clear()
        self._digests.clear()
        position = Position()
        request = self._numbered(position) if self._paging.is_numbered else self._first
        while True:
            page = self._fetch_next(request, position)
            if self._paging.style == "none":
                yield from [page] if page else []
                return
            records = self._seen.fingerprints(page) if self._checks_shifts else []
            if self._offsets_start_at_one(records, position):
                request = self._numbered(position)
                continue
            if position.overlap and self._refuses_overlap(page):
                self._overlaps = False
                position = Position(position.pages, position.records + position.overlap)
                request = self._numbered(position)
                continue
            if page and self._repeats(request, page):
                return
            if self._checks_shifts and not self._joins_previous(records, position):
                request, position = self._step_back()
                continue
            if page is None:
                return
            following = self._visit(request, page, position)
            next_position = position.after(page, self._overlaps)
            if following and not position.pages and not self._checks_shifts and not self._paging.stable:
                self._checks_shifts = is_by_position(self._paging, request, following)
                records = self._seen.fingerprints(page) if self._checks_shifts else []
            ends_with_known = bool(records) and self._seen.has(records[-1])
            if records:
                self._visits[-1].last_record = records[-1]
                page.keep(self._seen.add(records, position.overlap, second_pass))
            self._count += len(page.items or [])
            yield page
            if not following or (second_pass and ends_with_known and self._count >= (self._total or 0)):
                return
            request, position = following, next_position

    def _visit(self, request: Request, page: Page, position: Position) -> Request | None:
        """Record that a page was read, and return the request for the next, if there is one."""
        paging, count = self._paging, len(page.items or [])
        signals = Signals.of(page, paging)
        if signals.total and not self._starts_midway:
            stated = int(signals.total.value)
            # The least, since records come and go during the walk. A later page's "count" may be its own.
            if not position.pages or self._total is None or stated > count:
                self._total = min(stated, stated if self._total is None else self._total)
        if sign := sign_of_more_inside(page):
            raise PipelineError(
                f'{page.label} holds only a part of an inner list, going by its "{sign.path}".',
                "End records= at the outer list, and read the inner lists in a step with each=.",
            )
        if paging.is_numbered:
            has_next = has_next_numbered(paging, self._start, page, signals, position)
            if self._total in (None, count):  # Any other total shows at the end that a page was missed.
                self._refuse_page_zero(page)
            following = self._numbered(position.after(page, self._overlaps)) if has_next else None
        else:
            following = next_by_reference(paging, self._first, request, page, signals)
        if following and page.wrapped_list:
            raise PipelineError(
                f"{page.label} is one page of several, and would be read as a single row.",
                f'Say where its rows are: records="{page.wrapped_list}".',
            )
        self._empty_pages = 0 if count else self._empty_pages + 1
        may_be_last = bool(signals.maybe_last) or position.records + count == self._total
        self._depths[request.identity] = len(self._visits)
        self._visits.append(_Visit(request, position, None, may_be_last))
        return following

    def _numbered(self, position: Position) -> Request:
        number = position.pages if self._paging.style == "page" else position.records
        return self._first.set(self._paging.param, self._start + number)

    def _joins_previous(self, records: list[Fingerprint], position: Position) -> bool:
        """Return whether no record can lie between those already read and this page's."""
        if not self._visits or (last := self._visits[-1].last_record) is None:
            return True
        # An edited record may have moved, so only an unchanged one shows where this page lies.
        starts_with_known = bool(records) and self._seen.has(records[0], unchanged=True)
        if self._seen.shifted and starts_with_known:
            return True
        # A page that does not overlap the one before proves nothing, so that one is read again.
        boundary = records[:1] if position.overlap else self._last_record(self._visits[-1].request)
        if boundary and self._seen.same(boundary[0], last):
            return True
        self._seen.note_shift()
        return starts_with_known

    def _step_back(self) -> tuple[Request, Position]:
        """Return the page before, to be read again."""
        depth = len(self._visits)
        self._steps_back[depth] += 1
        if self._steps_back[depth] > _MAX_STEPS_BACK:
            raise StepError(
                f"{self._label()} never lines up with the page before it.",
                f"Ask for a fixed order, such as by id, or page by a cursor. {_IF_STABLE}",
            )
        visit = self._visits.pop()
        return visit.request, visit.position

    def _offsets_start_at_one(self, records: list[Fingerprint], position: Position) -> bool:
        """Return True, and start from 1, if the second page is one record early because offset 0 means 1."""
        if self._paging.style != "offset" or not self._start_is_a_guess or len(self._visits) != 1:
            return False
        (first,) = self._visits
        if first.last_record is None:
            return False
        last, same = first.last_record, self._seen.same
        is_early = [same(record, last) for record in records[: position.overlap + 1]]
        if is_early != [False] * position.overlap + [True] or not (position.overlap or self._seen.has_keys):
            return False
        for request in (self._first.set(self._paging.param, 1), first.request):
            if not any(same(record, last) for record in self._last_record(request)):
                return False
        self._start, self._start_is_a_guess = 1, False
        return True

    def _refuses_overlap(self, page: Page | None) -> bool:
        """Return whether the API seems to take only offsets that are multiples of its page size."""
        return len(self._visits) == 1 and (page is None or page.digest() in self._digests)

    def _refuse_page_zero(self, first: Page) -> None:
        """Stop if pages count from 0, since a walk from 1 would lose the first."""
        is_open = self._start_is_a_guess and not self._pages_start_at_one.is_set()
        if self._paging.style != "page" or self._visits or not is_open:
            return
        self._start_is_a_guess = False
        response, body = self._send(self._first.set(self._paging.param, 0), _NO_PAGE_ZERO)
        zero = None
        with suppress(StepError):  # It may say with a 200 that there is no such page.
            zero = None if body is None else Page(self._where, response, body, self._step)
        on_zero = self._identities(zero)
        differs = on_zero and not on_zero & self._identities(first)
        # Page 1 is read again, in case the list shifted in between.
        if differs and on_zero != self._identities(self._fetch(self._numbered(Position()), ())):
            raise PipelineError(
                f"{self._where} has other records on page 0 than on page 1.",
                f'Say where it starts: paginate={{"page": "{self._paging.param}", "start": 0}}, or 1.',
            )
        if first.items and not response.is_server_error:
            self._pages_start_at_one.set()

    def _identities(self, page: Page | None) -> set[int]:
        return {record.key or record.content for record in self._seen.fingerprints(page)}

    def _repeats(self, request: Request, page: Page) -> bool:
        """Return True where an API answers past its end with the last page again. Stop at any other repeat."""
        if not page.items:
            return False
        digest = page.digest()
        earlier, self._digests[digest] = self._digests.get(digest, request), request
        if earlier == request or all(visit.request != earlier for visit in self._visits):
            return False
        if self._checks_shifts:  # The list may have shifted by a whole page.
            again = self._fetch(earlier, _PAST_THE_END)
            if not again or again.digest() != digest:
                return False
        if self._visits[-1].may_be_last:
            return True
        raise DataError(
            f"{page.label} holds the same records as an earlier page.",
            "The API may be ignoring the paging parameter: check its name in paginate=.",
        )

    def _require_total(self) -> None:
        if self._total is not None and self._count < self._total:
            start = ' If pages count from 0, add "start": 0.' if self._paging.style == "page" else ""
            raise StepError(
                f"{self._where} says that it has {self._total:,} records, and gave {self._count:,}.",
                f'Check paginate=.{start} If that total is not exact, add "total": False.',
            )

    def _refuse_endless_walk(self, request: Request) -> None:
        depth = self._depths.get(request.identity, len(self._visits))
        if depth < len(self._visits) and self._visits[depth].request == request:
            raise DataError(
                f"{self._where} page {len(self._visits)} leads back to a page already read.",
                "Paging would never end. If a field tells whether more pages follow, name it in "
                'paginate= as "more".',
            )
        if self._empty_pages >= MAX_EMPTY_PAGES:
            raise DataError(
                f"{self._where} gave {MAX_EMPTY_PAGES:,} empty pages in a row.", "Check paginate=."
            )
        if len(self._visits) >= self._step.max_pages:
            raise DataError(
                f"{self._where} has more than {self._step.max_pages:,} pages.",
                "Ask for larger pages, or raise max_pages= if there really are that many.",
            )

    def _fetch_next(self, request: Request, position: Position) -> Page | None:
        """Return the page after those visited, or None if its status says that the list has ended."""
        self._refuse_endless_walk(request)
        if self._visits:
            tries_overlap = len(self._visits) == 1 and position.overlap
            past_the_end = _PAST_THE_END if self._visits[-1].may_be_last or tries_overlap else ()
            return self._fetch(request, (self._paging.end_status or 0, *past_the_end))
        return self._fetch(request, (404, 410) if self._step.if_missing == "skip" and not self._count else ())

    def _last_record(self, request: Request) -> list[Fingerprint]:
        """Read a page again, and return its last record, if it has any."""
        return self._seen.fingerprints(self._fetch(request, (self._paging.end_status or 0,)))[-1:]

    def _fetch(self, request: Request, ends: Container[int]) -> Page | None:
        response, body = self._send(request, ends)
        if body is None:
            return None
        page = Page(self._label(), response, body, self._step)
        if self._step.if_missing == "fail":
            page.require_records()
        return page

    def _send(self, request: Request, ends: Container[int]) -> tuple[httpx.Response, bytes | None]:
        """Send a request. The body is None if the status is 204 or in `ends`."""

        def read(response: httpx.Response) -> tuple[httpx.Response, bytes | None]:
            if response.status_code in ends or response.status_code == 204:
                return response, None
            limit = self._client.timeout * _TIMEOUTS_PER_RESPONSE
            return response, b"".join(body_chunks(response, MAX_RESPONSE_BYTES, limit))

        content = request.content
        headers = {"Accept": "application/json"} | ({"Content-Type": "application/json"} if content else {})
        headers |= request.headers
        method = "POST" if content else "GET"
        return self._client.request(method, request.url, read, headers=headers, body=content, allow=ends)

    def _label(self) -> str:
        return self._where + (f" page {len(self._visits) + 1}" if self._visits else "")
