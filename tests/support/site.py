"""An installation of a test's own, driven as a user drives it: through the CLI, Compose and the REST API."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import quote

import docker
import requests

from agoranomos import compose_binary, envfile, scaffold

REPOSITORY = Path(__file__).resolve().parents[2]
CELERY = "compose.yaml:compose.celery.yaml"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, timeout=120, interval=0.3):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up after {timeout} s of waiting for {what}."
        time.sleep(interval)
    return result


def copy_checkout(folder):
    """What a fresh clone holds, without anything of the developer's own installation."""
    scaffold.copy_stack(folder)
    shutil.copy(REPOSITORY / "agoranomos", folder)
    shutil.copytree(REPOSITORY / "locks", folder / "locks")
    shutil.copytree(REPOSITORY / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))


def environment_with_compose(binary, folder):
    """An environment whose `docker compose` is this binary, and which otherwise has the user's Docker settings."""
    if not binary:
        return {}
    usual = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    (folder / "cli-plugins").mkdir(parents=True)
    for name in ("config.json", "contexts"):
        if (usual / name).exists():
            (folder / name).symlink_to(usual / name)
    (folder / "cli-plugins/docker-compose").symlink_to(binary)
    return {"DOCKER_CONFIG": str(folder)}


class Site:
    def __init__(self, home, launcher=None, environment=None, account=None):
        self.home = home
        self.launcher = launcher or home / "agoranomos"
        self.environment = {**os.environ, **(environment or {})}
        self.account = account or {}
        self.engine = docker.from_env()
        self._token = None

    @classmethod
    def clone(cls, home, environment=None, **settings):
        copy_checkout(home)
        site = cls(home, environment=environment)
        site.set(**({"AIRFLOW_PORT": free_port()} | settings))
        return site

    def add_test_dags(self):
        shutil.copytree(REPOSITORY / "tests/dags", self.home / "dags/tests", dirs_exist_ok=True)

    def set(self, **values):
        dotenv = self.home / ".env"
        text = dotenv.read_bytes().decode("utf-8-sig") if dotenv.exists() else ""
        dotenv.write_bytes(envfile.updated(text, {name: str(value) for name, value in values.items()}, {}).encode())

    def setting(self, name):
        entry = envfile.parse((self.home / ".env").read_text(encoding="utf-8-sig"), {}).get(name)
        return entry.value if entry else None

    def _options(self):
        return {"cwd": self.home, "env": self.environment, "text": True, "stdin": subprocess.DEVNULL, **self.account}

    def _run(self, command, code, timeout=1800):
        done = subprocess.run(command, capture_output=True, timeout=timeout, **self._options())
        done.text = done.stdout + done.stderr
        assert code is None or done.returncode == code, f"{command[1:]} exited {done.returncode}:\n{done.text}"
        return done

    def cli(self, *arguments, code=0):
        return self._run([self.launcher, *arguments], code)

    def begin(self, *arguments):
        """The CLI, running beside the test."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # A test run in the background has SIGINT ignored, and a child would inherit that.
        pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen([self.launcher, *arguments], **pipes, **self._options())

    def json(self, *arguments, code=0):
        return json.loads(self.cli(*arguments, "--json", code=code).stdout)

    def plain_compose(self, *arguments, code=0):
        has_plugin = self._run(["docker", "compose", "version"], None).returncode == 0
        return self._run([*(["docker", "compose"] if has_plugin else compose_binary.find()), *arguments], code)

    @property
    def project(self):
        return self.setting("COMPOSE_PROJECT_NAME")

    @property
    def uses_celery(self):
        return "celery" in (self.setting("COMPOSE_FILE") or "")

    @property
    def task_service(self):
        return "airflow-worker" if self.uses_celery else "airflow-scheduler"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.setting('AIRFLOW_PORT') or 8080}"

    def containers(self):
        labels = [f"com.docker.compose.project={self.project}", "com.docker.compose.oneoff=False"]
        found = self.engine.containers.list(all=True, filters={"label": labels}, ignore_removed=True)
        return {container.labels["com.docker.compose.service"]: container for container in found}

    def starts(self):
        """When each lasting container began. It changes with any restart or replacement."""
        lasting = {name: each for name, each in self.containers().items() if name != "airflow-init"}
        return {name: (each.id, each.attrs["State"]["StartedAt"]) for name, each in lasting.items()}

    def execute(self, service, *command, **options):
        code, text = self.containers()[service].exec_run(list(command), **options)
        assert code == 0, text.decode()
        return text.decode().strip()

    def sql(self, query, database="airflow"):
        return self.execute("postgres", "psql", "-U", "postgres", "-d", database, "-Atc", query)

    def request(self, method, path, token=None, **options):
        with requests.Session() as session:
            session.trust_env = False
            headers = {"Accept": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
            return session.request(method, self.url + path, headers=headers, timeout=60, **options)

    def log_in(self, username, password):
        reply = self.request("POST", "/auth/token", json={"username": username, "password": password})
        return reply.json()["access_token"] if reply.ok else None

    def api(self, method, path, **options):
        reply = self.request(method, f"/api/v2/{path}", self._token, **options)
        if reply.status_code in (401, 403):
            self._token = self.log_in("admin", self.setting("AIRFLOW_ADMIN_PASSWORD"))
            reply = self.request(method, f"/api/v2/{path}", self._token, **options)
        assert reply.ok, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def dag_ids(self):
        return {dag["dag_id"] for dag in self.api("GET", "dags", params={"limit": 100})["dags"]}

    def start_run(self, dag_id, **conf):
        def can_run():
            # A DAG is listed a moment before it has its details.
            return dag_id in self.dag_ids() and self.request("GET", f"/api/v2/dags/{dag_id}/details", self._token).ok

        wait_until(can_run, f"{dag_id} to be parsed")
        self.api("PATCH", f"dags/{dag_id}", json={"is_paused": False})
        body = {"logical_date": datetime.now(timezone.utc).isoformat(), "conf": conf}
        return Run(self, dag_id, self.api("POST", f"dags/{dag_id}/dagRuns", json=body)["dag_run_id"])

    def remove(self):
        if (self.home / ".env").exists() and self.project:
            self.cli("down", "--now", "--volumes", "--yes")
            with suppress(docker.errors.APIError):
                # The layers stay, for the next test's build.
                self.engine.images.remove(f"localhost/agoranomos/airflow:{self.project}", noprune=True)


class Run:
    def __init__(self, site, dag_id, run_id):
        self.site, self.dag_id, self.id = site, dag_id, run_id
        self.path = f"dags/{dag_id}/dagRuns/{quote(run_id, safe='')}"

    def state(self):
        return self.site.api("GET", self.path)["state"]

    def wait(self, timeout=240):
        wait_until(lambda: self.state() in ("success", "failed"), f"the end of {self.dag_id}", timeout, 0.5)
        return self

    def tasks(self):
        return self.site.api("GET", f"{self.path}/taskInstances", params={"limit": 100})["task_instances"]

    def task(self, task_id):
        return next(task for task in self.tasks() if task["task_id"] == task_id)

    def result(self, task_id):
        task = self.task(task_id)
        return task["state"], task["try_number"]

    def wait_for(self, task_id, state, timeout=120):
        wait_until(lambda: self.task(task_id)["state"] == state, f"{task_id} to be {state}", timeout)
        return self

    def log(self, task_id, attempt=1, map_index=-1):
        path = f"{self.path}/taskInstances/{task_id}/logs/{attempt}"
        content = self.site.api("GET", path, params={"full_content": True, "map_index": map_index})["content"]
        return "\n".join(" ".join([str(line["event"]), *line.get("sources", ())]) for line in content)

    def value(self, task_id):
        return self.site.api("GET", f"{self.path}/taskInstances/{task_id}/xcomEntries/return_value")["value"]
