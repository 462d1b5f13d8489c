"""Has Airflow import a project's DAG files, in a process and a home of its own."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from headrace.airflow.local.configuration import environment
from headrace.airflow.local.preparation import last_lines
from headrace.runtime.airflow_home import AirflowHome

_IMPORT = """
import json, pathlib, sys
from airflow.dag_processing.dagbag import DagBag
sys.path.append(sys.argv[1])
pathlib.Path(sys.argv[3]).write_text(json.dumps(DagBag(sys.argv[2]).import_errors))
"""


def import_errors(project: Path, under: Path) -> dict[Path, str]:
    """Return the import errors by file, for `under`: the dags folder or one file."""
    dags = project / "dags"
    with tempfile.TemporaryDirectory() as home:
        answer = Path(home, "errors.json")
        settings = {"AIRFLOW_HOME": home, "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
        settings |= {
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
            "AIRFLOW__CORE__PLUGINS_FOLDER": str(project / "plugins"),
        }
        done = subprocess.run(
            [sys.executable, "-P", "-c", _IMPORT, dags, under, answer],
            cwd=project,
            env=environment(AirflowHome(project)) | settings,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        errors = json.loads(answer.read_text()) if answer.exists() else {str(under): done.stderr}
    return {dags / file: last_lines(error) for file, error in errors.items()}
