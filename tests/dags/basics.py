import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from airflow.sdk import dag, get_current_context, task

DATA = Path("/opt/airflow/data")


def conf():
    return get_current_context()["dag_run"].conf


def wait_for_gate(name):
    """Hold the task until the test makes this file. Each start leaves a line, to count side effects."""
    with (DATA / f"{name}.starts").open("a") as starts:
        starts.write("start\n")
    print("Waiting at the gate")
    deadline = time.monotonic() + 1200
    while not (DATA / name).exists() and time.monotonic() < deadline:
        time.sleep(0.1)


@dag(schedule=None)
def gated():
    @task
    def wait():
        wait_for_gate(conf()["gate"])

    wait()


@dag(schedule=None)
def backlog():
    @task
    def wait(number):
        wait_for_gate(conf()["gate"])

    wait.expand(number=list(range(12)))


@dag(schedule=None)
def failing():
    @task
    def divide():
        print("About to divide [bold]by zero[/bold]")
        return 1 / conf().get("by", 0)

    divide() >> task(task_id="after")(lambda: None)()


@dag(schedule=None)
def surroundings():
    @task
    def look():
        context = get_current_context()
        from helpers.greeting import GREETING

        return {
            "ds": context["ds"],
            "zone": time.strftime("%z"),
            "retries": context["task"].retries,
            "owner": context["task"].owner,
            "macro": context["macros"].shop.currency(),
            "helper": GREETING,
            "environment": subprocess.run(["env"], capture_output=True, text=True).stdout,
        }

    @task
    def call_host():
        with socket.create_connection(("host.docker.internal", conf()["port"]), timeout=10) as connection:
            return connection.recv(100).decode()

    @task
    def run_from_tmp():
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "script")
            script.write_text("#!/bin/sh\necho ran\n")
            script.chmod(0o700)
            return subprocess.run([script], capture_output=True, text=True).stdout.strip()

    @task
    def write_files():
        (DATA / "out.txt").write_text("for the host")
        Path("/tmp/passed.txt").write_text("for the next task")
        return "/tmp/passed.txt"

    @task
    def read_file(path):
        return Path(path).read_text()

    @task
    def warehouse_reach():
        import psycopg
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        hook = PostgresHook("warehouse")
        login = hook.get_connection("warehouse")
        try:
            psycopg.connect(host=login.host, user=login.login, password=login.password, dbname="airflow")
        except psycopg.OperationalError as error:
            return [hook.get_first("SELECT current_database()")[0], str(error)]

    look(), call_host(), run_from_tmp(), read_file(write_files()), warehouse_reach()


@dag(schedule=None)
def big_file():
    @task
    def write():
        with tempfile.TemporaryFile() as file:
            block = os.urandom(2**20)
            for _ in range(3 * 1024):
                file.write(block)
            return file.tell()

    write()


gated(), backlog(), failing(), surroundings(), big_file()
