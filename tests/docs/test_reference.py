"""The reference names all that a user can call or set, and its links lead somewhere."""

import dataclasses
import inspect
import re

import click
import pytest

import headrace
from headrace import Pipeline
from headrace.cli import headrace as cli
from headrace.model import format_options
from headrace.model.api_step import ApiStep
from headrace.model.check_step import CheckStep
from headrace.model.command_step import CommandStep
from headrace.model.copy_step import CopyStep
from headrace.model.export_step import ExportStep
from headrace.model.file_step import FileStep
from headrace.model.load_step import LoadStep
from headrace.model.python_step import PythonStep
from headrace.model.report_step import ReportStep
from headrace.model.sql_step import SqlStep
from headrace.model.step import Step
from headrace.model.table_step import TableStep
from headrace.model.tables_step import TablesStep
from scripts import support_table
from tests.docs.pages import PAGES, ROOT, name_of

# Each call, the class that takes its options, and the pages on it besides pipelines.md.
CALLS = {
    "__init__": (None, "airflow"),
    "file": (FileStep, "formats file-locations file-tracking checks"),
    "api": (ApiStep, "apis"),
    "table": (TableStep, "incremental"),
    "tables": (TablesStep, ""),
    "sql": (SqlStep, "transforms spark"),
    "python": (PythonStep, "transforms spark"),
    "command": (CommandStep, "transforms"),
    "check": (CheckStep, "checks"),
    "load": (LoadStep, "loading"),
    "transaction": (None, "loading"),
    "export": (ExportStep, "loading formats"),
    "copy": (CopyStep, "file-locations"),
    "report": (ReportStep, "reports"),
    "run": (None, ""),
    "plan": (None, "plan-and-backfill"),
    "airflow_dag": (None, "airflow"),
    "airflow_task_group": (None, "airflow"),
}
NOT_OPTIONS = {"self", "pipeline", "options", "function"}


def text_of(pages):
    return "\n".join((ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in pages.split())


def not_in_code(names, pages):
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`\n]+`", text_of(pages)))
    return sorted(set(names) - set(re.findall(r"\w+", code)) - NOT_OPTIONS)


def methods(class_):
    return {name for name, value in vars(class_).items() if inspect.isfunction(value) and name[0] != "_"}


def parameters(function):
    return [
        name for name, one in inspect.signature(function).parameters.items() if one.kind != one.VAR_KEYWORD
    ]


@pytest.mark.parametrize("call", ["__init__", *sorted(methods(Pipeline))])
def test_every_call_and_option(call):
    step, pages = CALLS[call]
    options = [field.name for field in dataclasses.fields(step) if field.init] if step else []
    names = [call.replace("__init__", "Pipeline"), *parameters(getattr(Pipeline, call)), *options]
    assert not_in_code(names, f"pipelines {pages}") == []


def test_every_format_option_report_part_and_error():
    assert (
        not_in_code([one.name for one in dataclasses.fields(format_options.FormatOptions)], "formats") == []
    )
    for part in methods(ReportStep) - methods(Step):
        assert not_in_code([part, *parameters(getattr(ReportStep, part))], "reports") == []
    assert not_in_code(headrace.__all__, "pipelines") == []


@pytest.mark.parametrize("name", cli.list_commands(click.Context(cli)))
def test_every_command_and_option(name):
    overview = text_of("pipelines")
    assert re.search(rf"`{name}[ `]", overview)
    pages = [page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md")]
    about = overview + "".join(text for text in pages if f"headrace {name}" in text)
    options = [one.opts for one in cli.get_command(None, name).params if isinstance(one, click.Option)]
    assert [
        flags for flags in options if not any(re.search(rf"[ `\[]{flag}\b", about) for flag in flags)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], (
                path,
                anchor,
            )


def test_the_support_table_is_current():
    assert support_table.PAGE.read_text(encoding="utf-8") == support_table.page()
