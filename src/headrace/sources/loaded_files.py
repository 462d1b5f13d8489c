"""Tracks which parts of which files a keyless append has loaded. A file is known by its content, wherever it goes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from headrace.filesystems.checksums import content_digest
from headrace.model.errors import DataError
from headrace.model.file_step import ORIGIN_COLUMNS, UNREADABLE_COLUMNS
from headrace.model.format_options import split_name
from headrace.model.log import log
from headrace.rows.collect import conform
from headrace.rows.persisted import schema_from_text, schema_text
from headrace.rows.picking import without
from headrace.rows.rows import Rows
from headrace.rows.spliced import Span, spliced
from headrace.sources.file_listing import FoundFile
from headrace.sources.file_prefixes import Content, content_of, find_prefixes
from headrace.sources.files import FileSource
from headrace.state.load_receipts import LoadReceipt

Rejected = Mapping[str, Sequence[int]]
"""By URL, the positions of a file's rows that must be left out for now."""


class LoadedFile(NamedTuple):
    digest: str
    size: int
    rows: int
    unpacked: Sequence[Any] = ()
    """For a compressed file, the digest and size of its content."""
    is_gone: bool = False
    """Whether an earlier run already missed it."""

    @property
    def content(self) -> Content:
        return Content(*(self.unpacked or self[:2]))


class LoadedFiles:
    """The files on a receipt, brought up to date with those that the source has now."""

    def __init__(self, source: FileSource, receipt: LoadReceipt | None) -> None:
        receipt = receipt or LoadReceipt()
        self._source, self.schema = source, receipt.schema
        self._known = {url: LoadedFile(*fields) for url, fields in receipt.files.items()}
        self._left_out = dict(receipt.left_out)
        self._grown: set[str] = set()
        """The files that begin with all that is on record for them."""
        self._before: dict[str, LoadedFile] = {}
        """What was on record for today's files before `take`."""
        self._follow_moves()

    def fields(self) -> dict[str, Any]:
        """Return the fields of a receipt."""
        here = {file.url for file in self._source.files}
        known = {url: one._replace(is_gone=url not in here) for url, one in self._known.items()}
        files = {url: list(one if one.unpacked or one.is_gone else one[:3]) for url, one in known.items()}
        return {"files": files, "left_out": self._left_out, "schema": self.schema}

    def update(self, other: "LoadedFiles") -> None:
        self._known |= other._known
        self._left_out, self.schema = other._left_out, other.schema

    # Other loads' records

    def adopt(self, receipts: Iterable[LoadReceipt]) -> None:
        """Take over what loads with the same recipe have added of the very same files, where they got further."""
        for receipt in receipts:
            for file in (file for file in self._source.files if file.url in receipt.files):
                theirs, left_out = LoadedFile(*receipt.files[file.url]), receipt.left_out.get(file.url)
                own = _progress(file, self._known.get(file.url), self._left_out.get(file.url))
                if _progress(file, theirs, left_out) > own and self._continued(file, {file.url: theirs}):
                    self._record(file, theirs, left_out)
                    self.schema = self.schema or receipt.schema

    def meets(self, files: Sequence[FoundFile], receipt: LoadReceipt) -> bool:
        """Say whether another load has added rows of any of these files that are not on this record."""
        own = {one.digest for one in self._before.values()}
        theirs = {url: LoadedFile(*fields) for url, fields in receipt.files.items()}
        theirs = {url: one for url, one in theirs.items() if one.rows and one.digest not in own}
        return any(file.url in theirs or self._continued(file, theirs) for file in files)

    def holds_all(self, receipt: LoadReceipt) -> bool:
        """Say whether the source still has every file that gave rows for a receipt."""
        here = {file.digest for file in self._source.files} | {one.digest for one in self._before.values()}
        urls = {file.url for file in self._source.files}
        return all(
            url in urls or digest in here or not rows for url, (digest, _, rows, *_) in receipt.files.items()
        )

    # New rows

    def fresh(self, rejected: Rejected) -> list[FoundFile]:
        """Return the files that are new, have changed, or have rows that are no longer rejected."""

        def has_news(file: FoundFile) -> bool:
            is_changed = file.url not in self._known or self._known[file.url].digest != file.digest
            waiting = self._left_out.get(file.url, {}).get("rows", ())
            return is_changed or not set(waiting) <= set(rejected.get(file.url, ()))

        return list(filter(has_news, self._source.files))

    def take(self, rejected: Rejected) -> Rows | None:
        """Parse the fresh files, record them, and return their new rows. None if no file is fresh."""
        self._before = {
            file.url: self._known[file.url] for file in self._source.files if file.url in self._known
        }
        if not (fresh := self.fresh(rejected)):
            return None
        parsed = self._source.parse(fresh, schema_from_text(self.schema) if self.schema else None)
        spans, start = list[Span](), 0
        for file, count in zip(fresh, parsed.counts, strict=True):
            own = spliced(parsed.rows.schema, [Span(parsed.rows, start, start + count)])
            ranges = self._take_file(file, own, set(rejected.get(file.url, ())))
            spans += (Span(parsed.rows, start + low, start + high) for low, high in ranges)
            start += count
        marks = UNREADABLE_COLUMNS if self._source.step.on_fail == "reject" else ()
        self.schema = schema_text(pa.schema(field for field in parsed.rows.schema if field.name not in marks))
        return spliced(parsed.rows.schema, spans)

    def _take_file(self, file: FoundFile, rows: Rows, bad: set[int]) -> list[tuple[int, int]]:
        """Record a file, and return the ranges of its rows that are new."""
        first_new, waiting = self._unloaded(file, rows)
        new_bad = sorted(row for row in bad if row >= first_new)
        ranges = [(row, row + 1) for row in waiting if row not in bad]
        ranges += zip([first_new, *(row + 1 for row in new_bad)], [*new_bad, rows.count], strict=True)
        left_out = None
        if positions := [row for row in waiting if row in bad] + new_bad:
            own = pa.schema(field for field in rows.schema if field.name not in ORIGIN_COLUMNS)
            left_out = {
                "rows": positions,
                "rest": _digest(without(rows, positions), own),
                "schema": schema_text(own),
            }
        unpacked = content_of(file) if split_name(file.url)[1] else ()
        self._record(file, LoadedFile(file.digest, file.size, rows.count, unpacked), left_out)
        return ranges

    def _unloaded(self, file: FoundFile, rows: Rows) -> tuple[int, list[int]]:
        """Return the position from which a file's rows are new, and those of earlier rows that were left out."""
        if not (before := self._known.get(file.url)):
            return 0, []
        left_out = self._left_out.get(file.url)
        waiting: list[int] = left_out["rows"] if left_out else []
        if file.digest == before.digest or file.url in self._grown:
            return before.rows, waiting
        if not left_out:
            raise DataError(
                f"{file.url} was appended before and has changed since, other than by growing.",
                'Restore it and put new rows in a new file, or load with key=[...] or mode="replace".',
            )
        # The rejected rows were either corrected where they stood, or all taken out.
        for count, skipped in ((before.rows, waiting), (before.rows - len(waiting), [])):
            if count <= rows.count:
                loaded = without(spliced(rows.schema, [Span(rows, 0, count)]), skipped)
                if _digest(loaded, schema_from_text(left_out["schema"])) == left_out["rest"]:
                    return count, skipped
        raise DataError(
            f"{file.url} was appended before, and more than its rejected rows has changed since.",
            "Restore it. Then correct the rejected rows where they stand, or remove them all, and leave the others.",
        )

    # Files that have grown, moved, been rotated or been compressed

    def _follow_moves(self) -> None:
        """Put each record under the URL of the file that continues it."""
        known, left_out = dict(self._known), dict(self._left_out)
        changed = [f for f in self._source.files if f.url not in known or known[f.url].digest != f.digest]
        if not known or not changed:
            return
        self._source.fetch(changed)
        unchanged = {file.url for file in self._source.files} - {file.url for file in changed}
        free = {url: one for url, one in known.items() if url not in unchanged}
        sources = {
            f.url: f.url for f in changed if f.url in free and self._continued(f, {f.url: free[f.url]})
        }
        free = {url: one for url, one in free.items() if url not in sources and one.rows}
        for file in (file for file in changed if file.url not in sources):
            # Packing or unpacking a file may leave the original beside it.
            twins = {url: known[url] for url in _other_packings(file.url, unchanged)}
            if old := self._continued(file, free | twins):
                log.info("%s continues %s, whose rows are not added again.", file.url, old)
                sources[file.url] = old
                if free.pop(old, None):
                    del self._known[old]
                    self._left_out.pop(old, None)
        for file in (file for file in changed if file.url in sources):
            self._record(file, known[sources[file.url]], left_out.get(sources[file.url]))

    def _continued(self, file: FoundFile, records: Mapping[str, LoadedFile]) -> str | None:
        """Return the URL of the record whose whole content the file begins with, the longest if there are several."""
        if (
            same := next((url for url, one in records.items() if one.digest == file.digest), None)
        ) or not records:
            return same
        self._source.fetch([file])
        # Long after a file went, another that merely begins like it is more likely new.
        exact = {url for url, one in records.items() if one.is_gone and url != file.url}
        found = find_prefixes(file, {url: one.content for url, one in records.items()}, exact)
        # 0.1 recorded only the bytes of a compressed file, which can grow by whole members.
        if (own := records.get(file.url)) and not own.unpacked and split_name(file.url)[1] and file.local:
            found += [file.url] * (content_digest(file.local, own.size)[0] == own.digest)
        return max(found, key=lambda url: records[url].rows, default=None)

    def _record(self, file: FoundFile, loaded: LoadedFile, left_out: Any) -> None:
        self._known[file.url] = loaded
        self._grown.add(file.url)
        self._left_out.pop(file.url, None)
        if left_out:
            self._left_out[file.url] = left_out


def _other_packings(url: str, urls: Collection[str]) -> list[str]:
    plain = url.rpartition(".")[0] if split_name(url)[1] else url
    packed = (f"{plain}.{suffix}" for suffix in ("gz", "bz2", "zst", "xz", "zip"))
    return [other for other in (plain, *packed) if other in urls]


def _progress(file: FoundFile, loaded: LoadedFile | None, left_out: Any) -> tuple[bool, int]:
    waiting = len(left_out["rows"]) if left_out else 0
    return (loaded.digest == file.digest, loaded.rows - waiting) if loaded else (False, -1)


def _digest(rows: Rows, schema: pa.Schema) -> str | None:
    """Return a digest of the values in these columns and types, or None if they do not fit."""
    from headrace.formats.value_text import as_json
    from headrace.rows.arrays import concatenated, text_bytes

    states = [xxhash.xxh3_128() for _ in schema]
    try:
        for batch in filter(len, conform(rows, schema, "", "").batches()):
            for state, column in zip(states, batch.columns, strict=True):
                state.update(text_bytes(concatenated(as_json(column), "\n")))
    except DataError:
        return None
    return xxhash.xxh3_128_hexdigest(b"".join(state.digest() for state in states))
