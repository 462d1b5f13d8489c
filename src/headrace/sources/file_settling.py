"""Waits for files that are still being written."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from headrace.filesystems.base import FileInfo
from headrace.filesystems.open_files import OpenFiles
from headrace.model.errors import StepError
from headrace.model.log import log
from headrace.sources.file_listing import FoundFile, Listing

LOCAL_SETTLE_SECONDS = 2.0
"""Says how long a local file must have stayed the same, where nothing else shows that it is whole."""
PATIENCE_SECONDS = 24.0
"""Says how long a run waits for a local file's writer before it stops."""
_POLL_SECONDS = 0.05
_ROUNDS = 12
# Generous, since on a shared disk a file's time comes from another machine's clock.
_RECENT_SECONDS = 120


class Reading(NamedTuple):
    """Describes how a source reads its files. A copy has none, since it never looks inside them."""

    has_lines: Callable[[FoundFile], bool]
    """Says whether a file is plain lines of text. In other formats, the parser notices a missing end."""
    may_grow: bool
    """Says whether the lines so far are a right result, because later runs only add the rest."""


def wait_until_whole(listing: Listing, settle: float | None, reading: Reading | None = None) -> None:
    """Wait until the listed files are whole, and bring the listing up to date.

    `settle` is the step's option. A file that has its digest already is just as an earlier run read it.
    """
    system = listing.base.files
    if system.is_local:
        _wait_on_disk(listing, settle, reading)
    elif seconds := system.settle_seconds if settle is None else settle:
        _wait_on_server(listing, seconds)


def _wait_on_server(listing: Listing, seconds: float) -> None:
    """Wait for files on a server by listing them again after a pause.

    A file's time proves nothing, since the server's clock or zone may be wrong.
    """
    if all(file.digest for file in listing.files):
        return
    for _ in range(_ROUNDS):
        before = {file.info for file in listing.files}
        time.sleep(seconds)
        listing.look()
        if not (changing := [file.url for file in listing.files if file.info not in before]):
            return
        log.info("Waiting for %s, which is still being written.", changing[0])
    raise StepError(f"{changing[0]} is still being written.", "Run again when the upload has ended.")


def _wait_on_disk(listing: Listing, settle: float | None, reading: Reading | None) -> None:
    """Wait for local files, but only those that were listed: in a busy folder there is always a newer one."""
    seconds = LOCAL_SETTLE_SECONDS if settle is None else settle
    old_age = seconds if settle is None else max(_RECENT_SECONDS, seconds)
    deadline = time.monotonic() + max(PATIENCE_SECONDS, _ROUNDS * (settle or 0))
    first_seen: dict[FileInfo, float] = {}
    waiting = [file for file in listing.files if not file.digest]

    def is_whole(file: FoundFile, open_files: OpenFiles) -> bool:
        has_writer = open_files.has_writer(file.info.path)
        unchanged = time.monotonic() - first_seen.setdefault(file.info, time.monotonic())
        if not has_writer and (_is_older(file.info, old_age) or unchanged >= seconds):
            return True
        has_lines = reading is not None and reading.has_lines(file)
        if settle or (has_lines and _ends_within_a_line(file.info)):
            return False
        if settle == 0:
            return True
        return reading is not None and (has_writer is False or (has_lines and reading.may_grow))

    while True:
        open_files, is_first_look = OpenFiles(), not first_seen
        if not (waiting := [file for file in waiting if not is_whole(file, open_files)]):
            return
        if time.monotonic() > deadline:
            raise StepError(
                f"{waiting[0].url} is still being written.",
                "Run again when the program that writes it has closed it. "
                "To take a file that stays open, such as a log, as far as it has got, set settle=0.",
            )
        if is_first_look:
            log.info("Waiting for %s, which may still be being written.", waiting[0].url)
        time.sleep(_POLL_SECONDS)
        for file in waiting:
            if not (info := listing.base.files.stat(file.info.path)):
                listing.look()  # Its writer may have given it its final name.
                waiting = listing.files
                break
            file.info = info


def _is_older(info: FileInfo, seconds: float) -> bool:
    return info.modified is not None and info.modified < time.time() - seconds


def _ends_within_a_line(info: FileInfo) -> bool:
    with suppress(OSError), Path(info.path).open("rb") as content:
        content.seek(max(info.size - 4, 0))
        # UTF-16 and UTF-32 pad a line end with zeros.
        return info.size > 0 and not content.read(min(info.size, 4)).rstrip(b"\0").endswith((b"\n", b"\r"))
    return False
