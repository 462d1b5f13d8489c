"""Tells people that a run failed or is late. The same messages go out from `headrace run` and from Airflow."""

import re
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from headrace.model.connection import Connection, is_plain_name
from headrace.model.context import Context
from headrace.model.errors import DataError, HeadraceError, PipelineError, listed
from headrace.model.log import log
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.retries import with_retries
from headrace.model.secrets import redact
from headrace.runtime.context import RunContext
from headrace.runtime.scheduler import Scheduler

_MAIL_OR_CHANNEL = re.compile(r"[\w.+@#<>, -]+")


@contextmanager
def alerting(scheduler: Scheduler) -> Iterator[None]:
    """Wrap a whole run in this process, and send its alerts."""
    pipeline, context = scheduler.graph.pipeline, scheduler.context
    link = f"on {socket.gethostname()}, in {context.project}, run: headrace runs {pipeline.name}"

    def late() -> None:
        alert_late(pipeline, context, {node.active.name: None for node in scheduler.running()}, link)

    timer = threading.Timer(pipeline.deadline.total_seconds(), late) if pipeline.deadline else None
    if timer:
        timer.start()
    try:
        yield
    finally:
        if timer:
            timer.cancel()
            timer.join()
    if causes := {step.name: cause_of(step.error) for step in scheduler.result.steps.values() if step.error}:
        alert_failure(pipeline, context, causes, link)


def cause_of(error: BaseException) -> str:
    """Return an error's text for an alert. Mail and chat reach people who may not see the rows."""
    return error.without_values() if isinstance(error, DataError) else str(error) or type(error).__name__


def alert_failure(pipeline: PipelineSpec, context: Context, causes: Mapping[str, str], link: str) -> None:
    paragraphs = [f'Step "{step}" failed:\n{cause}' for step, cause in causes.items()]
    _send(pipeline, context, f"{pipeline.name} failed at {listed(causes)}", paragraphs, link)


def alert_late(
    pipeline: PipelineSpec, context: Context, unfinished: Mapping[str, str | None], link: str
) -> None:
    """Send the alert for a late run. `unfinished` has each step's last error, if it has had one."""
    summary = f"The run has not finished within its deadline of {pipeline.deadline}."
    summary += f" Still to finish: {listed(unfinished, most=20)}." if unfinished else ""
    log.warning("%s: %s", pipeline.name, summary)
    causes = [f'Step "{step}" last failed with:\n{cause}' for step, cause in unfinished.items() if cause]
    _send(pipeline, context, f"{pipeline.name} is late", [summary, *causes], link)


def _send(pipeline: PipelineSpec, context: Context, title: str, paragraphs: list[str], link: str) -> None:
    """Send an alert to each recipient.

    One that cannot be sent hides neither the run's own error nor the other alerts.
    """
    text = redact("\n\n".join([*paragraphs, f"Run: {context.values.id}\nDetails: {link}"]))
    for recipients in pipeline.alert:
        try:
            if to := context.render(recipients):
                _send_to(to, f"[Headrace] {title}", text, context)
        except HeadraceError as error:
            named = is_plain_name(recipients) or _MAIL_OR_CHANNEL.fullmatch(recipients)
            log.error("The alert to %s was not sent. %s", recipients if named else "a connection", error)


def alert_problems(pipeline: PipelineSpec) -> Iterator[HeadraceError]:
    """Yield the problems that would otherwise be found only when an alert is due."""
    with RunContext(pipeline, dry=True) as context:
        for recipients in pipeline.alert:
            try:
                if to := context.render(recipients):
                    _connection(to, context)
            except HeadraceError as error:
                yield PipelineError(f"alert: {error.problem}", error.fix)


def _is_mail(recipients: str) -> bool:
    """Say whether the recipients are mail addresses, and not a #channel or a Slack connection."""
    return "@" in recipients and "://" not in recipients


def _connection(recipients: str, context: Context) -> Connection:
    from headrace.reports.mail import DEFAULT_CONNECTION
    from headrace.reports.slack import slack_connection

    if _is_mail(recipients):
        return context.connection(DEFAULT_CONNECTION)
    return slack_connection(recipients, context)


def _send_to(recipients: str, title: str, text: str, context: Context) -> None:
    from headrace.reports.mail import Mail, send_mail
    from headrace.reports.slack import send_slack

    if _is_mail(recipients):
        delivered: set[str] = set()
        mail, connection = Mail([recipients], title, text), _connection(recipients, context)
        with_retries(lambda: send_mail(mail, connection, delivered), "alert")
    else:
        send_slack(title, text, recipients, context)
