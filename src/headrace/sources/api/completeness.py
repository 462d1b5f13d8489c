"""Decides whether a response that leads nowhere may be taken for the whole list.

APIs spell "there is more" in too many ways to list. So each field beside the records is suspect until its name
or its value shows it to be harmless, or until the response states that it is complete.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum

import httpx

from headrace.model.api_paging import Paging
from headrace.sources.api.fields import Field, body_fields, header_fields, inner_lists, words
from headrace.sources.api.page import Page
from headrace.sources.api.request import Request
from headrace.sources.api.signals import EMPTY, Signals, is_url


def _any_word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(pattern.split())})\b".replace("_", " "))


# Words that promise more, wherever they stand in a field's path.
_MORE = _any_word(r"""
    next(?!js)\w* \w*cursor\w* (?!dis)\w*continu(e|ation)\w* \w*marker bookmark scroll\w* resum(e|ption)\w* after
    (has)?more truncat\w+ exceed\w+ incomplete partial remaining older locator timed_out pag\w+_(token|state|key)
    evaluated_key limit_(reached|hit)
""")
# Words that make a field about something else, whatever other words it has.
_UNRELATED = _any_word(r"""
    prev previous self sync delta update refresh reset retry poll billing payment more_info\w* rate ratelimit quota
    credits? requests calls usage cache [cx]srf auth\w* session security access_control speed utc gmt timezone tz
""")
_COMPLETE = _any_word(r"complete\w* finished done final exhausted eof end last all")
_COUNT = _any_word(r"total\w* \w*count \w*hits \w*found match(es|ed) available results records items rows")
SIZE = _any_word(r"limit \w*size per_?page max_?(results|records|items|rows) top take")
_PAGE_SIZE = re.compile(r"\b(limit|per ?page|page ?size|max ?results)$")
_SIZE_PARAMETER = _any_word(r"count rows first max num")
PAGE = _any_word(r"page \w*pages pageno paging pagination")
OFFSET = _any_word(r"offset skip start\w* from")
_POSITION = _any_word(
    r"token key seek position checkpoint since until before (last|max|min)_(\w+_)?(id|seq|index|value)"
)
# The last word of a name that describes the response or its subject.
_HARMLESS = re.compile(
    r"\b(\w*id|ok|success\w*|status|code|cod|result|response|valid|cached|message|version|revision|api|build|etag"
    r"|hash|checksum|kind|type|object|schema|context|format|encoding|name|title|label|license|language|locale"
    r"|time|timestamp|date|year|at|generated|created|updated|modified|expires|ttl|age|took|elapsed|duration|ms"
    r"|millis\w*|seconds|latency|cost|score|zone|lat|lon|lng|latitude|longitude|elevation|amount|price|field)$"
)
_HARMLESS_OBJECT = _any_word(
    r"shards units crs spatial_reference transform aliases aggregations facets? params?"
)
_TIME = re.compile(r"\d{4}-\d\d(-\d\d.*)?|1\d{9}(\d{3})?")
_TOKEN = re.compile(r"(?=\S+$)(?!v?-?[\d.]+$)(\S*[\d=]\S*|(?=.*[a-z])(?=.*[A-Z])[A-Za-z+/]{16,})")
_WARNING = re.compile(r"truncated|exceed(s|ed)|more (results|records|rows)|only the first|^partial$|^gte$")


class Suspicion(IntEnum):
    """How strongly a field suggests more pages."""

    NONE = 0
    UNEXPLAINED = 1
    """Nothing in its name says so, but its value could be a flag, a total or a cursor."""
    POSSIBLE = 2
    """Its name is about paging."""
    STRONG = 3
    """Only a flag that says "this is the last page" outweighs it."""


def sign_of_more(page: Page, request: Request, signals: Signals, paging: Paging) -> Field | None:
    """Return the field that most suggests pages after this first one, or None if it is the whole list.

    Where `paginate=` is declared, that its link or cursor is missing outweighs all but the strong signs.
    """
    if signals.is_last:
        return None
    count, declared = len(page.items or []), paging.style != "auto"
    if stated := signals.next_token or signals.next_url:
        return stated
    fields = [*body_fields(page), *header_fields(page)] if page.may_be_a_page else []
    judged = [(_suspicion(field, page, request), field) for field in fields]
    if not paging.total:
        judged = [(level, field) for level, field in judged if not (field.number and _is_about_counts(field))]
    if page.response.status_code == 206:
        judged.append((Suspicion.POSSIBLE, Field("status 206", 206)))
    if page.items:
        judged += [(Suspicion.POSSIBLE, field) for field in _full_page_parameters(request, count)]
    if any(_is_page_size(field) and (field.number or 0) > count for field in fields):
        # The server's own page size has room to spare, which explains a first page's number or offset.
        judged = [
            (level, field) for level, field in judged if not (_is_page_size(field) or field.number in (0, 1))
        ]
    if signals.has_more:
        judged.append((Suspicion.STRONG, signals.has_more))
    if signals.pages and int(signals.pages.value) > 1:
        judged.append((Suspicion.STRONG, signals.pages))
    if signals.total and int(signals.total.value) > count and not declared:
        judged.append((Suspicion.STRONG, signals.total))
    is_settled = declared or not count or _states_completeness(signals, fields, count)
    least = Suspicion.STRONG if is_settled else Suspicion.UNEXPLAINED
    level, field = max(judged, key=lambda pair: (pair[0], _shows_the_way(pair[1])), default=(0, None))
    return field if level >= least else None


def sign_of_more_inside(page: Page) -> Field | None:
    """Return a field that says that an inner list, as in records="repos.*.issues.nodes", is cut short."""
    for fields, count in inner_lists(page):
        signals = Signals.among(fields, count)
        token = signals.next_token if signals.next_token and "next" in signals.next_token.path else None
        pages = signals.pages if signals.pages and not signals.pages.in_entity else None
        total = signals.total if signals.total and not signals.total.in_entity else None
        sign = signals.has_more or signals.next_url or token
        sign = sign or (pages if pages and int(pages.value) > 1 else None)
        sign = sign or (total if total and total.name != "total" and int(total.value) > count else None)
        if sign and not signals.is_last:
            return sign
    return None


def _shows_the_way(field: Field) -> bool:
    """Return whether the field could be a link or a cursor, and is no flag or count."""
    name = words(field.name)
    return field.text not in ("true", "false") and not (_COUNT.search(name) or SIZE.search(name))


def _is_about_counts(field: Field) -> bool:
    path = words(*field.parents, field.name)
    return bool(_COUNT.search(path) or re.search(r"pages|last page", path))


def _is_page_size(field: Field) -> bool:
    path = words(*field.parents, field.name)
    return field.number is not None and bool(_PAGE_SIZE.search(path)) and not _UNRELATED.search(path)


def _states_completeness(signals: Signals, fields: list[Field], count: int) -> bool:
    if signals.empty_next or signals.pages or (signals.total and signals.total.number == count):
        return True
    totals = [field for field in fields if re.search("total|matched", words(*field.parents, field.name))]
    totals = [field for field in totals if field.number is not None and _is_count(field)]
    return bool(totals) and all(field.number == count for field in totals)


def _is_count(field: Field) -> bool:
    name = words(*field.parents, field.name)
    return not (_UNRELATED.search(name) or _HARMLESS_OBJECT.search(name) or _HARMLESS.search(name))


def _full_page_parameters(request: Request, count: int) -> Iterator[Field]:
    for path, value in request.parameters().items():
        field = Field(path, value)
        if field.number == count and (
            SIZE.search(words(field.name)) or _SIZE_PARAMETER.search(words(field.name))
        ):
            yield field


def _suspicion(field: Field, page: Page, request: Request) -> Suspicion:
    name, path = words(field.name), words(*field.parents, field.name)
    if _is_unrelated(name if _MORE.search(path) else path, page):
        return Suspicion.NONE
    if _HARMLESS_OBJECT.search(words(*field.parents)):
        return Suspicion.NONE
    if field.text == "false":
        return Suspicion.STRONG if _COMPLETE.search(name) and not field.in_entity else Suspicion.NONE
    if field.number is not None and (PAGE.search(name) or OFFSET.search(name)) and not _MORE.search(path):
        return Suspicion.NONE if _TIME.fullmatch(field.text) and "offset" not in name else Suspicion.POSSIBLE
    if field.text in (*EMPTY, "no") or _echoes(field, request):
        return Suspicion.NONE
    cannot_warn = field.is_header or re.search("description|title|disclaimer|terms", name)
    if _MORE.search(path) or (not cannot_warn and _WARNING.search(field.text)):
        return Suspicion.STRONG
    if is_url(field):
        return _url_suspicion(field, page)
    level = _value_suspicion(field, name, path, len(page.items or []))
    # Responses carry many opaque headers, and an entity has many fields, so there only names count.
    return (
        Suspicion.NONE if level == Suspicion.UNEXPLAINED and (field.is_header or field.in_entity) else level
    )


def _is_unrelated(name: str, page: Page) -> bool:
    """Return whether a name is about something else than these records, as "total_calls" is beside "users"."""
    own = words(*page.list_path).split()
    if re.search(r"cursor|continu|next page|has more", name):
        return re.search(r"\bprev", name) is not None
    return _UNRELATED.search(" ".join(word for word in name.split() if word not in own)) is not None


def _value_suspicion(field: Field, name: str, path: str, count: int) -> Suspicion:
    if field.path == "header:content-range":
        return Suspicion.POSSIBLE
    if OFFSET.match(name) and name.endswith("offset"):
        return Suspicion.STRONG  # It is no number, so it is a cursor.
    is_token = field.number is None and _TOKEN.fullmatch(str(field.value)) and not _TIME.fullmatch(field.text)
    is_number = field.number is not None and (name.endswith(" id") or not _TIME.fullmatch(field.text))
    if _POSITION.search(name) and (is_token or is_number or name.endswith("token")):
        return Suspicion.NONE if field.in_entity and name == "key" else Suspicion.POSSIBLE
    if _HARMLESS.search(name.rpartition(" ")[2]):
        return Suspicion.NONE
    if field.text == "true":
        return Suspicion.NONE if _COMPLETE.search(name) else Suspicion.UNEXPLAINED
    if field.number is not None and is_number:
        if SIZE.search(name) and field.number == count and name != "size":
            return Suspicion.POSSIBLE
        if field.number > count:
            return Suspicion.POSSIBLE if _COUNT.search(path) or PAGE.search(path) else Suspicion.UNEXPLAINED
    if is_token:
        return Suspicion.POSSIBLE if PAGE.search(path) else Suspicion.UNEXPLAINED
    return Suspicion.NONE


def _echoes(field: Field, request: Request) -> bool:
    """Return whether the field only repeats a part of the request."""
    sent = request.parameters()
    if field.number is None:
        return field.text != "true" and str(field.value) in [*sent.values(), *request.url.path.split("/")]
    in_path = field.number > 99 and field.number in map(int, re.findall(r"\d{1,19}", request.url.path))
    return in_path or (str(sent.get(field.name)) == field.text and not SIZE.search(words(field.name)))


def _url_suspicion(field: Field, page: Page) -> Suspicion:
    """Suspect an address of the same list with other parameters."""
    here = page.response.url
    with suppress(httpx.InvalidURL, ValueError):
        there = here.join(str(field.value))
        others = {
            value for name, value in there.params.multi_items() if value not in here.params.get_list(name)
        }
        is_this_page = re.search(r"first|current|canonical|alternate|location|context", words(field.name))
        if there.path == here.path and others - {"0", "1"} and not is_this_page:
            return Suspicion.POSSIBLE
    return Suspicion.NONE
