"""Defines what Airflow's provider manager asks of a package."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "headrace",
        "name": "Headrace",
        "description": "ETL pipelines as native Airflow DAGs.",
        "asset-uris": [{"schemes": ["headrace"], "handler": None}],
    }
