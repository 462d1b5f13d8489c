"""Gives $start, $end and $now the type of the source column that they are compared with.

A database would read a zoneless column or a date in its session's zone, and so pick the rows of another window.
"""

from datetime import date, datetime, time

from pyarrow import types as is_

from headrace.model.schedule import zone
from headrace.model.sql_tokens import PARAMETERS, Token, tokens
from headrace.model.table_step import TableStep
from headrace.rows.types import is_zoneless
from headrace.stores.base import Store
from headrace.stores.shapes import Column, Table

_COMPARISON = {"<", ">", "=", "!"}


def bind_for(step: TableStep, text: str, table: Table | None, store: Store) -> str:
    """Bind the run values in a source's SQL. `table` is None for a query, whose columns are not known."""
    if not store.capabilities.fixed_schema:
        return store.bind(text)
    every = list(tokens(text, store.backslash_escapes))
    places = [place for place, token in enumerate(every) if token.kind != "space"]
    words, parts = [every[place] for place in places], [token.text for token in every]
    for index, (kind, name) in enumerate(words):
        if kind == "parameter" and name[1:].lower() in PARAMETERS:
            instant: datetime = getattr(store.context.values, name[1:].lower())
            column = _compared_column(words, index, table) if table else None
            if column or (table is None and step.timezone):
                parts[places[index]] = store.literal(
                    _as_seen_from(column, instant, step, store.context.timezone)
                )
    return store.bind("".join(parts))


def _compared_column(words: list[Token], index: int, table: Table) -> Column | None:
    """Return the column in `column < $x`, `$x < column` or `column between $x and $y`."""
    before, after = words[:index][::-1], words[index + 1 :]
    if [token.word for token in before[:3:2]] == ["and", "between"]:
        before = before[2:]
    for side in (before, after):
        operators = [
            token.word in _COMPARISON or (side is before and token.word == "between") for token in side[:3]
        ]
        if operators[:1] == [True] and False in operators:
            name = side[operators.index(False)]
            return table.column(name.identifier)
    return None


def _as_seen_from(column: Column | None, instant: datetime, step: TableStep, pipeline_zone: str) -> date:
    if column and is_.is_date(column.type):
        return instant.date() if instant.time() == time() else instant.replace(tzinfo=None)
    if column and not is_zoneless(column.type):
        return instant
    if column and not step.timezone and pipeline_zone != "UTC":
        raise step.refuse(
            f'"{column.name}" has no time zone, and is compared with a time in {pipeline_zone}.',
            f'Say which zone it is in: add timezone="UTC" or timezone="{pipeline_zone}".',
        )
    return instant.astimezone(zone(step.timezone or "UTC")).replace(tzinfo=None)
