"""Lists the current folder of an FTP connection in full, or refuses."""

import ftplib
import posixpath
import re

from headrace.filesystems.server import RefusedError

Facts = dict[str, str]
"""Holds what is known of a name, in the terms of MLSD: `type`, `size` and `modify`."""

_UNKNOWN_COMMAND = ("500", "502")
# Pure-FTPd and vsftpd report this with the code for success.
_UNREADABLE = re.compile(r"failed to open directory|unable to read", re.IGNORECASE)
_UNIX_LINE = re.compile(
    r"(?P<type>[-a-z])\S{9,10} +\d+ .*? \d+ \w{3} +\d{1,2} +(?:\d{1,2}:\d\d|\d{4}) (?P<name>.+)"
)
_TYPES = {"-": "file", "d": "dir", "l": "link"}


class TruncatedListingError(Exception):
    """Signals that the server lists only so many names of a folder. The argument is their number."""


def list_folder(ftp: ftplib.FTP) -> dict[str, Facts]:
    """Return the folder's names, with what the listing says of each."""
    try:
        lines, is_whole = _lines(ftp, "MLSD")
        entries = dict(map(_mlsd_entry, lines))
    except ftplib.error_perm as error:
        if not str(error).startswith(_UNKNOWN_COMMAND):
            raise RefusedError(error) from None
        entries, is_whole = _without_mlsd(ftp)
    return entries if is_whole else _from_both_ends(ftp, len(entries)) | entries


def _lines(ftp: ftplib.FTP, command: str) -> tuple[list[str], bool]:
    """Return a listing's lines, and whether they are all."""
    lines: list[str] = []
    reply = ftp.retrlines(command, lines.append)
    if _UNREADABLE.search(reply):
        raise PermissionError
    # Where Pure-FTPd speaks another language, its answer may mean either.
    is_doubtful = lines and "Pure-FTPd" in ftp.getwelcome() and "matches total" not in reply
    return list(filter(None, lines)), not (is_doubtful or "truncated" in reply.lower())


def _mlsd_entry(line: str) -> tuple[str, Facts]:
    facts, _, name = line.partition(" ")
    pairs = (fact.partition("=") for fact in facts.split(";"))
    return name, {key.lower(): value for key, _, value in pairs}


def _without_mlsd(ftp: ftplib.FTP) -> tuple[dict[str, Facts], bool]:
    """List a folder on vsftpd or IIS. NLST has the exact names, and LIST adds types and hidden names."""
    try:
        lines, is_whole = _lines(ftp, "NLST")
    except (ftplib.error_perm, ftplib.error_temp) as error:
        if "no files" not in str(error).lower():
            raise RefusedError(error) from None
        lines, is_whole = [], True
    entries: dict[str, Facts] = {posixpath.basename(line): {} for line in lines}
    described = _long_listing(ftp, "-a")
    entries |= {name: facts for name, facts in described.items() if name in entries or name[0] == "."}
    return entries, is_whole


def _long_listing(ftp: ftplib.FTP, options: str) -> dict[str, Facts]:
    """Return the names and types in the order that LIST gives, or none unless it has the form of `ls -l`."""
    try:
        lines, _ = _lines(ftp, f"LIST {options}")
    except (ftplib.error_perm, ftplib.error_temp):
        return {}
    entries = {}
    for line in lines:
        if found := _UNIX_LINE.fullmatch(line):
            name = found["name"].partition(" -> ")[0] if found["type"] == "l" else found["name"]
            entries[name] = {"type": _TYPES.get(found["type"], "")}
        elif not line.startswith("total "):
            return {}
    return entries


def _from_both_ends(ftp: ftplib.FTP, limit: int) -> dict[str, Facts]:
    """List by name forwards and backwards. If the two meet, no name lies between them."""
    first, last = _long_listing(ftp, "-a"), _long_listing(ftp, "-ar")
    are_sorted = list(first) == sorted(first) and list(last) == sorted(last, reverse=True)
    if not are_sorted or first.keys().isdisjoint(last):
        raise TruncatedListingError(limit)
    return first | last
