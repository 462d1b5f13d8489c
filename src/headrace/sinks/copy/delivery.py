"""Delivers to one destination of a `copy` step the files that it lacks."""

import os.path
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import PurePosixPath
from threading import Event

from headrace.filesystems.base import FileInfo
from headrace.filesystems.checksums import content_digest
from headrace.filesystems.locate import Location, locate
from headrace.filesystems.server import ServerFiles
from headrace.model.context import Context
from headrace.model.copy_step import CopyStep, Sink
from headrace.model.digest import digest
from headrace.model.errors import AccessError, DataError, HeadraceError, PipelineError, TransientError, shown
from headrace.model.fixed_time import with_fixed_time
from headrace.model.graph import Graph
from headrace.model.log import log
from headrace.sinks.copy import other_names
from headrace.sinks.copy.records import Record, Records, open_records
from headrace.sinks.copy.source import SharedFiles
from headrace.sources.file_listing import FoundFile
from headrace.state.migrations import delivery_order


class Delivery:
    """Sends files to one destination, and collects the errors."""

    def __init__(
        self, step: CopyStep, sink: Sink, source: SharedFiles, graph: Graph, context: Context
    ) -> None:
        self._graph = graph
        self._step, self._sink, self._source, self._context = step, sink, source, context
        self.delivered: set[str] = set()
        """The URLs of the files that the sink is known to have had, as they are now."""
        self.errors: list[HeadraceError] = []
        self.new = self.changed = 0
        self.identity = self._route = self._folder_url = ""
        self._attempts: Records | None = None
        self._names_used = Counter[str]()

    def identify(self) -> None:
        """Work out the names that the destination's records go by."""
        context = with_fixed_time(self._context)
        try:
            self._folder_url = folder = other_names.folder_url(self._sink, context)
            self.identity = digest(context.pipeline_name, self._step.name, folder)
            self._route = digest(folder, other_names.rule_digest(self._sink.rename, context))
        except HeadraceError as error:
            self.errors.append(error)

    def run(self, stopped: Event) -> None:
        context, left = self._context, self._source.files[::-1]
        try:
            with (
                locate(context.render(self._sink.url), self._sink.conn, context) as folder,
                open_records(self.identity, context) as records,
                ExitStack() as stack,
            ):
                self._refuse_loop(folder)
                known = records.read(file.url for file in left)
                due = [file.url for file in left if not self._is_current(file, known.get(file.url))]
                self.delivered = {file.url for file in left}.difference(due)
                others = (
                    other_names.delivered_by_route(self.identity, self._route, due, context) if due else {}
                )
                former = self._former_records([url for url in due if url not in known])
                if due and (self._sink.rename or "{{" in self._sink.url):
                    self._attempts = stack.enter_context(open_records(f"{self.identity}_attempts", context))
                    self._attempts.read(due)
                while left and not stopped.is_set():
                    file = left[-1]
                    if file.url not in self.delivered:
                        with records.locked(file.url) as own:
                            before = own or former.get(file.url)
                            record = self._deliver(file, before, others.get(file.url, []), folder)
                            if record and record != own:
                                records.write({file.url: record})
                        if record:
                            self.delivered.add(file.url)
                    self._source.release(left.pop())
        except HeadraceError as error:
            self.errors.append(error)
        for file in left:
            self._source.release(file)

    def _former_records(self, urls: list[str]) -> dict[str, Record]:
        if not urls:
            return {}
        found = other_names.delivered_under_former_names(
            self._step, self._folder_url, urls, self._graph, with_fixed_time(self._context)
        )
        return {url: max(records, key=delivery_order) for url, records in found.items()}

    def _is_current(self, file: FoundFile, record: Record | None) -> bool:
        return bool(
            record and file.info.version and record["stamp"] == file.info.version and not self._context.full
        )

    def _deliver(
        self, file: FoundFile, before: Record | None, others: list[Record], folder: Location
    ) -> Record | None:
        """Send a file unless its last delivery had the same content, and return its record.

        A fault of one file returns None, so that it keeps no other back. One of a connection is raised.
        """
        if self._is_current(file, before):  # Another run, or a former name, has delivered it.
            return before
        stamp, was_read = file.info.version, False
        try:
            self._source.content(file)
            was_read = True
            last = max(filter(None, [before, *others]), key=delivery_order, default=None)
            if last and last["digest"] == file.digest:
                return last | {"stamp": stamp}
            sequence = delivery_order(last or {})[0] + 1
            return {
                "digest": file.digest,
                "stamp": stamp,
                "to": self._send(file, before, folder),
                "sequence": sequence,
            }
        except HeadraceError as error:
            if isinstance(error, TransientError) or (was_read and isinstance(error, AccessError)):
                raise
            self.errors.append(error)
            return None

    def _send(self, file: FoundFile, before: Record | None, folder: Location) -> str:
        target = self._resumed(file, folder / self._name(file))
        self._names_used[target.url] += 1
        if self._names_used[target.url] > 1:
            raise DataError(
                f"{self._step.label}: {file.url} and another file would both become {target.url}.",
                "Give rename= something that tells them apart, such as {{ name }}.",
            )
        there = _stat(target)
        if there and self._is_source(target, there, file):
            raise self._step.refuse(f"{file.url} would be copied onto itself.", "Copy it to another folder.")
        # A run that was killed just after its upload leaves the file there, and no record.
        if not (there and self._has_content(target, there, file)):
            # After a move, the sink may hold the only copy of the older version.
            newer_version = before and before["to"] == target.url and not self._step.move
            if there and not (newer_version or self._step.overwrite):
                raise DataError(
                    f"{self._step.label}: {file.url} would replace another file, {target.url}.",
                    'Give each a name of its own, as in rename="{{ ds }}_{{ name }}", or set overwrite=True.',
                )
            target.files.put(self._source.content(file), target.path)
        log.info("Delivered %s to %s.", file.url, target.url)
        self.new, self.changed = self.new + (not before), self.changed + bool(before)
        return target.url

    def _resumed(self, file: FoundFile, target: Location) -> Location:
        """Return where a killed run left the file, if it did, or else `target`. Today's name may be another."""
        if not self._attempts:
            return target
        with self._attempts.locked(file.url) as attempt:
            if attempt and attempt["digest"] == file.digest:
                earlier = Location(target.files, attempt["path"])
                if (there := _stat(earlier)) and self._has_content(earlier, there, file):
                    return earlier
            self._attempts.write({file.url: {"digest": file.digest, "path": target.path}})
        return target

    def _name(self, file: FoundFile) -> str:
        rule, path = self._sink.rename, PurePosixPath(self._source.relative_path(file))
        if rule is None:
            name = str(path)
        elif isinstance(rule, str):
            parts = {"path": str(path), "name": path.name, "stem": path.stem, "suffix": path.suffix}
            name = self._context.render(rule, **parts)
        else:
            try:
                name = rule(str(path))
            except Exception as error:
                raise self._step.refuse(
                    f"rename= failed on {shown(str(path))}: {error!r}.", "Fix it."
                ) from None
        if not isinstance(name, str) or {"", ".", ".."} & set(name.split("/")):
            raise self._step.refuse(
                f"{file.url} would be named {shown(name)}.", "Give rename= a path inside the sink's folder."
            )
        return name

    def _has_content(self, target: Location, there: FileInfo, file: FoundFile) -> bool:
        if there.size != file.size:
            return False
        with suppress(FileNotFoundError, AccessError):
            local = target.files.fetch(target.path, self._context.scratch())
            same = content_digest(local)[0] == file.digest
            if not target.files.is_local:
                local.unlink()
            return same
        return False

    def _is_source(self, target: Location, there: FileInfo, file: FoundFile) -> bool:
        """Say whether the target is the file itself. A `move` would then remove the only copy."""
        source = self._source.listing.base.files
        if source.is_local and target.files.is_local:
            return os.path.realpath(target.path) == os.path.realpath(file.info.path)
        # One server may go by two names, and a login's home by two paths.
        twin = (PurePosixPath(there.path).name, there.size, there.modified) == (
            PurePosixPath(file.info.path).name, file.info.size, file.info.modified,
        )  # fmt: skip
        on_servers = isinstance(source, ServerFiles) and isinstance(target.files, ServerFiles)
        return target.url == file.url or (self._step.move and on_servers and twin)

    def _refuse_loop(self, folder: Location) -> None:
        listing = self._source.listing
        inside = f"{folder.path.rstrip('/')}/".startswith(f"{listing.base.path.rstrip('/')}/")
        if "**" in listing.pattern and inside and folder.files.url("/") == listing.base.files.url("/"):
            raise PipelineError(
                f"{self._step.label}: {listing.url} would also match what it delivers to {folder.url}.",
                "Copy to a folder outside it.",
            )


def _stat(target: Location) -> FileInfo | None:
    if isinstance(target.files, ServerFiles):
        target.files.sign_in()  # A wrong password is not to be tried a second time.
    with suppress(AccessError):  # A drop box takes files and shows none.
        return target.files.stat(target.path)
    return None
