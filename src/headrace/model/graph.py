"""Works out how a pipeline's steps depend on each other, and checks the rules that hold across steps."""

from collections.abc import Callable, Iterable
from functools import cache
from graphlib import CycleError, TopologicalSorter

from headrace.model.check_step import CheckStep
from headrace.model.errors import PipelineError, did_you_mean
from headrace.model.file_step import ORIGIN_COLUMNS, UNREADABLE_COLUMNS, FileStep
from headrace.model.load_step import LoadStep
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.sql_step import SqlStep
from headrace.model.sql_tokens import WINDOW_TEMPLATE
from headrace.model.step import Step


class Graph:
    """Holds the dependencies between steps. Building it raises PipelineError for the first thing that is wrong."""

    def __init__(self, pipeline: PipelineSpec) -> None:
        self.pipeline = pipeline
        steps = list(pipeline.steps.values())
        self._providers = {name.lower(): step for step in steps for name in step.provides()}
        self._named = self._providers | {step.name.lower(): step for step in steps}
        self._checks: dict[str, list[CheckStep]] = {}
        for step in steps:
            if isinstance(step, CheckStep):
                self._checks.setdefault(step.step.lower(), []).append(step)
        self._sources = {step: {name: self._source(step, name) for name in step.reads()} for step in steps}
        self._inputs = {
            step: list(dict.fromkeys(map(self.provider, self._sources[step].values()))) for step in steps
        }
        self._transactions: dict[int, list[Step]] = {}
        for step in filter(lambda step: step.transaction, steps):
            self._transactions.setdefault(step.transaction, []).append(step)
        self._after = {step: self._awaited(step) for step in steps}
        self._all_awaited = {one for awaited in self._after.values() for one in awaited}
        self._readers: dict[Step, list[Step]] = {step: [] for step in steps}
        for step in steps:
            for provider in self.inputs(step):
                self._readers[provider].append(step)
        self.order = self._sorted(steps)
        self.lineage, self.trunk = cache(self._lineage), cache(self._trunk)
        for loads in self._transactions.values():
            _check_transaction(loads)
        for step in steps:
            if isinstance(step, LoadStep):
                self._check_load(step)
            self._check_source(step)

    def provider(self, name: str) -> Step:
        return self._providers[name.lower()]

    def sources(self, step: Step) -> dict[str, str]:
        """Map each name that the step reads to the name of the rows that it gets: those of the last check, if any."""
        return self._sources[step]

    def inputs(self, step: Step) -> list[Step]:
        """Return the steps whose rows it gets. A check replaces the step that it checks."""
        return self._inputs[step]

    def upstream(self, step: Step) -> list[Step]:
        """Return the steps that must succeed before it, or before its transaction."""
        return list(
            dict.fromkeys(one for own in self.together(step) for one in self._inputs[own] + self._after[own])
        )

    def awaited(self, step: Step) -> list[Step]:
        """Return the steps that it names in `after=`, with their checks."""
        return self._after[step]

    def together(self, step: Step) -> list[Step]:
        """Return the loads of its transaction as declared, or else only the step."""
        return self._transactions.get(step.transaction, [step])

    def readers(self, step: Step) -> list[Step]:
        return self._readers[step]

    def is_awaited(self, step: Step) -> bool:
        """Say whether some step names it in `after=`."""
        return step in self._all_awaited

    def follows_window(self, step: Step) -> bool:
        """Say whether what it reads depends on the run's window, through SQL or a template."""
        return any(
            part.uses_window() or WINDOW_TEMPLATE.search(str(part.settings())) for part in self.trunk(step)
        )

    def row_wise_source(self, step: Step) -> Step | None:
        """Return the source that the step's input only selects from and filters, if there is one."""
        first, *rest, _ = self.trunk(step)
        queries = [part for part in rest if not isinstance(part, CheckStep)]
        return first if all(isinstance(part, SqlStep) and part.facts.row_wise for part in queries) else None

    def appends_by_file(self, step: Step) -> bool:
        keyless = isinstance(step, LoadStep) and step.is_keyless_append
        return keyless and isinstance(self.row_wise_source(step), FileStep)

    def only_adds(self, load: LoadStep) -> bool:
        """Say whether a load leaves the target's rows as they are when its source loses some."""
        return load.mode == "append" or (load.mode == "upsert" and self.row_wise_source(load) is not None)

    def added_columns(self, step: FileStep) -> list[str]:
        """Return the columns, such as `_file`, that a file source adds because a reader names them."""
        offered = ORIGIN_COLUMNS + (UNREADABLE_COLUMNS if step.on_fail == "reject" else ())
        return [name for name in offered if any(reader.mentions(name) for reader in self.readers(step))]

    def _lineage(self, step: Step) -> list[Step]:
        """Return every step whose rows are needed to make its own, in order, and then itself."""
        return _depth_first([step], self.inputs)

    def _trunk(self, step: Step) -> list[Step]:
        """Return its lineage, without the steps that checks only look things up in."""
        return _depth_first([step], lambda one: self.inputs(one)[: 1 if isinstance(one, CheckStep) else None])

    def _find(self, step: Step, name: str) -> Step:
        if found := self._named.get(name.lower()):
            return found
        others = [
            other
            for part in self._named.values()
            if part is not step
            for other in (part.name, *part.provides())
        ]
        raise step.refuse(f'there is no step "{name}".', did_you_mean(name, others, "steps"))

    def _source(self, step: Step, name: str) -> str:
        found = self._find(step, name)
        if isinstance(found, CheckStep):
            raise step.refuse(
                f"{found.label} has no rows of its own.",
                f'Read "{found.step}": its checks always come first.',
            )
        if name.lower() not in self._providers:
            raise step.refuse(
                f"{found.label} has no rows to read.", f'To run after it, use after="{found.name}".'
            )
        checks = self._checks_before(step, name)
        return (checks[-1].name if checks else name).lower()

    def _checks_before(self, step: Step, name: str) -> list[CheckStep]:
        """Return the checks of `name` that come before the step.

        They run as declared, each on what the last one passed.
        """
        checks = self._checks.get(name.lower(), [])
        return checks[: checks.index(step)] if isinstance(step, CheckStep) and step in checks else checks

    def _awaited(self, step: Step) -> list[Step]:
        named = [self._find(step, name) for name in step.after]
        provided = [name for earlier in named for name in earlier.provides()]
        checks = [check for name in provided for check in self._checks_before(step, name)]
        return [
            one for one in named + checks if not (step.transaction and one.transaction == step.transaction)
        ]

    def _sorted(self, steps: list[Step]) -> list[Step]:
        def before(step: Step) -> list[Step]:
            first = self.together(step)[0]
            return self.upstream(step) if step is first else [first]

        try:
            TopologicalSorter({step: before(step) for step in steps}).prepare()
        except CycleError as cycle:
            raise PipelineError(
                f'pipeline "{self.pipeline.name}": steps wait for each other: '
                f"{' -> '.join(step.name for step in cycle.args[1])}.",
                "Break the circle: a step cannot read itself or anything that comes after it, and a step's "
                "checks come before all that read it.",
            ) from None
        return _depth_first(
            steps, before
        )  # As declared, but for steps declared after something that needs them.

    def followers(self, source: Step) -> list[Step]:
        """Return every step that its rows reach, in order."""
        reached = set(_depth_first(self.readers(source), self.readers))
        return [step for step in self.order if step in reached]

    def _check_source(self, source: Step) -> None:
        if source.kind == "api" and getattr(source, "deletes", None) == "keep":
            if not any(getattr(step, "cursor", None) for step in self.lineage(source)):
                raise source.refuse(
                    'deletes="keep" keeps records in a mirror, which needs a cursor.', "Add cursor=."
                )
        elif not getattr(source, "mirror", True):
            for step in self.followers(source):
                copies = isinstance(step, LoadStep) and step.key and step.mode in ("upsert", "append")
                if not copies and not (isinstance(step, SqlStep) and step.facts.row_wise):
                    raise source.refuse(
                        f"with mirror=False it gives only the rows that changed, and {step.label} needs all of them.",
                        'Remove mirror=False. It serves only SQL that selects and filters, and mode="upsert" or '
                        '"append" with a key.',
                    )

    def _check_load(self, load: LoadStep) -> None:
        lineage = self.trunk(load)
        if load.owns_table and (windowed := [step for step in lineage if step.uses_window()]):
            raise needs_window(load, f"{windowed[0].label} uses the run's window")
        if not load.is_keyless_append:
            return
        self._check_rejects_come_back(load)
        if self.appends_by_file(load) and not any(step.uses_window() for step in lineage):
            return
        for source in lineage:
            if isinstance(source, FileStep) or getattr(source, "cursor", None):
                raise load.refuse(
                    f"without a key, it cannot tell which rows from {source.label} it has added before.",
                    'Add key=[...], or use mode="replace". A keyless append can follow files only '
                    "through SQL that selects from and filters one file source, without the run's window.",
                )

    def _check_rejects_come_back(self, load: LoadStep) -> None:
        """Refuse a keyless append that could not add rejected rows once they are fixed.

        Without a key, such a row can be told from the others only by its place in a file.
        """
        source = self.row_wise_source(load) if self.appends_by_file(load) else None
        for check in self.trunk(load):
            if isinstance(check, CheckStep) and check.rejects and self.provider(check.step) is not source:
                raise load.refuse(
                    f"without a key, it could not add the rows that {check.label} rejects once they are fixed.",
                    f'Add key=[...], or put the check on "{source.name}" itself.'
                    if source
                    else 'Add key=[...], use mode="replace", or let the check stop the run.',
                )


def _depth_first(starts: Iterable[Step], edges: Callable[[Step], list[Step]]) -> list[Step]:
    """Return the steps that can be reached, each after those that it leads to. A long chain needs no deep stack."""
    done: dict[Step, None] = {}
    for start in starts:
        path = [(start, iter(edges(start)))]
        while path:
            if following := next((one for one in path[-1][1] if one not in done), None):
                path.append((following, iter(edges(following))))
            else:
                done[path.pop()[0]] = None
    return list(done)


def _check_transaction(loads: list[Step]) -> None:
    for load in loads:
        if load.connections() != loads[0].connections():
            raise load.refuse(
                f"it has another connection than {loads[0].label}, so they cannot commit together.",
                "Give the loads of a transaction the same connection.",
            )


def needs_window(load: LoadStep, cause: str) -> PipelineError:
    return load.refuse(
        f'{cause}, so mode="{load.mode}" would drop the rows of every other window.',
        'Use mode="replace" with window="<the time column>", or mode="upsert".',
    )
