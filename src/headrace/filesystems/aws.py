"""Signs in to AWS as an Airflow `aws` connection says, and translates AWS's errors."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from headrace.filesystems.tls import untrusted, verification
from headrace.model.connection import Connection
from headrace.model.errors import (
    AccessError,
    HeadraceError,
    PipelineError,
    StepError,
    TransientError,
    needs_extra,
)

with needs_extra("s3", "Amazon S3"):
    import boto3
    import botocore.session
    from botocore import UNSIGNED, credentials, exceptions
    from botocore.config import Config
    from botocore.loaders import create_loader

DEFAULT_CONNECTION = "aws_default"
_DEFAULTS = {
    "connect_timeout": 15,
    "max_pool_connections": 16,
    "retries": {"mode": "standard", "total_max_attempts": 3},
}
_REFUSED = {"ExpiredToken", "InvalidToken", "InvalidClientTokenId", "AuthorizationHeaderMalformed"}
_TRANSIENT = {
    "RequestTimeout",
    "Throttling",
    "BadDigest",
    "IncompleteBody",
    "NoSuchUpload",
    "OperationAborted",
}
_NO_CONNECTION = Connection("", "aws")


def client(service: str, connection: Connection | None) -> Any:
    """Return a boto3 client. With no connection, boto3 looks for credentials in its usual places."""
    connection = connection or _NO_CONNECTION
    with aws_errors(f'Connection "{connection.name}"' if connection.name else "AWS"):
        return _client(session(connection), service, connection)


def session(connection: Connection | None) -> Any:
    """Return a boto3 session, with the connection's role assumed if it names one."""
    connection = connection or _NO_CONNECTION
    extra = _section(connection, "session_kwargs") | dict(connection.extra)
    region = extra.get("region_name") or None
    signed_in = boto3.Session(
        aws_access_key_id=connection.login or extra.get("aws_access_key_id") or None,
        aws_secret_access_key=connection.password or extra.get("aws_secret_access_key") or None,
        aws_session_token=extra.get("aws_session_token") or None,
        profile_name=extra.get("profile_name") or None,
        region_name=region,
        botocore_session=_core_session(),
    )
    if not extra.get("role_arn"):
        return signed_in
    core = _core_session()
    core._credentials = credentials.DeferredRefreshableCredentials(
        lambda: _assume_role(signed_in, connection), "sts-assume-role"
    )
    return boto3.Session(botocore_session=core, region_name=signed_in.region_name)


def service_config(connection: Connection | None, service: str) -> dict[str, Any]:
    return dict(_section(connection or _NO_CONNECTION, "service_config").get(service, {}))


@contextmanager
def aws_errors(where: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        raise _answered(where, error.response) from None
    except (exceptions.NoCredentialsError, exceptions.CredentialRetrievalError):
        raise AccessError(
            f"{where}: no AWS credentials were found.",
            f"Define the connection {DEFAULT_CONNECTION}, or name another with conn=.",
        ) from None
    except (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
        exceptions.FlexibleChecksumError,
    ) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise untrusted(where, "verification failed") from None
        raise TransientError(f"{where}: {error}", "Check the endpoint and the network.") from None
    except (exceptions.BotoCoreError, ValueError) as error:
        raise PipelineError(f"{where}: {error}", "Check the URL and the connection.") from None


def _answered(where: str, response: dict[str, Any]) -> HeadraceError:
    code, message = (response.get("Error", {}).get(part, "") for part in ("Code", "Message"))
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    problem = f"{where}: AWS answered {code}, {message.rstrip('.')}."
    if code == "InvalidObjectState":
        return StepError(problem, "It is archived: restore it, or leave it out of the glob.")
    if code == "403":  # HEAD has no body to say more in.
        return AccessError(
            problem, "Check the key. Without s3:ListBucket, S3 says this of a missing file too."
        )
    if status in (401, 403) or code in _REFUSED:
        return AccessError(problem, "Check the connection's key, region and permissions.")
    if status >= 500 or status == 429 or code in _TRANSIENT:
        return TransientError(problem, "Run again later.")
    return StepError(problem, "Check the name and the region.")


def _client(signed_in: Any, service: str, connection: Connection) -> Any:
    options = _DEFAULTS | _section(connection, "config_kwargs")
    if options.get("signature_version") == "unsigned":
        options["signature_version"] = UNSIGNED
    try:
        config = Config(**options)
    except TypeError as error:
        raise PipelineError(f'Connection "{connection.name}": {error}.', "Correct config_kwargs.") from None
    # As in Airflow, a role is assumed at AWS's own endpoint unless service_config says otherwise.
    shared = None if service == "sts" else connection.extra.get("endpoint_url")
    endpoint = service_config(connection, service).get("endpoint_url", shared) or None
    verify = verification(connection)
    return signed_in.client(
        service, endpoint_url=endpoint, config=config, verify=None if verify is True else verify
    )


def _assume_role(signed_in: Any, connection: Connection) -> dict[str, str]:
    extra = connection.extra
    call = {"RoleArn": extra["role_arn"], "RoleSessionName": "headrace"} | _section(
        connection, "assume_role_kwargs"
    )
    method = extra.get("assume_role_method", "assume_role")
    if method == "assume_role_with_web_identity" and (
        token_file := extra.get("assume_role_with_web_identity_token_file")
    ):
        call["WebIdentityToken"] = Path(token_file).read_text()
    elif method != "assume_role":
        raise PipelineError(
            f'Connection "{connection.name}": assume_role_method "{method}" is not supported as given.',
            "Use assume_role, or assume_role_with_web_identity with a token file.",
        )
    granted = getattr(_client(signed_in, "sts", connection), method)(**call)["Credentials"]
    return {
        "access_key": granted["AccessKeyId"],
        "secret_key": granted["SecretAccessKey"],
        "token": granted["SessionToken"],
        "expiry_time": granted["Expiration"].isoformat(),
    }


def _section(connection: Connection, name: str) -> dict[str, Any]:
    """Read an extra that is an object in JSON, and JSON text in a URI."""
    section = connection.extra.get(name) or {}
    return dict(json.loads(section) if isinstance(section, str) else section)


def _core_session() -> Any:
    core = botocore.session.get_session()
    core.register_component("data_loader", _loader())
    return core


@cache
def _loader() -> Any:
    """Return the shared loader, since reading the services' descriptions is most of the cost of a client."""
    return create_loader()
