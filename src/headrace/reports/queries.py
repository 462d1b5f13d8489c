"""Compute a report's values in DuckDB for every filter selection, so that a page only looks them up.

Any aggregate is then exact under any filter, be it a ratio, a median or a distinct count.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import duckdb

from headrace.model.context import Context
from headrace.model.errors import DataError, PipelineError, did_you_mean, sensitive
from headrace.model.names import resolve_names
from headrace.model.report_parts import Filter, Part
from headrace.model.report_step import ReportStep
from headrace.model.sql_tokens import StandardDialect, bind, standard_literal
from headrace.reports.content import NULL_LABEL, Dropdown
from headrace.reports.label_order import sorted_labels
from headrace.rows.rows import Rows
from headrace.rows.types import quoted
from headrace.stores.duckdb.session import Session, explained

MAX_ROWS = 5_000
MAX_ROWS_OVER_FILTERS = 100_000
_MAX_OPTIONS = 500
_SEVERAL_ROWS = "headrace: several rows"
_NUMERIC = re.compile(r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal")
_HOW_TO_AGGREGATE = (
    "Aggregate them in a p.sql step (by month, say, instead of by row), keep the largest with top=, "
    "or hand them over as a file with attach() or p.export."
)


@dataclass
class QueryResult:
    """Holds the rows of one report part, and the filter options that each row belongs to."""

    names: list[str]
    kinds: list[str]
    """Of each column: number, date, time or text. Only numbers are not given as text."""
    rows: list[tuple[Any, ...]]
    tags: list[list[int]]
    menus: list[int]


def last_day(context: Context) -> date:
    """Return the last day of the run's window."""
    return (context.values.end - timedelta(microseconds=1)).date()


class ReportQueries:
    """Runs the query of each part of a report."""

    def __init__(self, step: ReportStep, inputs: Mapping[str, Rows], session: Session, context: Context):
        self._step, self._session, self._context = step, session, context
        shown = (part.step for part in step.parts if part.step and part.kind != "picture")
        self._inputs = {name: inputs[name] for name in shown}
        session.db.execute("set threads = 1")  # Sums of floats, and so the mail, are then the same each time.
        for name, rows in self._inputs.items():
            session.show(name, rows)
        self.menus: list[Dropdown] = []
        self._tags: list[dict[str, str]] = []
        """For each filter, by step: the SQL for a row's option."""
        for one in step.filters:
            self._add_filter(one)

    def rows(self, part: Part) -> QueryResult:
        """Return the step's rows for a part that does not aggregate."""
        where = self.where(part)
        names = resolve_names(part.columns, self._inputs[part.step].names, where)
        names = list(names or self._inputs[part.step].names)
        menus, tagged = self._tagged(part)
        columns = ", ".join([*map(_tag, menus), *map(quoted, names)])
        result = self._fetch(f"select {columns} from {tagged} limit {MAX_ROWS + 1}", menus, names, where)
        if len(result.rows) > MAX_ROWS:
            raise self.too_many(part, MAX_ROWS, "rows")
        return result

    def groups(self, part: Part, largest_first: bool | None) -> QueryResult:
        """Return the part's aggregates for each group and each filter selection.

        If `largest_first` is None, text keys are ranked by value, and others are sorted by key.
        """
        where = self.where(part)
        names = list(resolve_names(part.columns, self._inputs[part.step].names, where))
        menus, source = self._tagged(part)
        for index in menus:  # A row counts in each selection that it is part of.
            tag, menu = _tag(index), self.menus[index]
            options = f"range({tag}, {len(menu.options)})" if menu.is_period else f"[0, {tag}]"
            source = f"(select * exclude ({tag}), unnest({options}) as {tag} from {source})"
        tags, keys = [*map(_tag, menus)], [f"_key{number}" for number in range(len(names))]
        values = [f"_value{number}" for number in range(len(part.values))]
        selected = [*tags, *map(quoted, names)]
        query = f"select {', '.join([*selected, *self._values(part)])} from {source}"
        query += f" group by {', '.join(selected)}" if selected else ""
        query = f"from ({query}) as grouped({', '.join([*tags, *keys, *values])})"
        kinds = self._fetch(f"{query} limit 0", menus, [], where).kinds
        order = [*tags, *keys]
        if numbers := [v for v, kind in zip(values, kinds[len(keys) :], strict=True) if kind == "number"]:
            stacked = part.kind != "table"
            size = " + ".join(f"coalesce({value}, 0)" for value in (numbers if stacked else numbers[:1]))
            group = keys[:1] if stacked else keys
            if keys and (largest_first or part.top or (largest_first is None and kinds[0] == "text")):
                size = f"sum({size}) over (partition by {', '.join([*tags, *group])})"
                selection = f"partition by {', '.join(tags)}" if tags else ""
                query = f"from (select *, {size} as _size {query})"
                rank = f"dense_rank() over ({selection} order by _size desc, {', '.join(group)})"
                query = f"from (select * exclude (_size), {rank} as _rank {query})"
                query = f"select * exclude (_rank) {query} where _rank <= {part.top or '_rank'}"
                order = [*tags, "_rank", *keys] if largest_first or kinds[0] == "text" else order
        elif part.top:
            raise PipelineError(f"{where}: top= has no number to rank by.", 'Add one, such as "count(*)".')
        query += f" order by {', '.join(order)}" if order else ""
        result = self._fetch(f"{query} limit {MAX_ROWS_OVER_FILTERS + 1}", menus, names, where)
        each = 1 if part.kind == "table" else len(values)
        if max(Counter(map(tuple, result.tags)).values(), default=0) * each > MAX_ROWS:
            raise self.too_many(part, MAX_ROWS, "rows" if part.kind == "table" else "points")
        if len(result.rows) * each > MAX_ROWS_OVER_FILTERS:
            raise self.too_many(part, MAX_ROWS_OVER_FILTERS, "figures over all choices of its filters")
        if part.kind == "line" and self._is_string(part.step, names[0]):
            _sort_by_label(result, where)
        return result

    def value_of_no_rows(self, part: Part) -> Any:
        """Return the part's aggregate over no rows, such as 0 for a count."""
        query = f"select {self._values(part)[0]} from {quoted(part.step)} where false"
        return next(iter(self._fetch(query, [], [], self.where(part)).rows), [None])[0]

    def where(self, part: Part) -> str:
        """Return the part's name for an error message."""
        return f'{self._step.label}, {part.kind} "{part.title or part.step}"'

    def too_many(self, part: Part, most: int, what: str) -> DataError:
        """Return the error for a part that exceeds a size limit."""
        return DataError(
            f'{self.where(part)}: "{part.step}", with {self._inputs[part.step].count:,} rows, '
            f"would give it more than {most:,} {what}, which is too many for a page.",
            _HOW_TO_AGGREGATE,
        )

    def _is_string(self, step: str, column: str) -> bool:
        return self._session.db.sql(f"select {quoted(column)} from {quoted(step)}").types[0].id == "varchar"

    def _values(self, part: Part) -> list[str]:
        """Return the SQL of each value. A bare column is not summed: a sum of rates would be wrong, and look right."""
        columns = {name.lower(): name for name in self._inputs[part.step].names}
        return [
            f"case when count(*) > 1 then error('{_SEVERAL_ROWS}') else any_value({quoted(column)}) end"
            if (column := columns.get(value.lower()))
            else f"({bind(value, StandardDialect(), self._context)}\n)"
            for value in part.values.values()
        ]

    def _tagged(self, part: Part) -> tuple[list[int], str]:
        """Return the filters that apply to the part, and SQL that adds each row's option for each of them."""
        menus = [index for index, tags in enumerate(self._tags) if part.step in tags]
        columns = "".join(f", {self._tags[index][part.step]} as {_tag(index)}" for index in menus)
        inside = " and ".join(f"{_tag(index)} is not null" for index in menus) or "true"
        return menus, f"(from (select *{columns} from {quoted(part.step)}) where {inside})"

    def _add_filter(self, one: Filter) -> None:
        where, column = f'{self._step.label}, filter "{one.column}"', quoted(one.column)
        known = {step: {name.lower() for name in rows.names} for step, rows in self._inputs.items()}
        steps = [step for step, names in known.items() if one.column.lower() in names]
        if not steps:
            every = [name for rows in self._inputs.values() for name in rows.names]
            raise PipelineError(
                f"{where}: none of the report's steps has that column.", did_you_mean(one.column, every)
            )
        if one.days:
            end = last_day(self._context)
            firsts = [end - timedelta(days=min(days, end.toordinal()) - 1) for days in one.days]
            cases = " ".join(
                f"when {column}::date between '{first}' and '{end}' then {index}"
                for index, first in enumerate(firsts)
            )
            options, tag = [f"Last {days} day{'s' * (days > 1)}" for days in one.days], f"case {cases} end"
        else:
            values: dict[str | None, None] = {}
            for step in steps:
                distinct = f"select distinct {column} as value from {quoted(step)} limit {_MAX_OPTIONS + 1}"
                query = f"select value::varchar from ({distinct}) order by value"
                values |= {value: None for (value,) in self._fetch(query, [], [], where).rows}
            if len(values) > _MAX_OPTIONS:
                raise DataError(
                    f"{where}: it has more than {_MAX_OPTIONS} values, which is too many for a menu.",
                    "Filter by a coarser column, or group the rare values in a p.sql step.",
                )
            options = ["All", *(NULL_LABEL if value is None else value for value in values)]
            listed = ", ".join("null" if value is None else standard_literal(value) for value in values)
            tag = f"list_position([{listed}]::varchar[], {column}::varchar)"
        self.menus.append(Dropdown(one.label, options, one.default, bool(one.days)))
        self._tags.append(dict.fromkeys(steps, tag))

    def _fetch(self, query: str, menus: Sequence[int], names: list[str], where: str) -> QueryResult:
        try:
            with self._session.own_errors():
                relation = self._session.db.sql(query)
                kinds = [_kind(type_.id) for type_ in relation.types]
                casts = {"number": "", "time": "::timestamp::varchar"}
                columns = [f"#{n}{casts.get(kind, '::varchar')}" for n, kind in enumerate(kinds, 1)]
                projected = relation.project(", ".join(f"{sql} as c{n}" for n, sql in enumerate(columns)))
                rows = self._session.with_enough_memory(projected.fetchall)
        except duckdb.Error as error:
            if _SEVERAL_ROWS in explained(error).partition("\n")[0]:
                raise PipelineError(
                    f"{where}: several rows fall in one figure, and a bare column cannot combine them.",
                    'Write an aggregate, such as "sum(amount)", or "sum(good) / sum(total)" for a rate.',
                ) from None
            raise PipelineError(
                f"{where}: {sensitive(explained(error).partition(chr(10) + 'LINE')[0])}",
                'A value is an SQL aggregate over the step, such as "sum(amount)", and a period needs dates.',
            ) from None
        skip = len(menus)
        tags = [list(row[:skip]) for row in rows]
        return QueryResult(names, kinds[skip:], [row[skip:] for row in rows], tags, list(menus))


def _sort_by_label(result: QueryResult, where: str) -> None:
    """Sort each selection's rows by their first column, NULL last. SQL would put "Feb" before "Jan"."""
    labels = sorted_labels({row[0] for row in result.rows} - {None}, where)
    ranks = {label: rank for rank, label in enumerate([*labels, None])}
    pairs = sorted(zip(result.tags, result.rows, strict=True), key=lambda pair: (pair[0], ranks[pair[1][0]]))
    result.tags, result.rows = [tags for tags, _ in pairs], [row for _, row in pairs]


def _tag(index: int) -> str:
    return f"_headrace_filter{index}"


def _kind(type_: str) -> str:
    if _NUMERIC.fullmatch(type_):
        return "number"
    return "time" if type_.startswith("timestamp") else "date" if type_ == "date" else "text"
