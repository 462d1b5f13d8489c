"""Implements the one HTTP client, for files and APIs: redirects, retries, and errors that hold no secret."""

import logging
import ssl
from collections.abc import Callable, Container, Mapping
from contextlib import closing, suppress
from itertools import count
from typing import TypeVar

import httpx

from headrace.filesystems.http_auth import Credentials
from headrace.filesystems.http_body import body_chunks, looks_like_html
from headrace.filesystems.http_connection import client_options, same_site, shown_url
from headrace.filesystems.http_throttle import Throttle, TransientHttpError, asked_wait
from headrace.filesystems.tls import untrusted
from headrace.model.connection import Connection
from headrace.model.errors import AccessError, HeadraceError, PipelineError, StepError, sensitive
from headrace.model.log import log
from headrace.model.secrets import MASK, redact

T = TypeVar("T")
DEFAULT_TIMEOUT = 60.0
_MOST_REDIRECTS = 20
_TRANSIENT_STATUSES = {202, 408, 425, 429}

# It writes each whole URL at INFO, which Airflow's task log would keep.
logging.getLogger("httpx").addFilter(lambda record: not str(record.msg).startswith("HTTP Request"))


class HttpClient:
    """Sends requests, and is safe to share between threads. Credentials and `headers` go only to the site of `home`."""

    def __init__(
        self,
        home: httpx.URL,
        connection: Connection,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        rate: float | None = None,
    ) -> None:
        self._home, self._name = home, connection.name
        self._credentials = Credentials(connection, headers or {}, self._post_form)
        self._throttle = Throttle(rate)
        try:
            self.timeout = timeout or float(connection.extra.get("timeout") or DEFAULT_TIMEOUT)
            redirects = int(connection.extra.get("max_redirects", _MOST_REDIRECTS))
            self._client = httpx.Client(timeout=self.timeout, **client_options(connection, home))
        except (ValueError, TypeError, httpx.InvalidURL):
            raise PipelineError(
                f'Connection "{connection.name}": its timeout, max_redirects or proxy cannot be used.',
                "Give numbers for the first two, and a URL for the proxy.",
            ) from None
        self._redirects = redirects if connection.flag("allow_redirects", True) else 0
        self._client.headers.update({"User-Agent": "headrace", "Accept-Encoding": "gzip"})

    def request(
        self,
        method: str,
        url: httpx.URL,
        read: Callable[[httpx.Response], T],
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        allow: Container[int] = (),
        retry: bool = True,
    ) -> T:
        """Send a request. `read` takes the open response, if it is a success or its status is in `allow`.

        After a transient error the request is sent again, so `read` may be called more than once.
        """
        for attempt in count():
            try:
                with closing(self._open(method, url, headers or {}, body)) as response:
                    if response.status_code not in allow:
                        self._check(response)
                    return read(response)
            except httpx.HTTPError as error:
                failure = _network_error(shown_url(url), error)
            except TransientHttpError as error:
                failure = error
            if not isinstance(failure, TransientHttpError):
                raise failure from None
            if not retry or (delay := failure.delay(attempt)) is None:
                asked = f" It asks for a wait of {failure.wait:,.0f} s." if failure.wait else ""
                raise StepError(failure.marked_problem + asked, failure.fix) from None
            log.warning("%s Trying again in %.1f s.", failure.problem, delay)
            self._throttle.hold(delay)
        raise AssertionError

    def stop(self) -> None:
        """Make the threads that are waiting on the throttle give up."""
        self._throttle.stopped.set()

    def close(self) -> None:
        self._client.close()

    def _open(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes | None
    ) -> httpx.Response:
        first = url
        for _ in range(self._redirects + 1):
            response = self._send(method, url, headers, body)
            if not response.next_request:
                response.extensions["redirected"] = url != first
                return response
            response.close()
            method, url = response.next_request.method, response.next_request.url
            body = body if method == "POST" else None
            if body and not same_site(self._home, url):
                raise AccessError(
                    f"{shown_url(first)} redirects to another host, {shown_url(url)}.",
                    "A request's body may hold credentials, so it is not sent there. Use the new address.",
                )
        raise StepError(
            f"{shown_url(first)} redirects more than {self._redirects} times.",
            "Check the address and the login.",
        )

    def _send(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes | None, renew: bool = True
    ) -> httpx.Response:
        credentials, at_home = self._credentials, same_site(self._home, url)
        for name, value in credentials.params.items():
            if at_home:
                url = url.copy_set_param(name, value)
            elif url.params.get(name) == value:
                url = url.copy_remove_param(name)
        self._throttle.acquire()
        request = self._client.build_request(method, url, headers=headers, content=body)
        if at_home:
            request.headers.update(credentials.headers())
        else:
            request.headers.pop("Cookie", None)  # The jar does not tell one port from another.
        response = self._client.send(request, stream=True)
        if response.status_code == 401 and at_home and credentials.renewable and renew:
            response.close()
            credentials.reject(request.headers["Authorization"])
            return self._send(method, url, headers, body, renew=False)
        return response

    def _post_form(
        self, url: httpx.URL, form: Mapping[str, str], headers: Mapping[str, str]
    ) -> httpx.Response:
        request = self._client.build_request("POST", url, data=form, headers=headers)
        request.headers["Accept"] = "application/json"
        with closing(self._client.send(request, stream=True)) as response:
            if response.is_server_error or response.status_code == 429:
                self._check(response)
            content = b"".join(body_chunks(response, 1 << 20, self.timeout))
            return httpx.Response(response.status_code, content=content)

    def _check(self, response: httpx.Response) -> None:
        status = response.status_code
        if response.is_success and status not in _TRANSIENT_STATUSES:
            return
        problem = f"{shown_url(response.url)} answered {status} {response.reason_phrase}".strip()
        problem += f": {sensitive(said)}" if (said := _excerpt(response)) else "."
        wait = asked_wait(response.headers)
        if status in _TRANSIENT_STATUSES or response.is_server_error or (status == 403 and wait is not None):
            throttled = status in (403, 429)
            fix = (
                "Slow down with rate=, or run again later."
                if throttled
                else "Run again when the server is well."
            )
            error = TransientHttpError(problem, fix)
            error.wait, error.throttled = wait, throttled
            raise error
        if status in (404, 410):
            fix = 'Check the address. If it may be absent, as a child of each= may, set if_missing="skip".'
            raise StepError(problem, fix)
        if status not in (401, 403, 407):
            raise StepError(problem, "Check the address and its parameters.")
        if not same_site(self._home, response.url):
            raise AccessError(problem, f"Credentials for {self._home.host} are not sent to another host.")
        whose = f'Check the credentials in connection "{self._name}".'
        raise AccessError(problem, whose if self._name else "Give conn= an http connection with credentials.")


def without_echoes(text: str, request: httpx.Request) -> str:
    """Shorten a server's message, and remove what it repeats of the request: any of that may be a key."""
    sent = [*request.url.params.values(), *request.headers.values(), request.url.query.decode()]
    sent += [part.partition("=")[2] for part in request.url.query.decode().split("&")]
    text = redact(text)
    for value in sorted(sent, key=len, reverse=True):
        if len(value) >= 6:
            text = text.replace(value, MASK)
    words = "".join(filter(str.isprintable, " ".join(text.split())))
    return words if len(words) <= 300 else f"{words[:297]}..."


def _excerpt(response: httpx.Response) -> str:
    with suppress(httpx.HTTPError, HeadraceError):
        body = b"".join(body_chunks(response, 1 << 16, most_seconds=5))
        if not looks_like_html(body):
            return without_echoes(body.decode(errors="replace"), response.request)
    return ""


def _network_error(where: str, error: httpx.HTTPError) -> HeadraceError:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return untrusted(where, cause.verify_message)
    if isinstance(error, httpx.LocalProtocolError):  # Its text would quote the header.
        return PipelineError(f"{where}: a header cannot be sent.", "Remove any line break from the headers.")
    if isinstance(error, httpx.UnsupportedProtocol):
        return StepError(f"{where} leads to an address that is not http or https.", "Check the address.")
    if isinstance(error, httpx.TimeoutException):
        return TransientHttpError(
            f"{where} did not answer in time.", "If the server is just slow, raise the timeout."
        )
    return TransientHttpError(f"{where}: the request failed ({error}).", "Check the address and the network.")
