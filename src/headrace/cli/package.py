"""Implements `headrace package`."""

import click

from headrace.model.errors import PipelineError, did_you_mean, needs_extra
from headrace.runtime.project import load_file, pipeline_files, project_of


@click.command("package")
@click.option(
    "--extra",
    "extras",
    multiple=True,
    help="An extra to install, such as postgres. Default: those installed here.",
)
def command(extras: tuple[str, ...]) -> None:
    """Write what a deployment needs into deploy/.

    Headrace as a wheel, requirements, a Dockerfile, and a Compose file with PostgreSQL, Redis and Celery workers.
    """
    with needs_extra("airflow", "Packaging"):
        from headrace.airflow.deploy.files import FOLDER, installed_extras, known_extras, write_deployment
    from headrace.airflow.local.configuration import airflow_version

    airflow_version()
    for extra in set(extras) - set(known_extras()):
        raise PipelineError(
            f'There is no extra "{extra}" to deploy.', did_you_mean(extra, known_extras(), "extras")
        )
    project = project_of()
    pipelines = [pipeline for path in pipeline_files(project) for pipeline in load_file(path)]
    try:
        files = write_deployment(project, pipelines, list(extras) or installed_extras())
    except OSError as error:
        raise PipelineError(
            f"{error.filename}: {error.strerror}.", f"Make {FOLDER}/ a folder that you can write to."
        ) from None
    for path, written in files.items():
        click.echo(f"{'wrote' if written else 'kept '} {path.relative_to(project)}")
    click.echo(
        f"\nNext: fill in {FOLDER}/connections.env, then\n  cd {FOLDER} && docker compose up --build --detach"
    )
