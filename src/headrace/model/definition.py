"""Hashes a pipeline's definition, to tell an edit from a change in its sources."""

import inspect
from collections.abc import Iterable
from contextlib import suppress

from headrace.model.digest import digest
from headrace.model.python_step import PythonStep
from headrace.model.step import Step

# Not connections, URLs or parameters: they may hold secrets, and vary between runs with no edit.
_CHOOSE_COLUMNS = ("query", "table", "columns", "records", "argv")


def definition_hash(steps: Iterable[Step]) -> str:
    """Return a hash of the code and options that decide which columns these steps have."""
    return digest([_definition(step) for step in steps if step.has_rows and step.kind != "check"])


def _definition(step: Step) -> object:
    if isinstance(step, PythonStep):
        with suppress(OSError, TypeError):  # It has no source file.
            return inspect.getsource(step.function)
    return {name: value for name, value in step.settings().items() if name in _CHOOSE_COLUMNS and value}
