"""Defines which file formats there are, how a name picks one, and the options that each takes."""

import codecs
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from headrace.model.errors import PipelineError, did_you_mean, shown

_EXTENSIONS = {
    "csv": "csv", "tsv": "csv", "json": "json", "jsonl": "jsonl", "ndjson": "jsonl", "parquet": "parquet",
    "pq": "parquet", "xlsx": "xlsx", "xlsm": "xlsx", "log": "lines", "txt": "lines",
}  # fmt: skip
_COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "xz": "xz", "zst": "zstd", "zip": "zip"}
_TABLE = (
    "header", "skip_after_header", "skip_footer", "keep_blank_rows", "decimal", "thousands", "negatives",
    "date_format", "null_values", "if_empty",
)  # fmt: skip
_READ_OPTIONS = {
    "csv": ("encoding", "delimiter", "quote", "comment", *_TABLE),
    "json": ("encoding", "records", "date_format", "if_empty"),
    "jsonl": ("encoding", "records", "date_format"),
    "parquet": ("if_empty",),
    "xlsx": ("sheet", *_TABLE),
    "lines": ("encoding",),
}
_WRITE_OPTIONS = {
    "csv": ("encoding", "delimiter", "header", "escape_formulas"),
    "json": (),
    "jsonl": (),
    "parquet": ("compression",),
    "xlsx": ("sheet",),
    "lines": ("encoding",),
}
_PARQUET_CODECS = ("snappy", "zstd", "gzip", "lz4", "brotli", "none")
_OTHER_TOOLS_NAMES = {
    "sep": "delimiter", "skiprows": "header", "skip_rows": "header", "skip": "header",
    "na_values": "null_values", "sheet_name": "sheet", "quotechar": "quote", "record_path": "records",
}  # fmt: skip


@dataclass(frozen=True)
class FormatOptions:
    """Holds a format's options. Where one is None, the file is inspected, and refused if it is ambiguous."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    quote: str = '"'
    comment: str | None = None
    header: int | None = None
    """Gives the number of the line that holds the names, or 0 for none."""
    skip_after_header: int | None = None
    skip_footer: int | None = None
    keep_blank_rows: bool = False
    decimal: str | None = None
    thousands: str | None = None
    negatives: str | None = None
    date_format: tuple[str, ...] = ()
    null_values: tuple[str, ...] = ()
    if_empty: str = "fail"
    records: str | None = None
    sheet: str | None = None
    compression: str = "snappy"
    escape_formulas: bool = False


def _text(value: Any, fits: Callable[[str], object] = bool) -> str:
    if not isinstance(value, str) or not fits(value):
        raise ValueError
    return value


def _texts(value: Any, fits: Callable[[str], object]) -> tuple[str, ...]:
    return tuple(_text(item, fits) for item in ([value] if isinstance(value, str) else value))


def _count(value: Any) -> int:
    # A template gives text.
    return int(_text(str(value), str.isdecimal))


def _header(value: Any) -> int:
    # Not 0, by which other tools mean the first line.
    return int(_flag(value)) if str(value).isalpha() else _count(_text(str(value), lambda text: text != "0"))


def _flag(value: Any) -> bool:
    return _text(str(value).lower(), ("true", "false").__contains__) == "true"


def _encoding(value: Any) -> str:
    "".encode(_text(value))
    return codecs.lookup(value).name


def _is_mark(text: str) -> bool:
    return len(text) == 1 and text.isascii() and not text.isalnum() and text not in "\r\n\0"


def _is_date_format(text: str) -> bool:
    from datetime import UTC, datetime

    day = datetime(2001, 2, 1, tzinfo=UTC)
    return datetime.strptime(day.strftime(text), text).date() == day.date() and "%Z" not in text


_RULES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "encoding": (_encoding, 'the name of an encoding, such as "cp1252" or "utf-16"'),
    "delimiter": (lambda v: _text(v, lambda t: _is_mark(t) and t not in "\"'"), 'one character, such as ";"'),
    "quote": (lambda v: _text(v, ('"', "'", "").__contains__), """'"', "'", or "" for none"""),
    "comment": (_text, 'the text that starts a comment line, such as "#"'),
    "header": (_header, "the line that holds the names, counted from 1, or False for none"),
    "skip_after_header": (_count, "a number of rows"),
    "skip_footer": (_count, "a number of rows"),
    "keep_blank_rows": (_flag, "True or False"),
    "decimal": (lambda v: _text(v, (".", ",").__contains__), '"." or ","'),
    "thousands": (lambda v: _text(v, (".", ",", " ", "'").__contains__), '''",", ".", " " or "'"'''),
    "negatives": (lambda v: _text(v, ("brackets", "trailing").__contains__), '"brackets" or "trailing"'),
    "date_format": (lambda v: _texts(v, _is_date_format), 'a format such as "%d/%m/%Y", or a list of them'),
    "null_values": (lambda v: _texts(v, lambda _: True), 'a list of texts, such as ["NA"]'),
    "if_empty": (lambda v: _text(v, ("fail", "skip").__contains__), '"fail" or "skip"'),
    "records": (_text, 'a path, such as "data.items"'),
    "sheet": (_text, "the name of a sheet"),
    "compression": (lambda v: _text(v, _PARQUET_CODECS.__contains__), f"one of {', '.join(_PARQUET_CODECS)}"),
    "escape_formulas": (_flag, "True or False"),
}


def split_name(name: str) -> tuple[str, str | None]:
    """Return a file's extension, in lower case, and its compression."""
    if name.lower().startswith(("http://", "https://")):
        name = name.partition("?")[0].partition("#")[0]
    extensions = name.rpartition("/")[2].lower().split(".")[1:]
    compression = _COMPRESSIONS[extensions.pop()] if extensions and extensions[-1] in _COMPRESSIONS else None
    return extensions[-1] if extensions else "", compression


def known_format(name: str, format: str | None = None) -> str | None:
    """Return `format` if it is set, else the one that a file's name tells, if any."""
    return format or _EXTENSIONS.get(split_name(name)[0])


def format_of(name: str, format: str | None) -> str:
    if format is None:
        if (format := known_format(name)) is None:
            raise PipelineError(
                f"{name}: its name does not tell its format.",
                f"Set format= to one of {', '.join(_READ_OPTIONS)}.",
            )
    elif format not in _READ_OPTIONS:
        raise PipelineError(
            f"{name}: {shown(format)} is not a format.", did_you_mean(str(format), _READ_OPTIONS, "formats")
        )
    return format


def read_options(where: str, format: str, options: Mapping[str, Any]) -> FormatOptions:
    return _parsed(where, f"reading {format}", _READ_OPTIONS[format], options)


def write_options(where: str, format: str, options: Mapping[str, Any]) -> FormatOptions:
    return _parsed(where, f"writing {format}", _WRITE_OPTIONS[format], options)


def check_read_options(
    label: str, url: str, format: str | None, columns: Mapping[str, str] | None, options: Mapping[str, Any]
) -> None:
    if columns is not None and not (
        isinstance(columns, Mapping) and all(isinstance(x, str) for pair in columns.items() for x in pair)
    ):
        raise PipelineError(
            f"{label}: columns= must map names to type names.", 'Write it as columns={"zip": "VARCHAR"}.'
        )
    _check(label, url, format, options, "reading", _READ_OPTIONS)


def check_write_options(label: str, url: str, format: str | None, options: Mapping[str, Any]) -> None:
    _check(label, url, format, options, "writing", _WRITE_OPTIONS)


def _check(
    label: str,
    url: str,
    format: str | None,
    options: Mapping[str, Any],
    verb: str,
    known: Mapping[str, Collection[str]],
) -> None:
    if format is None:
        # A template, a wildcard or a folder may hide the extension until the run.
        format = _EXTENSIONS.get(split_name(str(url))[0])
    else:
        format = None if _is_template(format) else format_of(label, format)
    names = known[format] if format else dict.fromkeys(name for group in known.values() for name in group)
    purpose = f"{verb} {format or 'files'}"
    _refuse_unknown(label, purpose, names, options)
    _parsed(label, purpose, names, {name: v for name, v in options.items() if not _is_template(v)})


def _is_template(value: Any) -> bool:
    return "{{" in str(value) or "{%" in str(value)


def _refuse_unknown(where: str, purpose: str, known: Collection[str], options: Mapping[str, Any]) -> None:
    for name in options:
        if name not in known:
            raise PipelineError(
                f'{where}: "{name}" is not an option for {purpose}.',
                did_you_mean(_OTHER_TOOLS_NAMES.get(name, name), known, "options"),
            )


def _parsed(where: str, purpose: str, known: Collection[str], options: Mapping[str, Any]) -> FormatOptions:
    _refuse_unknown(where, purpose, known, options)
    values = {}
    for name, value in options.items():
        parse, expected = _RULES[name]
        try:
            if value is not None:
                values[name] = parse(value)
        except (ValueError, TypeError, LookupError):
            raise PipelineError(f"{where}: {name}={value!r} is not valid.", f"Give {expected}.") from None
    if values.get("thousands") == values.get("decimal", "."):
        raise PipelineError(
            f"{where}: thousands= and decimal= are the same mark.",
            'For 1.234,5 set thousands="." and decimal=",".',
        )
    return FormatOptions(**values)
