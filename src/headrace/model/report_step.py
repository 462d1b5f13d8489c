"""Declares the `report` step and its parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict, Unpack

from headrace.model.format_options import check_write_options
from headrace.model.report_parts import Filter, Part, label_of
from headrace.model.step import CALL_IT_LAST, Step, StepRef, as_names

Values = str | Sequence[str] | Mapping[str, str]
Name = str | None
Names = str | Sequence[str] | None

# Figures are worked out for every combination of filters, so each one doubles the work.
_MAX_FILTERS = 4


class CardOptions(TypedDict, total=False):
    title: str
    format: str | Mapping[str, str] | None
    wide: bool


@dataclass(kw_only=True, eq=False, repr=False)
class ReportStep(Step):
    """Declares a report. Each method adds to it and returns it. A value is an SQL aggregate, such as "sum(a)"."""

    kind = "report"
    has_rows = False

    title: str = ""
    url: str | None = None
    """Says where to write the page, besides the lake."""
    mail: tuple[str, ...] = ()
    slack: tuple[str, ...] = ()
    """Holds channels, or the names of connections."""
    parts: list[Part] = field(default_factory=list, init=False)
    filters: list[Filter] = field(default_factory=list, init=False)
    attachments: dict[str, str] = field(default_factory=dict, init=False)
    """Maps each attachment's file name to its step."""

    def __post_init__(self) -> None:
        self.title = self.title or label_of(self.name)
        self.mail, self.slack = as_names(self.mail), as_names(self.slack)

    def reads(self) -> tuple[str, ...]:
        names = [*(part.step for part in self.parts if part.step), *self.attachments.values()]
        return tuple(dict.fromkeys(names))

    def may_read(self, column: str) -> bool:
        """Return whether a period filter uses this column, so that its time zone matters."""
        return any(one.days and one.column.lower() == column.lower() for one in self.filters)

    def filter(self, column: str, label: str | None = None) -> Self:
        """Add a menu of the column's values. It applies to each part whose step has that column."""
        return self._filter(Filter(column, label or label_of(column)))

    def period(self, column: str, days: Sequence[int] = (7, 30, 90, 365), default: int | None = None) -> Self:
        """Add a menu of periods, which end on the last day of the run's window."""
        if not isinstance(days, Sequence) or not days or not all(map(_is_count, days)):
            raise self.refuse(f"days={days!r} is not a list of lengths.", "Give days=[7, 30], for instance.")
        lengths = tuple(sorted(set(days)))
        default = default or (30 if 30 in lengths else lengths[0])
        if default not in lengths:
            raise self.refuse(f"default={default!r} is not one of the days.", f"Choose from {list(lengths)}.")
        return self._filter(Filter(column, "Period", lengths, lengths.index(default)))

    def text(self, text: str, *, title: str = "") -> Self:
        """Add a paragraph of plain text, which may hold templates."""
        return self._add(Part(kind="text", title=title, text=text, wide=True))

    def number(self, step: StepRef, value: str, *, title: str = "", format: str | None = None) -> Self:
        """Add one big number. `format` is such as ",.0f" or ".1%"."""
        return self._aggregate(
            "number", step, (), {title or label_of(value): value}, title=title, format=format
        )

    def bar(
        self,
        step: StepRef,
        x: str,
        y: Values,
        *,
        by: Name = None,
        top: int | None = None,
        **card: Unpack[CardOptions],
    ) -> Self:
        """Add a bar chart, stacked by several `y` or by `by`. Names are ranked, and `top` keeps the largest."""
        return self._aggregate("bar", step, as_names(x) + as_names(by), y, top, **card)

    def line(self, step: StepRef, x: str, y: Values, *, by: Name = None, **card: Unpack[CardOptions]) -> Self:
        """Add a line chart, with a line for each `y` or for each value of the column `by`."""
        return self._aggregate("line", step, as_names(x) + as_names(by), y, **card)

    def pie(self, step: StepRef, y: Values, *, by: Name = None, **card: Unpack[CardOptions]) -> Self:
        """Add a pie chart, with a slice for each `y` or for each value of the column `by`."""
        return self._aggregate("pie", step, as_names(by), y, **card)

    def table(
        self,
        step: StepRef,
        columns: Names = None,
        values: Values = (),
        *,
        top: int | None = None,
        **card: Unpack[CardOptions],
    ) -> Self:
        """Add the step's rows; or, with `values`, a row for each group of `columns`, largest first."""
        card.setdefault("wide", True)
        return self._aggregate("table", step, as_names(columns), values, top, **card)

    def chart(self, step: StepRef, chart: Any, *, title: str = "", wide: bool = False) -> Self:
        """Add the step's rows in an Altair chart, a Vega-Lite dict, or a function that returns either."""
        if not (isinstance(chart, Mapping) or hasattr(chart, "to_dict") or callable(chart)):
            raise self.refuse(f"{chart!r} is not a chart.", "Give an Altair chart, or a Vega-Lite dict.")
        return self._add(Part(kind="chart", step=as_names(step)[0], chart=chart, title=title, wide=wide))

    def picture(self, step: StepRef, *, title: str = "", wide: bool = False) -> Self:
        """Add a PNG, JPEG or GIF that a command wrote."""
        return self._add(Part(kind="picture", step=as_names(step)[0], title=title, wide=wide))

    def attach(self, step: StepRef, name: str | None = None) -> Self:
        """Add the step's rows to the mail, as a file whose extension names its format."""
        [source] = as_names(step)
        self._refuse_late(source)
        name = name or f"{source}.csv"
        check_write_options(self.label, name, None, {})
        if name in self.attachments:
            raise self.refuse(f"{name} is attached twice.", "Give each attachment its own name.")
        self.attachments[name] = source
        return self

    def _aggregate(
        self,
        kind: str,
        step: StepRef,
        columns: tuple[str, ...],
        given: Values,
        top: int | None = None,
        /,
        title: str = "",
        format: str | Mapping[str, str] | None = None,
        wide: bool = False,
    ) -> Self:
        values = dict(given) if isinstance(given, Mapping) else {label_of(y): y for y in as_names(given)}
        if not values and (kind != "table" or top or isinstance(format, str)):
            raise self.refuse(f"this {kind} needs a value.", 'Give one, such as {"Orders": "count(*)"}.')
        if kind != "table" and len(values) > 1 and len(columns) > (kind != "pie"):
            raise self.refuse(f"a {kind} cannot have both by= and several values.", "Keep one of the two.")
        if top is not None and not _is_count(top):
            raise self.refuse(f"top={top!r} is not a count.", "Give a whole number above 0.")
        formats = dict.fromkeys(values, format) if isinstance(format, str) else dict(format or {})
        for one in formats.values():
            try:
                f"{0:{one}}"
            except ValueError:
                raise self.refuse(f"format={one!r} is not a format.", 'Try ",.0f" or ".1%".') from None
        title = title or ("" if kind == "table" else ", ".join(values))
        options: dict[str, Any] = {"values": values, "formats": formats, "top": top, "wide": wide}
        return self._add(Part(kind=kind, step=as_names(step)[0], columns=columns, title=title, **options))

    def _filter(self, added: Filter) -> Self:
        if len(self.filters) == _MAX_FILTERS:
            raise self.refuse(f"it has more than {_MAX_FILTERS} filters.", "Split it into two reports.")
        self.filters.append(added)
        return self

    def _add(self, part: Part) -> Self:
        self._refuse_late(part.step)
        self.parts.append(part)
        return self

    def _refuse_late(self, step: str) -> None:
        if self.has_task and step and step not in self.reads():
            raise self.refuse(
                f'its part on "{step}" comes too late for its task to wait for that step.', CALL_IT_LAST
            )


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value > 0
