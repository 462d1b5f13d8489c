"""Defines the tasks: one step, or a whole pipeline. What is heavy is imported only when a task runs."""

from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, BaseOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, AirflowTaskTimeout

from headrace.airflow.alerts import SENDS_OWN_ALERT, alert_from_task
from headrace.airflow.printing import printing_without_secrets
from headrace.airflow.run_values import values_of, window_note
from headrace.model.context import RunValues
from headrace.model.errors import HeadraceError
from headrace.model.graph import Graph
from headrace.model.log import log
from headrace.model.step import Step

if TYPE_CHECKING:
    from headrace.model.results import StepResult
    from headrace.runtime.context import RunContext

_COUNTS = ("read", "inserted", "updated", "deleted")


def output_asset(name: str) -> Asset:
    """Return the asset for "pipeline.step".

    It is not named after the target, which only connections can tell, at run time.
    """
    return Asset(name=name, uri=f"headrace://{name.replace('.', '/')}", group="headrace")


class _Operator(BaseOperator):
    shallow_copy_attrs = ("graph", "steps", "assets")

    def __init__(self, *, graph: Graph, steps: list[Step], shows_skips: bool, **options: Any) -> None:
        super().__init__(**options)
        self.graph, self.steps, self._shows_skips = graph, steps, shows_skips
        self.assets = {s.name: output_asset(f"{s.pipeline}.{s.name}") for s in steps if not s.has_rows}
        self.outlets = [*self.outlets, *self.assets.values()]
        self._results: list[StepResult] = []
        self.error: HeadraceError | None = None
        self._running = self.sends_own_alert = False
        if graph.pipeline.alert:
            self.on_failure_callback = [*self.on_failure_callback, partial(alert_from_task, graph.pipeline)]

    def _run(self, run: "RunContext") -> list["StepResult"]:
        raise NotImplementedError

    def execute(self, context: Any) -> Any:
        self._running = True
        try:
            values = self._work(context["dag_run"])
        except (Exception, AirflowTaskTimeout) as error:
            if self.graph.pipeline.alert:
                context["ti"].xcom_push(SENDS_OWN_ALERT, True)
                self.sends_own_alert = True
            if not isinstance(error, HeadraceError):
                raise
            self.error = error
            log.error("%s", error)  # Airflow shows it only at the foot of a traceback.
            raise (
                error.with_traceback(None) if error.retryable else AirflowFailException(str(error))
            ) from None
        finally:
            self._running = False
        self._publish(context, values)
        return {result.name: result.as_json() for result in self._results}

    def _work(self, dag_run: Any) -> RunValues:
        from headrace.airflow.environment import run_context

        pipeline = self.graph.pipeline
        values, full = values_of(pipeline, dag_run), (dag_run.conf or {}).get("full") is True
        with run_context(pipeline, values, full) as run, printing_without_secrets():
            self._results = self._run(run)
        return values

    def _publish(self, context: Any, values: RunValues) -> None:
        """Send an event for each output that changed, or skip the task if none did."""
        # An earlier try may have committed and then died before Airflow heard of it.
        news = ("done", "unchanged") if context["ti"].try_number > 1 else ("done",)
        for result in self._results:
            counts = {name: count for name in _COUNTS if (count := getattr(result, name)) is not None}
            said = [result.status, *(f"{count:,} {name}" for name, count in counts.items())]
            log.info("%s: %s%s", result.name, ", ".join(said), f" ({result.target})" if result.target else "")
            if (asset := self.assets.get(result.name)) and result.status in news:
                extra = {"row_count": result.read, **counts, "target": result.target, **window_note(values)}
                context["outlet_events"][asset].extra = extra
            elif asset:
                self.outlets = [outlet for outlet in self.outlets if outlet is not asset]
        if self._shows_skips and not any(result.status in news for result in self._decisive()):
            raise AirflowSkipException("Nothing new.")

    def _decisive(self) -> list["StepResult"]:
        """Return the results that decide whether anything changed.

        A source that was read does not count when all that it feeds was up to date.
        """
        read = {step.name for step in self.steps if self.graph.readers(step)}
        return [result for result in self._results if result.name not in read] or self._results

    def on_kill(self) -> None:
        if self._running:  # Unwinds the step, which rolls its load back or stops its command.
            raise SystemExit("Airflow stopped the task.")

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        from headrace.airflow.environment import run_context
        from headrace.airflow.lineage import lineage

        pipeline = self.graph.pipeline
        with run_context(
            pipeline, values_of(pipeline, task_instance.get_template_context()["dag_run"])
        ) as run:
            return lineage(self.graph, self.steps, self._results, run)


class StepOperator(_Operator):
    """Runs one step, or the loads of one transaction. Its inputs and its rows are kept in the lake."""

    def __init__(self, *, graph: Graph, step: Step, **options: Any) -> None:
        super().__init__(graph=graph, steps=graph.together(step), **options)
        self.custom_operator_name = "transaction" if step.transaction else step.kind

    def _run(self, run: "RunContext") -> list["StepResult"]:
        from headrace.runtime.tasks import run_task

        return run_task(self.graph, self.steps[0], run)


class PipelineOperator(_Operator):
    """Runs every step, streamed in one process."""

    custom_operator_name = "pipeline"

    def __init__(self, *, graph: Graph, **options: Any) -> None:
        super().__init__(graph=graph, steps=graph.order, **options)

    def _run(self, run: "RunContext") -> list["StepResult"]:
        from headrace.model.results import RunResult
        from headrace.runtime.nodes import make_nodes
        from headrace.runtime.scheduler import Scheduler
        from headrace.state.history import record_run
        from headrace.state.renames import follow_renames

        follow_renames(self.graph, run)
        result = RunResult.begin(self.graph.pipeline.name, run.values)
        Scheduler(make_nodes(self.graph.order, self.graph, run, result), self.graph, run, result).run()
        record_run(result, run)
        if not result.errors:
            return list(result.steps.values())
        # One that a retry might cure goes first, so that there is one.
        first, *others = sorted(result.errors, key=lambda error: not error.retryable)
        for error in others:
            log.error("%s", error)
        raise first
