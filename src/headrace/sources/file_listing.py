"""Finds the files that a path, glob or URL names, and identifies them by their content."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from headrace.filesystems.base import FileInfo, Selection
from headrace.filesystems.checksums import content_digest
from headrace.filesystems.locate import Location, locate
from headrace.model.context import Context
from headrace.model.errors import StepError, TransientError
from headrace.sources import globs
from headrace.sources.table_folders import LOG_FOLDERS, is_log_entry, refuse_tables


@dataclass
class FoundFile:
    url: str
    info: FileInfo
    local: Path | None = None
    digest: str = ""
    """Holds the digest of its content. `Listing.fetch` sets it with `local`."""
    size: int = 0

    @property
    def is_compressed(self) -> bool:
        return self.url.lower().endswith((".gz", ".bz2", ".zst", ".xz"))


@dataclass
class Listing:
    """Holds the files that matched, in order of name."""

    base: Location
    pattern: list[str]
    """Holds the glob's parts below `base`. It is empty if one file was named."""
    context: Context
    written_folders: list[str]
    """Holds the folders on the way to `base` that the step's URL names. A project's or a lake's own are not."""
    files: list[FoundFile] = field(default_factory=list)
    _log_entries: list[str] = field(default_factory=list)

    @property
    def url(self) -> str:
        return (self.base / "/".join(self.pattern) if self.pattern else self.base).url

    def matches(self, path: str) -> bool:
        """Say whether a path, which starts below `base`, matches the glob."""
        return globs.matches(self.pattern, path.split("/"))

    def folders_of(self, file: FoundFile) -> list[str]:
        """Return the names of the folders that lead to a file, as far as the step's URL names or matches them."""
        return self.written_folders + (self._below_base(file.info.path)[:-1] if self.pattern else [])

    def look(self) -> None:
        system = self.base.files
        infos = self._search() if self.pattern else list(filter(None, [system.stat(self.base.path)]))
        self.files = [
            FoundFile(system.url(info.path), info) for info in sorted(infos, key=lambda info: info.path)
        ]

    def _search(self) -> list[FileInfo]:
        """Find the files that match, and in the same pass the logs of any tables that they lie in."""

        def is_match(path: str) -> bool:
            return globs.matches(self.pattern, self._below_base(path))

        def enters(path: str) -> bool:
            parts = self._below_base(path)
            return parts[-1] in LOG_FOLDERS or globs.may_match_below(self.pattern, parts)

        # A log lies one level below the files beside it. That of the base is looked up when it matters.
        depth = None if "**" in self.pattern else len(self.pattern) + (len(self.pattern) > 1)
        wanted = Selection(lambda path: is_match(path) or is_log_entry(path), enters)
        infos = list(self.base.files.find(self.base.path, depth, wanted))
        self._log_entries = [info.path for info in infos if is_log_entry(info.path)]
        unmatched = {path for path in self._log_entries if not is_match(path)}
        return [info for info in infos if info.path not in unmatched]

    def _below_base(self, path: str) -> list[str]:
        return path.removeprefix(self.base.path.rstrip("/") + "/").split("/")

    def refuse_tables(self, is_parquet: Callable[[str], bool]) -> None:
        """Stop if the glob takes data or log files out of a Delta Lake, Iceberg or Hudi table."""
        paths = [file.info.path for file in self.files if self.pattern]
        if paths := [path for path in paths if is_parquet(path) or is_log_entry(path)]:
            refuse_tables(self.base.files, self.base.path, paths, self._log_entries)

    def fetch(self, files: Sequence[FoundFile]) -> None:
        """Bring the files to this machine, and set their digests."""
        self.base.files.each(self._fetch, [file for file in files if file.local is None])

    def _fetch(self, file: FoundFile) -> None:
        system = self.base.files
        try:
            # A folder each would be most of the work for many small local files, which need none.
            local = system.fetch(
                file.info.path, self.context.project if system.is_local else self.context.scratch()
            )
            file.digest, file.size = content_digest(local)
        except FileNotFoundError:
            if not system.has_folders:
                raise missing_error(self) from None
            raise changed_error(file) from None
        file.local = local
        if system.settle_seconds:
            self.require_unchanged([file])

    def require_unchanged(self, files: Sequence[FoundFile]) -> None:
        for file in files:
            now = self.base.files.stat(file.info.path)
            if (
                now is None
                or now.size != file.size
                or (now.version != file.info.version and self.base.files.is_local)
            ):
                raise changed_error(file)


def list_files(url: str, conn: str | None, context: Context) -> Listing:
    """List the files of a URL whose templates are filled. The caller closes `Listing.base`."""
    parts = url.split("/")
    kind = context.connection(conn).kind if conn else url.partition("://")[0].lower()
    is_web = kind in ("http", "https")
    # Brackets alone do not start a glob: folders and files have them in their names.
    first = next((index for index, part in enumerate(parts) if "*" in part or "?" in part), None)
    if first is None or is_web:
        listing = Listing(locate(url, conn, context), [], context, [] if is_web else _folders(parts[:-1]))
    else:
        base = locate("/".join([*parts[:first], ""]), conn, context)
        listing = Listing(base, parts[first:], context, _folders(parts[:first]))
    try:
        listing.look()
    except BaseException:
        listing.base.files.close()
        raise
    return listing


def _folders(parts: list[str]) -> list[str]:
    """Return the folders among the first parts of a URL, which are neither its scheme nor its login and host."""
    scheme, separator, path = "/".join(parts).partition("://")
    if not separator:
        path = scheme
    elif scheme.lower() not in ("file", "lake"):
        path = path.partition("/")[2]
    return posixpath.normpath(path).split("/")


def missing_error(listing: Listing, label: str = "") -> StepError:
    problem = f"no file matches {listing.url}" if listing.pattern else f"{listing.url} does not exist"
    fix = (
        'Check the path. For a file that is due, add wait=<seconds>; if it may be absent, if_missing="skip".'
    )
    if listing.base.files.is_local and not listing.pattern and Path(listing.base.path).is_dir():
        problem, fix = f"{listing.url} is a folder", f'Name the files in it, as in "{listing.url}/*.csv".'
    return StepError(f"{label}: {problem}." if label else f"{problem}.", fix)


def changed_error(file: FoundFile) -> TransientError:
    return TransientError(f"{file.url} changed while it was being read.", "Run again when it is whole.")
