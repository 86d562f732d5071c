"""One long-lived stack for each executor, and a way to make more."""

import os

import pytest

from support.site import CELERY, Site, environment_with_compose, free_port

# Settings as people save them. Every test of the shared stacks runs on top of these.
AWKWARD = "p$w @x?y #z %41 it's"
DOTENV = (
    "\ufeff# my notes\r\n"
    "export AIRFLOW_PORT = {port}   # free\r\n"
    'AIRFLOW_TIMEZONE="Asia/Kathmandu"\r\n'
    "AIRFLOW_SCHEDULER_MEMORY=2G\r\n"
    "AIRFLOW_WORKER_MEMORY='2gb'\r\n"
    "DAGS_DIR=../my repo/dags\r\n"
    "AIRFLOW_ADMIN_PASSWORD='{password} 1'\r\n"
    "AIRFLOW_DB_PASSWORD='{password} 2'\r\n"
    "WAREHOUSE_PASSWORD='{password} 3'\r\n"
    "VALKEY_PASSWORD='{password} 4'\r\n"
    "VALKEY_WORKER_PASSWORD='{password} 6'\r\n"
    "POSTGRES_PASSWORD='{password} 5'"
)
SHORT_TIMERS = """
AGORANOMOS_STUCK_SECONDS=20
AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT=30
AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT=20
AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL=5
AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL=5
"""
USER_FILES = {
    "airflow.env": "SHOP_REGION='north $ide'\nAIRFLOW__CORE__MAX_MAP_LENGTH=77\n" + SHORT_TIMERS,
    "config/airflow_local_settings.py": "def task_policy(task):\n    task.owner = 'policy'\n",
    "plugins/shop.py": (
        "from airflow.plugins_manager import AirflowPlugin\n\n"
        "def currency():\n    return 'drachma'\n\n"
        "class Shop(AirflowPlugin):\n    name = 'shop'\n    macros = [currency]\n"
    ),
    "../my repo/dags/helpers/greeting.py": "GREETING = 'from a helper'\n",
}
COMPOSE_OF = {"local": "TEST_OLDEST_COMPOSE", "celery": "TEST_NEWEST_COMPOSE"}


@pytest.fixture(scope="session", params=["local", "celery"])
def stack(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    compose = environment_with_compose(os.environ.get(COMPOSE_OF[request.param]), folder / "docker")
    site = Site.clone(folder / "my stack", compose)
    dotenv = DOTENV.format(port=free_port(), password=AWKWARD.replace("'", "\\'"))
    (site.home / ".env").write_bytes((dotenv + (f"\r\nCOMPOSE_FILE={CELERY}" * (request.param == "celery"))).encode())
    site.add_test_dags()
    (folder / "my repo").mkdir()
    site.dags = (site.home / "dags").rename(folder / "my repo/dags")
    for name, text in USER_FILES.items():
        (site.home / name).parent.mkdir(exist_ok=True)
        (site.home / name).write_text(text)
    site.password = f"{AWKWARD} 1"
    try:
        site.first_up = site.cli("up")
        yield site
    finally:
        site.remove()


@pytest.fixture(autouse=True)
def nothing_runs_on(request):
    """A test that fails may leave tasks waiting at a gate. They must not fail the tests after it."""
    failures = request.session.testsfailed
    site = request.getfixturevalue("stack") if "stack" in request.fixturenames else None
    yield
    if site and request.session.testsfailed > failures and "arena" not in request.fixturenames:
        site.sql("UPDATE dag_run SET state = 'failed' WHERE state IN ('queued', 'running')")
        site.sql("UPDATE task_instance SET state = 'failed' WHERE state IN ('scheduled', 'queued', 'running')")


@pytest.fixture
def new_site(tmp_path):
    sites = []

    def make(name="site", **settings):
        sites.append(Site.clone(tmp_path / name, **settings))
        return sites[-1]

    yield make
    for site in reversed(sites):
        site.remove()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """One stack at a time: first the tests that make their own, then each shared stack's."""

    def executor(item):
        return item.callspec.params.get("stack", "") if hasattr(item, "callspec") else ""

    wanted = [item for item in items if all(executor(item) in mark.args for mark in item.iter_markers("only"))]
    items[:] = sorted(wanted, key=lambda item: ("", "local", "celery").index(executor(item)))
