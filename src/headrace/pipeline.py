"""Defines the Pipeline that users call. Declaring does no I/O and imports nothing heavy."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date, timedelta
from functools import partial
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from headrace.model.check_step import CheckStep, ReadableStep
from headrace.model.command_step import CommandStep
from headrace.model.errors import PipelineError
from headrace.model.export_step import ExportStep
from headrace.model.file_step import FileStep
from headrace.model.load_step import LoadStep
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.python_step import PythonStep
from headrace.model.sql_step import SqlStep
from headrace.model.step import Step, StepRef, as_names, one_name
from headrace.model.table_step import TableStep
from headrace.model.tables_step import TablesStep

if TYPE_CHECKING:
    from headrace.model.report_step import ReportStep
    from headrace.model.results import RunResult
    from headrace.runtime.plan import Plan

Declared = TypeVar("Declared", bound=Step)
Outcome = TypeVar("Outcome", bound="RunResult")
Names = str | Sequence[str] | None
Steps = StepRef | Sequence[StepRef] | None
Url = str | PathLike[str]


class Pipeline:
    """Declares a pipeline. Every call that declares a step returns it, and takes `after=` for order without data."""

    def __init__(
        self,
        name: str,
        schedule: str | timedelta | Step | Sequence[StepRef] | None = None,
        *,
        timezone: str = "UTC",
        start: str | date | None = None,
        retries: int = 0,
        retry_delay: timedelta | float = 30,
        deadline: timedelta | float | None = None,
        alert: Names = None,
        engine: str = "duckdb",
        renamed_from: Names = None,
    ) -> None:
        """Start a pipeline.

        `schedule` is a cron line, a preset such as "@daily", a timedelta, or other pipelines' outputs.
        """
        self._engine = engine
        self.spec = PipelineSpec.declare(
            name, schedule, timezone, start, retries, retry_delay, deadline, alert, renamed_from
        )

    @property
    def name(self) -> str:
        return self.spec.name

    def file(
        self,
        name: str,
        url: Url,
        *,
        format: str | None = None,
        columns: Mapping[str, str] | None = None,
        conn: str | None = None,
        after: Steps = None,
        **options: Any,
    ) -> FileStep:
        """Read rows from a path, a glob or a URL. `columns` gives some of them a DuckDB type."""
        options = FileStep.with_format_options(options)
        step = self._add(
            FileStep, name, after, url=_text(url), format=format, columns=columns, conn=conn, **options
        )
        if step.on_fail == "reject":
            self.spec.add(ReadableStep.of(step, self.spec.free_name(f"readable_{name}")))
        return step

    def api(self, name: str, url: str, *, after: Steps = None, **options: Any) -> Step:
        """Read rows from a JSON API. Takes records=, paginate=, params=, headers=, cursor=, key=, each= and conn=."""
        from headrace.model.api_step import ApiStep

        return self._add(ApiStep, name, after, url=url, **options)

    def table(
        self,
        name: str,
        conn: str,
        table: str | None = None,
        *,
        query: str | None = None,
        columns: Names = None,
        where: str | None = None,
        cursor: str | None = None,
        key: Names = None,
        after: Steps = None,
        **options: Any,
    ) -> TableStep:
        """Read rows from a table, a collection or a query in a database. With `cursor`, only changes are read."""
        options |= {"query": query, "columns": columns, "where": where, "cursor": cursor, "key": key}
        return self._add(TableStep, name, after, conn=conn, table=table, **options)

    def tables(
        self,
        conn: str,
        pattern: str = "*",
        *,
        to: str = "warehouse",
        name: str | None = None,
        after: Steps = None,
        **options: Any,
    ) -> TablesStep:
        """Copy every table that matches, such as "public.*", from one snapshot and by its own key."""
        name = name or self.spec.free_name("tables")
        return self._add(TablesStep, name, after, conn=conn, pattern=pattern, to=to, **options)

    def sql(
        self, name: str, query: Url, *, engine: str | None = None, after: Steps = None, **options: Any
    ) -> SqlStep:
        """Run a query in DuckDB's SQL, or a .sql file. It reads other steps as tables."""
        text = _text(query)
        is_file = text.lower().endswith(".sql") and "\n" not in text
        source = partial(_read_sql, text, self.spec.file) if is_file else text
        return self._add(SqlStep, name, after, query=source, engine=engine or self._engine, **options)

    @overload
    def python(self, function: Callable[..., Any], /) -> PythonStep: ...

    @overload
    def python(
        self, /, *, name: str | None = None, after: Steps = None, **options: Any
    ) -> Callable[[Callable[..., Any]], PythonStep]: ...

    def python(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        after: Steps = None,
        **options: Any,
    ) -> Any:
        """Decorate a function whose parameters name the steps it reads, or `run`."""
        if function is None:
            return partial(self.python, name=name, after=after, **options)
        if not callable(function):
            raise PipelineError(
                f"p.python({function!r}): that is not a function.", 'Write @p.python(name="...").'
            )
        return self._add(PythonStep, name or function.__name__, after, function=function, **options)

    def command(
        self,
        name: str,
        argv: str | Sequence[Url],
        *,
        inputs: Steps | Mapping[str, str] = None,
        outputs: Names | Mapping[str, str] = None,
        env: Mapping[str, str] | None = None,
        after: Steps = None,
        **options: Any,
    ) -> CommandStep:
        """Run another program. It finds its files at {{ inputs.<name> }} and {{ outputs.<name> }}."""
        return self._add(
            CommandStep, name, after, argv=argv, inputs=inputs, outputs=outputs, env=env, **options
        )

    def check(
        self, step: StepRef, *, name: str | None = None, after: Steps = None, **rules: Any
    ) -> CheckStep:
        """Declare rules that a step's rows must meet before any other step sees them.

        Takes not_null=, unique=, holds=, references=, min_rows=, fresh=, on_fail= and max_rejected=.
        """
        source = one_name(step)
        name = name or self.spec.free_name(f"check_{source}")
        return self._add(CheckStep, name, after, step=source, **rules)

    def load(
        self,
        step: StepRef,
        conn: str = "warehouse",
        table: str | None = None,
        *,
        mode: str | None = None,
        key: Names = None,
        types: Mapping[str, str] | None = None,
        not_null: Names = None,
        name: str | None = None,
        after: Steps = None,
        **options: Any,
    ) -> LoadStep:
        """Write a step to a database, all or nothing. `mode` is replace, upsert, append or history."""
        source = one_name(step)
        options |= {"mode": mode or "", "key": key, "types": types, "not_null": not_null}
        name = name or self.spec.free_name(f"load_{source}")
        return self._add(LoadStep, name, after, step=source, conn=conn, table=table or source, **options)

    def transaction(self) -> AbstractContextManager[None]:
        """Make the loads declared in a `with` block commit together, on one connection."""
        return self.spec.transaction()

    def export(
        self,
        step: StepRef,
        url: Url,
        *,
        partition_by: Names = None,
        name: str | None = None,
        after: Steps = None,
        **options: Any,
    ) -> ExportStep:
        """Write a step as a file, in the format that its extension names."""
        source = one_name(step)
        options = ExportStep.with_format_options(options)
        name = name or self.spec.free_name(f"export_{source}")
        return self._add(
            ExportStep, name, after, step=source, url=_text(url), partition_by=partition_by, **options
        )

    def copy(
        self,
        name: str,
        url: Url,
        *,
        to: Any,
        rename: Any = None,
        move: bool = False,
        after: Steps = None,
        **options: Any,
    ) -> Step:
        """Deliver files unchanged, once to each sink. A sink is a folder's URL, or a dict of url, conn and rename."""
        from headrace.model.copy_step import CopyStep

        return self._add(CopyStep, name, after, url=url, to=to, rename=rename, move=move, **options)

    def report(
        self,
        name: str,
        title: str = "",
        *,
        mail: Names = None,
        slack: Names = None,
        url: Url | None = None,
        after: Steps = None,
        **options: Any,
    ) -> "ReportStep":
        """Declare a page, which can also go out by mail or to Slack.

        Fill it with .number(), .bar(), .table() and so on.
        """
        from headrace.model.report_step import ReportStep

        options |= {"title": title, "mail": mail, "slack": slack, "url": url and fspath(url)}
        return self._add(ReportStep, name, after, **options)

    def run(
        self,
        *,
        given: Mapping[str, Any] | None = None,
        start: str | date | None = None,
        end: str | date | None = None,
        full: bool = False,
        takeover: bool = False,
    ) -> "RunResult":
        """Run the pipeline here, and raise the first step's error if any failed.

        With `given`, those steps' rows are fixtures, nothing is written, and the result has `.rows(step)`.
        """
        if given is None:
            from headrace.runtime.launch import run_pipeline

            result = run_pipeline(self.spec, start=start, end=end, full=full, takeover=takeover)
        else:
            from headrace.runtime.given import run_given

            result = run_given(self.spec, given, start=start, end=end)
        return _unless_failed(result)

    def plan(
        self,
        *,
        start: str | date | None = None,
        end: str | date | None = None,
        full: bool = False,
        takeover: bool = False,
        samples: int = 5,
    ) -> "Plan":
        """Return what `run` would return or raise, with samples of the changes. It changes nothing."""
        from headrace.runtime.plan import plan_pipeline

        plan = plan_pipeline(self.spec, start=start, end=end, full=full, takeover=takeover, samples=samples)
        return _unless_failed(plan)

    def airflow_dag(self, *, single_task: bool = False, **dag_args: Any) -> Any:
        """Return the pipeline's DAG, with a task for each step, or None where Airflow has not been imported."""
        builder = self._airflow_builder()
        return builder and builder.build_dag(self.spec, single_task, dag_args)

    def airflow_task_group(self, *, single_task: bool = False, **group_args: Any) -> Any:
        """Return the pipeline's tasks as a group, inside a DAG of your own."""
        builder = self._airflow_builder()
        return builder and builder.build_task_group(self.spec, single_task, group_args)

    def _airflow_builder(self) -> ModuleType | None:
        self.spec.hand_to_airflow()
        return import_module("headrace.airflow.dag") if "airflow" in sys.modules else None

    def _add(self, kind: type[Declared], name: str, after: Steps, **options: Any) -> Declared:
        step = kind.declare(pipeline=self.name, name=name, after=as_names(after), **options)
        self.spec.add(step)
        return step

    def __repr__(self) -> str:
        return f'<Pipeline "{self.name}">'


def _unless_failed(result: Outcome) -> Outcome:
    for error in result.errors[:1]:
        error.result = result
        raise error.with_traceback(None)
    return result


def _text(value: Url) -> str:
    if not isinstance(value, str | PathLike):
        raise PipelineError(
            f"{value!r} is not a text or a path.", 'Give one. For several files, use a glob: "data/*.csv".'
        )
    return fspath(value)


def _read_sql(name: str, declaring_file: Path | None) -> str:
    from headrace.runtime.project import project_of

    folders = [project_of(declaring_file), *([declaring_file.parent] if declaring_file else [])]
    path = next((folder / name for folder in folders if (folder / name).exists()), folders[0] / name)
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise PipelineError(
            f"{name} cannot be read: {cause}.", "Give the path of a UTF-8 file, from the project folder."
        ) from None
