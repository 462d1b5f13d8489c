"""Reads columns from the names of folders, as in Hive's `country=DE/`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from headrace.formats.declared import parse_declared
from headrace.formats.streams import SourceFile
from headrace.formats.text_column import TextColumn
from headrace.model.errors import DataError
from headrace.model.format_options import FormatOptions
from headrace.rows.arrays import integers, strings
from headrace.rows.rows import Rows

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_of(folders: Iterable[str], file_name: str) -> dict[str, str | None]:
    """Return the values, by column name, that the `name=value` folders among these give."""
    found: dict[str, tuple[str, str | None]] = {}
    for folder in folders:
        key, equals, text = folder.partition("=")
        if key and equals:
            name, value = _unescaped(key), None if text == _NULL else _unescaped(text)
            if found.setdefault(name.lower(), (name, value))[1] != value:
                raise DataError(
                    f'{file_name}: its folders give column "{name}" two different values.',
                    "Rename one of the folders.",
                )
    return dict(found.values())


def _unescaped(text: str) -> str:
    with suppress(UnicodeDecodeError):  # Then the percent sign was no escape.
        return unquote(text, errors="strict")
    return text


class Partitions:
    """Tracks the partition columns of some files. A file that has values of its own in such a column keeps them."""

    def __init__(self, files: Sequence[SourceFile], options: FormatOptions) -> None:
        self._files = files
        # The other options say how the files' content is spelled, which the folders do not follow.
        self._options = FormatOptions(date_format=options.date_format)
        self._texts: dict[str, dict[int, str | None]] = defaultdict(dict)
        self._has_own: dict[str, set[int]] = defaultdict(set)
        self.names: dict[str, str] = {}
        """Maps each column's name in lower case to its first spelling."""
        for index, file in enumerate(files):
            for name, text in file.partition.items():
                self.names.setdefault(name.lower(), name)
                self._texts[name.lower()][index] = text

    def note(self, batch: pa.RecordBatch, counts: Iterable[tuple[int, int]]) -> None:
        """Record which files have values of their own. `counts` has the batch's rows by file, in order."""
        names, start = [name for name in batch.schema.names if name.lower() in self.names], 0
        for file, count in counts if names else ():
            for name in names:
                if batch[name].slice(start, count).null_count < count:
                    self._has_own[name.lower()].add(file)
            start += count

    def added_to(self, rows: Rows, by_file: Mapping[int, int], declared: Iterable[str]) -> Rows:
        """Fill the partition columns, which `rows` already has, from the folders."""
        counts = [by_file.get(file, 0) for file in range(len(self._files))]
        fixed = {*declared, *self._has_own}
        values = {
            field.name: self._values(field, counts, field.name.lower() in fixed)
            for field in rows.schema
            if field.name.lower() in self.names
        }
        if not (filled := {name: array for name, array in values.items() if array.null_count < len(array)}):
            return rows
        schema = pa.schema((f.name, filled[f.name].type if f.name in filled else f.type) for f in rows.schema)
        return Rows(schema, rows.count, partial(_filled, rows, filled, list(accumulate(counts))))

    def _values(self, field: pa.Field, counts: Sequence[int], is_fixed: bool) -> pa.Array:
        """Return a value for each file, which is NULL if the file needs none."""
        key = field.name.lower()
        given, own = self._texts[key], self._has_own.get(key, ())
        texts = strings([given.get(n) if count and n not in own else None for n, count in enumerate(counts)])
        if field.type == pa.string() or texts.null_count == len(texts):
            return texts
        if is_fixed:
            where = f'column "{field.name}" of its folder'
            return parse_declared(
                texts, field.type, self._options, lambda n: f"{self._files[n].name}: {where}"
            )
        typed = TextColumn(FormatOptions(), None, field.type).inferred(texts)
        return texts if typed is None else typed


def _filled(
    rows: Rows, values: Mapping[str, pa.Array], ends: list[int], names: list[str]
) -> Iterator[pa.RecordBatch]:
    if values.keys().isdisjoint(names):
        yield from rows.read(names)
        return
    file = position = 0
    for batch in filter(len, rows.read(names)):
        runs, end = [], position + len(batch)
        while position < end:
            while ends[file] <= position:
                file += 1
            runs.append(pa.repeat(integers([file])[0], min(ends[file], end) - position))
            position += len(runs[-1])
        files = pa.concat_arrays(runs)
        arrays = [_merged(batch[n], values[n].take(files)) if n in values else batch[n] for n in names]
        yield pa.RecordBatch.from_arrays(arrays, names)


def _merged(own: pa.Array, from_folders: pa.Array) -> pa.Array:
    """Return each row's one value: no file has both."""
    if own.null_count == len(own):
        return from_folders
    picks = pc.add(
        pa.arange(0, len(own)), pc.multiply(own.is_null().cast(pa.int64()), integers([len(own)])[0])
    )
    return pa.concat_arrays([own, from_folders]).take(picks)
