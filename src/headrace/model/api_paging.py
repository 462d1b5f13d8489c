"""Parses the `paginate=` option of an `api` step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from headrace.model.errors import PipelineError, did_you_mean

_WORDS = {"link": "", "page": "page", "offset": "offset"}
_COMMON = {"more": str, "total": (str, bool), "end_status": int, "stable": bool}
_STYLES: dict[str, dict[str, Any]] = {
    "next": _COMMON,
    "cursor": _COMMON | {"param": str},
    "last": _COMMON | {"param": str},
    "page": _COMMON | {"start": int},
    "offset": _COMMON | {"start": int},
}
_EXAMPLES = (
    'paginate="page", "offset", {"next": "links.next"} or {"cursor": "meta.next_cursor", "param": "cursor"}'
)


@dataclass(frozen=True)
class Paging:
    """Describes how an API pages, as `paginate=` declares it."""

    style: str
    """Is a key of `_STYLES`, or "link", "auto" or "none"."""
    path: str = ""
    """Says where a response holds the next address or cursor, or names the field of its last record."""
    param: str = ""
    start: int | None = None
    more: str | None = None
    total: str | bool = True
    end_status: int | None = None
    stable: bool = False
    """Says whether the list never changes during a run, so that its pages need no check against each other."""

    @property
    def is_numbered(self) -> bool:
        """Say whether we count the pages or the records ourselves."""
        return self.style in ("page", "offset")

    @classmethod
    def parse(cls, option: object, where: str) -> "Paging":
        """Check the option and return what it declares. `where` begins any error."""
        if option is None or isinstance(option, bool):
            return cls("none" if option is False else "auto")
        if isinstance(option, str) and option in _WORDS:
            return cls(option, param=_WORDS[option])
        styles = [name for name in option if name in _STYLES] if isinstance(option, Mapping) else []
        if isinstance(option, Mapping) and option and option.keys() <= {"total", "stable"}:
            styles = ["auto"]
        if not isinstance(option, Mapping) or len(styles) != 1:
            raise PipelineError(f"{where}: paginate={option!r} is not a way to page.", f"Write {_EXAMPLES}.")
        (style,) = styles
        known = _STYLES.get(style, _COMMON) | {style: str}
        for name, value in option.items():
            if name not in known:
                raise PipelineError(
                    f'{where}: paginate has no "{name}".', did_you_mean(str(name), known, "keys")
                )
            if not isinstance(value, known[name]) or value == "":
                wanted = {int: "a whole number", bool: "True or False"}.get(known[name], "a name")
                raise PipelineError(f'{where}: paginate\'s "{name}" is {value!r}.', f"Give {wanted}.")
        if "param" in known and "param" not in option:
            raise PipelineError(
                f"{where}: paginate does not say which parameter carries the cursor.",
                f'Add it: paginate={{"{style}": "{option[style]}", "param": "cursor"}}.',
            )
        rest = {name: value for name, value in option.items() if name != style}
        return cls(style, **{"param" if "start" in known else "path": option.get(style, "")}, **rest)
