"""Writes the local Airflow's configuration, keys and environment."""

import base64
import configparser
import io
import json
import os
import secrets
import sys
from importlib.metadata import version
from pathlib import Path

from headrace.model.errors import needs_extra
from headrace.runtime.airflow_home import LOCAL_MARK, AirflowHome
from headrace.runtime.environment import CONNECTION_PREFIX, VARIABLE_PREFIX, read_dotenv

HOST, USER, DEFAULT_PORT = "127.0.0.1", "admin", 8080
AIRFLOW = (sys.executable, "-P", "-m", "airflow")  # -P: never import a folder of the project in its place.

# For one person on one machine. AIRFLOW__SECTION__KEY, in the environment or .env, overrides these.
_TUNING = {
    "core.load_examples": "False",
    "core.parallelism": "4",
    "core.min_serialized_dag_update_interval": "0",
    "scheduler.scheduler_idle_sleep_time": "0.2",
    "scheduler.orphaned_tasks_check_interval": "10",
    "scheduler.task_instance_heartbeat_timeout": "60",
    "dag_processor.refresh_interval": "1",
    "dag_processor.bundle_refresh_check_interval": "1",
    "dag_processor.parsing_processes": "1",
    "dag_processor.print_stats_interval": "0",
    # Else the scheduler's log gets a copy of what each task prints, with its secrets unmasked.
    "logging.namespace_levels": "supervisor=CRITICAL",
    "logging.uvicorn_logging_level": "WARNING",
    "logging.colored_console_log": "False",
    "api.auto_refresh_interval": "1",
    "secrets.backend": "headrace.airflow.dotenv_backend.DotenvBackend",
}


def airflow_version() -> str:
    with needs_extra("airflow", "The local Airflow"):
        return version("apache-airflow")


def write_private(path: Path, text: str) -> None:
    """Write a file atomically, so that others cannot read it even for a moment."""
    partial = path.with_name(f"{path.name}.{os.getpid()}")
    partial.touch(0o600)
    partial.write_text(text)
    partial.replace(path)


def new_fernet_key() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()


def password(home: AirflowHome) -> str:
    return str(json.loads((home.path / "passwords.json").read_text())[USER])


def configure(home: AirflowHome, port: int) -> None:
    """Write the configuration.

    Keys and the password are made once. They stay in files: every task could read them in the environment.
    """
    if not home.keys.exists():
        write_private(home.path / "passwords.json", json.dumps({USER: secrets.token_urlsafe(12)}))
        keys = {"fernet": new_fernet_key(), "jwt": secrets.token_hex(64), "api": secrets.token_hex(32)}
        write_private(home.keys, json.dumps(keys))
    home.database.touch(0o600)
    settings = configparser.ConfigParser(interpolation=None)
    for name, value in (_TUNING | _fixed(home, port, json.loads(home.keys.read_text()))).items():
        section, _, key = name.partition(".")
        settings.read_dict({section: {key: value.replace("%", "%%")}})
    text = io.StringIO()
    settings.write(text)
    header = "# Rewritten by `headrace up`. To change a setting, put AIRFLOW__SECTION__KEY=value in .env.\n"
    write_private(home.path / "airflow.cfg", header + text.getvalue())


def _fixed(home: AirflowHome, port: int, keys: dict[str, str]) -> dict[str, str]:
    """Return the settings that keep it local and private, whatever the shell holds for some other Airflow."""
    return {
        "core.dags_folder": str(home.project / "dags"),
        "core.plugins_folder": str(home.project / "plugins"),
        "core.executor": "LocalExecutor",
        "core.auth_manager": "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager",
        "core.simple_auth_manager_users": f"{USER}:admin",
        "core.simple_auth_manager_all_admins": "False",
        "core.simple_auth_manager_passwords_file": str(home.path / "passwords.json"),
        "core.fernet_key": keys.get("fernet", ""),
        "core.execution_api_server_url": f"http://{HOST}:{port}/execution/",
        "database.sql_alchemy_conn": f"sqlite:///{home.database}",
        "database.sql_alchemy_conn_async": f"sqlite+aiosqlite:///{home.database}",
        "scheduler.scheduler_health_check_server_host": HOST,
        "api.host": HOST,
        "api.port": str(port),
        "api.base_url": f"http://{HOST}:{port}",
        "api.secret_key": keys.get("api", ""),
        "api_auth.jwt_secret": keys.get("jwt", ""),
    }


def environment(home: AirflowHome) -> dict[str, str]:
    """Return the environment of Airflow's processes.

    Connections and variables in .env are left out: they are read when used.
    """
    dotenv = read_dotenv(home.project)
    values = {
        name: value
        for name, value in dotenv.items()
        if not name.startswith((CONNECTION_PREFIX, VARIABLE_PREFIX))
    }
    values |= os.environ
    if (exported := home.path / "startup.json").exists():
        values |= json.loads(exported.read_text())
    fixed = {"AIRFLOW__" + name.upper().replace(".", "__") for name in _fixed(home, 0, {})}
    fixed = {name + suffix for name in fixed for suffix in ("", "_CMD", "_SECRET")} | {"AIRFLOW_CONFIG"}
    no_proxy = ",".join(filter(None, [values.get("no_proxy") or values.get("NO_PROXY"), HOST]))
    return {name: value for name, value in values.items() if name not in fixed} | {
        "AIRFLOW_HOME": str(home.path),
        "HEADRACE_PROJECT": str(home.project),
        LOCAL_MARK: "1",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), values.get("PATH", os.defpath)]),
        "no_proxy": no_proxy,
        "NO_PROXY": no_proxy,
    }
