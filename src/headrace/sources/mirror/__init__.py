"""Keeps the rows of a source with a cursor in the lake, as a mirror, so that a run reads only what changed."""

from contextlib import suppress

from headrace.model.api_step import ApiStep
from headrace.model.context import Context
from headrace.model.errors import HeadraceError
from headrace.model.graph import Graph
from headrace.model.step import Step


def has_cursor(step: Step) -> bool:
    return bool(getattr(step, "cursor", None))


def follows_parent(step: Step, graph: Graph) -> bool:
    """Say whether a step asks only for the children of parents that changed."""
    return isinstance(step, ApiStep) and any(has_cursor(graph.provider(name)) for name in step.reads())


def is_mirrored(step: Step, graph: Graph, context: Context) -> bool:
    with suppress(HeadraceError):  # The step itself reports it.
        if isinstance(step, ApiStep) and context.render(step.url).startswith("file://"):
            return False  # A recorded response is always whole.
    return (has_cursor(step) and getattr(step, "mirror", True)) or follows_parent(step, graph)
