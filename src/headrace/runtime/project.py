"""Finds the project folder, and the pipelines in it."""

import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from headrace.model.context import STATE_FOLDER
from headrace.model.errors import HeadraceError, PipelineError, did_you_mean
from headrace.model.log import log
from headrace.model.pipeline_spec import PipelineSpec, collect_pipelines

_import_folders: list[str] = []


def project_of(file: Path | None = None) -> Path:
    """Return the folder above the `dags` folder that holds `file`; else the nearest project around the current
    folder.
    """
    if chosen := os.environ.get("HEADRACE_PROJECT"):
        return Path(chosen).absolute()
    for folder in file.parents if file else ():
        if folder.name == "dags":
            return folder.parent
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / "dags").is_dir()), here)


def protect_state(project: Path, create: bool) -> None:
    """Close the state folder, and so all that is in it, to other users. It holds rows and keys."""
    folder = project / STATE_FOLDER
    try:
        if create:
            folder.mkdir(mode=0o700, exist_ok=True)
        if folder.is_dir() and (mode := folder.stat().st_mode) & 0o077:
            folder.chmod(mode & ~0o077)
    except OSError as error:  # A read-only disk, or another user's folder.
        log.warning("%s cannot be made private: %s. Its owner can, with chmod 700.", folder, error.strerror)


def pipeline_files(project: Path) -> list[Path]:
    """List the pipeline files. Files that never mention Headrace are plain DAGs or helpers, and are not run."""
    dags = project / "dags"
    if not dags.is_dir():
        raise PipelineError(
            f"{project} has no dags folder.", "Go to your project, or make one with: headrace init"
        )
    visible = (path for path in sorted(dags.rglob("*.py")) if "/." not in f"/{path.relative_to(dags)}")
    return [path for path in visible if b"headrace" in path.read_bytes()]


def _import_from(project: Path) -> None:
    """Make the project importable, in place of any project loaded before, whose modules may have the same names."""
    folders = [str(project / "dags"), str(project / "plugins")]
    if _import_folders and _import_folders != folders:
        inside = tuple(f"{folder}/" for folder in _import_folders)
        for name, module in list(sys.modules.items()):
            # Not getattr, which makes a lazy module load.
            if type(module) is ModuleType and str(vars(module).get("__file__")).startswith(inside):
                del sys.modules[name]
        sys.path[:] = [folder for folder in sys.path if folder not in _import_folders]
    _import_folders[:] = folders
    sys.path.extend(folder for folder in folders if folder not in sys.path)


def load_file(path: Path) -> list[PipelineSpec]:
    """Run a pipeline file, with the same folders to import from as Airflow gives it."""
    path = path.absolute()
    project = project_of(path)
    shown = str(path).removeprefix(f"{project}/")
    _import_from(project)
    module = ModuleType(f"_headrace_file_{path.stem}")
    sys.modules[module.__name__] = module
    module.__file__ = str(path)
    try:
        with collect_pipelines() as pipelines:
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        place = f"{shown} line {lines[-1] if lines else getattr(error, 'lineno', 1)}"
        if isinstance(error, HeadraceError):
            raise PipelineError(f"{place}: {error.marked_problem}", error.marked_fix) from None
        raise PipelineError(
            f"{place}: {type(error).__name__}: {getattr(error, 'msg', error)}", "Fix the file."
        ) from None
    # One that was imported belongs to its own file, unless a function there made it for this one.
    return [pipeline for pipeline in pipelines if pipeline.file == path]


def find_pipelines(target: str) -> list[PipelineSpec]:
    """Return the pipeline of that name, or those in that file."""
    if target.endswith(".py"):
        path = next((path for path in (Path(target), project_of() / target) if path.is_file()), None)
        if path is None:
            raise PipelineError(
                f"{target} does not exist.", "Give a pipeline's name or the path of its file."
            )
        if not (pipelines := load_file(path)):
            raise PipelineError(f"{target} declares no pipeline.", 'Add one: p = Pipeline("name").')
        return pipelines

    names, errors = [], []
    # Likely files first, so that one pipeline does not wait on the imports of all the others.
    mentions = {path: target.encode() in path.read_bytes() for path in pipeline_files(project_of())}
    for path in sorted(mentions, key=lambda path: (path.stem != target, not mentions[path])):
        try:
            pipelines = load_file(path)
        except PipelineError as error:
            if mentions[path] or path.stem == target:
                errors.append(error)
            continue
        if found := [pipeline for pipeline in pipelines if pipeline.name == target]:
            return found[:1]
        names += [pipeline.name for pipeline in pipelines]
    raise (
        errors[0]
        if errors
        else PipelineError(f'There is no pipeline "{target}".', did_you_mean(target, names, "pipelines"))
    )
