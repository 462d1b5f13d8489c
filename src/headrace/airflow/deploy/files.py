"""Writes a project's deploy folder."""

import re
import secrets
import sys
from importlib.metadata import distributions, metadata, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from headrace.airflow.deploy.wheel import write_wheel
from headrace.airflow.local.configuration import airflow_version, new_fernet_key
from headrace.model.pipeline_spec import PipelineSpec
from headrace.runtime.environment import CONNECTION_PREFIX, VARIABLE_PREFIX, read_dotenv

FOLDER = "deploy"
_TEMPLATES = Path(__file__).parent / "templates"
_PASSWORDS = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "ADMIN_PASSWORD", "API_SECRET_KEY", "JWT_SECRET")
# The deployment has its own Airflow.
_NOT_DEPLOYED = ("airflow", "all")


def write_deployment(project: Path, pipelines: list[PipelineSpec], extras: list[str]) -> dict[Path, bool]:
    """Write the deploy folder, and return each file with whether it was written.

    Those that hold keys, or that people edit, are made only once.
    """
    folder = project / FOLDER
    folder.mkdir(exist_ok=True)
    for old in folder.glob("headrace-*.whl"):
        old.unlink()
    wheel, own = write_wheel(folder), project / "requirements.txt"
    lines = ["# Rewritten by `headrace package`. Add your own to the project's requirements.txt.\n"]
    lines.append(f"./{FOLDER}/{wheel.name}[{','.join(extras)}]\n".replace("[]", ""))
    (folder / "requirements.txt").write_bytes(
        "".join(lines).encode() + (own.read_bytes() if own.is_file() else b"")
    )

    image = f"apache/airflow:{airflow_version()}-python{sys.version_info.major}.{sys.version_info.minor}"
    name = re.sub(r"[^a-z0-9]+", "-", project.name.lower()).strip("-") or "headrace"
    once = {
        path.name: path.read_text().replace("@IMAGE@", image).replace("@NAME@", name)
        for path in sorted(_TEMPLATES.iterdir())
    }
    once |= {".gitignore": "*.env\n", ".env": _keys(), "connections.env": _connections(project, pipelines)}
    written = {wheel: True, folder / "requirements.txt": True}
    for file, text in once.items():
        path = folder / file
        written[path] = not path.exists()
        if written[path]:
            path.touch(0o600 if file.endswith(".env") else 0o666)
            path.write_text(text)
    return written


def known_extras() -> list[str]:
    return [
        name for name in metadata("headrace").get_all("Provides-Extra") or () if name not in _NOT_DEPLOYED
    ]


def installed_extras() -> list[str]:
    installed = {canonicalize_name(one.name) for one in distributions()}
    requirements = [Requirement(text) for text in requires("headrace") or ()]

    def is_installed(extra: str) -> bool:
        needed = (one for one in requirements if one.marker and one.marker.evaluate({"extra": extra}))
        return all(canonicalize_name(one.name) in installed for one in needed)

    return list(filter(is_installed, known_extras()))


def _keys() -> str:
    values = {name: secrets.token_hex(32 if "SECRET" in name else 16) for name in _PASSWORDS}
    values["FERNET_KEY"] = new_fernet_key()
    return "# Made for this deployment alone. Keep a copy: FERNET_KEY decrypts its connections.\n" + "".join(
        f"{name}={value}\n" for name, value in values.items()
    )


def _connections(project: Path, pipelines: list[PipelineSpec]) -> str:
    """List the connections by name only: the values on this machine are seldom those of a server, and may be secret."""
    used = {conn for pipeline in pipelines for step in pipeline.steps.values() for conn in step.connections()}
    names = {
        CONNECTION_PREFIX + conn.upper()
        for conn in {"lake", "warehouse", *used}
        if re.fullmatch(r"[\w-]+", conn)
    }
    names |= {name for name in read_dotenv(project) if name.startswith((CONNECTION_PREFIX, VARIABLE_PREFIX))}
    return (
        "# Fill these in, in single quotes, or make them in Airflow's UI.\n"
        "# lake must be storage that every worker reaches, such as 's3://bucket/prefix'.\n"
    ) + "".join(f"# {name}=''\n" for name in sorted(names))
