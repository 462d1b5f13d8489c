"""Implements `headrace demo`."""

import shlex
from contextlib import chdir
from pathlib import Path

import click

from headrace.cli.init import EXAMPLES, make_project
from headrace.cli.output import with_log
from headrace.cli.query import show_query
from headrace.cli.run import show_result
from headrace.model.errors import PipelineError, how_to_install
from headrace.runtime.project import find_pipelines

# Each pipeline, and a look at what it loaded.
_TOUR = {
    "hello": None,
    "county_cases": 'select dateFor, AB, B, CJ, "IS", "-" from county_cases order by dateFor desc limit 3',
    "jokes": "from bad_jokes limit 3",
    "log_levels": None,
    "log_summary": None,
    "bet_errors": "from transaction_success_rate order by event_date desc limit 3",
    "web_analytics": None,
    "web_referrers": None,
    "web_summary": None,
}
_LEFT_OUT = """
Left out, since they run other programs:
  headrace run web_analytics_r       # needs R with ggplot2
  headrace run web_analytics_beam    # needs apache-beam, for the Python that .env names
No mail or Slack message was sent: .env says how to turn them on."""
_REPORT = ("bet_errors", "dashboard")
_MARK = "samples/README.md"


@click.command("demo")
@click.argument("folder", default="headrace-demo", type=click.Path(file_okay=False, path_type=Path))
@with_log
def command(folder: Path) -> None:
    """Run the example pipelines on made-up samples.

    They go in a new project in FOLDER (default: headrace-demo), and need no server or network.
    """
    from headrace.examples.samples import DOTENV, write_samples
    from headrace.reports.charts import can_draw
    from headrace.runtime.context import project_context
    from headrace.runtime.launch import run_pipeline
    from headrace.sinks.report import report_folder

    if folder.exists() and any(folder.iterdir()) and not (folder / _MARK).exists():
        raise PipelineError(f"{folder} is not empty.", "Name a new folder: headrace demo FOLDER")
    if Path(_MARK) in make_project(folder, EXAMPLES / "demo", DOTENV):
        write_samples(folder / "samples")
    with chdir(folder), project_context() as context:
        for name, query in _TOUR.items():
            click.secho(f"\n$ headrace run {name}", fg="cyan")
            result = run_pipeline(*find_pipelines(name))
            show_result(result)
            for error in result.errors:
                raise error
            if query:
                click.secho(f"\n$ headrace query {shlex.quote(query)}", fg="cyan")
                show_query(query, "warehouse", context)
        with report_folder(*_REPORT, context) / f"{_REPORT[1]}.html" as page:
            address = Path(page.path).as_uri() if page.files.is_local else page.url
    click.echo(_LEFT_OUT)
    if not can_draw():
        click.echo(f"Reports show their charts as tables. {how_to_install('reports')}")
    click.echo(
        f"\nAll of that was made-up sample data. Try next:\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  cat dags/county_cases.py     # a whole pipeline\n"
        "  headrace run county_cases    # again: nothing is new, so nothing is written\n"
        "  headrace query               # the warehouse's tables\n"
        "  headrace runs                # what has run\n"
        "  headrace dashboard           # every report and run, live in your browser\n"
        "  cat .env                     # point the same pipelines at real systems"
    )
    click.echo(f"\nOpen a report: {click.style(address, bold=True)}")
