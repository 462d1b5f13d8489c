"""Runs a command that has an `image` as a KubernetesPodOperator, whose files travel through the lake."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowException

from headrace.airflow.operators import PipelineOperator, StepOperator
from headrace.model.command_step import CommandStep
from headrace.model.digest import digest
from headrace.model.errors import StepError, needs_extra, sensitive
from headrace.model.secrets import known_secrets

if TYPE_CHECKING:
    from headrace.engines.command import Files
    from headrace.filesystems.locate import Location
    from headrace.filesystems.s3 import S3Files
    from headrace.model.context import Context
    from headrace.model.results import StepResult
    from headrace.runtime.context import RunContext

TRANSFER_IMAGE = "rclone/rclone:1.68.2"
FOLDER = PurePosixPath("/headrace")
# The container that stores the outputs runs beside the program, so Kubernetes adds up what the two ask for.
_SIDECAR_RESOURCES = {"cpu": "250m", "memory": "512Mi"}

# The program's container holds a pipe open, so the one beside it learns of its end however that comes.
_PREPARE = f"mkdir -m 777 {FOLDER}/inputs {FOLDER}/outputs && mkfifo -m 666 {FOLDER}/ended"
_FETCH = f'{_PREPARE} && {{ [ -z "$1" ] || rclone copy "$1" {FOLDER}/inputs; }}'
_RUN = f': > {FOLDER}/started; exec 3> {FOLDER}/ended; "$@" 3>&- && echo ok >&3'
_STORE = (
    f"for _ in `seq 60`; do [ -e {FOLDER}/started ] || sleep 1; done; [ -e {FOLDER}/started ] || exit 1; "
    f'[ "`cat {FOLDER}/ended`" != ok ] || rclone copy {FOLDER}/outputs "$1"'
)


class _WithPods:
    """Runs commands as pods.

    The Airflow of `headrace up` has no cluster, and runs the program as `headrace run` does.
    """

    def _run(self, run: "RunContext") -> list["StepResult"]:
        from headrace.engines.command import image_runner

        token = image_runner.set(None if run.environment.embedded else run_pod)
        try:
            return super()._run(run)  # type: ignore[misc,no-any-return]
        finally:
            image_runner.reset(token)


class PodStepOperator(_WithPods, StepOperator):
    pass


class PodPipelineOperator(_WithPods, PipelineOperator):
    pass


def run_pod(step: CommandStep, files: "Files", context: "Context") -> None:
    from headrace.filesystems.locate import lake

    # The same for each try, so that one which finds its pod still running also finds that pod's files.
    place = f"_headrace/pods/{step.pipeline}/{step.name}/{digest(context.values.id)[:16]}"
    inside = {
        side: {name: FOLDER / side / f"{name}-{path.name}" for name, path in paths.items()}
        for side, paths in files.items()
    }
    with _cluster_errors(step), lake(context) / place as exchange:
        operator = _operator(step, inside, exchange, context)
        try:
            for name, path in files["inputs"].items():
                exchange.files.put(path, (exchange / f"inputs/{inside['inputs'][name].name}").path)
            operator.execute_sync(get_current_context())
            for name, path in files["outputs"].items():
                output = exchange / f"outputs/{inside['outputs'][name].name}"
                if output.files.stat(output.path):
                    output.files.fetch(output.path, context.scratch()).replace(path)
        finally:
            for info in list(exchange.files.walk(exchange.path)):
                exchange.files.remove(info.path)


@contextmanager
def _cluster_errors(step: CommandStep) -> Iterator[None]:
    with needs_extra("kubernetes", f"{step.label}, with its image,"):
        from airflow.providers.cncf.kubernetes.operators import pod  # noqa: F401
        from kubernetes.client.exceptions import ApiException
        from kubernetes.config import ConfigException
        from urllib3.exceptions import HTTPError
    try:
        yield
    except (AirflowException, ApiException, ConfigException, HTTPError) as error:
        raise StepError(
            f"{step.label}: its pod failed. {sensitive(str(error).partition(chr(10))[0])}",
            'See its output above. Else check the connection "kubernetes_default", '
            "and that the pod's service account can read and write the lake.",
        ) from None


def _operator(step: CommandStep, inside: Any, exchange: "Location", context: "Context") -> Any:
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
    from kubernetes.client import models as k8s

    from headrace.engines.command import command_line

    argv, environment = command_line(step, inside, context)
    options = {"startup_timeout_seconds": 600, "container_logs": True} | context.render(dict(step.pod))
    in_spec = (*argv, *environment.values(), *map(str, options.get("arguments") or ()))
    if any(secret in text for secret in known_secrets() for text in in_spec):
        raise step.refuse(
            "a secret would be written into its pod's spec, which others can read.",
            'Keep it in a Kubernetes secret, and name that in pod={"env_from": [...]}.',
        )
    image = options.pop("transfer_image", TRANSFER_IMAGE)
    own = {
        "task_id": step.name,
        "image": context.render(step.image),
        "cmds": _as_written(["sh", "-c", _RUN, "sh", *argv] if step.outputs else argv),
        "env_vars": dict(zip(environment, _as_written(list(environment.values())), strict=True)),
        "active_deadline_seconds": step.timeout and max(round(step.timeout), 1),
    }
    try:
        operator = KubernetesPodOperator(**own, **options)
    except TypeError as error:
        raise step.refuse(
            f"pod= was refused: {' '.join(str(error).split())}",
            "It takes KubernetesPodOperator's arguments, but for the image, command, environment and deadline.",
        ) from None
    pod: Any = operator.build_pod_request_obj(get_current_context())
    operator.pod_request_obj = pod
    if not step.inputs and not step.outputs:
        return operator

    spec, mount = pod.spec, k8s.V1VolumeMount(name="headrace", mount_path=str(FOLDER))
    program, settings = spec.containers[0], _transfer_settings(step, exchange)
    remote = "lake:" + exchange.url.partition("://")[2]

    def transfer(name: str, script: str, argument: str, amounts: Mapping[str, str]) -> Any:
        # Logins that are given to the program are theirs too.
        return k8s.V1Container(
            name=name,
            image=image,
            command=_as_written(["sh", "-c", script, "sh", argument]),
            env=[*(program.env or ()), *(k8s.V1EnvVar(name=n, value=v) for n, v in settings.items())],
            env_from=program.env_from,
            volume_mounts=program.volume_mounts,
            security_context=program.security_context,
            resources=_transfer_resources(program.resources, amounts),
        )

    spec.volumes = [
        *(spec.volumes or ()),
        k8s.V1Volume(name="headrace", empty_dir=k8s.V1EmptyDirVolumeSource()),
    ]
    program.volume_mounts = [*(program.volume_mounts or ()), mount]
    # An init container ends before the program starts, so it can have the same CPUs and memory at no cost.
    fetch = transfer("fetch-inputs", _FETCH, f"{remote}/inputs" if step.inputs else "", {})
    spec.init_containers = [*(spec.init_containers or ()), fetch]
    if step.outputs:
        spec.containers.append(transfer("store-outputs", _STORE, f"{remote}/outputs", _SIDECAR_RESOURCES))
    return operator


def _transfer_resources(program: Any, amounts: Mapping[str, str]) -> Any:
    """Return requests and limits for CPU and memory only, and only those that the program has, as quotas demand."""
    # pod= may give a dict or one of the client's models.
    given = program.to_dict() if hasattr(program, "to_dict") else program or {}
    return {
        side: {name: amounts.get(name, own) for name, own in given[side].items() if name in ("cpu", "memory")}
        for side in ("requests", "limits")
        if given.get(side)
    }


def _transfer_settings(step: CommandStep, exchange: "Location") -> dict[str, str]:
    """Return the settings of rclone's remote `lake`. It logs in as the pod, so the spec holds no secret."""
    if exchange.url.startswith("gs://"):
        settings: dict[str, Any] = {"type": "gcs", "bucket_policy_only": "true"}
    elif exchange.url.startswith("s3://"):
        from headrace.filesystems.aws import service_config

        connection = cast("S3Files", exchange.files).connection
        extra = {**connection.extra, **service_config(connection, "s3")}
        settings = {"type": "s3", "provider": "Other" if extra.get("endpoint_url") else "AWS"}
        settings |= {"endpoint": extra.get("endpoint_url"), "region": extra.get("region_name")}
    else:
        raise step.refuse("a pod cannot reach a lake that is a folder.", 'Point "lake" at an s3 or gs URL.')
    settings |= {"env_auth": "true", "no_check_bucket": "true"}
    return {f"RCLONE_CONFIG_LAKE_{name.upper()}": value for name, value in settings.items() if value}


def _as_written(texts: list[str]) -> list[str]:
    """Escape dollar signs. Kubernetes fills in $(NAME), and takes $$ for one dollar sign."""
    return [text.replace("$", "$$") for text in texts]
