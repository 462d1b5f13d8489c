"""Matches paths against a glob. Both are lists of the names between slashes."""

import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from headrace.filesystems.base import TEMPORARY_SUFFIX

# What uploaders, editors and Hadoop's committers leave beside the files that matter.
_NOT_DATA = re.compile(
    r"^(\.|~\$|_tmp\.|__magic_job-)|^(_SUCCESS|_temporary|__magic|_impala_insert_staging)$"
    rf"|(\.(part|partial|filepart|tmp|crdownload|crc|_COPYING_)|{TEMPORARY_SUFFIX})$"
)


def matches(pattern: list[str], parts: list[str]) -> bool:
    """Return whether the glob matches a file at this path."""
    if not pattern or not parts:
        return not pattern and not parts
    head, name = pattern[0], parts[0]
    if head == "**":
        return matches(pattern[1:] or ["*"], parts) or (
            not _is_hidden(head, name) and matches(pattern, parts[1:])
        )
    return _name_matches(head, name) and matches(pattern[1:], parts[1:])


def may_match_below(pattern: list[str], parts: list[str]) -> bool:
    """Return whether the glob could match a file somewhere under a folder at this path."""
    if not pattern or not parts:
        return bool(pattern)
    head, name = pattern[0], parts[0]
    if head == "**":
        return may_match_below(pattern[1:], parts) or (
            not _is_hidden(head, name) and may_match_below(pattern, parts[1:])
        )
    return _name_matches(head, name) and may_match_below(pattern[1:], parts[1:])


def _name_matches(head: str, name: str) -> bool:
    same = name == head or fnmatchcase(name, head) or fnmatchcase(_with_lower_suffix(name), head)
    return same and not _is_hidden(head, name)


def _with_lower_suffix(name: str) -> str:
    path = PurePosixPath(name)
    return path.stem + path.suffix.lower()


def _is_hidden(head: str, name: str) -> bool:
    """Say whether a name is hidden. Such names count only when the pattern asks for them."""
    return bool(_NOT_DATA.search(name)) and not _NOT_DATA.search(head)
