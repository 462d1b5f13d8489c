"""Posts to Slack through a connection in the form of Airflow's `slackwebhook` or `slack` type."""

import html
import time
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

from headrace.filesystems.http_throttle import asked_wait
from headrace.filesystems.tls import tls_context
from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import AccessError, PipelineError, StepError, shown
from headrace.model.secrets import keep_secret

_DEFAULT_CONNECTIONS = ("slack_api_default", "slack_default")
_WEBHOOKS = ("slackwebhook", "http", "https")
_TRIES, _MAX_WAIT = 4, 60  # A channel takes about a message a second, and an alert has no next run.
_MAX_TEXT = 8_000  # Slack cuts at 40,000, and escaping can make a text five times as long.


def slack_connection(to: str, context: Context) -> Connection:
    """Return the connection for `to`: a connection's name, or a #channel, which uses Airflow's default."""
    usual = next(filter(context.find_connection, _DEFAULT_CONNECTIONS), None) if to.startswith("#") else to
    connection = context.connection(usual or _DEFAULT_CONNECTIONS[0])
    own = connection.extra.get("channel")
    if connection.kind in _WEBHOOKS:
        if to.startswith("#") and to[1:] != str(own).removeprefix("#"):
            raise PipelineError(
                f'Connection "{connection.name}" is a webhook, and Slack would post to the channel that it was '
                f"made for, whether or not that is {to}.",
                f'If it is, give the connection the extra "channel": "{to}". Else use one of the type slack.',
            )
    elif connection.kind != "slack" or not (own or to.startswith("#")):
        raise PipelineError(
            f'Connection "{connection.name}" does not say where in Slack to post.',
            'Use the type slackwebhook, or the type slack with a #channel or a "channel" extra.',
        )
    return connection


def send_slack(title: str, text: str, to: str, context: Context) -> None:
    """Post the title and the text, escaped so that they cannot mention anyone or become markup."""
    connection, whole = slack_connection(to, context), f"{title}\n{text}"
    whole = whole if len(whole) <= _MAX_TEXT else f"{whole[: _MAX_TEXT - 3]}..."
    message = {"text": html.escape(whole, quote=False), "mrkdwn": False}
    message |= {"unfurl_links": False, "unfurl_media": False}
    if channel := to if to.startswith("#") else connection.extra.get("channel"):
        message["channel"] = channel
    if connection.kind in _WEBHOOKS:
        _post(_webhook_url(connection), message, {}, connection)
        return
    url = connection.extra.get("base_url", "https://slack.com/api").rstrip("/") + "/chat.postMessage"
    answer = _post(url, message, {"Authorization": f"Bearer {connection.password}"}, connection)
    body = answer.json() if "json" in answer.headers.get("content-type", "") else {}
    if not body.get("ok"):
        raise AccessError(
            f'Slack through "{connection.name}": it answered {shown(body.get("error"))}.',
            f"Check the token, and that its app is in {channel}.",
        )


def _webhook_url(connection: Connection) -> str:
    """Return the webhook's URL. The password holds all of it or its path, unless the connection is a URL."""
    token, host = connection.password, connection.host or "hooks.slack.com/services"
    if "://" in token:
        return token
    scheme = connection.schema or "https"
    if connection.kind != "slackwebhook" and not token:
        scheme, token = connection.kind, connection.schema
        keep_secret(token)
    base = (
        host if "://" in host else f"{scheme}://{host}" + (f":{connection.port}" if connection.port else "")
    )
    return f"{base.rstrip('/')}/{token.lstrip('/')}"


def _post(
    url: str, message: dict[str, Any], headers: dict[str, str], connection: Connection
) -> httpx.Response:
    where = f'Slack through "{connection.name}"'
    keep_secret(url)
    try:
        # A bare transport: the client logs each URL, and a webhook's URL is its secret.
        with httpx.HTTPTransport(verify=tls_context(connection), proxy=_proxy(url, connection)) as transport:
            timeout = httpx.Timeout(float(connection.extra.get("timeout", 30))).as_dict()
            request = httpx.Request(
                "POST", url, json=message, headers=headers, extensions={"timeout": timeout}
            )
            for tries_left in reversed(range(_TRIES)):
                answer = transport.handle_request(request)
                answer.read()
                wait = asked_wait(answer.headers)
                if answer.status_code != 429 or wait is None or wait > _MAX_WAIT or not tries_left:
                    break
                time.sleep(wait)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise StepError(f"{where}: {error or type(error).__name__}.", "Check its address.") from None
    if not answer.is_success:
        kind = StepError if answer.status_code == 429 or answer.is_server_error else AccessError
        raise kind(
            f"{where}: it answered {answer.status_code} {shown(answer.text)}.", "Check its URL or token."
        )
    return answer


def _proxy(url: str, connection: Connection) -> str | None:
    parts = httpx.URL(url)
    return connection.extra.get("proxy") or (
        None if proxy_bypass(parts.host) else getproxies().get(parts.scheme)
    )
