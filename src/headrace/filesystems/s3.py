"""Accesses Amazon S3, and stores that speak its protocol. An object appears whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from headrace.filesystems import aws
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

_MULTIPART_BYTES = 64 << 20


def open_url(url: str, conn: str | None, context: Context) -> tuple[FileSystem, str]:
    own, path = split_url(url)
    return open_connection(own, conn, context), path


def open_connection(own: Connection, conn: str | None, context: Context) -> "S3Files":
    return S3Files(own.host, bucket_connection(own, conn, ("aws", "s3"), aws.DEFAULT_CONNECTION, context))


class S3Files(FileSystem):
    """Accesses one bucket. A path is a slash and then a key."""

    concurrent = 8

    def __init__(self, bucket: str, connection: Connection) -> None:
        self.bucket, self.connection = bucket, connection
        self._client = aws.client("s3", connection)

    def url(self, path: str) -> str:
        return f"s3://{self.bucket}{path}"

    def stat(self, path: str) -> FileInfo | None:
        if path.endswith("/"):
            return None
        with aws.aws_errors(self.url(path)):
            try:
                head = self._client.head_object(Bucket=self.bucket, Key=path[1:])
            except self._client.exceptions.ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] == 404:
                    return None
                raise
        return _info(path, head["ContentLength"], head)

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        prefix = folder_prefix(folder)
        shallow = {"Delimiter": "/"} if depth == 1 else {}
        with aws.aws_errors(self.url(folder)):
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.bucket, Prefix=prefix, **shallow):
                for item in page.get("Contents", ()):
                    if is_listed(item["Key"], prefix, depth):
                        yield _info(f"/{item['Key']}", item["Size"], item)

    def fetch(self, path: str, scratch: Path) -> Path:
        # One request, so that an object replaced meanwhile cannot arrive as parts of both.
        with aws.aws_errors(self.url(path)):
            try:
                body = self._client.get_object(Bucket=self.bucket, Key=path[1:])["Body"]
            except self._client.exceptions.NoSuchKey:
                raise FileNotFoundError(self.url(path)) from None
            local = new_file(scratch)
            with closing(body), local.open("wb") as file:
                shutil.copyfileobj(body, file, 1 << 20)
        return local

    def put(self, local: Path, path: str) -> None:
        described = {"ContentType": media_type(path)}
        with aws.aws_errors(self.url(path)), local.open("rb") as file:
            if local.stat().st_size < _MULTIPART_BYTES:
                self._client.put_object(Bucket=self.bucket, Key=path[1:], Body=file, **described)
            else:
                self._client.upload_fileobj(file, self.bucket, path[1:], described)
                self._abort_unfinished(path[1:])

    def remove(self, path: str) -> None:
        with aws.aws_errors(self.url(path)):
            self._client.delete_object(Bucket=self.bucket, Key=path[1:])

    def close(self) -> None:
        self._client.close()

    def _abort_unfinished(self, key: str) -> None:
        """Abort the multipart uploads that a killed run left, which are invisible and billed.

        Not every role may list them.
        """
        with suppress(self._client.exceptions.ClientError):
            for upload in self._client.list_multipart_uploads(Bucket=self.bucket, Prefix=key).get(
                "Uploads", ()
            ):
                if upload["Key"] == key:
                    self._client.abort_multipart_upload(
                        Bucket=self.bucket, Key=key, UploadId=upload["UploadId"]
                    )


def _info(path: str, size: int, item: dict[str, Any]) -> FileInfo:
    # A listing may give fractions of a second, and HEAD never does.
    return FileInfo(path, size, item.get("ETag"), float(int(item["LastModified"].timestamp())))
