"""Reads what a response states about the pages after it: a flag, a link, a token or a count.

Only names with one meaning are read here, because the paginator acts on them. `completeness` judges the rest.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from headrace.model.api_paging import Paging
from headrace.model.errors import PipelineError
from headrace.sources.api.fields import Field, body_fields, header_fields
from headrace.sources.api.page import ABSENT, Page

# These match a path in lower case, without the characters that only separate words.
_NEXT = re.compile(
    r"(.*[.:]|x|header:x)?(next(page|records)?(url|uri|link|path|token|cursor|offset|key|id|marker|number)?"
    r"|next\.(href|url|link|uri|after|cursor)|nextpage\.(uri|url|offset)|continuation(token)?|scrollid"
    r"|(end|after)?cursor|after|(page|pagination)token)"
)
_HAS_MORE = re.compile(r"(.*[.:]x?)?(has(more|next)(pages?|results|items)?|more(results|records|items)?)")
_IS_LAST = re.compile(r"(.*\.)?(islast(page)?|lastpage|last|endofstream)")
_TRUNCATED = re.compile(r"(.*[.:]x?)?(is)?truncated")
_DONE = re.compile(r"(.*\.)?done")
_PAGES = re.compile(r"(.*[.:](x|xwp|xpagination)?)?(totalpages|pagecount|(num|nb|numberof)?pages|lastpage)")
_TOTAL = re.compile(
    r"(.*[.:](x|xwp|xpagination)?)?(total(count|items|results|records|elements|entries|rows|size|hits)?"
    r"|count|numfound|nbhits)"
)
# Elsewhere a "total" is likely to be a sum of money, or a count of something else.
_PAGING_OBJECT = re.compile(
    r"(?i)_?(meta(data)?|pag.*|info|links?|.*_?metadata|cursors?|next.*|continue)|@.*"
)
_BOOLEANS = {"true": True, "false": False}
_FLAGS = _BOOLEANS | {"1": True, "yes": True, "0": False, "no": False}
EMPTY = ("", "none", "null", "0", "-1", "false")


@dataclass
class Signals:
    """What one response states. Each member is the field that states it."""

    has_more: Field | None = None
    is_last: Field | None = None
    maybe_last: Field | None = None
    """A flag such as "done", which may be about the query and not about its pages."""
    total: Field | None = None
    pages: Field | None = None
    next_url: Field | None = None
    next_token: Field | None = None
    empty_next: Field | None = None

    @classmethod
    def of(cls, page: Page, paging: Paging) -> "Signals":
        """Read a page's signals. The paths that `paginate=` declares take the place of the usual names."""
        links = [field for field in header_fields(page) if field.rel]
        fields = links if page.items is None else [*body_fields(page), *header_fields(page)]
        signals = cls.among(fields, len(page.items or []))
        if span := re.search(r"\d/(\d+)$", page.response.headers.get("Content-Range", "")):
            signals.total = Field("header:content-range", span[1])
        if paging.more:
            flag = Field(paging.more, _declared(page, paging.more))
            signals.has_more, signals.is_last = (None, flag) if flag.text in (*EMPTY, "no") else (flag, None)
        if isinstance(paging.total, str):
            total = Field(paging.total, _declared(page, paging.total))
            signals.total = None if total.number is None else total
        elif not paging.total:
            signals.total = signals.pages = None
        return signals

    @classmethod
    def among(cls, fields: Iterable[Field], count: int) -> "Signals":
        """Read the signals in the fields beside `count` records."""
        signals = cls()
        for field in fields:
            if not field.parents or _PAGING_OBJECT.fullmatch(field.parents[0]):
                signals._add(field, count)
        if signals.has_more:
            signals.is_last = signals.maybe_last = None
        return signals

    def _add(self, field: Field, count: int) -> None:
        name = re.sub(r"[-_@$\]]", "", field.path.lower()).replace("[", ".")
        if field.rel:
            if field.rel == "next" and field.text not in EMPTY:
                self.next_url = field
        elif field.text in _FLAGS and _HAS_MORE.fullmatch(name):
            self._add_flag(field, _FLAGS[field.text], certain=True)
        elif field.text in _BOOLEANS and _IS_LAST.fullmatch(name):
            self._add_flag(field, not _BOOLEANS[field.text], certain=True)
        elif field.text in _BOOLEANS and (_TRUNCATED.fullmatch(name) or _DONE.fullmatch(name)):
            self._add_flag(field, _BOOLEANS[field.text] != name.endswith("done"), certain=False)
        elif _NEXT.fullmatch(name):
            if field.text in EMPTY:
                self.empty_next = field if "next" in name else self.empty_next
            elif field.text == "true":
                self.has_more = field
            elif is_url(field) and not re.search("token|cursor", name):
                self.next_url = field
            else:
                self.next_token = field
        elif field.number is not None:
            if _PAGES.fullmatch(name):
                self.pages = field
            elif _TOTAL.fullmatch(name) and (not self.total or field.number > int(self.total.value)):
                counts_this_page = "total" not in name and field.number == count
                self.total = self.total if counts_this_page else field

    def _add_flag(self, field: Field, more: bool, certain: bool) -> None:
        if more:
            self.has_more = field
        elif certain:
            self.is_last = field
        else:
            self.maybe_last = field


def is_url(field: Field) -> bool:
    """Return whether the value is a whole or a relative address."""
    return re.match(r"https?://|/|[\w./-]*\?\S+=", field.text) is not None


def _declared(page: Page, path: str) -> Any:
    if (value := page.at(path)) is ABSENT:
        raise PipelineError(f'{page.label} has no "{path}".', "Correct that path in paginate=.")
    return value
