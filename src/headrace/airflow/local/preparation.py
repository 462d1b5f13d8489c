"""Prepares for the components' start: runs the startup script, installs requirements.txt and migrates the database."""

import json
import subprocess
import sys
from importlib.metadata import requires

from headrace.airflow.local.configuration import AIRFLOW, airflow_version, environment, write_private
from headrace.model.errors import PipelineError, StepError, needs_extra
from headrace.model.log import log
from headrace.runtime.airflow_home import AirflowHome

_STARTUP_SCRIPTS = ("startup.sh", "startup_script/startup.sh")
_SHELL_OWN = ("_", "SHLVL", "PWD", "OLDPWD")
_SAVE_ENVIRONMENT = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"
# A trap, so that a script that ends with `exit 0` still hands on what it exported.
_SOURCE_SCRIPT = """
_headrace=("$@"); set --
trap '"${_headrace[0]}" -I -c "${_headrace[1]}" "${_headrace[2]}"' EXIT
. "$0"
"""


def run_startup_script(home: AirflowHome, marks: dict[str, str]) -> None:
    """Source the startup script, and keep what it exports for Airflow's processes."""
    exported = home.path / "startup.json"
    exported.unlink(missing_ok=True)
    name = next((name for name in _STARTUP_SCRIPTS if (home.project / name).is_file()), None)
    if name is None:
        return
    log.info("Running %s", name)
    before = environment(home) | marks
    write_private(exported, "{}")
    command = [
        "bash",
        "-c",
        _SOURCE_SCRIPT,
        str(home.project / name),
        sys.executable,
        _SAVE_ENVIRONMENT,
        str(exported),
    ]
    status = subprocess.run(command, cwd=home.project, env=before, stdin=subprocess.DEVNULL).returncode
    after = json.loads(exported.read_text()) if status == 0 else {}
    changed = {
        key: value for key, value in after.items() if before.get(key) != value and key not in _SHELL_OWN
    }
    write_private(exported, json.dumps(changed))
    if status:
        raise PipelineError(f"{name} ended with status {status}.", "Fix it: its output is above.")


def install_requirements(home: AirflowHome) -> None:
    """Install requirements.txt into this Python environment, so that `headrace run` has it too.

    A conflict changes nothing.
    """
    if not (home.project / "requirements.txt").is_file():
        return
    with needs_extra("airflow", "Installing requirements.txt"):
        from uv import find_uv_bin
    needed = [
        f"apache-airflow=={airflow_version()}",
        *(one for one in requires("headrace") or () if "extra ==" not in one),
    ]
    install = [find_uv_bin(), "pip", "install", "--python", sys.executable, "-r", "requirements.txt", *needed]
    tried = _run([*install, "--dry-run"], home)
    if tried.returncode:
        raise PipelineError(
            f"requirements.txt cannot be installed beside Airflow {airflow_version()} and Headrace, "
            f"so nothing was changed.\n{_without_log_noise(tried.stdout)}\n",
            "Loosen or remove the requirement that is named above.",
        )
    if "Would make no changes" not in tried.stdout:
        log.info("Installing requirements.txt into %s", sys.prefix)
        if (done := _run(install, home)).returncode:
            raise StepError(
                f"requirements.txt was not installed.\n{_without_log_noise(done.stdout)}\n", "Try again."
            )


def migrate(home: AirflowHome) -> None:
    if home.migrated.exists() and home.migrated.read_text() == airflow_version():
        return
    log.info("Setting up Airflow's database")
    if (done := _run([*AIRFLOW, "db", "migrate"], home)).returncode:
        raise StepError(
            f"Airflow's database could not be set up:\n{last_lines(done.stdout)}",
            "To start from an empty one, run: headrace down --reset",
        )
    write_private(home.migrated, airflow_version())


def last_lines(output: str) -> str:
    return "\n".join(f"  {line[:300]}" for line in output.strip().splitlines()[-12:])


def _without_log_noise(output: str) -> str:
    return "\n".join(line for line in output.strip().splitlines() if not line.startswith("Using Python"))


def _run(command: list[str], home: AirflowHome) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=home.project,
        env=environment(home),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
