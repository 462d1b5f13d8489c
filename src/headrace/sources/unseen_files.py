"""For an append without a key: the rows of new files, those added to files, and those rejected before."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from headrace.model.errors import DataError
from headrace.model.file_step import ORIGIN_COLUMNS, UNREADABLE_COLUMNS
from headrace.rows.collect import conform
from headrace.rows.picking import without
from headrace.rows.resting import schema_from_text, schema_text
from headrace.rows.rows import Rows
from headrace.sources.file_listing import FoundFile, content_digest
from headrace.sources.files import FileSource
from headrace.sources.spliced import Span, spliced


class Unseen(NamedTuple):
    rows: Rows
    counts: list[tuple[FoundFile, int]]
    """How many of them each file gave, in order."""


def unseen_rows(
    source: FileSource,
    taken: Mapping[str, Any],
    rejected: Mapping[str, Sequence[int]],
    others: Sequence[Mapping[str, Any]] = (),
) -> tuple[Unseen | None, dict[str, Any]]:
    """`rejected` says which rows of which files must be left out for now.

    `taken` has each file's digest, size and row count, and the schema that they gave together. For a file with
    rows left out, "held" has their positions and a digest of the others, by which it is known once it is fixed.
    What `others` have taken of the very same files counts as taken too.
    """
    known: dict[str, list[Any]] = dict(taken.get("files", {}))
    held: dict[str, dict[str, Any]] = dict(taken.get("held", {}))

    def has_news(file: FoundFile) -> bool:
        changed = file.url not in known or known[file.url][0] != file.digest
        return changed or not set(held.get(file.url, {}).get("rows", ())) <= set(rejected.get(file.url, ()))

    for file in source.files:
        _adopt(file, others, known, held)
    schema = (taken or (others[0] if known else {})).get("schema")
    if not (fresh := list(filter(has_news, source.files))):
        return None, {"files": known, "schema": schema, "held": held}
    parsed = source.parse(fresh, schema_from_text(schema) if schema else None)

    spans, counts, position = list[Span](), list[tuple[FoundFile, int]](), 0
    for file, count in zip(fresh, parsed.counts, strict=True):
        _adopt(file, others, known, held)  # Only now is its content at hand.
        rows = spliced(parsed.rows.schema, [Span(parsed.rows, position, position + count)])
        first_new, waiting = _unseen(file, rows, known.get(file.url), held.pop(file.url, None))
        bad = set(rejected.get(file.url, ()))
        left_out = [row for row in waiting if row in bad] + sorted(row for row in bad if row >= first_new)
        spans += (Span(parsed.rows, position + row, position + row + 1) for row in waiting if row not in bad)
        start = first_new
        for end in [*(row for row in left_out if row >= first_new), count]:
            spans.append(Span(parsed.rows, position + start, position + end))
            start = end + 1
        if left_out:
            own = pa.schema(field for field in rows.schema if field.name not in ORIGIN_COLUMNS)
            rest = _digest(without(rows, left_out), own)
            held[file.url] = {"rows": left_out, "rest": rest, "schema": schema_text(own)}
        known[file.url] = [file.digest, file.size, count]
        counts.append((file, len(waiting) + count - first_new - len(left_out)))
        position += count
    marks = UNREADABLE_COLUMNS if source.step.on_fail == "reject" else ()
    floor = pa.schema(field for field in parsed.rows.schema if field.name not in marks)
    unseen = Unseen(spliced(parsed.rows.schema, spans), counts)
    return unseen, {"files": known, "schema": schema_text(floor), "held": held}


def followed(source: FileSource, taken: Mapping[str, Any]) -> dict[str, Any]:
    """For a source with another URL: a file that has gone, and is there under the same name and content, moved."""
    here, known = {file.url for file in source.files}, taken.get("files", {})
    gone: dict[tuple[str, str], list[str]] = {}
    for url in sorted(known.keys() - here, reverse=True):
        gone.setdefault((url.rpartition("/")[2], known[url][0]), []).append(url)
    moved = {
        twins.pop(): file.url
        for file in source.files
        if file.url not in known and (twins := gone.get((file.url.rpartition("/")[2], file.digest)))
    }
    by_url = {kind: taken[kind] for kind in ("files", "held") if kind in taken}
    return {**taken} | {
        kind: {moved.get(url, url): record for url, record in records.items()}
        for kind, records in by_url.items()
    }


def _adopt(
    file: FoundFile, others: Sequence[Mapping[str, Any]], known: dict[str, Any], held: dict[str, Any]
) -> None:
    """Takes over the record of whichever load has got furthest with the file."""

    def progress(record: list[Any] | None, left_out: Mapping[str, Any] | None) -> tuple[bool, int]:
        waiting = len(left_out["rows"]) if left_out else 0
        return (record[0] == file.digest, record[2] - waiting) if record else (False, -1)

    for other in others:
        theirs, left_out = other["files"].get(file.url), other.get("held", {}).get(file.url)
        if progress(theirs, left_out) <= progress(known.get(file.url), held.get(file.url)):
            continue
        if theirs[0] == file.digest or (file.local and _only_grew(file, *theirs[:2])):
            known[file.url] = theirs
            held.pop(file.url, None)
            if left_out:
                held[file.url] = left_out


def _unseen(
    file: FoundFile, rows: Rows, before: list[Any] | None, held: Mapping[str, Any] | None
) -> tuple[int, list[int]]:
    """The position from which the file's rows are new, and those of earlier rows that were left out."""
    if before is None:
        return 0, []
    old_digest, old_size, old_count = before
    waiting: list[int] = held["rows"] if held else []
    if file.digest == old_digest or _only_grew(file, old_digest, old_size):
        return old_count, waiting
    if not held:
        raise DataError(
            f"{file.url} was appended before and has changed since, other than by growing.",
            'Restore it and put new rows in a new file, or load with key=[...] or mode="replace".',
        )
    # The rejected rows were either corrected where they stood, or all taken out.
    for count, skipped in ((old_count, waiting), (old_count - len(waiting), [])):
        if count <= rows.count:
            loaded = without(spliced(rows.schema, [Span(rows, 0, count)]), skipped)
            if _digest(loaded, schema_from_text(held["schema"])) == held["rest"]:
                return count, skipped
    raise DataError(
        f"{file.url} was appended before, and more than its rejected rows has changed since.",
        "Restore it. Then correct the rejected rows where they stand, or remove them all, and leave the others.",
    )


def _only_grew(file: FoundFile, old_digest: str, old_size: int) -> bool:
    assert file.local
    with file.local.open("rb") as content:
        content.seek(max(old_size - 1, 0))
        seam = content.read(2)
    # Unless a line ends at the seam, the row that was last has changed.
    whole_rows = not old_size or b"\n" in seam or b"\r" in seam or file.is_compressed
    return whole_rows and content_digest(file.local, old_size)[0] == old_digest


def _digest(rows: Rows, schema: pa.Schema) -> str | None:
    """Of the values in these columns and types, however they are cut into batches. None if they do not fit."""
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
