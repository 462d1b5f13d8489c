"""Reads an `api` step: one walk through its pages, or one for each row of its parent."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from tempfile import SpooledTemporaryFile
from threading import Event

from headrace.filesystems.http_client import HttpClient
from headrace.formats.json_rows import rows_from_json
from headrace.model.api_step import ApiStep
from headrace.model.context import Context
from headrace.rows.rows import Rows
from headrace.sources.api.page import Page
from headrace.sources.api.paging import Paginator
from headrace.sources.api.parents import ParentRows
from headrace.sources.api.request import RequestBuilder, as_text

_MAX_BYTES_IN_MEMORY = 1 << 20


def read_api(
    step: ApiStep, context: Context, parents: Rows | None = None, since: object | None = None
) -> Rows:
    """Read all pages of an API into rows.

    `parents` are the rows of the `each` step. `since` is the highest cursor value that has been read before.
    """
    builder = RequestBuilder(step, context, since)
    rendered = context.render(dict(step.headers))
    headers = {name: as_text(value) for name, value in rendered.items() if value is not None}
    client = HttpClient(
        builder.home, builder.connection, headers=headers, timeout=step.timeout, rate=step.rate
    )
    parent_rows = None if parents is None else ParentRows(step, parents)
    paginator = partial(Paginator, step, client, pages_start_at_one=Event())

    def documents() -> Generator[tuple[str, bytes], None, None]:
        if parent_rows is None:
            yield from ((page.label, page.body) for page in _non_empty_pages(paginator(builder.first({}))))
            return
        for pages in _walk_all(
            step, client, map(paginator, map(builder.first, parent_rows.values())), context
        ):
            yield from pages.documents()
            parent_rows.counts.append(pages.records)

    with closing(client), closing(documents()) as stream:
        rows = rows_from_json(
            stream, records=step.records, date_format=step.date_format, columns=step.columns, context=context
        )
    return rows if parent_rows is None else parent_rows.attach(rows)


def _non_empty_pages(paginator: Paginator) -> Iterator[Page]:
    return (page for page in paginator.pages() if not page.is_empty)


class _BufferedPages:
    """Keeps one parent's pages until those of earlier parents are done, on disk if they are large."""

    def __init__(self, paginator: Paginator, folder: str) -> None:
        self.records = 0
        self._sizes: list[tuple[str, int]] = []
        self._file = SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY, dir=folder)  # noqa: SIM115 - `documents` closes it
        for page in _non_empty_pages(paginator):
            self._sizes.append((page.label, self._file.write(page.body)))
            self.records += page.row_count()

    def documents(self) -> Iterator[tuple[str, bytes]]:
        """Yield each page's label and body, once."""
        with self._file as file:
            file.seek(0)
            for label, size in self._sizes:
                yield label, file.read(size)


def _walk_all(
    step: ApiStep, client: HttpClient, paginators: Iterable[Paginator], context: Context
) -> Iterator[_BufferedPages]:
    """Read the parents' pages concurrently, and yield them in the parents' order, so that rows have a fixed order."""
    folder = str(context.scratch())
    waiting: deque[Future[_BufferedPages]] = deque()
    with ThreadPoolExecutor(step.concurrency) as pool:
        try:
            for paginator in paginators:
                waiting.append(pool.submit(_BufferedPages, paginator, folder))
                if len(waiting) >= step.concurrency * 4:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            client.stop()
