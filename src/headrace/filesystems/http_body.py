"""Reads a response's body: whole, and within limits."""

import time
import zlib
from collections.abc import Iterator

import httpx

from headrace.filesystems.http_connection import shown_url
from headrace.model.errors import DataError

_CHUNK = 1 << 20


def body_chunks(
    response: httpx.Response, most_bytes: int, most_seconds: float = float("inf"), decode: bool = True
) -> Iterator[bytes]:
    too_large = DataError(
        f"{shown_url(response.url)}: the response is larger than the limit of {most_bytes >> 20:,} MiB.",
        "Ask for less at a time.",
    )
    length = response.headers.get("Content-Length", "")
    if length.isdecimal() and int(length) > most_bytes:
        raise too_large
    chunks = _until(response.iter_raw(), time.monotonic() + most_seconds)
    if decode and response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip", "deflate"):
        chunks = _inflated(chunks)
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > most_bytes:
            raise too_large
        yield chunk


def looks_like_html(start: bytes) -> bool:
    return start[:1024].lstrip().lower().startswith((b"<!doctype html", b"<html"))


def _until(chunks: Iterator[bytes], deadline: float) -> Iterator[bytes]:
    for chunk in chunks:
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the response came too slowly")
        yield chunk


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Decompress a body. httpx's own decoder has no bound on its output, and takes a cut stream for a whole one."""
    stream = None
    for chunk in chunks:
        while chunk:
            if stream is None or stream.eof:
                stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
            try:
                yield stream.decompress(chunk, _CHUNK)
            except zlib.error:
                raise httpx.DecodingError("its compression is damaged") from None
            chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
    if stream and not stream.eof:
        yield stream.flush()
        if not stream.eof:
            raise httpx.DecodingError("the response was cut short")
