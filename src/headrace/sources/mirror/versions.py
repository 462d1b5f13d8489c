"""Lists the versions in a mirror's folder, and says which of its files are still needed.

Every name starts with the number of the version that added it, so garbage collection needs no lock.
"""

import time
from collections.abc import Iterable, Mapping
from contextlib import closing

from headrace.filesystems.base import TEMPORARY_SUFFIX, FileInfo
from headrace.filesystems.documents import DamagedFileError
from headrace.filesystems.locate import Location
from headrace.model.context import Context
from headrace.model.step import Step
from headrace.sources.mirror.manifest import Manifest, read_manifest
from headrace.state.task_outputs import TaskOutputs

_GRACE_SECONDS = 3600
_ABANDONED_SECONDS = 86_400

Listing = Mapping[str, FileInfo]


def list_folder(folder: Location) -> Listing:
    return {info.path.rpartition("/")[2]: info for info in folder.files.walk(folder.path, 1)}


def manifest_names(listing: Iterable[str]) -> list[str]:
    """Return the names of the manifests, with the newest last."""
    return sorted(name for name in listing if name.endswith(".json") and number_of(name))


def number_of(name: str) -> int:
    return int(name[:10]) if name[:10].isdigit() else 0


def version_of(manifest_name: str) -> str:
    return manifest_name.partition("-")[2].partition("-")[0]


def needed_files(step: Step, folder: Location, listing: Listing, context: Context) -> set[str]:
    """Return the names in `listing`, of a step's mirror, that must stay. All do if the newest manifest is damaged."""
    newest = next(reversed(manifest_names(listing)), None)
    try:
        manifest = read_manifest(folder / newest, context) if newest else None
    except DamagedFileError:
        manifest = None
    if not (newest and manifest):
        return set(listing)
    return listing.keys() - unused_files(step, folder, listing, newest, manifest, context)


def unused_files(
    step: Step, folder: Location, listing: Listing, name: str, current: Manifest, context: Context
) -> set[str]:
    """Return the files that can go once `current` has been committed under `name`.

    That version stays, as do those that unfinished Airflow runs use, and for an hour the one before it.
    """
    first_kept = number_of(name) - (_age(listing[name]) < _GRACE_SECONDS)
    # A newer file is a killed run's only once no live run could still be about to commit it.
    unused = {
        one
        for one in listing.keys() - current.files() - {name}
        if (number_of(one) or one.endswith(TEMPORARY_SUFFIX))
        and (0 < number_of(one) < first_kept or _age(listing[one]) > _ABANDONED_SECONDS)
    }
    if not unused:
        return unused
    with closing(TaskOutputs(context)) as outputs:  # A fingerprint's version starts with the manifest's.
        in_use = {version.partition("-")[0] for version in outputs.versions_in_use(step)}
    for other in manifest_names(list_folder(folder)):
        if other != name and (number_of(other) >= first_kept or version_of(other) in in_use):
            try:
                manifest = read_manifest(folder / other, context)
            except DamagedFileError:
                manifest = None
            if not manifest:  # It may name any file, or another run is collecting garbage.
                return set()
            unused -= manifest.files() | {other}
    return unused


def _age(info: FileInfo) -> float:
    return time.time() - info.modified if info.modified else 0
