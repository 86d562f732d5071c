"""Stops are gentle, faults heal, and task code holds few secrets. The shared stacks run on shortened timers."""

import json
import signal

import pytest

from agoranomos.settings import SECRETS
from support import faults
from support.faults import LongTask
from support.site import wait_until


def read_until(command, text):
    assert any(text in line for line in command.stdout), f"The command ended without saying {text!r}."


def as_worker(stack, *command):
    """What task code can do with the password in its memory."""
    return stack.containers()["valkey"].exec_run(["valkey-cli", "--user", "worker", *command]).output.decode()


def test_a_restart_drains_first(stack):
    run = stack.start_run("backlog", gate="drain")
    file, starts = stack.home / "data/drain.starts", stack.starts()
    wait_until(lambda: file.exists() and len(file.read_text().split()) == 4, "four tasks to start")
    with stack.begin("restart") as restart:
        read_until(restart, "Waiting for backlog.wait[")
        wait_until(lambda: "queued" not in {task["state"] for task in run.tasks()}, "the broker to be emptied")
        (stack.home / "data/drain").touch()
        read_until(restart, "Preparing the databases")
        assert len(file.read_text().split()) == 4
        assert restart.wait() == 0, restart.stdout.read()
    assert {(task["state"], task["try_number"]) for task in run.wait().tasks()} == {("success", 1)}
    assert len(file.read_text().split()) == 12
    assert all(stack.starts()[service] != start for service, start in starts.items())


@pytest.mark.only("local")
def test_a_drain_that_times_out_is_interrupted_or_is_killed_leaves_a_working_stack(stack):
    task, starts = LongTask(stack), stack.starts()
    assert "Still running: long_task.work" in stack.cli("down", "--timeout", "1", code=1).stderr
    for number, code in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        with stack.begin("down") as down:
            read_until(down, "Waiting for long_task.work")
            down.send_signal(number)
            assert down.wait() == code
        assert stack.start_run("quick").wait().state() == "success"
    assert task.finish() == ("success", 1, 1)
    assert stack.starts() == starts


@pytest.mark.only("celery")
def test_now_says_what_will_run_again_and_it_does_even_without_retries(stack):
    run = stack.start_run("gated", gate="now").wait_for("wait", "running")
    assert "will run again at the next start: gated.wait" in stack.cli("restart", "--now").stderr
    (stack.home / "data/now").touch()
    assert run.wait().result("wait") == ("success", 2)


@pytest.mark.only("local")
def test_plain_compose_stop_is_gentle(stack):
    task, runner = LongTask(stack), stack.containers()[stack.task_service]
    with stack.begin("compose", "stop") as stop:
        wait_until(lambda: b"shutdown" in (log := runner.logs(tail=20)) or b"Shutting down" in log, "the signal")
        task.release()
        assert stop.wait() == 0
    # The database after those that need it, as a reboot might.
    for name, container in sorted(stack.containers().items()):
        if name != "airflow-init":
            container.start()
    faults.await_health(stack)
    assert task.finish() == ("success", 1, 1)


@pytest.mark.parametrize("fault", [faults.crash, faults.hang])
def test_the_scheduler_comes_back_by_itself(stack, fault):
    task, starts = LongTask(stack), stack.starts()
    fault(stack, "airflow-scheduler")
    faults.await_restart(stack, "airflow-scheduler", starts)
    assert task.finish() == ("success", 1 if stack.uses_celery else 2, 1)
    assert stack.start_run("quick").wait().state() == "success"
    faults.await_health(stack)


@pytest.mark.only("celery")
def test_a_killed_workers_task_runs_again(stack):
    task, starts = LongTask(stack), stack.starts()
    faults.crash(stack, "airflow-worker")
    faults.await_restart(stack, "airflow-worker", starts)
    assert task.finish() == ("success", 2, 1)
    faults.await_health(stack)


@pytest.mark.parametrize("name", ["KILL", "STOP"])
@pytest.mark.only("local")
def test_the_pool_goes_on_without_its_idle_workers(stack, name):
    starts = stack.starts()
    script = f"kill -{name} $(grep -las '<idl[e]>' /proc/[0-9]*/cmdline | cut -d/ -f3)"
    stack.execute("airflow-scheduler", "sh", "-c", script)
    assert stack.start_run("quick").wait().result("one") == ("success", 1)
    assert stack.starts() == starts


@pytest.mark.only("local")
def test_a_task_outlasts_an_outage_of_postgres_and_the_scheduler_is_not_taken_for_stuck(stack):
    task, starts = LongTask(stack), stack.starts()
    scheduler = stack.containers()["airflow-scheduler"]
    with faults.stopped(stack, "postgres"):
        wait_until(lambda: stack.containers()["airflow-scheduler"].health == "unhealthy", "the outage to show")
        assert b"lost the database" in scheduler.logs(tail=200)
    faults.await_health(stack)
    assert stack.start_run("quick").wait().state() == "success"
    assert task.finish() == ("success", 1, 1)
    assert stack.starts()[stack.task_service] == starts[stack.task_service]


@pytest.mark.only("celery")
def test_work_goes_on_through_a_restart_of_the_broker(stack):
    task = LongTask(stack)
    with faults.stopped(stack, "valkey"):
        meanwhile = stack.start_run("quick").wait_for("one", "queued")
    assert meanwhile.wait().result("one") == ("success", 1)
    assert task.finish() == ("success", 1, 1)
    faults.await_health(stack)


@pytest.mark.only("celery")
def test_a_queue_that_nobody_serves_is_named_and_a_lost_message_is_sent_again(stack):
    run = stack.start_run("unserved")
    wait_until(lambda: "'nobody', which no worker serves" in stack.cli("status", code=None).stdout, "the report")
    assert not stack.json("status", code=1)["healthy"]
    assert "nobody" in as_worker(stack, "brpop", "nobody", "1")
    stack.cli(
        "airflow",
        "celery",
        "add-queue",
        "-H",
        f"celery@{stack.containers()['airflow-worker'].short_id}",
        "-q",
        "nobody",
    )
    assert run.wait().result("one") == ("success", 1)


@pytest.mark.only("celery")
def test_no_result_that_a_task_writes_harms_the_scheduler(stack):
    task, starts = LongTask(stack), stack.starts()
    celery_id = stack.sql(f"SELECT external_executor_id FROM task_instance WHERE run_id = '{task.run.id}'")
    marker = "/opt/airflow/data/unpickled"
    exception = f'{{"exc_module": "logging", "exc_type": "FileHandler", "exc_message": ["{marker}"]}}'
    for payload in (
        f"cbuiltins\nopen\n(S'{marker}'\nS'w'\ntR.",  # a pickle that makes an empty file
        f'{{"task_id": "other", "status": "FAILURE", "result": {exception}}}',
        '{"task_id": [], "status": {}}',
        "[" * 5000,
    ):
        assert as_worker(stack, "-n", "1", "setex", f"celery-task-meta-{celery_id}", "600", payload).strip() == "OK"
        assert stack.start_run("quick").wait().state() == "success"
    assert task.finish() == ("success", 1, 1)
    assert not (stack.home / "data/unpickled").exists()
    assert stack.starts() == starts
    assert "gave no results" not in stack.cli("logs", "scheduler", "--tail", "100").stdout
    for forbidden in (
        ["flushall"],
        ["config", "get", "*"],
        ["keys", "*"],
        ["set", "x", "1"],
        ["publish", "/0.celery.pidbox", "x"],
    ):
        assert "NOPERM" in as_worker(stack, *forbidden), forbidden


def test_the_audit_finds_what_remains_and_nothing_else(stack):
    done = stack.cli("secrets", "audit", "--json")
    audit = json.loads(done.stdout)
    in_memory = ["VALKEY_WORKER_PASSWORD"]
    if not stack.uses_celery:
        in_memory = ["AIRFLOW_API_SECRET_KEY", "AIRFLOW_DB_PASSWORD", "AIRFLOW_FERNET_KEY", "AIRFLOW_JWT_SECRET"]
    reachable = {name: routes for name, routes in audit["reachable"].items() if routes}
    assert "network" in reachable.pop("WAREHOUSE_PASSWORD")
    assert reachable == {name: ["memory"] for name in in_memory}
    assert audit["opens_metadata_database"] != stack.uses_celery
    assert not [name for name in SECRETS if stack.setting(name) in done.text]

    (stack.home / "data/notes.txt").write_text(f"password: {stack.password}\n")
    assert "finds AIRFLOW_ADMIN_PASSWORD through: files" in stack.cli("secrets", "audit", code=1).stdout
    (stack.home / "data/notes.txt").unlink()


@pytest.mark.only("celery")
def test_doctor_runs_a_real_task_names_a_changing_dag_and_takes_full_slots_for_busy(stack):
    source = "import time\nfrom airflow.sdk import DAG\ndag = DAG('restless', description=str(time.time()))\n"
    (stack.dags / "restless.py").write_text(source)
    report = wait_until(lambda: "restless changed" in (text := stack.cli("doctor").stdout) and text, "a second parse")
    (stack.dags / "restless.py").unlink()
    assert "A real task ran" in report
    assert "hello changed" not in report

    run = stack.start_run("backlog", gate="full")
    wait_until(lambda: stack.json("status")["tasks"]["running"] == 4, "every slot to be taken")
    assert "All 4 slots are busy" in stack.cli("doctor").stdout
    (stack.home / "data/full").touch()
    run.wait()
