"""Declares the `check` step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

from headrace.model.file_step import ORIGIN_COLUMNS, PROBLEM, UNREADABLE_COLUMNS, FileStep
from headrace.model.rejecting import check_on_fail
from headrace.model.sql_facts import SqlFacts
from headrace.model.sql_tokens import names_window
from headrace.model.step import Step, as_names, as_span

UNREADABLE_FILE = "unreadable file"


class Rule(NamedTuple):
    """Describes one condition that each row must meet."""

    name: str
    kind: str
    columns: tuple[str, ...] = ()
    condition: str = ""
    other: str = ""
    other_columns: tuple[str, ...] = ()


@dataclass(kw_only=True, eq=False, repr=False)
class CheckStep(Step):
    """Declares a check. Its rows are those that pass, and the graph gives them to all steps that read `step`."""

    kind = "check"

    step: str
    not_null: tuple[str, ...] = ()
    unique: Any = ()
    """Names a column, a tuple of columns that are unique together, or a list of either."""
    holds: Mapping[str, str] = field(default_factory=dict)
    references: Mapping[Any, Any] = field(default_factory=dict)
    min_rows: int | None = None
    fresh: Mapping[str, timedelta] = field(default_factory=dict)
    on_fail: str = "stop"
    max_rejected: int | float | None = None

    def __post_init__(self) -> None:
        check_on_fail(self, self.on_fail, self.max_rejected)
        self.fresh = {
            column: as_span(age, "fresh")
            for column, age in self._mapping("fresh", '{"created_at": timedelta(hours=2)}').items()
        }
        if self.min_rows is not None and (type(self.min_rows) is not int or self.min_rows < 0):
            raise self.refuse(f"min_rows={self.min_rows!r} is not a count.", "Give a whole number.")
        self.rules = self._rules()
        names = [*(rule.name for rule in self.rules), *self.table_rules]
        if not names:
            raise self.refuse(
                "it has no rule.", "Give not_null=, unique=, holds=, references=, min_rows= or fresh=."
            )
        if twice := [name for name in names if names.count(name) > 1]:
            raise self.refuse(f'the rule "{twice[0]}" comes twice.', "Remove or rename one.")
        if self.rejects:
            self._check_rejecting()

    @property
    def rejects(self) -> bool:
        return self.on_fail == "reject"

    @property
    def table_rules(self) -> list[str]:
        """Return the names of the rules that apply to the whole table, and not to single rows."""
        return ["min_rows"] * (self.min_rows is not None) + [f"fresh({column})" for column in self.fresh]

    @cached_property
    def facts(self) -> SqlFacts:
        return facts_of(*self.holds.values())

    def reads(self) -> tuple[str, ...]:
        """Return the checked step, and then those that its rules look things up in."""
        names = [self.step, *(rule.other for rule in self.rules if rule.other), *self.facts.tables]
        return tuple({name.lower(): name for name in names}.values())

    def mentions(self, column: str) -> bool:
        return column in ORIGIN_COLUMNS  # A bad row is shown with the place that it came from.

    def may_read(self, column: str) -> bool:
        named = self.facts.identifiers | {name.lower() for name in self.fresh}
        return self.facts.all_columns or column.lower() in named

    def uses_window(self) -> bool:
        return self.rejects and any(map(names_window, self.holds.values()))

    def _mapping(self, option: str, example: str) -> Mapping[Any, Any]:
        if not isinstance(given := getattr(self, option) or {}, Mapping):
            raise self.refuse(f"{option}= must be a dict.", f"Write it as {option}={example}.")
        return given

    def _rules(self) -> list[Rule]:
        rules = [Rule(f"not_null({name})", "not_null", (name,)) for name in as_names(self.not_null)]
        groups = self.unique if isinstance(self.unique, list | set) else [self.unique]
        for columns in filter(None, map(as_names, groups)):
            rules.append(Rule(f"unique({', '.join(columns)})", "unique", columns))
        self.holds = self._mapping("holds", '{"positive": "qty > 0"}')
        for name, condition in self.holds.items():
            if not (isinstance(name, str) and name and isinstance(condition, str) and condition.strip()):
                raise self.refuse(
                    f"holds= has {name!r}: {condition!r}.", 'Give a name and SQL: {"positive": "qty > 0"}.'
                )
            rules.append(Rule(name, "holds", condition=condition))
        for own, theirs in self._mapping("references", '{"customer_id": "customers.id"}').items():
            rules.append(self._reference(as_names(own), as_names(theirs)))
        return rules

    def _reference(self, own: tuple[str, ...], theirs: tuple[str, ...]) -> Rule:
        parts = [name.partition(".") for name in theirs]
        steps, columns = {part[0] for part in parts}, tuple(part[2] for part in parts)
        if len(steps) != 1 or len(columns) != len(own) or not all(columns):
            raise self.refuse(
                f"references= must pair each of {', '.join(own)} with a column of one step.",
                'Write {"customer_id": "customers.id"}, or {("a", "b"): ("other.x", "other.y")}.',
            )
        return Rule(f"references({', '.join(own)})", "references", own, "", steps.pop(), columns)

    def _check_rejecting(self) -> None:
        if not self.rules:
            raise self.refuse(
                "min_rows= and fresh= blame no row, so there is none to reject.", 'Remove on_fail="reject".'
            )
        if any(rule.other.lower() == self.step.lower() for rule in self.rules):
            raise self.refuse(
                "rejecting a row could leave others that refer to it.",
                'Put that references= in a check of its own, without on_fail="reject".',
            )


class ReadableStep(CheckStep):
    """Marks the rows that could not be read. It is the first check of a file source with on_fail="reject"."""

    @classmethod
    def of(cls, source: FileStep, name: str) -> "ReadableStep":
        return cls(
            pipeline=source.pipeline,
            name=name,
            step=source.name,
            holds={
                "unreadable line": f"{PROBLEM} IS NULL OR _line IS NULL",
                UNREADABLE_FILE: f"{PROBLEM} IS NULL OR _line IS NOT NULL",
            },
            on_fail="reject",
            max_rejected=source.max_rejected,
        )

    def mentions(self, column: str) -> bool:
        return column in (*ORIGIN_COLUMNS, *UNREADABLE_COLUMNS)


def facts_of(*conditions: str) -> SqlFacts:
    return SqlFacts("select " + ", ".join(f"({condition}\n)" for condition in conditions))
