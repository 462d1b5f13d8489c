"""Reads an `api` step whose URL is a file: a recorded response replaces the service."""

from headrace.filesystems.locate import locate
from headrace.formats.json_rows import rows_from_json
from headrace.model.api_step import ApiStep
from headrace.model.context import Context
from headrace.model.errors import StepError
from headrace.rows.rows import Rows


def read_recorded(step: ApiStep, url: str, context: Context) -> Rows:
    with locate(url, None, context) as location:
        try:
            body = location.files.fetch(location.path, context.scratch()).read_bytes()
        except FileNotFoundError:
            raise StepError(f"{step.label}: {location.url} does not exist.", "Check the URL.") from None
    return rows_from_json([(location.url, body)], records=step.records, columns=step.columns, context=context)
