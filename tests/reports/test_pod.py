"""`image=` under an Airflow that Headrace did not start: the real operator, R and rclone, on a stand-in cluster."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.reports.cluster import cluster
from tests.servers import installation

RESOURCES = {"requests": {"cpu": "8", "memory": "32Gi"}, "limits": {"memory": "32Gi", "nvidia.com/gpu": "1"}}
PIPELINE = """
p.sql("pages", "from (values ('/home', 9), ('/bags', 2)) as pages(path, hits)")
p.command(
    "draw",
    ["Rscript", "scripts/top_pages.R", "{{ inputs.pages }}", "{{ outputs.chart }}", "$(HOME) $$"],
    inputs="pages.csv", outputs="chart.png", image="example/r:4", timeout=600,
    pod={"namespace": "etl", "service_account_name": "lake-user", "container_resources": RESOURCES},
)
p.report("page").picture("chart")
p.command("broken", 'echo half > "$OUTPUT_HALF"; exit 3', outputs="half.csv", image="example/sh:1")
p.export("half", "lake://half.csv")
p.command("leaky", ["echo", "{{ var.value.api_token }}"], image="example/sh:1")
p.command("leaky_too", ["echo"], image="example/sh:1", pod={"arguments": ["{{ var.value.api_token }}"]})
dag = p.airflow_dag()
"""
RUN = """
import runpy
from airflow.utils import db
db.initdb()
run = runpy.run_path("dags/pods.py")["dag"].test()
print("STATES", sorted(f"{task.task_id}={task.state}" for task in run.get_task_instances()))
"""


@pytest.mark.xdist_group("redshift")
def test_a_pod_exchanges_files_through_the_lake(examples, s3, tmp_path):
    file = examples.pipeline(f"RESOURCES = {RESOURCES}{PIPELINE}", name="pods")
    tools = {"PATH": f"{installation.program('rclone').parent}{os.pathsep}{os.environ['PATH']}"}
    with cluster(examples.path, s3.env | tools) as kubernetes:
        extra = {"kube_config": json.dumps(kubernetes.config), "in_cluster": False}
        examples.connection("kubernetes_default", {"conn_type": "kubernetes", "extra": extra})
        examples.connection("lake", {**json.loads(s3.json), "conn_type": "s3", "host": s3.name})
        examples.variable("api_token", "hunter2hunter2")
        env = {"AIRFLOW_HOME": str(tmp_path / "airflow"), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
        env["AIRFLOW__CORE__DAGS_FOLDER"] = str(file)
        done = subprocess.run(
            [sys.executable, "-c", RUN], env=os.environ | env, capture_output=True, text=True
        )
    output = done.stdout + done.stderr
    assert dict(re.findall(r"(\w+)=(\w+)", output.rpartition("STATES")[2].partition("\n")[0])) == {
        **dict.fromkeys(["pages", "draw", "page"], "success"),
        "broken": "failed",
        "export_half": "upstream_failed",
        "leaky": "failed",
        "leaky_too": "failed",
    }, output
    assert "Drew 2 pages, led by /home" in output
    assert 'command "broken": its pod failed' in output and "a secret would be written" in output
    assert b"data:image/png;base64,iVBOR" in s3.get("_headrace/reports/pods/page/page.html")
    assert not [key for key in s3.files() if key.startswith("_headrace/pods/") or key == "half.csv"]
    assert not kubernetes.pods

    [spec] = [one for one in kubernetes.specs if one["metadata"]["namespace"] == "etl"]
    assert (spec["spec"]["serviceAccountName"], spec["spec"]["activeDeadlineSeconds"]) == ("lake-user", 600)
    assert [one["resources"] for one in spec["spec"]["initContainers"] + spec["spec"]["containers"]] == [
        {"requests": {"cpu": "8", "memory": "32Gi"}, "limits": {"memory": "32Gi"}},
        RESOURCES,
        {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "512Mi"}},
    ]
    assert len(kubernetes.specs) == 2 and s3.password not in json.dumps(kubernetes.specs)
    for pod, is_valid in [(spec, True), (spec | {"spec": spec["spec"] | {"volume": []}}, False)]:
        (tmp_path / "pod.yaml").write_text(json.dumps(pod))
        command = [installation.program("kubernetes-validate"), "--strict", tmp_path / "pod.yaml"]
        checked = subprocess.run(command, capture_output=True, text=True)
        assert (checked.returncode == 0) == is_valid, checked.stdout + checked.stderr
