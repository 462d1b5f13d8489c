"""Saves a project as text where it can be, and restores it as if it had never moved."""

import json
import os
import shutil
from contextlib import chdir
from pathlib import Path

import duckdb

MADE_AT = Path("/tmp/project")
_DATABASES = {"warehouse": ".headrace/warehouse.duckdb", "source": "source.duckdb"}
_VERSIONS = "file_versions.json"


def save(project, to):
    """Copy the project to `to`, with its databases exported and .headrace/ named state/, which git keeps."""
    files = [path for path in sorted(project.glob("[!.]*/**/*")) if path.is_file()]
    versions = {str(path.relative_to(project)): _version(path) for path in files if path.suffix[:3] != ".py"}
    shutil.copytree(project, to, ignore=shutil.ignore_patterns("*.duckdb", "__pycache__", ".airflow"))
    (to / ".headrace").rename(to / "state")
    (to / _VERSIONS).write_text(json.dumps(versions, indent=0) + "\n")
    with chdir(to):
        for name, path in _DATABASES.items():
            with duckdb.connect(project / path) as database:
                database.execute(f"set TimeZone = 'UTC'; export database '{name}'")


def restore(saved, project):
    """Copy a saved project into place. The paths and file versions in its records become those of the copies."""
    shutil.copytree(saved, project, dirs_exist_ok=True)
    (project / "state").rename(project / ".headrace")
    renewed = {str(MADE_AT): str(project)}
    for name, version in json.loads((saved / _VERSIONS).read_text()).items():
        modified = int(version.split("-")[2])
        os.utime(project / name, ns=(modified, modified))
        renewed[version] = _version(project / name)
    journals = project.glob(".headrace/.warehouse.duckdb.*")
    for record in [
        *project.glob(".headrace/**/*.json"),
        *journals,
        project / "warehouse/_headrace_ledger.csv",
    ]:
        text = record.read_text()
        for old, new in renewed.items():
            text = text.replace(old, new)
        record.write_text(text)
    with chdir(project):
        for name, path in _DATABASES.items():
            with duckdb.connect(project / path) as database:
                database.execute(f"import database '{name}'")


def _version(path):
    """Return what 0.1 records of a local file. No copy can keep the inode and the change time in it."""
    found = path.stat()
    return f"{found.st_size}-{found.st_ino}-{found.st_mtime_ns}-{found.st_ctime_ns}"
