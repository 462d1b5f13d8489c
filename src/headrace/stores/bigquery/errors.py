"""Translates BigQuery's errors into Headrace's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError, TransportError
from requests import RequestException
from urllib3.exceptions import HTTPError

from headrace.model.errors import (
    AccessError,
    DataError,
    HeadraceError,
    PipelineError,
    StepError,
    TransientError,
    sensitive,
)
from headrace.stores.declared_keys import REMEDY, REPEATED

STAGING_PREFIX = "_headrace_staged_"
OVERTAKEN = "Another run has loaded this table meanwhile"

_CONTENDED = re.compile(
    r"concurrent update|could not serialize|failed to commit|too many DML statements outstanding",
    re.IGNORECASE,
)
_THROTTLED = ("rateLimitExceeded", "jobRateLimitExceeded")
_TRANSIENT = ("backendError", "internalError", "jobBackendError", "jobInternalError", "tableUnavailable",
            "conditionNotMet", "duplicate")  # fmt: skip
_LIMITS = ("quotaExceeded", "resourcesExceeded", "responseTooLarge", "bytesBilledLimitExceeded", "stopped")
_DENIED = ("accessDenied", "billingNotEnabled", "accessNotConfigured", "authError")
_BAD_VALUES = re.compile(
    r"while reading data|cannot be null|NOT NULL|overflow|out of range|at most one source row"
)


class ContendedError(TransientError):
    """The job changed nothing, and the very same one may succeed in a moment."""


def failure(where: str, reason: str, message: str) -> HeadraceError:
    problem = f"{where}: {message.strip().rstrip('.')}."
    if OVERTAKEN in message or (reason == "notFound" and STAGING_PREFIX in message):
        return TransientError(f"{where}: another run loaded the same table at the same moment.", "Run again.")
    quoting_rows = f"{where}: {sensitive(message.strip().rstrip('.'))}."
    if REPEATED in message:
        return DataError(quoting_rows, REMEDY)
    if "streaming buffer" in message:
        return StepError(problem, "Rows that were just streamed in cannot be changed. Run again later.")
    if reason in _THROTTLED or _CONTENDED.search(message):
        return ContendedError(problem, "Run again.")
    if reason in _TRANSIENT or message.startswith("Not found: Job"):
        return TransientError(problem, "Run again.")
    if reason in _LIMITS:
        return StepError(problem, "Read or write less at a time, or raise the limit.")
    if reason in _DENIED:
        return AccessError(problem, "Check the connection's key and project, and the account's roles.")
    if _BAD_VALUES.search(message):
        return DataError(quoting_rows, "Fix the rows or the table.")
    return PipelineError(quoting_rows, "Fix the name or the query.")


@contextmanager
def own_errors(where: str) -> Iterator[None]:
    try:
        yield
    except (exceptions.RetryError, TransportError, RequestException, HTTPError, ConnectionError) as error:
        raise TransientError(
            f"{where}: BigQuery cannot be reached, or is too busy ({getattr(error, 'cause', error)}).",
            "Check the network, and run again.",
        ) from None
    except GoogleAuthError as error:
        reason = "backendError" if error.retryable else "authError"
        raise failure(where, reason, f"Google refused the credentials: {error.args[0]}") from None
    except exceptions.GoogleAPICallError as error:
        detail = next((each for each in error.errors if isinstance(each, dict)), {})
        raise failure(
            where, detail.get("reason") or _reason(error), detail.get("message") or error.message
        ) from None


def _reason(error: exceptions.GoogleAPICallError) -> str:
    if isinstance(error, exceptions.ServerError | exceptions.TooManyRequests | exceptions.Aborted):
        return "backendError"
    return {401: "authError", 403: "accessDenied", 404: "notFound", 412: "conditionNotMet"}.get(
        error.code or 0, ""
    )
