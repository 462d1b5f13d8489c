"""Names the folders in the lake that hold a pipeline's state."""

from headrace.model.digest import digest

ROOT = "_headrace"
AREAS = {
    "mirrors": f"{ROOT}/mirrors",
    "kept files": f"{ROOT}/kept-files/1",
    "rejects": f"{ROOT}/rejects",
    "check findings": f"{ROOT}/checks",
    "export receipts": f"{ROOT}/exports",
    "reports": f"{ROOT}/reports",
    "window keys": f"{ROOT}/keys",
    "file cache": f"{ROOT}/files",
    "task outputs": f"{ROOT}/runs",
    "history": f"{ROOT}/history",
    "renames": f"{ROOT}/renames",
}
"""Each of these folders holds a folder for each pipeline."""

CURRENT_REJECTS = "current.json"
FILE_CACHE_INDEX = "rows.json"
FILE_CACHE_FORMAT = REJECTS_FORMAT = 2


def folder_of(area: str, pipeline: str) -> str:
    return f"{AREAS[area]}/{pipeline}"


def file_cache_folder(pipeline: str, step: str, conn: str | None, url: str) -> str:
    return f"{folder_of('file cache', pipeline)}/{digest(step, conn, url)[:16]}"
