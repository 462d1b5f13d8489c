"""Signs in to Google Cloud as an Airflow `google_cloud_platform` connection says."""

import json
import warnings
from pathlib import Path
from typing import Any

from headrace.model.connection import Connection
from headrace.model.errors import AccessError, PipelineError, needs_extra
from headrace.model.secrets import keep_secret

with needs_extra("gcs", "Google Cloud"):
    import google.auth
    from google.auth.credentials import AnonymousCredentials, Credentials
    from google.auth.exceptions import GoogleAuthError

DEFAULT_CONNECTION = "google_cloud_default"
KEY_EXTRAS = ("key_path", "keyfile_dict", "credential_config_file")
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def credentials(connection: Connection | None) -> tuple[Credentials, str | None]:
    """Return the credentials and the project. With no key in the connection, Google's default credentials are used."""
    connection = connection or Connection("", "google_cloud_platform")
    project = setting(connection, "project")
    if str(setting(connection, "is_anonymous")).lower() == "true":
        return AnonymousCredentials(), project  # type: ignore[no-untyped-call]
    for name in ("key_secret_name", "idp_issuer_url"):
        if setting(connection, name):
            raise PipelineError(
                f'Connection "{connection.name}": the extra "{name}" is not supported.',
                f"Use one of {', '.join(KEY_EXTRAS)}, or default credentials.",
            )
    scopes = _items(setting(connection, "scope")) or [_SCOPE]
    found, own_project = _sign_in(connection, scopes)
    if chain := _items(setting(connection, "impersonation_chain")):
        from google.auth import impersonated_credentials

        found = impersonated_credentials.Credentials(found, chain[-1], scopes, chain[:-1])  # type: ignore[no-untyped-call]
        own_project = chain[-1].partition("@")[2].partition(".")[0]
    if quota_project := setting(connection, "quota_project_id"):
        found = found.with_quota_project(quota_project)
    return found, project or own_project


def setting(connection: Connection, name: str) -> Any:
    """Return an extra, by its short name or by the long one of older connections."""
    return connection.extra.get(name) or connection.extra.get(f"extra__google_cloud_platform__{name}") or None


def _sign_in(connection: Connection, scopes: list[str]) -> tuple[Any, str | None]:
    name = next((name for name in KEY_EXTRAS if setting(connection, name)), None)
    try:
        with warnings.catch_warnings():
            # They warn of keys from strangers and of users' own logins. These are the operator's choice.
            warnings.simplefilter("ignore")
            if name is None:
                return google.auth.default(scopes)
            return google.auth.load_credentials_from_dict(_key(setting(connection, name)), scopes)  # type: ignore[no-untyped-call,no-any-return]
    except (GoogleAuthError, ValueError, OSError, AttributeError):
        # The cause could quote the key.
        if name is None:
            raise AccessError(
                "No usable Google credentials were found.",
                f"Define the connection {DEFAULT_CONNECTION} with a key_path, name another with conn=, "
                "or set GOOGLE_APPLICATION_CREDENTIALS.",
            ) from None
        raise AccessError(
            f'Connection "{connection.name}": its {name} is not a readable JSON key.',
            "Give the JSON key of a service account, whole.",
        ) from None


def _key(given: Any) -> dict[str, Any]:
    if isinstance(given, str):
        given = json.loads(given if given.lstrip().startswith("{") else Path(given).expanduser().read_text())
    for name in ("private_key", "client_secret", "refresh_token"):
        keep_secret(given.get(name))
    return dict(given)


def _items(value: str | list[str] | None) -> list[str]:
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else list(value or ())
