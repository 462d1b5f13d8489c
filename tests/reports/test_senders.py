"""What Slack and mail servers demand of a sender."""

import re
import smtplib

import pytest

from headrace import AccessError, Pipeline, PipelineError, StepError
from headrace.model.connection import Connection
from headrace.model.errors import TransientError
from headrace.reports.mail import Mail, send_mail


def post(to):
    p = Pipeline("job")
    p.sql("one", "select 1 as n")
    p.report("daily", slack=to).number("one", "n")
    p.run()


def test_a_webhook_is_not_trusted_to_reach_another_channel(project, slack):
    hook = {"conn_type": "slackwebhook", "password": f"{slack.url}/hook"}
    for extra in ({}, {"channel": "#general"}):
        project.connection("slack_default", hook | {"extra": extra})
        with pytest.raises(PipelineError, match="whether or not that is #payroll"):
            post("#payroll")
    assert slack.messages == []
    post(["#general", "slack_default"])
    assert len(slack.messages) == 2


def test_slacks_rate_limit_is_waited_out(project, slack):
    slack.busy = 2
    post("#sales")
    assert (slack.busy, len(slack.messages)) == (0, 1)


def test_slack_is_reached_through_the_environments_proxy(project, slack, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", slack.url)
    post("#sales")
    assert slack.paths == [f"{slack.url}/chat.postMessage"]  # Only a proxy is sent the whole URL.


@pytest.mark.parametrize(
    ("code", "kind", "fix"), [(451, TransientError, "again"), (552, StepError, "too large")]
)
def test_a_mail_servers_answer_says_what_to_do(smtp, monkeypatch, code, kind, fix):
    monkeypatch.setattr(smtplib.SMTP, "data", lambda *_: (code, b"Not now"))
    with pytest.raises(kind, match=f'answered {code} "Not now"') as refusal:
        send_mail(Mail(["a@example.com"], "", ""), Connection.parse("mail", smtp.url))
    assert fix in refusal.value.fix


@pytest.fixture
def mail_report(project, smtp):
    project.connection("smtp_default", smtp.json)

    def run(to="a@example.com, B <b@example.com>, c@example.com"):
        p = Pipeline("job")
        p.sql("one", "select 1 as n")
        p.report("daily", mail=to).number("one", "n")
        return p.run()["daily"].status

    return run


def envelopes(smtp):
    return ["".join(address[0] for address in mail.recipients) for mail in smtp.mails]


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ({"b": ["450 Greylisted"] * 2}, ["ac", "b"]),
        ({name: ["451 Later"] for name in "abc"}, ["abc"]),
        ({"b": ["421 Closing"]}, ["abc"]),
    ],
)
def test_a_temporary_refusal_is_retried_and_everyone_gets_one_mail(mail_report, smtp, replies, expected):
    smtp.replies.update({f"{name}@example.com": list(texts) for name, texts in replies.items()})
    assert [mail_report(), mail_report()] == ["done", "unchanged"]
    assert envelopes(smtp) == expected
    assert all(len(mail.message["To"].addresses) == 3 for mail in smtp.mails)


def test_a_refused_recipient_makes_nobody_else_get_the_mail_again(mail_report, smtp):
    smtp.replies["b@example.com"] = ["550 No such user"] * 2
    for _ in range(2):
        with pytest.raises(AccessError, match=r'b@example.com \(550 "No such user"\). The other recipients'):
            mail_report()
    mail_report("a@example.com, d@example.com, c@example.com")
    assert envelopes(smtp) == ["ac", "d"]


def test_an_alert_is_retried_too(project, smtp):
    project.connection("smtp_default", smtp.json)
    smtp.replies["b@example.com"] = ["450 Greylisted"]
    project.pipeline('p.file("t", "nowhere.csv")', options='alert="a@example.com, b@example.com"')
    project.cli("run", "job", status=1)
    assert envelopes(smtp) == ["a", "b"]


@pytest.mark.parametrize("extra", [{}, {"disable_tls": True}, {"disable_ssl": True}])
def test_the_advice_for_a_server_without_encryption_works(smtp, extra):
    def send(extra):
        url = smtp.but(extra={"from_email": "me@example.com", **extra}).url
        send_mail(Mail(["a@example.com"], "", ""), Connection.parse("mail", url))

    with pytest.raises(StepError) as failure:
        send(extra)
    send(extra | dict(re.findall(r"(\w+)=(true)", failure.value.fix)))
    assert len(smtp.mails) == 1
