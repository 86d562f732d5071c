"""The Airflow plugin that puts the Memory page in the UI."""

import os

from airflow.plugins_manager import AirflowPlugin


class Agoranomos(AirflowPlugin):  # type: ignore[misc]
    name = "agoranomos"

    # Every task loads the plugins too, and must not pay for a web application.
    if "AIRFLOW_API_APPS" in os.environ:
        from agoranomos_airflow.internals import web

        fastapi_apps = [{"name": "Agoranomos", "app": web.app, "url_prefix": f"/{web.PREFIX}"}]
        external_views = [
            {"name": "Memory", "href": f"{web.ROOT}{web.PREFIX}/memory", "url_route": "memory", "destination": "nav"}
        ]
