"""Declares the `copy` step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from os import PathLike, fspath
from typing import Any

from headrace.model.connection import require_name_or_url
from headrace.model.errors import did_you_mean
from headrace.model.step import Step

Rename = str | Callable[[str], str] | None


@dataclass(frozen=True)
class Sink:
    """Describes a folder that gets each file once."""

    url: str
    conn: str | None = None
    rename: Rename = None


@dataclass(kw_only=True, eq=False, repr=False)
class CopyStep(Step):
    kind = "copy"
    has_rows = False

    url: str
    to: tuple[Sink, ...]
    conn: str | None = None
    rename: Rename = None
    """Renames files for the sinks that have no rule of their own."""
    move: bool = False
    overwrite: bool = False
    """Says whether a delivery may replace another file in a sink."""
    if_missing: str | None = None
    """Defaults to "skip" with `move`, which empties the source, and to "fail" without."""
    settle: float | None = None

    def __post_init__(self) -> None:
        self.url = fspath(self.url)
        given = self.to if isinstance(self.to, list | tuple) else [self.to]
        self.to = tuple(self._sink(sink) for sink in given if sink is not None)
        if not self.to:
            raise self.refuse("it has nowhere to copy to.", "Give to= a folder's URL, or a list of them.")
        self.require_choice("if_missing", (None, "fail", "skip"))
        for option in ("move", "overwrite"):
            if not isinstance(getattr(self, option), bool | None):
                raise self.refuse(f"{option}= must be True or False.", "Folders go in to=.")
        if not isinstance(self.settle, int | float | None) or (self.settle or 0) < 0:
            raise self.refuse("settle= must be a number of seconds.", "Write it as settle=5.")

    def connections(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, ["warehouse", self.conn, *(sink.conn for sink in self.to)])))

    def _sink(self, given: object) -> Sink:
        options: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"url": given}
        known = [option.name for option in fields(Sink)]
        for name in options.keys() - known:
            raise self.refuse(f'a sink has no option "{name}".', did_you_mean(str(name), known, "options"))
        url, rename = options.get("url"), options.get("rename", self.rename)
        if not isinstance(url, str | PathLike):
            raise self.refuse(
                "a sink has no URL.", 'Write it as {"url": "sftp:///inbox", "conn": "partner"}.'
            )
        if not (rename is None or isinstance(rename, str) or callable(rename)):
            raise self.refuse(
                "rename= must be a template or a function.", 'Write it as "{{ ds }}_{{ name }}".'
            )
        if fspath(url).lower().startswith(("http://", "https://")):
            raise self.refuse(
                "a web address cannot be a sink.", "Use a path, or a lake, s3, gs, sftp or ftp URL."
            )
        if conn := options.get("conn"):
            require_name_or_url(conn, self.label)
        return Sink(fspath(url), conn, rename)
