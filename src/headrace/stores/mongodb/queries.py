"""Parses users' filters and aggregations, which are Extended JSON."""

import json
import re
import secrets
from typing import Any

from headrace.model.context import Context
from headrace.model.errors import PipelineError, did_you_mean
from headrace.model.sql_tokens import PARAMETERS, names_window
from headrace.stores.mongodb.extended_json import MALFORMED, Document, to_text, unwrapped, without_repeats

_TEMPLATE = r"\{\{\s*[A-Za-z_(][^{}]*\}\}"
_TOKEN = re.compile(rf'"(?:\\.|{_TEMPLATE}|[^"\\])*"|{_TEMPLATE}|\$\w+')
_FORMS = (
    'A where= is a filter, as in {"at": {"$gte": $start}}, and a query is '
    '{"aggregate": "orders", "pipeline": [...]}. Field names and operators go in double quotes.'
)
_RUN_VALUES = [f"${name}" for name in PARAMETERS]
_SCRIPTS = ("$where", "$function", "$accumulator")
_PATTERNS = ("$regex", "regex", "pattern")
_NOT_READS = ("$out", "$merge", "$changeStream")


class Binder:
    """Fills in templates. The text is parsed with a mark in each one's place, so a value can only fill a string."""

    def __init__(self, context: Context) -> None:
        self._context, self._mark = context, secrets.token_hex(8)
        self._templates: list[str] = []
        self._has_window = False

    def bind(self, text: str) -> str:
        parsed = _parsed(_TOKEN.sub(self._marked, text), without_repeats)
        if self._has_window and not names_window(text):
            raise PipelineError(
                'A \\" hides $start and $end from the schedule.', "Write that quote as \\u0022 instead."
            )
        return json.dumps(
            self._filled(parsed, (), in_filter="aggregate" not in parsed or "pipeline" not in parsed)
        )

    def _marked(self, token: re.Match[str]) -> str:
        if token[0].startswith("$"):
            if (name := token[0][1:].lower()) not in PARAMETERS:
                raise PipelineError(f"{token[0]} is not a run value ($start, $end or $now).", _FORMS)
            self._has_window |= name != "now"
            return to_text(getattr(self._context.values, name))
        marked = re.sub(_TEMPLATE, self._mark_template, token[0])
        return marked if marked.startswith('"') else f'"{marked}"'

    def _mark_template(self, template: re.Match[str]) -> str:
        self._templates.append(template[0])
        return f"<{self._mark}:{len(self._templates) - 1}>"

    def _filled(self, value: Any, path: tuple[str, ...], in_filter: bool) -> Any:
        if isinstance(value, list):
            return [self._filled(item, path, in_filter) for item in value]
        if isinstance(value, str):
            return self._string(value, path, in_filter)
        if not isinstance(value, dict):
            return value
        if any(self._mark in name for name in value):
            raise PipelineError("A template cannot name a field or an operator.", "Use it in a value.")
        return {
            name: self._filled(item, (*path, name), name == "$match" or (in_filter and name != "$expr"))
            for name, item in value.items()
        }

    def _string(self, text: str, path: tuple[str, ...], in_filter: bool) -> str:
        if in_filter and text in _RUN_VALUES:
            raise PipelineError(f'In quotes, "{text}" is only text.', f"Write {text} without them.")
        if self._mark not in text:
            return text
        is_pattern = path[-1] in _PATTERNS and any(name.startswith(("$regex", "$regular")) for name in path)

        def fill(mark: re.Match[str]) -> str:
            value = str(self._context.render(self._templates[int(mark[1])]))
            return re.escape(value) if is_pattern else value

        filled = re.sub(rf"<{self._mark}:(\d+)>", fill, text)
        names_field = filled.startswith("$") and not in_filter and "$literal" not in path
        if names_field or any(name in _SCRIPTS for name in path):
            raise PipelineError(
                f'A template in "{path[-1]}" would be read as a field or as code.',
                'Use it in a filter, or as {"$literal": "..."}.',
            )
        return filled


def parse_filter(text: str) -> Document:
    # The library would take {"$regex": ..., "$ne": ...} for a wrapper, and drop the rest.
    return _parsed(text, lambda pairs: dict(pairs) if "$regex" in dict(pairs) else unwrapped(dict(pairs)))


def parse_aggregation(text: str) -> tuple[str, list[Document]]:
    """Return an aggregation's collection and stages."""
    query = parse_filter(text)
    collection, stages = query.get("aggregate"), query.get("pipeline")
    if unknown := [name for name in query if name not in ("aggregate", "pipeline")]:
        hint = did_you_mean(unknown[0], ["aggregate", "pipeline"], "fields")
        raise PipelineError(f'The query has a field "{unknown[0]}".', f"{hint} {_FORMS}")
    if not (
        isinstance(collection, str) and isinstance(stages, list) and all(type(s) is dict for s in stages)
    ):
        raise PipelineError("The query is not an aggregation.", _FORMS)
    if refused := [name for stage in stages for name in stage if name in _NOT_READS]:
        raise PipelineError(
            f"A query only reads what is there, so it cannot use {refused[0]}.", "Remove that stage."
        )
    return collection, stages


def _parsed(text: str, hook: Any) -> Document:
    try:
        parsed = json.loads(text, object_pairs_hook=hook)
    except (*MALFORMED, RecursionError) as error:
        raise PipelineError(f"MongoDB takes Extended JSON, and this is not: {error}.", _FORMS) from None
    if not isinstance(parsed, dict):
        raise PipelineError("MongoDB takes a JSON object here.", _FORMS)
    return parsed
