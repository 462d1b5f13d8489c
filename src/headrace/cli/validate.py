"""Implements `headrace validate`."""

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import click

from headrace.cli.output import show_error, with_log
from headrace.model.errors import HeadraceError, PipelineError
from headrace.model.pipeline_spec import PipelineSpec
from headrace.runtime.project import find_pipelines, load_file, pipeline_files, project_of


@click.command("validate")
@click.argument("target", required=False)
@with_log
def command(target: str | None) -> None:
    """Find mistakes without touching any data.

    Looks for unknown steps, cycles, bad SQL, missing connections and variables, suspect cron lines, and
    files that Airflow cannot import, in TARGET (a pipeline's name or file) or in the whole project.
    """
    chosen = find_pipelines(target) if target else None
    project = project_of(chosen[0].file if chosen else None)
    everything: list[PipelineSpec] = list(chosen or ())
    wrong_files: set[Path | None] = set()
    for path in pipeline_files(project) if not chosen or (project / "dags").is_dir() else ():
        try:
            declared = load_file(path)
        except PipelineError as error:
            if not chosen:
                show_error(error)
                wrong_files.add(path)
            continue
        known = [pipeline.name for pipeline in chosen or () if pipeline.file == path]
        everything += [pipeline for pipeline in declared if pipeline.name not in known]

    found = {pipeline: list(_problems(pipeline, everything)) for pipeline in chosen or everything}
    wrong_files |= {pipeline.file for pipeline, errors in found.items() if errors}
    refused = _refused_by_airflow(project, chosen[0].file if chosen else None, wrong_files)
    for pipeline, errors in found.items():
        place = f"{_shown(pipeline.file, project)}, {pipeline.name}"
        for problem in errors:
            show_error(PipelineError(f"{place}: {problem.problem}", problem.fix))
        if not errors and pipeline.file not in refused:
            click.echo(f"{place}: ok")
    for file, cause in refused.items():
        show_error(PipelineError(f"{_shown(file, project)}: Airflow cannot import it:\n{cause}"))
    if wrong_files or refused:
        sys.exit(2)
    if not everything:
        click.echo("There are no pipelines in dags/ yet.")


def _problems(pipeline: PipelineSpec, everything: list[PipelineSpec]) -> Iterator[HeadraceError]:
    from headrace.runtime.alerts import alert_problems
    from headrace.runtime.validation import problems

    yield from problems(pipeline, everything)
    yield from alert_problems(pipeline)
    if (pipeline.schedule or pipeline.triggers) and not pipeline.in_airflow:
        yield PipelineError(
            "it has a schedule, but Airflow will not see it.", "End the file with p.airflow_dag()."
        )


def _refused_by_airflow(project: Path, only: Path | None, already_wrong: set[Path | None]) -> dict[Path, str]:
    """Return Airflow's import errors.

    Importing Airflow takes seconds, so it is asked only when some file is meant for it.
    """
    files = {only} if only else set((project / "dags").rglob("*.py"))
    if not any(b"airflow" in file.read_bytes() for file in files - already_wrong if file):
        return {}
    if not find_spec("airflow"):
        click.echo('Airflow\'s own checks were left out: they need the "airflow" extra.')
        return {}
    from headrace.airflow.local.import_errors import import_errors

    errors = import_errors(project, only or project / "dags")
    return {file: cause for file, cause in errors.items() if file not in already_wrong}


def _shown(file: Path | None, project: Path) -> str:
    return str(file).removeprefix(f"{project}/")
