"""Builds libpq's parameters from an Airflow `redshift` connection, whose extras are redshift_connector's."""

import re
from functools import lru_cache
from time import monotonic
from typing import Any

from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import PipelineError
from headrace.model.secrets import keep_secret
from headrace.stores.postgres.settings import aws_account, libpq_names, parameters

_RENAMED = {"database": "dbname", "timeout": "connect_timeout"}
_AWS_NAMES = {
    "region": "region_name",
    "profile": "profile_name",
    "access_key_id": "aws_access_key_id",
    "secret_access_key": "aws_secret_access_key",
    "session_token": "aws_session_token",
}
_AWS_HOST = re.compile(r"([^.]+)\.[^.]+\.([^.]+)\.redshift(-serverless)?\.amazonaws\.com(\.cn)?")
_PASSWORD_SECONDS = 600  # AWS's last for 900.


def redshift_parameters(connection: Connection, context: Context) -> dict[str, str]:
    if connection.extra.get("credentials_provider"):
        raise PipelineError(
            f'Connection "{connection.name}": signing in through an identity provider is not supported.',
            'Use a password, or "iam": true.',
        )
    known = libpq_names()
    extra = {_RENAMED.get(name, name): value for name, value in connection.extra.items()}
    found = {"port": "5439"} | parameters(connection, {name: extra[name] for name in extra if name in known})
    if connection.flag("iam"):
        found |= _iam_login(connection, context, found)
    if not connection.flag("ssl", default=True):
        return found | {"sslmode": "disable"}
    # Not verify-ca: anyone can get a certificate from a public authority, and would be sent the password.
    found.setdefault("sslmode", "verify-full")
    if found["sslmode"].startswith("verify") and "sslrootcert" not in found:
        import certifi

        found["sslrootcert"] = certifi.where()
    return found


def aws_connection(connection: Connection, context: Context) -> Connection:
    """Return the AWS connection that it names, with any of its own AWS extras on top."""
    own = {name: connection.extra[given] for given, name in _AWS_NAMES.items() if connection.extra.get(given)}
    host = _AWS_HOST.fullmatch(connection.host)
    signs_in = own.keys() - {"region_name"}
    base = (None if signs_in else aws_account(connection, context)) or Connection(connection.name, "aws")
    extra = {**({"region_name": host[2]} if host else {}), **base.extra, **own}
    return Connection(base.name, "aws", login=base.login, password=base.password, extra=extra)


@lru_cache(maxsize=8)
def _remembered(*_: object) -> dict[str, str]:
    return {}


def _iam_login(connection: Connection, context: Context, found: dict[str, str]) -> dict[str, str]:
    from headrace.filesystems import aws

    login = _remembered(connection.name, context.values.id, monotonic() // _PASSWORD_SECONDS)
    if not login:
        with aws.aws_errors(f'Connection "{connection.name}"'):
            flagged = connection.flag("is_serverless") or connection.flag("redshift-serverless")
            serverless = flagged or ".redshift-serverless." in connection.host
            client = aws.client(
                "redshift-serverless" if serverless else "redshift", aws_connection(connection, context)
            )
            login |= (_serverless_login if serverless else _cluster_login)(client, connection, found)
        keep_secret(login["password"])
    return login


def _named(connection: Connection, *extras: str) -> str:
    """Return the cluster's or workgroup's name, from the connection's extras or the start of its host."""
    return next(filter(None, map(connection.extra.get, extras)), connection.host.partition(".")[0])


def _serverless_login(client: Any, connection: Connection, found: dict[str, str]) -> dict[str, str]:
    group = _named(connection, "serverless_work_group", "workgroup-name")
    granted = client.get_credentials(workgroupName=group, dbName=found.get("dbname", "dev"))
    host = found.get("host") or client.get_workgroup(workgroupName=group)["workgroup"]["endpoint"]["address"]
    return {"host": host, "user": granted["dbUser"], "password": granted["dbPassword"]}


def _cluster_login(client: Any, connection: Connection, found: dict[str, str]) -> dict[str, str]:
    cluster = {"ClusterIdentifier": _named(connection, "cluster_identifier", "cluster-identifier")}
    call = cluster | {"DbName": found.get("dbname", "dev")}
    if user := connection.extra.get("db_user") or found.get("user"):
        granted = client.get_cluster_credentials(DbUser=user, **call)
    else:
        granted = client.get_cluster_credentials_with_iam(**call)
    host = found.get("host") or client.describe_clusters(**cluster)["Clusters"][0]["Endpoint"]["Address"]
    return {"host": host, "user": granted["DbUser"], "password": granted["DbPassword"]}
