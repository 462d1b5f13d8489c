"""Runs a `copy` step: each file goes, unchanged, once to each sink."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from headrace.model.context import Context
from headrace.model.copy_step import CopyStep
from headrace.model.errors import AccessError, HeadraceError, StepError, listed
from headrace.model.fixed_time import with_fixed_time
from headrace.model.format_options import known_format
from headrace.model.graph import Graph
from headrace.model.results import Counts
from headrace.model.secrets import redact
from headrace.nodes import Sink
from headrace.sinks.copy import other_names
from headrace.sinks.copy.delivery import Delivery
from headrace.sinks.copy.source import SharedFiles
from headrace.sources.file_listing import list_files
from headrace.sources.file_settling import wait_until_whole

_MOST_ERRORS_SHOWN = 5


class CopySink(Sink[CopyStep]):
    """Finds out what is new as it delivers, since it has a receipt for each file."""

    def commit(self) -> None:
        self.result.target = listed(redact(sink.url) for sink in self.step.to)
        counts = _copy(self.step, self.graph, self.context)
        self.result.record(
            counts, "done" if counts.inserted or counts.updated or counts.deleted else "unchanged"
        )


def _copy(step: CopyStep, graph: Graph, context: Context) -> Counts:
    """Deliver the files, and count those matched, first deliveries, those of a changed file, and those moved."""
    for sink in step.to if other_names.declared_names(step, graph) else ():
        other_names.record_former_names(
            step, other_names.folder_url(sink, with_fixed_time(context)), graph, context
        )
    listing = list_files(context.render(step.url), step.conn, context)
    with listing.base:
        if step.move and not listing.base.files.has_folders:
            raise step.refuse("a file on the web cannot be moved.", "Leave move= out.")
        wait_until_whole(listing, step.settle)
        if listing.pattern[-1:] not in (["*"], ["**"]):  # These ask for a folder as it is.
            listing.refuse_tables(lambda path: known_format(path) == "parquet")
        if not listing.files:
            if (step.if_missing or ("skip" if step.move else "fail")) == "fail":
                fix = 'Check the path. If there may be none, set if_missing="skip".'
                raise StepError(f"{step.label}: no file matches {listing.url}.", fix)
            return Counts(0, 0, 0, 0)
        source = SharedFiles(listing, len(step.to))
        deliveries = [Delivery(step, sink, source, graph, context) for sink in step.to]
        _deliver(step, deliveries)
        everywhere = [file for file in source.files if all(file.url in each.delivered for each in deliveries)]
        moved = sum(map(source.remove, everywhere)) if step.move else 0
    if errors := [error for delivery in deliveries for error in delivery.errors]:
        raise _joined(errors)
    new, changed = sum(each.new for each in deliveries), sum(each.changed for each in deliveries)
    return Counts(len(source.files), new, changed, moved)


def _deliver(step: CopyStep, deliveries: list[Delivery]) -> None:
    """Run each delivery on a thread of its own, so that none waits for another."""
    for delivery in deliveries:
        delivery.identify()
    ready = [delivery for delivery in deliveries if not delivery.errors]
    if len({delivery.identity for delivery in ready}) < len(ready):
        raise step.refuse("two of its sinks are the same folder.", "Name each once, or use two copy steps.")
    stopped = Event()
    with ThreadPoolExecutor(len(deliveries)) as pool:
        try:
            list(pool.map(lambda delivery: delivery.run(stopped), ready))
        except KeyboardInterrupt:
            stopped.set()
            raise


def _joined(errors: list[HeadraceError]) -> HeadraceError:
    """Join errors into one, which is retried if that can help, unless a wrong password would be tried again."""
    errors = sorted(errors, key=lambda error: (not isinstance(error, AccessError), not error.retryable))
    problems = list(dict.fromkeys(error.marked_problem for error in errors))
    if (hidden := len(problems) - _MOST_ERRORS_SHOWN) > 0:
        problems[_MOST_ERRORS_SHOWN:] = [f"And {hidden:,} more."]
    return type(errors[0])("\n".join(problems), errors[0].marked_fix)
