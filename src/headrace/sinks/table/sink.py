"""The node of a load, or of the loads in one transaction."""

from functools import partial
from typing import cast

from headrace.model.context import Context
from headrace.model.errors import HeadraceError
from headrace.model.graph import Graph
from headrace.model.load_step import LoadStep
from headrace.model.results import RunResult
from headrace.model.step import Step
from headrace.nodes import Sink
from headrace.rows.rows import Rows
from headrace.sinks.table.commit import Prepared
from headrace.sinks.table.load import Load
from headrace.sinks.table.loader import Loader, commit_together, last_receipt, open_store_of
from headrace.sinks.table.prepare import prepare
from headrace.state.dataset import Inputs
from headrace.state.receipts import Receipt
from headrace.stores.base import Store
from headrace.stores.registry import is_server


class LoadSink(Sink[LoadStep]):
    def __init__(self, step: LoadStep, graph: Graph, context: Context, run: RunResult) -> None:
        super().__init__(step, graph, context, run)
        self.steps = graph.together(step)
        self._loads = [Load(cast(LoadStep, one), graph, context) for one in self.steps]
        self._due: list[Loader] = []
        self._is_inspected = False

    def mostly_waits(self, with_rows: bool) -> bool:
        parses_files = with_rows and any(load.by_file for load in self._loads)
        return not parses_files and not self.context.dry and is_server(self.step.conn, self.context)

    def may_need(self) -> list[Step]:
        return [step for load in self._loads for step in _needed_by(load, has_rejects=_may_reject(load))]

    def needs(self, inputs: Inputs) -> list[Step]:
        return [
            step for one in self._due for step in _needed_by(one.load, bool(one.load.fingerprint.rejected))
        ]

    def receipts(self) -> dict[str, Receipt]:
        if not (loads := [load for load in self._loads if not load.step.is_keyless_append]):
            return {}  # A keyless append is never stale, and holds no source's position.
        with open_store_of(loads) as store:
            return {load.step.name: last_receipt(load, store) for load in loads}

    def has_one_clock(self) -> bool:
        return not is_server(self.step.conn, self.context)

    def inspect(self, inputs: Inputs) -> bool:
        self._due = self._inspect(self._loads, inputs)
        self._is_inspected = True
        return bool(self._due)

    def prepare(self, inputs: Inputs) -> None:
        # A source that changed while it was read has a new fingerprint, and another try needs a new look.
        has_moved = any(
            one.load.fingerprint.version != inputs.of(one.load.step).fingerprints[0].version
            for one in self._due
        )
        if has_moved or not self._is_inspected:
            self._due = self._inspect([one.load for one in self._due], inputs)
        self._is_inspected = False
        for loader in self._due:
            self.active = loader.load.step
            loader.prepared = self._prepared(loader, inputs.of(loader.load.step))

    def commit(self) -> None:
        if not self._due:
            return
        self.active = self._due[0].load.step
        try:
            commit_together(self._due)
        except HeadraceError as error:
            steps = {one.target.name.folded: one.load.step for one in self._due}
            self.active = steps.get(error.table, self.active)
            raise

    def _inspect(self, loads: list[Load], inputs: Inputs) -> list[Loader]:
        due = []
        for load in loads:
            self.active = load.step
            self.result.target = f"{self.context.connection(load.step.conn).name}:{load.table}"
        with open_store_of(self._loads) as store:
            self._require_one_transaction(store)
            for step in (load.step for load in loads):
                self.active = step
                loader = Loader(
                    Load(step, self.graph, self.context, inputs.of(step).fingerprints[0]), self.result
                )
                due += [loader] * loader.inspect(store)
        return due

    def _require_one_transaction(self, store: Store) -> None:
        if len(self._loads) == 1:
            return
        if not store.capabilities.transactions:
            raise self.step.refuse(
                f"this {store.capabilities.title} server cannot commit several loads together.",
                "Take them out of p.transaction(), or use a server that has transactions.",
            )
        names = [str(store.table_name(load.table)).lower() for load in self._loads]
        if twice := [name for name in names if names.count(name) > 1]:
            raise self.step.refuse(
                f"its transaction has two loads of {twice[0]}.",
                "Join their rows with UNION ALL, and load them once.",
            )

    def _prepared(self, loader: Loader, inputs: Inputs) -> Prepared:
        load = loader.load
        if load.by_file:
            from headrace.sinks.table.append_files import FileAppend

            return FileAppend(loader.target, inputs, self.run).prepared(loader.refill)
        return Prepared(
            prepare(load.step, inputs.first_rows(), self.context), partial(_unchecked_keys, load, inputs)
        )


def _may_reject(load: Load) -> bool:
    return any(getattr(step, "rejects", False) for step in load.graph.lineage(load.step))


def _needed_by(load: Load, has_rejects: bool) -> list[Step]:
    """Return the steps whose rows a load needs. After rejected rows, it looks further upstream than its input."""
    step, graph = load.step, load.graph
    if load.by_file:
        trunk = graph.trunk(step)
        return [trunk[0], *(one for one in trunk if getattr(one, "rejects", False))] if has_rejects else []
    return graph.lineage(step)[:-1] if has_rejects and step.key and step.removes_rows else graph.inputs(step)


def _unchecked_keys(load: Load, inputs: Inputs) -> Rows | None:
    from headrace.checks.unchecked_keys import unchecked_keys

    return unchecked_keys(load.step, load.graph, inputs, load.context)
