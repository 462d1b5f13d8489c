"""Turns what cannot be read into a row that says why, for a source with on_fail="reject".

Such a row stands where the line or file did. It is cached, counted and rejected like any other.
"""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from headrace.formats.gather import NoSuchColumnError
from headrace.formats.limits import check_unreadable_lines
from headrace.formats.reading import ParsedFiles, SourceFile
from headrace.model.errors import DataError
from headrace.model.file_step import PROBLEM, TEXT
from headrace.rows.arrays import flags, integers, null_where, strings
from headrace.rows.collect import conform
from headrace.rows.rows import Rows
from headrace.rows.spliced import Span, spliced

Read = Callable[[Sequence[SourceFile]], ParsedFiles]
_WHOLE_FILE = 0


def read_what_can_be(files: Sequence[SourceFile], read: Read) -> ParsedFiles:
    failures: dict[str, dict[int, tuple[str, str | None]]] = {file.name: {} for file in files}

    def note(name: str, line: int, text: bytes, error: DataError) -> None:
        failures[name][line] = error.problem, text.decode(errors="backslashreplace")
        check_unreadable_lines(len(failures[name]), name, error)

    good = rest = [replace(file, on_bad_line=partial(note, file.name)) for file in files]
    while True:
        try:
            parsed = read(rest)
            if rest == good:
                break
        except NoSuchColumnError:  # No one file is to blame.
            if rest == good:
                raise
        except DataError as error:
            if not (blamed := [f for f in rest if error.problem.startswith((f"{f.name}:", f"{f.name} "))]):
                raise
            bad = max(blamed, key=lambda file: len(file.name))
            failures[bad.name] = {_WHOLE_FILE: (str(error), None)}
            good = [file for file in good if file is not bad]
            # Only the files after it are searched next, so that many bad ones do not cost a pass each.
            rest = rest[rest.index(bad) + 1 :] or good
            continue
        rest = good
    counts = dict(zip((file.name for file in good), parsed.counts, strict=True))
    return _with_error_rows(parsed.rows, counts, failures) if any(failures.values()) else parsed


def _with_error_rows(
    rows: Rows, counts: dict[str, int], failures: dict[str, dict[int, tuple[str, str | None]]]
) -> ParsedFiles:
    every = [(name, line, *own[line]) for name, own in failures.items() for line in sorted(own)]
    names, lines, problems, texts = zip(*every, strict=True)
    numbers = null_where(flags(line == _WHOLE_FILE for line in lines), integers(lines))
    columns = {"_file": strings(names), "_line": numbers, PROBLEM: strings(problems), TEXT: strings(texts)}
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    error_rows = conform(Rows.of(table), rows.schema, "", "")

    read_lines = array("q")
    for batch in rows.read(["_line"]):
        read_lines.extend(batch.column(0).to_pylist())
    spans, start, used = list[Span](), 0, 0
    for name, own in failures.items():
        end, at = start + counts.get(name, 0), start
        for line in sorted(own):
            place = bisect_left(read_lines, line, start, end)
            spans += [Span(rows, at, place), Span(error_rows, used, used + 1)]
            at, used = place, used + 1
        spans.append(Span(rows, at, end))
        start = end
    return ParsedFiles(
        spliced(rows.schema, spans), [counts.get(n, 0) + len(own) for n, own in failures.items()]
    )
