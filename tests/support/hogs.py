"""One round of the memory drill: offenders run out of memory beside two innocent tasks."""

import re
import uuid
from dataclasses import dataclass

from support.site import wait_until

SHAPES = (
    "at_once",
    "slowly",
    "with_pandas",
    "in_a_bash_command",
    "in_threads",
    "in_small_children",
    "in_daemons",
    "in_a_pool",
    "in_shared_memory",
    "in_a_shm_file",
    "in_a_memfd",
    "in_system_v",
    "in_one_system_call",
    "two_at_once",
)
BYSTANDERS = ("small_and_busy", "forked")
MIB = 2**20


@dataclass(frozen=True)
class Outcome:
    offenders: int
    explained: int
    innocents_lost: int
    restarted: bool
    memory_came_back: bool
    kernel_kills: int


def held_and_kernel_kills(site):
    script = (
        "from agoranomos_airflow.memory.cgroup import Cgroup; c = Cgroup(); print(c.held().total, c.kernel_kills())"
    )
    return map(int, site.execute(site.task_service, "python", "-c", script).split())


def forget(site, *dag_ids):
    """So that an offender arrives unknown. A known one would wait until it had the container to itself."""
    site.sql(f"DELETE FROM agoranomos.memory_peaks WHERE dag_id = ANY('{{{','.join(dag_ids)}}}')")


class Arena:
    def __init__(self, site):
        self.site = site
        site.execute(site.task_service, "uv", "pip", "install", "--quiet", "--target", "/tmp/libraries", "pandas")
        self.gather_bystanders()

    def gather_bystanders(self):
        self.gate = uuid.uuid4().hex
        self.bystanders = self.site.start_run("bystanders", gate=self.gate)
        for name in BYSTANDERS:
            self.bystanders.wait_for(name, "running")
        wait_until(lambda: len(self.task_processes()) == 10, "the bystanders to fork")

    def task_processes(self):
        rows = self.site.containers()[self.site.task_service].top(ps_args="-o pid,args")["Processes"]
        return {
            pid for pid, title in rows if re.match(r"airflow worker -- [0-9a-f]{8}-|.* -S -c |head -c|tail$", title)
        }

    def dismiss_bystanders(self):
        (self.site.home / "data" / self.gate).touch()
        return self.bystanders.wait().tasks()

    def play(self, shape):
        site = self.site
        forget(site, "hog", "bash_hog")
        starts, innocents = site.starts(), self.task_processes()
        held, kills = held_and_kernel_kills(site)
        if shape == "in_a_bash_command":
            runs = [site.start_run("bash_hog")]
        else:
            runs = [
                site.start_run("hog", shape=name) for name in {"two_at_once": ["at_once", "slowly"]}.get(shape, [shape])
            ]

        def restarted():
            return site.starts() != starts

        wait_until(
            lambda: all(run.state() in ("success", "failed") for run in runs) or restarted(), "the offenders", 180
        )
        if restarted():
            return Outcome(len(runs), 0, len(BYSTANDERS), True, True, 0)
        (held_after, kills_after), left = held_and_kernel_kills(site), self.task_processes()
        return Outcome(
            offenders=len(runs),
            explained=sum(is_explained(run.log("take")) and run.state() == "failed" for run in runs),
            innocents_lost=sum(task["state"] != "running" for task in self.bystanders.tasks())
            or int(not innocents <= left),
            restarted=False,
            memory_came_back=left <= innocents and held_after < held + 100 * MIB,
            kernel_kills=kills_after - kills,
        )


def is_explained(log):
    beginnings = ("Stopped for memory", "Also running: ", "What to change: ")
    ending = log.splitlines()[-3:]
    return len(ending) == 3 and all(map(str.startswith, ending, beginnings)) and "Likely out of memory" not in log
