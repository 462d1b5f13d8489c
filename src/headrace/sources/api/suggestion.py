"""Works out the `paginate=` that fits a response, for the error that asks for one."""

import json
import re

from headrace.model.errors import PipelineError
from headrace.sources.api.completeness import OFFSET, PAGE, SIZE
from headrace.sources.api.fields import Field, body_fields, header_fields, words
from headrace.sources.api.page import ABSENT, Page
from headrace.sources.api.request import Request
from headrace.sources.api.signals import is_url

# The parameters that are not named after the field that leads to them.
_PARAMETERS = {
    "LastEvaluatedKey": "ExclusiveStartKey",
    "NextToken": "NextToken",
    "nextToken": "nextToken",
    "endCursor": "after",
    "exceededTransferLimit": "resultOffset",
    "next": "cursor",
}


def incomplete_error(page: Page, request: Request, sign: Field) -> PipelineError:
    """Return the error for a page whose field `sign` suggests more pages, which cannot be reached."""
    count = len(page.items or [])
    problem = f'{page.label} may not be the last page, going by its "{sign.path}".'
    if sign.number == count and (SIZE.search(words(sign.name)) or sign.path in request.parameters()):
        problem = f"{page.label} gave a full page of {count:,}, so there may be more."
    return PipelineError(problem, paging_advice(page, request, sign))


def paging_advice(page: Page, request: Request, sign: Field) -> str:
    """Return the sentences that give the `paginate=` to paste."""
    option = suggest(page, request, sign)
    check = "" if "next" in option else " (check the parameter's name in the API's documentation)"
    records = f'records="{page.wrapped_list}", ' if page.wrapped_list else ""
    return (
        f"To read all pages, set {records}paginate={json.dumps(option)}{check}. "
        "If this response is all that you want, set paginate=False."
    )


def suggest(page: Page, request: Request, sign: Field) -> dict[str, str | int]:
    """Return the likeliest `paginate=` for a page on which `sign` suggests more."""
    name = words(*sign.parents, sign.name)
    if is_url(sign) and not re.search("token|cursor|last", name) and sign.path != "header:link":
        return {"next": sign.path}
    is_number = sign.number is not None and not re.search(
        r"next|cursor|after|token|\b(id|key|seq|last index)\b", name
    )
    if not (
        is_number or is_url(sign) or sign.text in ("true", "false") or re.search(r" |/[*\d]+$", sign.text)
    ):
        return _cursor_option(sign, request)
    if sign.name in _PARAMETERS:
        return {"offset": _PARAMETERS[sign.name]}
    sent = [Field(path, value) for path, value in request.parameters().items()]
    fields = [*sent, *body_fields(page), *header_fields(page)]
    for field in fields:
        name = words(field.name)
        if field.number in (0, 1) and not field.is_header:
            parameter = field.path if field in sent else field.name
            if OFFSET.search(name):
                return {"offset": parameter} | ({"start": 1} if field.number else {})
            if re.fullmatch(r"(current )?page( number| no| num| index)?", name):
                parameter = "page" if "current" in name else parameter
                return {"page": parameter} | ({} if field.number else {"start": 0})
    if any(PAGE.search(words(field.name)) for field in fields if field.number) or is_url(sign):
        return {"page": "page"}
    if sign.name == "has_more" and page.items and page.at("id", inside=page.items[-1]) is not ABSENT:
        return {"last": "id", "param": "starting_after"}
    return {"offset": "offset"}


def _cursor_option(sign: Field, request: Request) -> dict[str, str | int]:
    path, name = sign.path, sign.name
    if sign.parents and (sign.parents[-1] in _PARAMETERS.keys() - {"next"} or name.isdecimal()):
        path, name = path.rpartition(".")[0], sign.parents[-1]  # The whole object or list is the cursor.
    elif len(sign.parents) > 1 and sign.parents[-2] == "LastEvaluatedKey":
        path, name = path.rsplit(".", 2)[0], sign.parents[-2]
    if sign.is_header and "next" not in name:
        return {"cursor": path, "param": path}
    bare = re.sub(r"(?i)^((x|opc)-)?next[-_]?", "", name) or "cursor"
    if name[0].islower():
        bare = bare[0].lower() + bare[1:]
    parameter = _PARAMETERS.get(
        name, "page" if sign.number and bare == "cursor" and sign.number == 2 else bare
    )
    is_graphql = request.body is not None and "query" in request.body and "pageInfo" in sign.parents
    return {"cursor": path, "param": f"variables.{parameter}" if is_graphql else parameter}
