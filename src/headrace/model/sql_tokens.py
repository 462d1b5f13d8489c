"""Splits SQL into tokens, and puts run values into it as literals.

Airflow needs a pipeline's graph each time it parses the file, so a real SQL parser is too slow to import.
"""

import re
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import NamedTuple, Protocol

from headrace.model.context import Context
from headrace.model.errors import DataError, PipelineError, did_you_mean

PARAMETERS = ("start", "end", "now")
TEMPLATE = r"\{\{\s*[A-Za-z_(][^{}]*\}\}"
WINDOW_TEMPLATE = re.compile(
    r"\{\{[^}]*(?<![.\w'\"])(ds|ts|start|end|data_interval_\w+|logical_date)(_nodash)?\b"
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")


class Dialect(Protocol):
    @property
    def backslash_escapes(self) -> bool:
        """Say whether the syntax is MySQL's: backslash escapes, `names`, "strings" and # comments."""

    def literal(self, value: object) -> str:
        """Write a value as a literal. Text must come back as a plain 'quoted string'."""


def standard_literal(value: object, backslash_escapes: bool = False) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, datetime):
        return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value.isoformat(' ')}'"
    if isinstance(value, date):
        return f"DATE '{value}'"
    if isinstance(value, bool | int | float | Decimal):
        return f"({value:f})" if isinstance(value, Decimal) else f"({value})"
    text = str(value)
    if "\0" in text:
        raise DataError("A value for a query holds a NUL character.", "Remove it.")
    return "'" + (text.replace("\\", "\\\\") if backslash_escapes else text).replace("'", "''") + "'"


class StandardDialect:
    backslash_escapes = False

    def literal(self, value: object) -> str:
        return standard_literal(value)


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Token(NamedTuple):
    kind: str
    text: str

    @property
    def word(self) -> str:
        """Return a keyword or symbol to compare with, or an empty text."""
        return self.text.lower() if self.kind in ("word", "symbol") else ""

    @property
    def identifier(self) -> str:
        if self.kind == "name":
            return self.text[1:-1].replace('""', '"')
        return self.text if self.kind == "word" else ""


@cache
def _pattern(backslash_escapes: bool) -> re.Pattern[str]:
    if backslash_escapes:
        kinds = {
            "space": r"\s+|(?:--|\#)[^\r\n]*|/\*.*?\*/",
            "raw": r"[rRbB]{1,2}(?:'[^']*'|\"[^\"]*\")|'{3}.+?'{3}|\"{3}.+?\"{3}",
            "string": "|".join(rf"{q}(?:\\.|{TEMPLATE}|[^{q}\\]|{q}{q})*{q}" for q in "'\""),
            "name": rf"`(?:{TEMPLATE}|[^`]|``)*`",
        }
    else:
        kinds = {
            "space": r"\s+|--[^\r\n]*|/\*",
            "raw": r"[eE]'(?:[^'\\]|\\.|'')*'|\$(?P<tag>[^\W\d]\w*|)\$.*?\$(?P=tag)\$",
            "string": rf"'(?:{TEMPLATE}|[^']|'')*'",
            "name": rf'"(?:{TEMPLATE}|[^"]|"")*"',
        }
    kinds |= {"template": TEMPLATE, "parameter": r"\$\w+", "word": r"\w[\w$]*", "symbol": r"::|."}
    return re.compile("|".join(f"(?P<{kind}>{rule})" for kind, rule in kinds.items()), re.DOTALL)


def tokens(sql: str, backslash_escapes: bool = False) -> Iterator[Token]:
    pattern, position = _pattern(backslash_escapes), 0
    while match := pattern.match(sql, position):
        end = _end_of_comment(sql, position) if match[0] == "/*" else match.end()
        yield Token(match.lastgroup or "", sql[position:end])
        position = end


def significant_tokens(sql: str) -> list[Token]:
    """Return the tokens without spaces and comments. A keyword that is used as a name comes back quoted."""
    found = [token for token in tokens(sql) if token.kind != "space"]
    words = ["", "", *(token.word for token in found), ""]
    for place, token in enumerate(found):
        earlier, before, word, after = words[place : place + 4]
        is_name = (
            (before == "." and not earlier[:1].isdigit())  # The dot of `1.` belongs to the number.
            or (before == "as" and after != "(")
            or (word == "values" and after != "(")
            or (word == "recursive" and after in ("as", "("))
        )
        if token.kind == "word" and is_name:
            found[place], words[place + 2] = Token("name", f'"{token.text}"'), ""
    return found


def _end_of_comment(sql: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(sql, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(sql)


def names_window(sql: str) -> bool:
    return any(
        text.lower() in ("$start", "$end") or (kind != "space" and WINDOW_TEMPLATE.search(text))
        for kind, text in tokens(sql)
    )


def bind(sql: str, dialect: Dialect, context: Context) -> str:
    """Fill $start, $end, $now and templates, so that no value can change the shape of the query."""
    bound = [_bound(token, dialect, context) for token in tokens(sql, dialect.backslash_escapes)]
    # The caller may wrap the query, so a closing semicolon or comment must not swallow what follows.
    while bound and (not bound[-1].strip("; \t\r\n") or bound[-1].startswith(("--", "/*", "#"))):
        bound.pop()
    return "".join(bound)


def _bound(token: Token, dialect: Dialect, context: Context) -> str:
    kind, text = token
    if kind == "parameter":
        if (name := text[1:].lower()) not in PARAMETERS:
            raise PipelineError(f"{text} is not a run value.", did_you_mean(name, PARAMETERS, "run values"))
        return dialect.literal(getattr(context.values, name))
    if kind == "template":
        return f" {dialect.literal(context.render(text))} "
    if kind == "space" or not re.search(TEMPLATE, text):
        return text

    def fill(match: re.Match[str]) -> str:
        if match[0].startswith("\\"):
            return match[0]
        value: str = context.render(match[0])
        if text[0] == "'":
            return dialect.literal(value)[1:-1]
        if kind == "raw" or re.search(r"[\"'`\\\0\r\n]", value):
            raise PipelineError(
                f"{match[0]} cannot be put safely inside {text[:60]}.", "Use it in a plain 'quoted string'."
            )
        return value

    escapes = r"\\.|" if dialect.backslash_escapes else ""
    return re.sub(escapes + TEMPLATE, fill, text)
