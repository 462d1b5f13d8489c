"""Runs a pipeline's nodes forward: it probes sources, asks sinks what they need, and makes only those rows."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial
from typing import Any

from headrace.model.errors import HeadraceError, SkipStep
from headrace.model.graph import Graph
from headrace.model.log import log
from headrace.model.results import RunResult, Status
from headrace.model.retries import with_retries
from headrace.model.step import Step
from headrace.nodes import Datasets, Node, Producer, Sink, SourceNode
from headrace.runtime.context import RunContext
from headrace.runtime.exclusion import Exclusion
from headrace.runtime.workers import Workers
from headrace.state.dataset import Dataset, Inputs
from headrace.state.receipts import Receipt

_MOST_READ_AHEAD = 8
"""With this many datasets on disk, sources wait while there is other work to do."""


class _State(Enum):
    NEW = auto()
    PROBED = auto()
    """Its fingerprint is known, and nothing has needed its rows so far."""
    NEEDED = auto()
    DONE = auto()


@dataclass(eq=False)
class _Entry:
    """A node, and where it stands in the run."""

    node: Node[Step]
    state: _State = _State.NEW
    running_since: float = 0
    has_fingerprint: bool = False
    inputs: list["_Entry"] = field(default_factory=list)
    after: list["_Entry"] = field(default_factory=list)
    """These must succeed first."""
    follows: list["_Entry"] = field(default_factory=list)
    """These must end first, in success or not."""
    needs: list["_Entry"] = field(default_factory=list)
    keeps: list["_Entry"] = field(default_factory=list)
    """Those whose rows it may need."""
    kept_by: set["_Entry"] = field(default_factory=set)
    sinks: list["_Entry"] = field(default_factory=list)
    """For a step that reads from outside: the sinks whose receipts are looked up first."""
    receipts: Mapping[str, Receipt] | None = None
    revisions: dict[str, int] = field(default_factory=dict)
    """Those of the receipts that had been looked up when it began."""

    @property
    def has_halted(self) -> bool:
        return self.node.result.status in ("failed", "blocked")


@dataclass
class _Job:
    entry: _Entry
    work: Callable[[], Any]
    then: Callable[[Any], None]
    with_rows: bool = False


class Scheduler:
    """Runs `nodes`, which are in the graph's order. A failed step stops only what depends on it.

    Work that mostly waits goes to other threads. All else runs on the calling thread, one job at a time, which
    bounds memory. Only that thread changes the scheduler's state.
    """

    def __init__(
        self,
        nodes: Sequence[Node[Step]],
        graph: Graph,
        context: RunContext,
        result: RunResult,
        retries: int = 0,
    ) -> None:
        self.graph, self.context, self.result, self._retries = graph, context, result, retries
        self.datasets: dict[str, Dataset] = {}
        """By name, in lower case."""
        self.kept: Collection[Step] = ()
        """The steps whose rows stay in `datasets` to the end."""
        self.makes_all_rows = False
        self.should_skip: Callable[[Node[Step]], bool] = lambda _: False
        self._exclusion, self._workers = Exclusion(context), Workers[_Job]()
        self._entries = [_Entry(node) for node in nodes]
        self._by_step: dict[Step, _Entry] = {}
        for entry in self._entries:
            self._link(entry)

    def running(self) -> dict[Node[Step], float]:
        """Return the nodes that are at work, and since when by `time.perf_counter`. Any thread may ask."""
        return {entry.node: since for entry in self._entries if (since := entry.running_since)}

    def run(self) -> RunResult:
        try:
            while self._advance():
                pass
        except BaseException:
            self.context.cancelled.set()
            self._workers.wait_briefly()
            raise
        self.context.pool.close(only_files=True)
        assert all(entry.state == _State.DONE for entry in self._entries), "Steps are waiting for each other."
        # These were up to date, or not needed, until an input failed for another step.
        for entry in self._entries:
            if entry.node.result.status == "unchanged" and any(one.has_halted for one in entry.inputs):
                self._mark(entry, "blocked")
        self.result.seconds = (datetime.now(UTC) - self.result.started).total_seconds()
        return self.result

    def _link(self, entry: _Entry) -> None:
        node, graph = entry.node, self.graph
        entry.inputs = self._find(node.upstream())
        entry.after = self._find(awaited for step in node.steps for awaited in graph.awaited(step))
        entry.follows = self._find(self._exclusion.predecessors(node))
        entry.keeps = self._find(node.may_need())
        for kept in entry.keeps:
            kept.kept_by.add(entry)
        if isinstance(node, Sink):
            for upstream in self._find(part for step in node.upstream() for part in graph.lineage(step)):
                if upstream.node.reads_outside():
                    upstream.sinks.append(entry)
        for step in node.steps:
            self.result.of(step)
            self._by_step.setdefault(step, entry)

    def _find(self, steps: Iterable[Step]) -> list[_Entry]:
        """Steps that have no node here count as done."""
        return list(dict.fromkeys(self._by_step[step] for step in steps if step in self._by_step))

    # Choosing what runs

    def _advance(self) -> bool:
        """Start what can start, and finish at least one job. Returns False when the run is over."""
        ready = self._ready_jobs()
        own = [job for job in ready if not job.entry.node.mostly_waits(job.with_rows)]
        if len(ready) == 1 and not self._workers.busy:
            own = ready  # A pipeline that is one chain starts no thread.
        has_room = not own or sum(bool(one.rows) for one in self.datasets.values()) < _MOST_READ_AHEAD
        for job in ready:
            if job not in own and self._workers.is_free and (has_room or job.entry.inputs):
                self._start(job)
                self._workers.submit(job, partial(self._attempt, job))
        running = self.running()
        own = [job for job in own if self._exclusion.allows(job.entry.node, running)]
        # Probes first: they are quick, and may give the other threads work.
        if job_here := min(own, key=lambda job: job.with_rows, default=None):
            self._start(job_here)
            self._finish(job_here, self._attempt(job_here))
        elif not self._workers.busy:
            return False
        else:
            self.context.pool.close(only_files=True)
        for job, outcome in self._workers.finished(wait=job_here is None):
            self._finish(job, outcome)
        return True

    def _ready_jobs(self) -> list[_Job]:
        jobs: dict[_Entry, _Job] = {}
        for entry in self._entries:
            if entry.running_since or entry.state in (_State.DONE, _State.PROBED):
                continue
            if any(one.has_halted for one in (*entry.inputs, *entry.after, *entry.needs)):
                self._end(entry, "blocked")
            elif entry.state == _State.NEEDED:
                if all(one.state == _State.DONE for one in entry.needs):
                    jobs |= {job.entry: job for job in self._jobs_with_rows(entry)}
            elif self._may_begin(entry):
                jobs |= {job.entry: job for job in self._first_jobs(entry)}
        return list(jobs.values())

    def _may_begin(self, entry: _Entry) -> bool:
        has_inputs = all(one.has_fingerprint or one.state == _State.DONE for one in entry.inputs)
        # An awaited step is left as probed only if that was all its work.
        earlier = (*entry.after, *entry.follows)
        return has_inputs and all(one.state in (_State.PROBED, _State.DONE) for one in earlier)

    def _first_jobs(self, entry: _Entry) -> list[_Job]:
        if self.should_skip(entry.node) or not all(one.has_fingerprint for one in entry.inputs):
            self._end(entry, "skipped")
            return []
        shared = [
            sink for sink in entry.sinks if isinstance(sink.node, Sink) and not sink.node.has_one_clock()
        ]
        return _after_receipts(shared, _Job(entry, partial(self._probe, entry), partial(self._probed, entry)))

    def _jobs_with_rows(self, entry: _Entry) -> list[_Job]:
        node = entry.node
        sinks = (
            entry.sinks
            if isinstance(node, SourceNode) and node.uses_receipts and not entry.has_fingerprint
            else []
        )
        return _after_receipts(
            sinks, _Job(entry, partial(self._work, entry), partial(self._worked, entry), True)
        )

    # Doing the work, on any thread

    def _attempt(self, job: _Job) -> object:
        """Return the job's value, or the error that ended it."""
        node, started = job.entry.node, time.perf_counter()
        try:
            delay = self.graph.pipeline.retry_delay
            return with_retries(job.work, node.step.label, self._retries, delay, self.context.cancelled)
        except (HeadraceError, SkipStep) as error:
            return error
        finally:
            for step in node.steps:
                self.result.of(step).seconds += (time.perf_counter() - started) / len(node.steps)

    def _inputs(self, entry: _Entry) -> Inputs:
        return Inputs(entry.node.step, self.graph, self.datasets)

    def _probe(self, entry: _Entry) -> Datasets | bool | None:
        node = entry.node
        if isinstance(node, Sink):
            return node.inspect(self._inputs(entry))
        assert isinstance(node, Producer)
        return node.probe(self._inputs(entry))

    def _work(self, entry: _Entry) -> Datasets:
        node = entry.node
        if isinstance(node, Sink):
            node.prepare(self._inputs(entry))
            node.commit()
            return {}
        if isinstance(node, SourceNode):
            node.since = [one for sink in entry.sinks for one in (sink.receipts or {}).values()]
        assert isinstance(node, Producer)
        node.record(datasets := node.produce(self._inputs(entry)))
        return datasets

    # Taking in what was done

    def _start(self, job: _Job) -> None:
        entry = job.entry
        if entry.state == _State.NEW:
            entry.revisions = {
                name: one.revision for sink in entry.sinks for name, one in (sink.receipts or {}).items()
            }
        self._exclusion.clear_way_for(entry.node)
        entry.running_since, entry.node.context.rows_seen = time.perf_counter(), 0

    def _finish(self, job: _Job, outcome: object) -> None:
        job.entry.running_since = 0
        if isinstance(outcome, HeadraceError):
            self._end(job.entry, "blocked")
            job.entry.node.result.status, job.entry.node.result.error = "failed", outcome
        elif isinstance(outcome, SkipStep):
            self._end(job.entry, "skipped")
        else:
            job.then(outcome)

    def _probed(self, entry: _Entry, outcome: Datasets | bool | None) -> None:
        step = entry.node.step
        if outcome is False:
            self._end(entry)
            return
        entry.state = _State.PROBED
        if isinstance(outcome, Mapping):
            self._hand_on(entry, outcome)
        # Rows that no sink will ask for are still made, so that their errors show.
        is_for_itself = not self.graph.readers(step) or self.graph.is_awaited(step)
        must_run = is_for_itself and not (entry.node.has_run or step.kind == "check")
        if not entry.has_fingerprint or must_run or self.makes_all_rows:
            self._need(entry)
        elif not entry.kept_by:
            self._end(entry)

    def _need(self, first: _Entry) -> None:
        """Mark an entry's rows as needed, and those that they are made from."""
        waiting = [first]
        while waiting:
            if (entry := waiting.pop()).state == _State.PROBED:
                entry.state, entry.needs = _State.NEEDED, self._find(entry.node.needs(self._inputs(entry)))
                waiting += entry.needs

    def _worked(self, entry: _Entry, datasets: Datasets) -> None:
        self._hand_on(entry, datasets)
        self._end(entry)

    def _hand_on(self, entry: _Entry, datasets: Datasets) -> None:
        for name, dataset in datasets.items():
            fingerprint = replace(
                dataset.fingerprint, revisions={**entry.revisions, **dataset.fingerprint.revisions}
            )
            self.datasets[name.lower()] = replace(dataset, fingerprint=fingerprint)
        entry.has_fingerprint = True

    def _end(self, first: _Entry, status: Status | None = None) -> None:
        """Mark an entry as done, and let go of the rows that nothing can ask for any more."""
        if status:
            self._mark(first, status)
        first.state, ended = _State.DONE, [first]
        self._release(first)
        while ended:
            entry = ended.pop()
            for kept in entry.keeps:
                kept.kept_by.discard(entry)
                if not kept.kept_by and kept.state == _State.PROBED:
                    kept.state = _State.DONE
                    ended.append(kept)
                self._release(kept)

    def _release(self, entry: _Entry) -> None:
        if isinstance(entry.node, Producer) and not entry.kept_by and entry.node.step not in self.kept:
            for name in self.datasets.keys() & map(str.lower, entry.node.step.provides()):
                self.datasets[name] = replace(self.datasets[name], rows=None)

    def _mark(self, entry: _Entry, status: Status) -> None:
        for step in entry.node.steps:
            self.result.of(step).status = status


def _after_receipts(sinks: list[_Entry], job: _Job) -> list[_Job]:
    """Return `job` if these sinks' receipts have been looked up, and else the lookups that can start."""
    if not (unread := [sink for sink in sinks if sink.receipts is None and sink.state != _State.DONE]):
        return [job]
    idle = (sink for sink in unread if not sink.running_since)
    return [_Job(sink, partial(_receipts_of, sink.node), partial(setattr, sink, "receipts")) for sink in idle]


def _receipts_of(sink: Node[Step]) -> Mapping[str, Receipt]:
    assert isinstance(sink, Sink)
    try:
        return sink.receipts()
    except (
        HeadraceError
    ) as error:  # An earlier step may yet set the target up. If not, the sink says so itself.
        log.debug("%s", error)
        return {}
