"""Implements `headrace init`."""

import shlex
from pathlib import Path

import click

from headrace.model.errors import PipelineError

EXAMPLES = Path(__file__).parents[1] / "examples"
_GITIGNORE = ".env\nairflow_settings.yaml\n.headrace/\n__pycache__/\n"
_DOTENV = """\
# Connections and variables, in Airflow's form. Keep this file out of version control.
# AIRFLOW_CONN_WAREHOUSE=postgresql://user:password@localhost:5432/database
# AIRFLOW_CONN_LAKE=s3://bucket/prefix
# AIRFLOW_VAR_REGION=north
"""


@click.command("init")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Make a project with a first pipeline.

    Files that FOLDER already has are left as they are.
    """
    for name in make_project(folder, EXAMPLES / "starter"):
        click.echo(f"made {folder / name}")
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f'\nNext:\n  {enter}headrace run orders\n  headrace query "from sales_by_day"')


def make_project(folder: Path, template: Path, dotenv: str = _DOTENV) -> list[Path]:
    """Copy the template's files that are missing, and return their names."""
    contents = {
        path.relative_to(template): path.read_bytes()
        for path in sorted(template.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    contents |= {Path(".gitignore"): _GITIGNORE.encode(), Path(".env"): dotenv.encode()}
    missing = [name for name in contents if not (folder / name).exists()]
    try:
        for name in missing:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).touch(0o600 if name.name == ".env" else 0o666)
            (folder / name).write_bytes(contents[name])
    except OSError as error:
        raise PipelineError(
            f"{error.filename}: {error.strerror}.", "Choose a folder that you can write to."
        ) from None
    return missing
