"""Shows the dashboard as a tab on a DAG's page. Every task loads the plugin, so the web app is made on first use."""

from functools import cache
from typing import Any
from urllib.parse import urlsplit

from airflow.configuration import conf

_PREFIX = "/headrace"
_TAG = "headrace"
_REFRESH_SECONDS = 10


class _App:
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await _app()(scope, receive, send)


APP: Any = {"name": "Headrace", "app": _App(), "url_prefix": _PREFIX}
TAB: Any = {
    "name": "Reports",
    "destination": "dag",
    "url_route": "headrace",
    "href": urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
    + _PREFIX
    + "/{DAG_ID}/",
    "applies_to": {"dag.tags.name": [_TAG]},
}


@cache
def _app() -> Any:
    from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
    from airflow.api_fastapi.core_api.security import requires_access_dag
    from fastapi import Depends, FastAPI, Request, Response

    from headrace.airflow.environment import AirflowEnvironment
    from headrace.model.pipeline_spec import PipelineSpec
    from headrace.runtime.context import RunContext
    from headrace.runtime.dashboard import NOT_FOUND, answer
    from headrace.runtime.project import project_of

    # Reports hold a DAG's data, so they also take the permission that guards its XComs.
    needed = [Depends(requires_access_dag("GET", entity)) for entity in (None, DagAccessEntity.XCOM)]
    app = FastAPI(openapi_url=None, dependencies=needed)

    @app.get("/{dag_id}/{path:path}")
    def page(dag_id: str, path: str, request: Request) -> Response:
        found = NOT_FOUND
        if pipelines := _pipelines_of(dag_id):
            environment = AirflowEnvironment(project_of())
            with RunContext(PipelineSpec("project"), environment=environment, dry=True) as context:
                found = answer(path, request.query_params, pipelines, context, _REFRESH_SECONDS)
        return Response(found.body, found.status, found.headers)

    return app


def _pipelines_of(dag_id: str) -> list[str]:
    """Find a DAG's pipelines by its tasks' outputs: a DAG may have another name than its pipeline, or hold several."""
    from airflow.models.asset import AssetModel, TaskOutletAssetReference
    from airflow.models.dag import DagTag
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session() as session:
        outputs = session.scalars(
            select(AssetModel.name)
            .join(TaskOutletAssetReference)
            .where(TaskOutletAssetReference.dag_id == dag_id, AssetModel.uri.startswith("headrace://"))
        ).all()
        if outputs:
            return sorted({name.partition(".")[0] for name in outputs})
        # One without outputs goes by its name, unless some other DAG holds a pipeline of that name.
        is_tagged = session.scalar(select(DagTag.name).where(DagTag.dag_id == dag_id, DagTag.name == _TAG))
        of_that_name = AssetModel.name.startswith(f"{dag_id}.", autoescape=True)
        is_taken = session.scalar(select(AssetModel.id).where(of_that_name).limit(1))
    return [dag_id] if is_tagged and not is_taken and "." not in dag_id else []
