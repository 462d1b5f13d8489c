"""Accesses Google Cloud Storage. An object appears whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from headrace.filesystems import google as google_login
from headrace.filesystems.base import FileInfo, FileSystem
from headrace.filesystems.remote import (
    bucket_connection,
    folder_prefix,
    is_listed,
    media_type,
    new_file,
    split_url,
)
from headrace.model.connection import Connection
from headrace.model.context import Context
from headrace.model.errors import AccessError, PipelineError, StepError, TransientError, needs_extra

with needs_extra("gcs", "Google Cloud Storage"):
    from google.api_core import exceptions
    from google.auth.exceptions import RefreshError, TransportError
    from google.cloud.storage import Client
    from google.cloud.storage.exceptions import DataCorruption
    from google.cloud.storage.retry import DEFAULT_RETRY
    from requests import RequestException
    from urllib3.exceptions import HTTPError

RETRY_SECONDS = 8.0  # The library's own two minutes would multiply with the runner's retries.
_CHUNK_BYTES = 16 << 20
_TRANSIENT = (
    exceptions.RetryError, exceptions.ServerError, exceptions.TooManyRequests, TransportError, DataCorruption,
    RequestException, HTTPError, ConnectionError,
)  # fmt: skip


def open_url(url: str, conn: str | None, context: Context) -> tuple[FileSystem, str]:
    own, path = split_url(url)
    return open_connection(own, conn, context), path


def open_connection(own: Connection, conn: str | None, context: Context) -> "GcsFiles":
    has_key = own.extra.keys() & google_login.KEY_EXTRAS
    default = None if has_key else google_login.DEFAULT_CONNECTION
    return GcsFiles(own.host, bucket_connection(own, conn, ("google_cloud_platform", "gs"), default, context))


class GcsFiles(FileSystem):
    """Accesses one bucket. A path is a slash and then an object's name."""

    concurrent = 8

    def __init__(self, bucket: str, connection: Connection) -> None:
        self._name = bucket
        credentials, project = google_login.credentials(connection)
        endpoint = {"api_endpoint": connection.extra.get("endpoint_url")}
        self._retry = DEFAULT_RETRY.with_timeout(RETRY_SECONDS).with_delay(initial=0.25)
        with self._errors(""):
            self._client = Client(project=project, credentials=credentials, client_options=endpoint)
            self._bucket = self._client.bucket(bucket)

    def url(self, path: str) -> str:
        return f"gs://{self._name}{path}"

    def stat(self, path: str) -> FileInfo | None:
        if path.endswith("/"):
            return None
        with self._errors(path):
            blob = self._bucket.get_blob(path[1:], retry=self._retry)
        return None if blob is None else _info(blob)

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        prefix, delimiter = folder_prefix(folder), "/" if depth == 1 else None
        with self._errors(folder):
            for blob in self._bucket.list_blobs(prefix=prefix, delimiter=delimiter, retry=self._retry):
                if is_listed(blob.name, prefix, depth):
                    yield _info(blob)

    def fetch(self, path: str, scratch: Path) -> Path:
        local = new_file(scratch)
        with self._errors(path), local.open("wb") as file:
            try:
                # A .gz that is also labelled with that encoding must not be unpacked on the way.
                raw = path.lower().endswith(".gz")
                self._bucket.blob(path[1:]).download_to_file(file, raw_download=raw, retry=self._retry)
            except exceptions.NotFound:
                raise FileNotFoundError(self.url(path)) from None
        return local

    def put(self, local: Path, path: str) -> None:
        with self._errors(path), local.open("rb") as file:
            self._bucket.blob(path[1:], chunk_size=_CHUNK_BYTES).upload_from_file(
                file,
                size=local.stat().st_size,
                content_type=media_type(path),
                retry=self._retry,
            )

    def remove(self, path: str) -> None:
        with self._errors(path), suppress(exceptions.NotFound):
            self._bucket.delete_blob(path[1:], retry=self._retry)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _errors(self, path: str) -> Iterator[None]:
        where = self.url(path)
        try:
            yield
        except _TRANSIENT as error:
            cause = getattr(error, "cause", None) or error
            raise TransientError(f"{where}: {cause}", "Check the network, or run again later.") from None
        except (exceptions.Unauthorized, exceptions.Forbidden, RefreshError) as error:
            kind = TransientError if getattr(error, "retryable", False) else AccessError
            raise kind(f"{where}: Google refused: {error}", "Check the key and its permissions.") from None
        except exceptions.GoogleAPIError as error:
            raise StepError(f"{where}: {error}", "Check the bucket's name.") from None
        except ValueError as error:
            raise PipelineError(f"{where}: {error}", "Check the URL and the connection.") from None


def _info(blob: Any) -> FileInfo:
    return FileInfo(f"/{blob.name}", blob.size, f"{blob.generation}-{blob.crc32c}", blob.updated.timestamp())
