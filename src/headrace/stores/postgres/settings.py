"""Builds libpq's connection parameters from a URL or an Airflow `postgres` connection."""

from psycopg import pq

from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import PipelineError, did_you_mean
from headrace.model.secrets import keep_secret

_DEFAULTS = {
    "fallback_application_name": "headrace",
    "connect_timeout": "15",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "6",
}
# Airflow's hooks take these for themselves.
_NOT_FOR_LIBPQ = {
    "iam", "aws_conn_id", "azure_conn_id", "redshift", "redshift-serverless", "cluster-identifier",
    "workgroup-name", "cursor", "sqlalchemy_scheme", "sqlalchemy_query", "placeholder", "dialect",
    "insert_statement_format", "replace_statement_format", "escape_word_format", "escape_column_names",
}  # fmt: skip


def libpq_names() -> set[str]:
    return {option.keyword.decode() for option in pq.Conninfo.get_defaults()}


def parameters(connection: Connection, extra: dict[str, object]) -> dict[str, str]:
    own = {
        "host": connection.host,
        "port": connection.port,
        "user": connection.login,
        "password": connection.password,
        "dbname": connection.schema,
    }
    if "," in connection.host:  # Several servers, each perhaps with a port.
        servers = [server.partition(":") for server in connection.host.split(",")]
        own["host"] = ",".join(host for host, _, _ in servers)
        own["port"] = ",".join(port or str(connection.port or "") for _, _, port in servers)
    given = {
        name: str(int(value) if isinstance(value, bool) else value)
        for name, value in (*own.items(), *extra.items())
        if value not in (None, "")
    }
    return _DEFAULTS | given | {"client_encoding": "UTF8"}


def postgres_parameters(connection: Connection, context: Context) -> dict[str, str]:
    extra = {name: value for name, value in connection.extra.items() if name not in _NOT_FOR_LIBPQ}
    # A misspelt sslmode must not mean a connection in the clear.
    if unknown := sorted(extra.keys() - libpq_names()):
        raise PipelineError(
            f'Connection "{connection.name}": "{unknown[0]}" is not an option of PostgreSQL.',
            did_you_mean(unknown[0], sorted(libpq_names()), "options"),
        )
    found = parameters(connection, extra)
    if connection.flag("iam"):
        found = {"sslmode": "require"} | found | {"password": _rds_token(connection, context)}
    return found


def is_redshift(name: str) -> PipelineError:
    return PipelineError(
        f'Connection "{name}" is to Redshift, or to a PostgreSQL older than version 12.',
        'For Redshift, give the connection the type "redshift".',
    )


def aws_account(connection: Connection, context: Context) -> Connection | None:
    named = connection.extra.get("aws_conn_id", "aws_default")
    return (
        context.find_connection(named)
        if named == "aws_default"
        else context.connection(named)
        if named
        else None
    )


def _rds_token(connection: Connection, context: Context) -> str:
    if connection.extra.get("azure_conn_id"):
        raise PipelineError(
            f'Connection "{connection.name}": signing in through Azure is not supported.', "Use a password."
        )
    from headrace.filesystems import aws

    with aws.aws_errors(f'Connection "{connection.name}"'):
        token: str = aws.client("rds", aws_account(connection, context)).generate_db_auth_token(
            connection.host, connection.port or 5432, connection.login
        )
    keep_secret(token)
    return token
