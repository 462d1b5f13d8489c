"""Decides the type of a column of text on every one of its values."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.formats import text_values
from headrace.formats.declared import parse_declared
from headrace.formats.locale_formats import (
    explain,
    first_in_locale_format,
    first_outlier,
    has_locale_format,
    mostly_figures,
)
from headrace.formats.normalisation import normalise_numbers, normalise_times
from headrace.model.errors import DataError, shown, unmarked
from headrace.model.format_options import FormatOptions
from headrace.model.log import log
from headrace.rows.arrays import ZERO, first_true, null_where, strings
from headrace.rows.convert import CastError, convert
from headrace.rows.types import is_number

Where = Callable[[int], str]


def _has_figure_among_first(texts: pa.Array) -> bool:
    return any(value.lstrip("-.(")[:1].isdigit() for value in texts.drop_null()[:64].to_pylist())


class TextColumn:
    def __init__(
        self,
        options: FormatOptions,
        declared: pa.DataType | None,
        floor: pa.DataType,
        only_times: bool = False,
    ) -> None:
        """Start a column. `only_times` is for JSON strings, whose writer could have made them numbers and did not."""
        self.type: pa.DataType = floor if declared is None else declared
        self.stale = False
        self.numbers = text_values.Numbers(floor)
        self._options, self._declared, self._only_times = options, declared is not None, only_times
        self._might_be_local = floor != pa.string()
        self._saw_figures = False
        self._why_text = ""
        self._local: DataError | None = None

    def take(self, values: pa.Array, where: Where) -> pa.Array:
        texts = values
        if self._options.null_values:
            texts = null_where(pc.is_in(texts, strings(self._options.null_values)), texts)
        if texts.null_count == len(texts):
            return pa.nulls(len(texts), self.type)
        if self.type == pa.string() and (self._declared or not self._might_be_local):
            return texts
        empty = pc.equal(pc.binary_length(texts), ZERO)
        filled = null_where(empty, texts) if (has_empty := empty.true_count) else texts
        if self._declared:
            return self._as_declared(filled, where)
        if self.type != pa.string():
            if has_empty and (index := first_true(empty)) is not None:
                self._why_text = f'{where(index)}: "" is not a missing value'
            elif (typed := self.inferred(texts)) is not None:
                self._saw_figures = True
                return typed
        if filled.null_count < len(filled):
            self._watch(filled, where)
        self._become(pa.string())
        return texts

    def finish(self) -> None:
        if self._might_be_local and self._local:
            raise self._local
        if self._might_be_local and self._saw_figures and self._why_text:
            log.warning(
                "%s, so the column is text. Declare its type in columns= to change that.", self._why_text
            )
            self._why_text = ""

    def _as_declared(self, texts: pa.Array, where: Where) -> pa.Array:
        if not is_.is_nested(self.type):
            return parse_declared(texts, self.type, self._options, where, in_cells=True)
        from headrace.formats.json_declared import build_from_texts

        return build_from_texts(texts, self.type, self._options, where)

    def inferred(self, texts: pa.Array) -> pa.Array | None:
        """Return the values in a type that holds them and all earlier ones exactly, or None if only text does."""
        typed = None
        if not self._only_times:
            if is_.is_null(self.type) or is_number(self.type):
                typed = self.numbers.parse(normalise_numbers(texts, self._options))
            if typed is None:
                typed = text_values.parse_booleans(texts)
        if typed is None:
            typed = text_values.parse_times(normalise_times(texts, self._options))
        if typed is None or (type_ := text_values.wider(self.type, typed.type)) == pa.string():
            return None
        try:
            typed = convert(typed, type_)
        except CastError:
            return None
        self._become(type_)
        return typed

    def _become(self, type_: pa.DataType) -> None:
        if type_ != self.type:
            self.stale |= not text_values.widens_simply(self.type, type_)
            self.type = type_

    def _watch(self, texts: pa.Array, where: Where) -> None:
        """Track why a column is text, for as long as it could be numbers or dates after all."""
        self._might_be_local = has_locale_format(texts, numbers=not self._only_times)
        if self._might_be_local and not self._local:
            self._saw_figures = True
            if self.type != pa.string() and not self._why_text:
                self._why_text = f"{where(0)}: no one type holds all of the values from here on exactly"
            if (index := first_in_locale_format(texts, self._options)) is not None:
                value = texts[index].as_py()
                problem, fix = explain(value) or (f"{shown(value)} has a decimal point", "Check decimal=")
                self._local = DataError(
                    f"{where(index)}: {problem}.", f"{fix}, or declare the column as VARCHAR in columns=."
                )
        elif self.type != pa.string() and not self._only_times:
            self._warn_of_outlier(texts, where)

    def _warn_of_outlier(self, texts: pa.Array, where: Where) -> None:
        # Most columns of words end at the first test, which spares a small run a large pattern.
        if is_.is_null(self.type) and not (_has_figure_among_first(texts) and mostly_figures(texts)):
            return
        index = first_outlier(texts)
        if index is not None:
            log.warning(
                "%s: %s makes the column text. If it stands for a missing value, list it in null_values=.",
                where(index),
                unmarked(shown(texts[index].as_py())),
            )
