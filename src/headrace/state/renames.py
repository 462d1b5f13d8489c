"""Carries state over to the new name of a pipeline or step that has `renamed_from=`.

The moves are worked out from a listing of the lake. Every file is copied before any is removed, no file is replaced,
and a marker is written last. So a rename that is killed is finished by the next run, tasks may do it side by side, and
it happens only once, even if the old name is used again. Receipts in a ledger are not moved: loads and copies look
them up under their former names.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from headrace.filesystems.base import TEMPORARY_SUFFIX, FileInfo
from headrace.filesystems.documents import DamagedFileError, read_document, read_replaceable, write_document
from headrace.filesystems.locate import Location, lake, locate
from headrace.model.context import STATE_FOLDER, Context
from headrace.model.errors import HeadraceError, PipelineError
from headrace.model.file_step import FileStep
from headrace.model.graph import Graph
from headrace.model.log import log
from headrace.model.step import Step
from headrace.state import garbage, history
from headrace.state.layout import CURRENT_REJECTS, file_cache_folder, folder_of

FORMAT = 1
# Window keys are named by their receipts, task outputs belong to one run, and the history is rewritten.
_MOVED_AREAS = (
    "mirrors",
    "kept files",
    "rejects",
    "check findings",
    "export receipts",
    "reports",
    "file cache",
)
_DEFAULT_NAME = r"(check|readable|load|export)_{}(_\d+)?"
_MANIFEST = re.compile(r"(\d{10})(-.+\.json)")
_ANY_FORMAT = 1 << 30


class _StepRename(NamedTuple):
    old: str
    step: Step
    is_shared: bool
    """Whether the old name keeps its state too, because a step of the same kind still has that name."""

    @property
    def marker(self) -> str:
        return f"steps/{self.step.name}/{self.old}.json"


def former_names(step: Step, graph: Graph) -> list[str]:
    """Return a step's earlier names. One that is named after its input by default follows that input."""
    names, source = list(step.renamed_from), getattr(step, "step", None)
    if source and (match := re.fullmatch(_DEFAULT_NAME.format(re.escape(source)), step.name)):
        names += [f"{match[1]}_{old}{match[2] or ''}" for old in graph.provider(source).renamed_from]
    return [name for name in dict.fromkeys(names) if name != step.name]


def follow_renames(graph: Graph, context: Context) -> None:
    """Move what is stored under former names. A dry run moves nothing, and reads the lake as if it had."""
    pipeline = graph.pipeline
    pipelines = [name for name in pipeline.renamed_from if name != pipeline.name]
    steps = [
        _StepRename(old, step, _is_in_use(old, step, graph))
        for step in graph.order
        for old in former_names(step, graph)
    ]
    if not (pipelines or steps) or not context.find_connection("lake"):
        return
    with lake(context) as root:
        markers = _markers(root, pipeline.name)
        pipelines = [name for name in pipelines if _marker_of(name) not in markers]
        # What comes from another pipeline has had only the step renames that were done there.
        done = set.intersection(*(_markers(root, name) for name in pipelines)) if pipelines else markers
        due = [rename for rename in steps if rename.marker not in done]
        if not (pipelines or due):
            return
        moves = _Moves(root, pipeline.name, pipelines, context)
        if _markers(root, pipeline.name) != markers:  # Another task has finished, and may be writing by now.
            follow_renames(graph, context)
            return
        moves.plan(due)
        if context.dry:
            context.lake_redirects = moves.copies()
            return
        moves.apply()
        _move_history(pipeline.name, pipelines, due, context)
        _move_local_copies(pipeline.name, pipelines, due, context)
        _mark_done(root, pipeline.name, pipelines, steps, context)


def _is_in_use(old: str, step: Step, graph: Graph) -> bool:
    """Say whether the old name's state has an owner. On some disks, names that differ in case share their files."""
    other = graph.pipeline.steps.get(old)
    kinds = {step.kind, other.kind} if other else set()
    return len(kinds) == 1 or kinds == {"table", "api"} or old.lower() == step.name.lower()


# Markers


def _marker_of(pipeline: str) -> str:
    return f"pipelines/{pipeline}.json"


def _markers(root: Location, pipeline: str) -> set[str]:
    folder = root / folder_of("renames", pipeline)
    return {info.path.removeprefix(f"{folder.path}/") for info in _listed(folder)}


def _mark_done(
    root: Location, name: str, pipelines: list[str], steps: list[_StepRename], context: Context
) -> None:
    """Write the markers, and remove those of the names that were left, so that the user can go back to them."""
    folder = root / folder_of("renames", name)
    for marker in (*(rename.marker for rename in steps), *map(_marker_of, pipelines)):
        write_document(folder / marker, FORMAT, {}, context)
    left = [root / folder_of("renames", old) for old in pipelines if old.lower() != name.lower()]
    left += [folder / f"steps/{rename.old}" for rename in steps if not rename.is_shared]
    garbage.remove(root, [info.path for one in left for info in _listed(one)])


def _listed(folder: Location) -> Iterator[FileInfo]:
    return (info for info in folder.files.walk(folder.path) if not info.path.endswith(TEMPORARY_SUFFIX))


# Files in the lake


class _Moves:
    """Works out where each file belongs, and then puts it there."""

    def __init__(self, root: Location, name: str, pipelines: list[str], context: Context) -> None:
        self._root, self._name, self._context = root, name, context
        self._listed = {
            info.path: info
            for pipeline in (name, *pipelines)
            for area in _MOVED_AREAS
            for info in _listed(root / folder_of(area, pipeline))
        }
        self._files = dict(self._listed)
        """By the path that it is to have, each file as it is now."""
        self._pipelines = pipelines

    def plan(self, renames: list[_StepRename]) -> None:
        """Give the former pipelines' files to this one, and then those of former steps to today's."""
        for old in self._pipelines:
            for area in _MOVED_AREAS:
                source, target = (self._folder(area, pipeline) for pipeline in (old, self._name))
                self._give(self._below(source), source, target)
                if old.lower() != self._name.lower():
                    self._drop(self._below(source))
        found = [
            (rename, source, target, self._below(source))
            for rename in renames
            for source, target in self._places(rename)
        ]
        sources = {source: rename for rename, source, _, files in found if files}
        for rename, source, target, files in found:
            if files and target in sources:
                raise rename.step.refuse(
                    f'it takes the state of "{rename.old}" while {sources[target].step.label} takes its own.',
                    "Rename one step at a time, through a name that is free, and run the pipeline after each.",
                )
            self._give(files, source, target)
        self._drop(path for rename, _, _, files in found if not rename.is_shared for path in files)

    def copies(self) -> dict[str, FileInfo]:
        return {path: info for path, info in self._files.items() if path != info.path}

    def apply(self) -> None:
        copies, files = self.copies(), self._root.files
        for documents in (False, True):  # Documents last, so that none names a file that is yet to come.
            files.each(self._copy, [one for one in copies.items() if one[0].endswith(".json") == documents])
        garbage.remove(self._root, self._listed.keys() - self._files.keys())
        for area in _MOVED_AREAS:
            for pipeline in (*self._pipelines, self._name) if copies else ():
                files.prune(self._folder(area, pipeline))
        if copies:
            log.info("Carried %s files of state over from former names.", f"{len(copies):,}")

    def _copy(self, copy: tuple[str, FileInfo]) -> None:
        (path, source), files = copy, self._root.files
        with suppress(FileNotFoundError):  # Another task has moved it.
            local = files.fetch(source.path, self._context.scratch())
            if not files.stat(path):
                files.put(local, path)
            if not files.is_local:
                local.unlink()

    def _folder(self, area: str, pipeline: str) -> str:
        return f"{(self._root / folder_of(area, pipeline)).path}/"

    def _places(self, rename: _StepRename) -> Iterator[tuple[str, str]]:
        """Yield the old and the new path of each folder or file that a step has."""
        old, step = rename.old, rename.step
        for area, ending in {
            "table": [("mirrors", "/")],
            "api": [("mirrors", "/")],
            "check": [("rejects", "/"), ("check findings", ".json")],
            "export": [("export receipts", ".periods.json")],
            "report": [("reports", "/")],
        }.get(step.kind, ()):
            folder = self._folder(area, self._name)
            yield folder + old + ending, folder + step.name + ending
        if isinstance(step, FileStep):
            # The step itself reports a fault in its URL.
            with (
                suppress(HeadraceError),
                locate(self._context.render(step.url), step.conn, self._context) as at,
            ):
                source, target = (
                    self._root / file_cache_folder(self._name, name, step.conn, at.url)
                    for name in (old, step.name)
                )
                yield f"{source.path}/", f"{target.path}/"

    def _below(self, place: str) -> dict[str, FileInfo]:
        return {path: info for path, info in self._files.items() if path.startswith(place)}

    def _drop(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._files.pop(path, None)

    def _give(self, files: dict[str, FileInfo], source: str, target: str) -> None:
        """Add files to the new name. Where that has a file already, it is the newer one, and stays."""
        area = next(area for area in _MOVED_AREAS if target.startswith(self._folder(area, self._name)))
        incoming = {target + path.removeprefix(source): info for path, info in files.items()}
        if area == "mirrors":
            incoming = self._with_newest_manifests(incoming)
        for path, info in incoming.items():
            folder, _, name = path.rpartition("/")
            if area == "reports" and name.endswith(".html"):
                path = f"{folder}/{folder.rpartition('/')[2]}.html"
            elif name == CURRENT_REJECTS and path in self._files and (replaced := self._read(info)):
                path = f"{folder}/{replaced['content']}.json"
            elif area == "check findings" and path in self._files:
                del self._files[path]  # The check runs again, and so finds which rejects are current.
                continue
            self._files.setdefault(path, info)

    def _with_newest_manifests(self, incoming: dict[str, FileInfo]) -> dict[str, FileInfo]:
        """Return mirrors' files with only each one's newest manifest, numbered to follow any that the new name has.

        The old mirror wins, because it may hold rows that the source has deleted since.
        """
        files = {path: info for path, info in incoming.items() if not path.endswith(".json")}
        for folder in {path.rpartition("/")[0] for path in incoming}:
            old, own = _manifests(incoming, folder), _manifests(self._files, folder)
            if not old or old[-1].rest in {one.rest for one in own}:
                continue
            if own and (self._read(own[-1].info) or {}).get("deleted"):
                first, second = (
                    self._root.files.url(one[-1].info.path).rpartition("/")[0] for one in (old, own)
                )
                raise PipelineError(
                    f"{first} cannot be carried over: {second} has kept deleted rows of its own.",
                    "Remove the folder whose rows may go, or take renamed_from= out.",
                )
            number = max(old[-1].number, own[-1].number + 1 if own else 0)
            files[f"{folder}/{number:010}{old[-1].rest}"] = old[-1].info
        return files

    def _read(self, info: FileInfo) -> dict[str, Any] | None:
        with suppress(DamagedFileError):  # Its owner names it.
            return read_document(Location(self._root.files, info.path), _ANY_FORMAT, self._context)
        return None


class _Manifest(NamedTuple):
    number: int
    rest: str
    """The rest of its name, which no other manifest has."""
    info: FileInfo


def _manifests(files: dict[str, FileInfo], folder: str) -> list[_Manifest]:
    """Return a mirror's manifests, oldest first."""
    found = ((_MANIFEST.fullmatch(path.removeprefix(f"{folder}/")), files[path]) for path in sorted(files))
    return [_Manifest(int(match[1]), match[2], info) for match, info in found if match]


# State outside those areas


def _move_history(name: str, pipelines: list[str], renames: list[_StepRename], context: Context) -> None:
    """Put today's names in the history's documents, which a backfill and the dashboard go by."""
    names = {(one.old, one.step.kind): one.step.name for one in renames if not one.is_shared}

    def move(info: FileInfo) -> None:
        source = Location(root.files, info.path)
        target = root / name / info.path.rpartition("/")[2]
        if before := read_replaceable(source, history.FORMAT, context):
            after: dict[str, Any] = history.masked(before) | {"pipeline": name}
            after["steps"] = [
                step | {"name": names.get((step["name"], step["kind"]), step["name"])}
                for step in after["steps"]
            ]
            if after != before:
                write_document(target, history.FORMAT, after, context)
        if source.path.lower() != target.path.lower():
            root.files.remove(source.path)

    with history.history_folder(context) as root:
        for pipeline in [*pipelines, name] if names else pipelines:
            root.files.each(move, [info for info in _listed(root / pipeline) if info.path.endswith(".json")])


def _move_local_copies(name: str, pipelines: list[str], renames: list[_StepRename], context: Context) -> None:
    """Move this machine's copies of mirrors that are in a bucket. A copy that is missing is downloaded again."""
    cache = context.project / STATE_FOLDER / "cache/mirrors"
    steps = [(f"{name}/{one.old}", f"{name}/{one.step.name}") for one in renames if not one.is_shared]
    for old, new in [*((old, name) for old in pipelines), *steps]:
        with suppress(OSError):
            (cache / old).rename(cache / new)
