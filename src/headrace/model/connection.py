"""Parses and represents connections in Airflow's form."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from headrace.model.errors import PipelineError
from headrace.model.secrets import is_secret_name, keep_secret, keep_secrets_in, redact

_TYPE_ALIASES = {
    "postgresql": "postgres",
    "mariadb": "mysql",
    "mongodb": "mongo",
    "bigquery": "google_cloud_platform",
    "gcpbigquery": "google_cloud_platform",
}
_URL = re.compile(r"\s*[a-zA-Z][\w+.-]*://")
_NAME = re.compile(r"[\w#!().:/\\-]+")  # What Airflow allows in a connection's id.
_PLAIN_NAME = re.compile(r"[\w.-]+")
_TEMPLATE = re.compile(r"\s*(\{\{.*?\}\}|\{%.*?%\})\s*", re.DOTALL)
_PROPERTY = re.compile(r"[;&:\s](\w+)\s*=")


@dataclass(frozen=True)
class Connection:
    """Describes a connection.

    `schema` is the URL's path less one leading slash, as in Airflow. `name` is safe to show.
    """

    name: str
    conn_type: str
    host: str = ""
    port: int | None = None
    login: str = ""
    password: str = field(default="", repr=False)
    schema: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        keep_secret(self.password)
        keep_secrets_in(self.extra)

    @property
    def kind(self) -> str:
        """Return the connection type, with aliases and any `+driver` suffix folded away."""
        base = self.conn_type.lower().replace("-", "_").partition("+")[0]
        kind = _TYPE_ALIASES.get(base, base)
        # As Airflow's PostgresHook marks it.
        is_redshift = kind == "postgres" and (self.flag("redshift") or self.flag("redshift-serverless"))
        return "redshift" if is_redshift else kind

    def flag(self, name: str, default: bool = False) -> bool:
        """Read an extra that is a boolean in JSON and text in a URI."""
        return str(self.extra.get(name, default)).lower() in ("true", "1", "yes")

    @classmethod
    def parse(cls, name: str, text: str) -> "Connection":
        """Parse Airflow's URI or JSON form."""
        try:
            fields = json.loads(text) if text.lstrip().startswith("{") else _uri_fields(text.strip())
            return cls.from_fields(name, fields)
        except (ValueError, KeyError, TypeError):
            # The cause could quote the password.
            raise PipelineError(
                f'Connection "{name}" is neither a URL nor Airflow\'s JSON form.',
                "Write it as type://login:password@host:port/schema, and percent-encode any "
                "/ ? # or @ in the password.",
            ) from None

    @classmethod
    def from_url(cls, url: str) -> "Connection":
        """Parse a URL that was given in place of a name, and name it without its login and query."""
        scheme, _, rest = url.partition("://")
        # Until it has been parsed, any part of it could be the password.
        parsed = cls.parse(f"{scheme}://...", url)
        return replace(parsed, name=redact(f"{scheme}://{rest.partition('?')[0].rpartition('@')[2]}"))

    @classmethod
    def from_fields(cls, name: str, fields: Mapping[str, Any]) -> "Connection":
        extra = fields.get("extra") or {}
        return cls(
            name=name,
            conn_type=fields["conn_type"],
            port=int(fields["port"]) if fields.get("port") else None,
            extra=dict(json.loads(extra) if isinstance(extra, str) else extra),
            **{part: str(fields.get(part) or "") for part in ("host", "login", "password", "schema")},
        )


def is_plain_name(conn: str) -> bool:
    """Return whether `conn` is safe to show: unlike `scott/tiger`, it cannot be a login."""
    return _PLAIN_NAME.fullmatch(conn) is not None


def require_name_or_url(conn: object, where: str = "") -> None:
    """Refuse any other form of connection without quoting it, since it may hold a password."""
    text = _TEMPLATE.sub("x", conn) if isinstance(conn, str) else ""
    if not (_URL.match(text) or _NAME.fullmatch(text)):
        raise unknown_connection(where)


def unknown_connection(where: str = "") -> PipelineError:
    """Return the error for a connection that cannot be used and must not be shown."""
    return PipelineError(
        f"{f'{where}: its' if where else 'The'} connection is neither a defined name nor a URL. "
        "It is not shown, since it may hold a password.",
        "Write it as type://login:password@host:port/schema. Or put that URL, or Airflow's JSON form, "
        'in .env as AIRFLOW_CONN_SHOP=..., and give the name "shop".',
    )


def _uri_fields(uri: str) -> dict[str, Any]:
    if not _URL.match(uri):
        raise ValueError
    conn_type, _, rest = uri.partition("://")
    # Airflow writes a host that has a scheme of its own as http://https://example.com.
    protocol, separator, inner = rest.partition("://")
    nested = bool(separator) and protocol.isalpha()
    parts = urlsplit(f"//{inner if nested else rest}")
    address = parts.netloc.rpartition("@")[2]
    # JDBC's `host;password=...` would pass for a host or a path, which messages show.
    if any(map(is_secret_name, _PROPERTY.findall(address + parts.path))):
        raise ValueError
    if "," in address:  # A replica set's members.
        host, port = address, None
    else:
        port = parts.port
        host = (address.rpartition(":")[0] if port is not None else address).strip("[]")
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    return {
        "conn_type": conn_type,
        "host": (f"{protocol}://" if nested else "") + unquote(host),
        "port": port,
        "login": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
        "schema": unquote(parts.path[1:]),
        "extra": query.get("__extra__", query),
    }
