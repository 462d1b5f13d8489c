"""Tests a connection to a file system or a web API."""

from contextlib import closing

from headrace.filesystems.locate import connection_folder
from headrace.filesystems.server import ServerFiles
from headrace.filesystems.tls import UntrustedError
from headrace.model.connection import Connection
from headrace.model.context import Context


def probe(connection: Connection, context: Context) -> str | None:
    """Describe what answered, or raise a Headrace error. Return None for a type that is not tested here."""
    kind = connection.kind
    if kind in ("http", "https"):
        return _web(connection)
    if kind in ("sftp", "ssh", "ftp", "ftps"):
        return _server(connection)
    if kind == "aws":
        return _aws(connection)
    if kind not in ("file", "s3", "gs"):
        return None
    with connection_folder(connection, context) as folder:
        next(folder.files.walk(folder.path, 1), None)
        return f"the folder {folder.url}"


def _web(connection: Connection) -> str:
    from headrace.filesystems.http_client import HttpClient
    from headrace.filesystems.http_connection import address, shown_url

    if (url := address(connection)) is None:
        return "credentials only, with no host to try"
    # Few APIs serve their bare address, so of its answers only a refused login counts against it.
    tolerated = set(range(400, 600)) - {401, 407}
    with closing(HttpClient(url, connection)) as client:
        status = client.request("GET", url, lambda response: response.status_code, allow=tolerated)
    return f"{shown_url(url)} answered {status}"


def _server(connection: Connection) -> str:
    if not connection.host:
        return "credentials only, with no host to try"
    if connection.kind in ("sftp", "ssh"):
        from headrace.filesystems.sftp import SftpFiles

        return _sign_in(SftpFiles(connection))

    from headrace.filesystems.ftp import FtpFiles, NoTlsError

    # Airflow's one type serves FTP and FTPS, so the password goes in the clear only where there is no TLS.
    try:
        return _sign_in(FtpFiles(connection, secure=True))
    except NoTlsError:
        if connection.kind == "ftps":
            raise
        return _sign_in(FtpFiles(connection))
    except UntrustedError as error:
        if connection.kind == "ftps":
            raise
        return f"answered, but the login was not tried. {error.problem}"


def _sign_in(files: ServerFiles) -> str:
    with closing(files):
        files.sign_in()
    return f"signed in to {files.url('')}"


def _aws(connection: Connection) -> str:
    from headrace.filesystems import aws

    with closing(aws.client("s3", connection)) as s3, aws.aws_errors(f'Connection "{connection.name}"'):
        try:
            s3.list_buckets()
        except s3.exceptions.ClientError as error:
            # Only a key that S3 knows is told that it lacks this right, as most keys do.
            if error.response["Error"]["Code"] != "AccessDenied":
                raise
        return f"S3 at {s3.meta.endpoint_url} knows the key"
