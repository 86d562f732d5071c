"""Ways to break a test's own stack."""

import os
import signal
import time
import uuid
from contextlib import contextmanager

from support.site import wait_until

BLOCKING_TRIGGER = """
import pathlib, time
from airflow.triggers.base import BaseTrigger, TriggerEvent

class BlocksOnce(BaseTrigger):
    def serialize(self):
        return "blocking_trigger.BlocksOnce", {}

    async def run(self):
        mark = pathlib.Path("/opt/airflow/data/blocked")
        if not mark.exists():
            mark.touch()
            time.sleep(3600)
        yield TriggerEvent(True)
"""


class LongTask:
    def __init__(self, site):
        self._gate = site.home / "data" / uuid.uuid4().hex
        self.run = site.start_run("long_task", gate=self._gate.name)
        wait_until(lambda: self.count("start"), "the long task to start")

    def count(self, event):
        file = self._gate.with_suffix(".events")
        return file.read_text().split().count(event) if file.exists() else 0

    def release(self):
        self._gate.touch()

    def finish(self):
        """Its state, its starts and its side effects."""
        self.release()
        return self.run.wait(timeout=400).state(), self.count("start"), self.count("end")


def crash(site, *services):
    """SIGKILL from outside. Unlike `docker kill`, this leaves the restart to Docker's own policy."""
    containers = [site.containers()[service] for service in services]
    is_ours_to_kill = os.geteuid() == 0 and "Desktop" not in site.engine.info()["OperatingSystem"]
    for container in containers:
        os.kill(container.attrs["State"]["Pid"], signal.SIGKILL) if is_ours_to_kill else container.kill()
    for container in [] if is_ours_to_kill else containers:
        container.start()


def hang(site, service):
    """Stop the service's main process, the oldest child of process 1 that is not the guard."""
    script = """for pid in $(grep -ls '^PPid:.1$' /proc/[0-9]*/status | cut -d/ -f3 | sort -n); do
        grep -qa 'memory[.]guard' /proc/$pid/cmdline || { kill -STOP $pid; exit; }; done; exit 1"""
    site.execute(service, "sh", "-c", script)


@contextmanager
def frozen(site, *services):
    containers = [site.containers()[service] for service in services]
    for container in containers:
        container.pause()
    try:
        yield
    finally:
        for container in containers:
            container.unpause()


@contextmanager
def stopped(site, service):
    container = site.containers()[service]
    container.stop()
    try:
        yield
    finally:
        container.start()


@contextmanager
def cut_off(site, service):
    network, container = site.engine.networks.get(f"{site.project}_default"), site.containers()[service]
    network.disconnect(container)
    try:
        yield
    finally:
        network.connect(container, aliases=[service])


def wipe_broker(site):
    with stopped(site, "valkey"):
        site.plain_compose("run", "--rm", "--entrypoint", "find", "valkey", "/data", "-mindepth", "1", "-delete")


def await_restart(site, service, starts):
    wait_until(lambda: site.starts()[service] != starts[service], f"{service} to start again", 240)


def await_health(site):
    def is_healthy():
        lasting = [each for name, each in site.containers().items() if name != "airflow-init"]
        return all(each.status == "running" and each.health == "healthy" for each in lasting)

    wait_until(is_healthy, "every service to be healthy", 240, 1)


def seconds_until_work_flows(site):
    """From now until a new task has started."""
    began = time.time()

    def trigger():
        try:
            return site.start_run("quick")
        except (AssertionError, OSError):  # the api-server or its database is not back yet
            return None

    run = wait_until(trigger, "the api-server", 240, 1)
    assert run.wait(timeout=400).result("one") == ("success", 1)
    return (
        float(site.sql(f"SELECT extract(epoch FROM start_date) FROM task_instance WHERE run_id = '{run.id}'")) - began
    )
