"""Renders Airflow-style templates."""

import json
import re
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from types import SimpleNamespace
from typing import Any

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from headrace.model.context import Context
from headrace.model.errors import PipelineError, did_you_mean

_NO_DEFAULT: Any = object()


class _Lookup:
    """Supports `var.value.name`, `var.value["name"]` and `var.value.get("name", default)`."""

    def __init__(self, find: Callable[[str], Any], require: Callable[[str], Any]) -> None:
        self._find, self._require = find, require

    def __getitem__(self, name: str) -> Any:
        return self._require(name)

    def get(self, name: str, default: Any = _NO_DEFAULT) -> Any:
        return default if default is not _NO_DEFAULT and self._find(name) is None else self[name]


def _names(context: Context) -> dict[str, Any]:
    values = context.values
    return {
        "ds": f"{values.start:%Y-%m-%d}",
        "ds_nodash": f"{values.start:%Y%m%d}",
        "ts": values.start.isoformat(),
        "ts_nodash": f"{values.start:%Y%m%dT%H%M%S}",
        "start": values.start,
        "end": values.end,
        "now": values.now,
        "logical_date": values.start,
        "data_interval_start": values.start,
        "data_interval_end": values.end,
        "run_id": values.id,
        "macros": SimpleNamespace(timedelta=timedelta),
        "var": SimpleNamespace(
            value=_Lookup(context.find_variable, context.variable),
            json=_Lookup(context.find_variable, lambda name: json.loads(context.variable(name))),
        ),
        "conn": _Lookup(context.find_connection, context.connection),
    }


@cache
def _jinja() -> SandboxedEnvironment:
    return SandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)


def render_text(text: str, context: Context, extra_names: dict[str, Any]) -> str:
    """Fill the templates in a text. What a template gives is never read as a template again."""
    names = _names(context) | extra_names
    try:
        return _jinja().from_string(text).render(names)
    except (TemplateError, TypeError, ValueError) as error:
        unknown = str(error).split("'")[1] if str(error).endswith("is undefined") else None
        fix = did_you_mean(unknown, names) if unknown else "Fix the template."
        # The text around the tags may hold a password.
        tags = " ".join(re.findall(r"\{[{%][^}]*\}\}?|\{[{%]\s*[\w.]*", text))
        raise PipelineError(f"The template {tags!r} cannot be filled: {error}.", fix) from None
