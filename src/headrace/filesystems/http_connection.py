"""Reads an Airflow `http` connection: where it points, and how to talk to it."""

import ssl
from typing import Any

import httpx

from headrace.filesystems.remote import named
from headrace.filesystems.tls import tls_context
from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import PipelineError
from headrace.model.secrets import is_secret_name, keep_secret

KINDS = ("http", "https")
# As in Airflow, every other extra is a header.
_OPTIONS = {
    "allow_redirects", "cert", "check_response", "max_redirects", "proxies", "proxy", "srv_lookup", "stream",
    "timeout", "trust_env", "verify", "verify_ssl",
    "api_key_header", "api_key_param", "audience", "scope", "token_url",
}  # fmt: skip


def resolve(url: str, conn: str | None, context: Context) -> tuple[httpx.URL, Connection]:
    """Return the whole address, without a login, and the connection whose credentials go to it."""
    connection = named(conn, KINDS, context) if conn else Connection("", "http")
    base = address(connection)
    if base and not url.lower().startswith(("http://", "https://")):
        url = f"{str(base).rstrip('/')}/{url.lstrip('/')}" if url else str(base)
    target = parse_url(url)
    if base and not same_site(base, target):
        raise PipelineError(
            f'{shown_url(target)} is not where connection "{connection.name}" points, {shown_url(base)}.',
            "Give only the path, or use a connection for that host.",
        )
    if target.userinfo and not (connection.login or connection.password):
        login = {"login": target.username, "password": target.password}
        connection = Connection.from_fields(connection.name, vars(connection) | login)
    for name, value in target.params.multi_items():
        keep_if_secret(name, value)
    return target.copy_with(userinfo=b"", fragment=None), connection


def address(connection: Connection) -> httpx.URL | None:
    if not connection.host:
        return None
    # Airflow keeps the protocol in `schema`. In a plain URL, that field holds the path.
    scheme, path = (
        (connection.schema, "") if connection.schema in KINDS else (connection.kind, connection.schema)
    )
    host = (
        f"[{connection.host}]" if "::" in connection.host and "/" not in connection.host else connection.host
    )
    base = parse_url(host if "://" in host else f"{scheme}://{host}")
    return base.copy_with(port=connection.port or base.port, path=f"{base.path.rstrip('/')}/{path}")


def parse_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in KINDS and parsed.host and (parsed.port or 0) < 1 << 16:
            return parsed
    except (httpx.InvalidURL, ValueError):
        pass
    raise PipelineError(
        f'"{url.partition("?")[0].rpartition("@")[2]}" is not a web address.',
        "Start it with https://, or give conn= an http connection that has the host.",
    )


def same_site(home: httpx.URL, other: httpx.URL) -> bool:
    """Say whether `other` may have the credentials meant for `home`."""
    return (home.host, home.port) == (other.host, other.port) and other.scheme in (home.scheme, "https")


def shown_url(url: httpx.URL) -> str:
    """Return the URL without its query, where any parameter may be a key."""
    return str(url.copy_with(userinfo=b"", query=None, fragment=None))


def keep_if_secret(name: str, value: object) -> None:
    if is_secret_name(name):
        keep_secret(value)
        keep_secret(str(value).rpartition(" ")[2])  # The token in "Bearer <token>".


def extra_headers(connection: Connection) -> dict[str, str]:
    return {name: str(value) for name, value in connection.extra.items() if name not in _OPTIONS}


def client_options(connection: Connection, url: httpx.URL) -> dict[str, Any]:
    extra = connection.extra
    proxy = extra.get("proxies", extra.get("proxy"))
    return {
        "verify": _tls(connection),
        "proxy": (proxy.get(url.scheme) if isinstance(proxy, dict) else proxy) or None,
        "trust_env": connection.flag("trust_env", True),
    }


def _tls(connection: Connection) -> ssl.SSLContext | bool:
    return tls_context(connection) if connection.extra.keys() & {"verify", "verify_ssl", "cert"} else True
