"""What a user does with a running stack, under both executors."""

import json
import socket
import threading
from collections import Counter
from csv import DictReader
from decimal import Decimal

import pytest

from agoranomos.settings import SECRETS
from support import browser
from support.site import REPOSITORY, wait_until

TUTORIALS = (
    "tutorial",
    "tutorial_dag",
    "tutorial_taskflow_api",
    "tutorial_taskflow_api_virtualenv",
    "tutorial_taskflow_templates",
)


def test_up_ends_with_the_address_and_shows_no_secret(stack):
    assert stack.url in stack.first_up.stdout
    assert "agoranomos credentials" in stack.first_up.stdout
    assert not [name for name in SECRETS if stack.setting(name) in stack.first_up.text]


def test_up_keeps_the_lines_of_dotenv_and_closes_it(stack):
    assert b"# my notes\r\nexport AIRFLOW_PORT = " in (stack.home / ".env").read_bytes()
    assert (stack.home / ".env").stat().st_mode & 0o777 == 0o600


def test_first_run_passes(stack):
    result = stack.json("run", "hello", "--conf", '{"name": "Athens"}')
    assert result["state"] == "success"
    assert {task["task_id"] for task in result["tasks"]} == {"greet", "count_letters", "report"}


def test_a_second_up_changes_nothing(stack):
    before = stack.starts(), stack.containers()["airflow-init"].id, (stack.home / ".env").read_bytes()
    assert "up to date" in stack.cli("up").stdout
    assert (stack.starts(), stack.containers()["airflow-init"].id, (stack.home / ".env").read_bytes()) == before


def test_plain_compose_sees_the_same_stack(stack):
    before = stack.starts()
    stack.plain_compose("up", "--detach", "--wait")
    assert stack.starts() == before


def test_every_service_is_confined(stack):
    for name, container in stack.containers().items():
        host, config = container.attrs["HostConfig"], container.attrs["Config"]
        assert 0 < host["Memory"] == host["MemorySwap"], name
        assert (host["CapDrop"], host["CapAdd"], host["ReadonlyRootfs"]) == (["ALL"], None, True), name
        assert host["LogConfig"]["Config"]["max-size"], name
        assert config["User"].split(":")[0] not in ("", "0", "root"), name
        if name != "airflow-init":
            assert host["RestartPolicy"]["Name"] == "unless-stopped", name
            assert container.attrs["State"]["Health"]["Status"] == "healthy", name
        published = [binding["HostIp"] for bindings in (host["PortBindings"] or {}).values() for binding in bindings]
        assert published == (["127.0.0.1"] if name == "airflow-api-server" else []), name
    assert stack.containers()[stack.task_service].attrs["HostConfig"]["Memory"] == 2 * 1024**3


def test_a_task_has_what_a_first_day_needs(stack):
    gateway = stack.execute(stack.task_service, "getent", "ahostsv4", "host.docker.internal").split()[0]
    is_desktop = "Desktop" in stack.engine.info()["OperatingSystem"]
    with socket.create_server(("127.0.0.1" if is_desktop else gateway, 0)) as server:
        threading.Thread(target=lambda: server.accept()[0].sendall(b"from the host"), daemon=True).start()
        run = stack.start_run("surroundings", port=server.getsockname()[1]).wait()
    assert [task["task_id"] for task in run.tasks() if task["state"] != "success"] == []

    seen = run.value("look")
    environment = seen.pop("environment")
    assert seen == {
        "ds": run.task("look")["logical_date"][:10],
        "zone": "+0545",
        "retries": 0,
        "owner": "policy",
        "macro": "drachma",
        "helper": "from a helper",
    }
    assert "SHOP_REGION=north $ide\n" in environment
    assert not [name for name in SECRETS if stack.setting(name) in environment]
    assert run.value("call_host") == "from the host"
    assert run.value("run_from_tmp") == "ran"
    assert run.value("read_file") == "for the next task"
    assert (stack.home / "data/out.txt").read_text() == "for the host"
    database, refusal = run.value("warehouse_reach")
    assert database == "warehouse"
    assert 'permission denied for database "airflow"' in refusal


def test_a_temporary_file_can_be_larger_than_the_memory_limit(stack):
    assert stack.start_run("big_file").wait().value("write") == 3 * 1024**3


def test_tasks_beyond_the_slots_wait_and_pass(stack):
    run = stack.start_run("backlog", gate="backlog")
    starts = stack.home / "data/backlog.starts"
    wait_until(lambda: starts.exists() and len(starts.read_text().split()) == 4, "four tasks to start")
    assert stack.json("status")["tasks"] == {"running": 4, "waiting": 8, "deferred": 0}
    waiting = "queued" if stack.uses_celery else "scheduled"
    assert Counter(task["state"] for task in run.tasks()) == {"running": 4, waiting: 8}
    (stack.home / "data/backlog").touch()
    assert {(task["state"], task["try_number"]) for task in run.wait().tasks()} == {("success", 1)}


def test_the_log_of_a_running_task_shows_no_error(stack):
    run = stack.start_run("gated", gate="live").wait_for("wait", "running")
    wait_until(lambda: "Waiting at the gate" in run.log("wait"), "the task's output")
    assert "Could not read" not in run.log("wait")
    (stack.home / "data/live").touch()
    run.wait()


def test_the_daily_pipeline_asks_before_unpausing_and_is_idempotent(stack):
    refusal = stack.cli("run", "daily_sales", code=1).stderr
    assert "later runs on its schedule" in refusal
    assert "--unpause" in refusal
    assert stack.api("GET", "dags/daily_sales")["is_paused"]

    revenue = Counter()
    for file in (REPOSITORY / "dags/demo/orders").glob("*.csv"):
        for order in DictReader(file.read_text().splitlines()):
            revenue[order["product"]] += int(order["quantity"]) * Decimal(order["unit_price"])
    expected = [f"{product}|{total}" for product, total in sorted(revenue.items())]
    query = "SELECT product, revenue FROM demo.daily_sales WHERE day = '2026-03-01' ORDER BY product"
    for date in ("2026-03-01", "2026-03-01T12:00"):
        assert "wait_for_export: deferred" in stack.cli("run", "daily_sales", "--date", date, "--unpause").stderr
        assert stack.sql(query, "warehouse").splitlines() == expected
    assert "already has a run" in stack.cli("run", "daily_sales", "--date", "2026-03-01", code=1).stderr
    assert "starts on 2026-01-01" in stack.cli("run", "daily_sales", "--date", "2025-03-01", code=1).stderr
    stack.api("PATCH", "dags/daily_sales", json={"is_paused": True})


def test_airflows_own_tutorials_pass(stack):
    examples = "/home/airflow/.local/lib/python3.13/site-packages/airflow/example_dags"
    (stack.dags / "sql").mkdir()
    for file in ("sql/tutorial_taskflow_template.sql", *(f"{name}.py" for name in TUTORIALS)):
        (stack.dags / file).write_text(stack.execute(stack.task_service, "cat", f"{examples}/{file}"))
    runs = [stack.start_run(name) for name in TUTORIALS]
    assert {run.dag_id: run.wait().state() for run in runs} == dict.fromkeys(TUTORIALS, "success")


def test_a_failed_run_shows_its_log_and_exits_1(stack):
    text = stack.cli("run", "failing", code=1).text
    assert "About to divide [bold]by zero[/bold]" in text
    assert "ZeroDivisionError" in text
    assert "after: upstream failed" in text


@pytest.mark.only("local")
def test_new_and_broken_files_are_noticed(stack):
    (stack.dags / "fresh.py").write_text("from airflow.sdk import DAG\ndag = DAG('fresh')\n")
    (stack.dags / "broken.py").write_text("from airflow.sdk import DAG\nimport no_such_module\n")
    wait_until(lambda: "fresh" in stack.dag_ids() and stack.json("status")["import_errors"], "both files")
    assert "broken.py: ModuleNotFoundError: No module named 'no_such_module'" in stack.cli("status").stdout
    assert "broken.py does not import" in stack.cli("doctor").stdout
    (stack.dags / "broken.py").unlink()


def test_a_task_log_is_readable_in_a_browser(stack):
    run = stack.start_run("hello", name="browser").wait()
    login = stack.json("credentials")
    assert login == {"url": stack.url, "username": "admin", "password": stack.password}
    with browser.logged_in(**login) as page:
        page.get(f"{stack.url}/dags/hello/runs/{run.id}/tasks/report")
        browser.wait_for_text(page, "Hello, browser! That greeting has 12 letters.")


def test_commands_pass_through(stack):
    assert stack.cli("airflow", "config", "get-value", "core", "max_map_length").stdout.split()[-1] == "77"
    assert "postgres" in stack.cli("compose", "ps", "--services").stdout
    assert stack.cli("shell", "sh", "-c", "echo $SHOP_REGION; exit 7", code=7).stdout == "north $ide\n"
    assert "database system is ready" in stack.cli("logs", "postgres", "--tail", "5000").stdout


def test_no_secret_is_in_a_log_or_a_process_list(stack):
    text = stack.cli("logs", "--tail", "100000").stdout
    text += json.dumps([each.top() for each in stack.containers().values() if each.status == "running"])
    assert "agoranomos_airflow.entrypoint" in text
    assert not [name for name in SECRETS if stack.setting(name) in text]
    assert "p%24w" not in text


@pytest.mark.only("celery")
def test_status_fails_while_a_service_is_stopped_and_up_mends_it(stack):
    stack.containers()["airflow-triggerer"].stop()
    status = stack.json("status", code=1)
    assert [service["service"] for service in status["services"] if not service["healthy"]] == ["airflow-triggerer"]
    assert not stack.json("doctor", code=1)["healthy"]
    stack.cli("up")
    for service in stack.json("status")["services"]:
        assert 0 < service["memory_used"] < service["memory_limit"]


@pytest.mark.only("local")
def test_our_patches_still_fit_this_airflow(stack):
    for script in sorted((REPOSITORY / "tests/airflow").glob("check_*.py")):
        assert stack.execute("airflow-scheduler", "python", "-c", script.read_text()).endswith("checked"), script.name
