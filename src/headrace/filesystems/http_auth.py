"""Adds a connection's credentials to requests."""

import threading
import time
from base64 import b64encode
from collections.abc import Callable, Mapping

import httpx

from headrace.filesystems.http_connection import extra_headers, keep_if_secret, parse_url, shown_url
from headrace.model.connection import Connection
from headrace.model.errors import AccessError
from headrace.model.secrets import keep_secret

PostForm = Callable[[httpx.URL, Mapping[str, str], Mapping[str, str]], httpx.Response]
_EARLY = 0.9  # A token is renewed when this share of its life has passed.


class Credentials:
    def __init__(self, connection: Connection, headers: Mapping[str, str], post: PostForm) -> None:
        self._connection, self._post = connection, post
        self._headers = httpx.Headers(encoding="utf-8")
        self._lock = threading.Lock()
        self._token, self._expires = "", 0.0
        self.params: dict[str, str] = {}
        extra, password = connection.extra, connection.password
        self.renewable = "token_url" in extra
        given = {}
        if "api_key_param" in extra:
            self.params[extra["api_key_param"]] = password
        elif "api_key_header" in extra:
            given[extra["api_key_header"]] = password
        elif not self.renewable and (connection.login or password):
            given["Authorization"] = self._basic() if connection.login else f"Bearer {password}"
        for name, value in [*given.items(), *extra_headers(connection).items(), *headers.items()]:
            keep_if_secret(name, value.strip())
            self._headers[name] = value.strip()

    def headers(self) -> httpx.Headers:
        headers = self._headers.copy()
        if self.renewable:
            with self._lock:
                if time.monotonic() >= self._expires:
                    self._sign_in()
                headers["Authorization"] = self._token
        return headers

    def reject(self, authorization: str) -> None:
        """Discard a token that the server refused. Another thread may have replaced it already."""
        with self._lock:
            if authorization == self._token:
                self._expires = 0.0

    def _basic(self) -> str:
        return "Basic " + b64encode(f"{self._connection.login}:{self._connection.password}".encode()).decode()

    def _sign_in(self) -> None:
        """Get a token by OAuth2's client-credentials grant."""
        connection = self._connection
        url = parse_url(connection.extra["token_url"])
        form = {name: connection.extra[name] for name in ("scope", "audience") if name in connection.extra}
        form["grant_type"] = "client_credentials"
        answer = self._post(url, form, {"Authorization": self._basic()})
        if answer.is_client_error:  # The standard allows two ways, and many servers know only one.
            answer = self._post(
                url, form | {"client_id": connection.login, "client_secret": connection.password}, {}
            )
        try:
            grant = answer.json()
            token, life = grant["access_token"], float(grant.get("expires_in") or "inf")
        except (ValueError, KeyError, TypeError):
            raise AccessError(
                f"{shown_url(url)} gave no access token: it answered {answer.status_code}.",
                f'Check the client id (login) and secret (password) of connection "{connection.name}".',
            ) from None
        keep_secret(token)
        self._token, self._expires = f"Bearer {token}", time.monotonic() + life * _EARLY
