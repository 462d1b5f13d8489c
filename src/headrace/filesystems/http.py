"""Reads a file on the web."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path, PurePosixPath

import httpx

from headrace.filesystems.base import FileInfo, FileSystem
from headrace.filesystems.http_body import body_chunks, looks_like_html
from headrace.filesystems.http_client import HttpClient
from headrace.filesystems.http_connection import resolve, shown_url
from headrace.filesystems.remote import new_file
from headrace.model.context import Context
from headrace.model.errors import AccessError, DataError, PipelineError, StepError
from headrace.model.secrets import is_secret_name

MOST_FILE_BYTES = 100 << 30
_MISSING = (404, 410)
# Servers weaken the ETag of what they compress.
_AS_STORED = {"Accept-Encoding": "identity"}
_SIGNING_PARAMETER = re.compile(r"x-(amz|goog)-.*|expires|policy|key-pair-id|s[et]|sk[et]", re.IGNORECASE)


def open_url(url: str, conn: str | None, context: Context) -> tuple[FileSystem, str]:
    target, connection = resolve(url, conn, context)
    return WebFile(target, HttpClient(target, connection), context), target.path


class WebFile(FileSystem):
    """Accesses one URL. Its query is kept here, so that the path ends in the file's name."""

    has_folders = False

    def __init__(self, target: httpx.URL, client: HttpClient, context: Context) -> None:
        self._target, self._client, self._context = target, client, context
        self._info: FileInfo | None = None
        self._downloaded: Path | None = None

    def url(self, path: str) -> str:
        # A query tells files apart but may hold a key, and a signed one differs each time it is made.
        query = [
            (name, value)
            for name, value in self._target.params.multi_items()
            if not (is_secret_name(name) or _SIGNING_PARAMETER.fullmatch(name))
        ]
        return shown_url(self._target) + (
            f"#{sha256(repr(query).encode()).hexdigest()[:12]}" if query else ""
        )

    def stat(self, path: str) -> FileInfo | None:
        if self._info is None:
            # Many servers refuse HEAD, each in its own way: only GET has the last word.
            with suppress(StepError, AccessError):
                self._info = self._client.request(
                    "HEAD", self._target, self._described, headers=_AS_STORED, retry=False
                )
        if self._info is None:
            with suppress(FileNotFoundError):
                self._downloaded = self._download(self._context.scratch())
        return self._info

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        raise self._unsupported("listed")

    def fetch(self, path: str, scratch: Path) -> Path:
        downloaded, self._downloaded = self._downloaded, None
        return Path(shutil.move(downloaded, new_file(scratch))) if downloaded else self._download(scratch)

    def put(self, local: Path, path: str) -> None:
        raise self._unsupported("written")

    def remove(self, path: str) -> None:
        raise self._unsupported("removed")

    def close(self) -> None:
        self._client.close()

    def _described(self, response: httpx.Response) -> FileInfo | None:
        version, length = _strong_validator(response), response.headers.get("Content-Length", "")
        known = (
            response.status_code == 200 and length.isdecimal() and "Content-Encoding" not in response.headers
        )
        return FileInfo(self._target.path, int(length), version) if version and known else None

    def _download(self, folder: Path) -> Path:
        local, suffix = new_file(folder), PurePosixPath(self._target.path).suffix.lower()

        def save(response: httpx.Response) -> None:
            if response.status_code in _MISSING:
                raise FileNotFoundError(shown_url(self._target))
            if response.status_code == 206:
                raise DataError(f"{shown_url(self._target)} sent only a part.", "Remove the Range header.")
            with local.open("w+b") as file:
                # A stored .gz is often labelled as if the server had compressed it on the way.
                file.writelines(body_chunks(response, MOST_FILE_BYTES, decode=suffix not in (".gz", ".tgz")))
                size = file.tell()
                file.seek(0)
                unexpected = suffix not in (".html", ".htm") and (suffix or response.extensions["redirected"])
                if unexpected and looks_like_html(file.read(1024)):
                    raise DataError(
                        f"{shown_url(self._target)} answered with a web page, not the file.",
                        "It may be a login or error page: check the address and the credentials.",
                    )
            self._info = FileInfo(self._target.path, size, _strong_validator(response))

        self._client.request("GET", self._target, save, headers=_AS_STORED, allow=_MISSING)
        return local

    def _unsupported(self, verb: str) -> PipelineError:
        return PipelineError(
            f"{shown_url(self._target)}: a web address cannot be {verb}.",
            "Use a path, or a lake, s3, gs, sftp or ftp URL.",
        )


def _strong_validator(response: httpx.Response) -> str | None:
    """Return the response's strong ETag. Last-Modified and weak ETags may stay the same when the bytes change."""
    etag: str = response.headers.get("ETag", "")
    return etag if etag.startswith('"') else None
