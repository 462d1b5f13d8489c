"""What a sink has had from the same copy, when its step or its pipeline had another name."""

from contextlib import suppress
from typing import Any

from headrace.model.context import Context
from headrace.model.copy_step import Rename
from headrace.model.digest import digest
from headrace.model.errors import PipelineError
from headrace.sinks.copy.records import in_ledger


def rule_digest(rule: Rename, timeless: Context) -> str:
    """Equal only for rules that give a file the same name."""
    if not callable(rule):
        sample = {"path": "a/b.c", "name": "b.c", "stem": "b", "suffix": ".c"}
        with suppress(PipelineError):  # It may need a real name, and is reported if it fails on one.
            return digest(rule, timeless.render(rule, **sample))
        return digest(rule)
    if not (code := getattr(rule, "__code__", None)):
        return digest(repr(rule))
    held = [cell.cell_contents for cell in rule.__closure__ or ()]
    named = [rule.__globals__.get(name) for name in code.co_names]
    values = (code.co_consts, code.co_names, rule.__defaults__, getattr(rule, "__self__", None), held, named)
    return digest(code.co_code, repr(values))


def delivered_by_others(
    sink_id: str, route: str, urls: list[str], context: Context
) -> dict[str, list[dict[str, Any]]]:
    """By file, its records under the other names that have sent to the same folder by the same rule."""
    with in_ledger("routes", context) as routes, routes.turn(route) as senders:
        if sink_id not in (senders or ()):
            routes.write({route: [*(senders or ()), sink_id]})
    found: dict[str, list[dict[str, Any]]] = {}
    for other in set(senders or ()) - {sink_id}:
        with in_ledger(other, context) as records:
            for url, record in records.read(urls).items():
                found.setdefault(url, []).append(record)
    return found
