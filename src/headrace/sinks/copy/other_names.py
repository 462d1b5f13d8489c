"""Finds what a destination has had from the same copy, when its step or its pipeline had another name."""

from contextlib import suppress

from headrace.filesystems.locate import locate
from headrace.model.context import Context
from headrace.model.copy_step import CopyStep, Rename, Sink
from headrace.model.digest import digest
from headrace.model.errors import PipelineError
from headrace.model.graph import Graph
from headrace.sinks.copy.records import Record, ledger_records, open_records
from headrace.state.renames import former_names

_SHARED = "routes"
"""Names the ledger entries that belong to no single destination."""


def rule_digest(rule: Rename, fixed_time: Context) -> str:
    """Return a digest that is equal only for `rename=` rules that give a file the same name."""
    if not callable(rule):
        sample = {"path": "a/b.c", "name": "b.c", "stem": "b", "suffix": ".c"}
        with suppress(PipelineError):  # It may need a real name, and is reported if it fails on one.
            return digest(rule, fixed_time.render(rule, **sample))
        return digest(rule)
    if not (code := getattr(rule, "__code__", None)):
        return digest(repr(rule))
    captured = [cell.cell_contents for cell in rule.__closure__ or ()]
    named = [rule.__globals__.get(name) for name in code.co_names]
    values = (
        code.co_consts,
        code.co_names,
        rule.__defaults__,
        getattr(rule, "__self__", None),
        captured,
        named,
    )
    return digest(code.co_code, repr(values))


def folder_url(sink: Sink, fixed_time: Context) -> str:
    """Return the URL that identifies a destination. One that holds the day is the same every day."""
    with locate(fixed_time.render(sink.url), sink.conn, fixed_time) as folder:
        return folder.url.rstrip("/")


def declared_names(step: CopyStep, graph: Graph) -> list[list[str]]:
    """Return each pipeline and step name that `renamed_from=` says the step has had."""
    pipelines, steps = (step.pipeline, *graph.pipeline.renamed_from), (step.name, *former_names(step, graph))
    return [[pipeline, name] for pipeline in pipelines for name in steps][1:]


def record_former_names(step: CopyStep, folder: str, graph: Graph, context: Context) -> None:
    """Put the step's former names, and theirs, in the ledger, so that `renamed_from=` can be removed."""
    declared = declared_names(step, graph)
    for name in declared:
        with open_records(digest(*name, folder), context):  # Takes in the journal of a killed run.
            pass
    own, *others = (_former_entry(name, folder) for name in ([step.pipeline, step.name], *declared))
    with ledger_records(_SHARED, context) as shared, shared.locked(own) as before:
        inherited = [name for names in shared.ledger.read(others).values() for name in names]
        if new := [name for name in (*declared, *inherited) if name not in (before or ())]:
            shared.write({own: [*(before or ()), *new]})


def delivered_under_former_names(
    step: CopyStep, folder: str, urls: list[str], graph: Graph, fixed_time: Context
) -> dict[str, list[Record]]:
    """Return, by file, its records under former names. A step that still sends there keeps its own."""
    with ledger_records(_SHARED, fixed_time) as shared:
        names = [
            name
            for one in shared.read([_former_entry([step.pipeline, step.name], folder)]).values()
            for name in one
        ]

    def is_in_use(pipeline: str, name: str) -> bool:
        other = graph.pipeline.steps.get(name) if pipeline == step.pipeline else None
        return isinstance(other, CopyStep) and any(
            folder_url(sink, fixed_time) == folder for sink in other.to
        )

    return _records_of({digest(*name, folder) for name in names if not is_in_use(*name)}, urls, fixed_time)


def delivered_by_route(
    sink_id: str, route: str, urls: list[str], context: Context
) -> dict[str, list[Record]]:
    """Return, by file, its records under the other names that have sent to the same folder by the same rule."""
    with ledger_records(_SHARED, context) as shared, shared.locked(route) as senders:
        if sink_id not in (senders or ()):
            shared.write({route: [*(senders or ()), sink_id]})
    return _records_of(set(senders or ()) - {sink_id}, urls, context)


def _records_of(sink_ids: set[str], urls: list[str], context: Context) -> dict[str, list[Record]]:
    found: dict[str, list[Record]] = {}
    for sink_id in sorted(sink_ids):
        with ledger_records(sink_id, context) as records:
            for url, record in records.read(urls).items():
                found.setdefault(url, []).append(record)
    return found


def _former_entry(name: list[str], folder: str) -> str:
    return f"former names {digest(*name, folder)}"
