"""A supervisor's side of the protection, for one try of one task."""

import os
import signal
from contextlib import suppress

from agoranomos_airflow.memory import amounts, board, census, processes
from agoranomos_airflow.memory.cgroup import Cgroup


class Watch:
    def __init__(self, cgroup: Cgroup, pid: int, key: str, label: str, reserved: int) -> None:
        self._cgroup = cgroup
        born = processes.look_up(pid)
        inherited = processes.footprint(os.getpid()).anonymous
        self._task = board.Task(pid, os.getpid(), born.started if born else 0, key, label, inherited, reserved)
        self._kills_while_well = cgroup.kernel_kills()
        self._seen_peak = 0
        board.clear(pid)
        board.post(pid, self._task)
        board.call_guard()

    def look(self) -> None:
        """Called whenever the supervisor wakes. It covers the tasks too short for the guard to see."""
        kills, pid = self._cgroup.kernel_kills(), self._task.pid
        process = processes.look_up(pid)
        if process and not process.is_dying:
            self._kills_while_well = kills
            self._seen_peak = max(self._seen_peak, processes.footprint(pid).anonymous - self._task.inherited)
        self._reap_orphans()

    def _reap_orphans(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) is not None:
                if ended.si_pid == self._task.pid:  # Airflow reaps that one
                    return
                os.waitpid(ended.si_pid, 0)

    @property
    def cap(self) -> int:
        return (board.task(self._task.pid) or self._task).cap

    @property
    def verdict(self) -> board.Verdict | None:
        return board.verdict(self._task.pid)

    @property
    def peak(self) -> int:
        verdict = self.verdict
        return max(board.usage(self._task.pid).peak, self._seen_peak, verdict.used if verdict else 0)

    def after_sigkill(self) -> None:
        """Ask the cgroup's counter whether the kernel did it, and if so end the rest of the task."""
        pid = self._task.pid
        if not self.verdict and board.claim_kernel_kill(self._kills_while_well, self._cgroup.kernel_kills()):
            others = {task.label: board.usage(task.pid).now for task in board.tasks() if task.pid != pid}
            airflow = min(self._cgroup.held().total - sum(others.values()), amounts.AIRFLOW_ITSELF)
            board.post(pid, board.Verdict("kernel", self.peak, others, max(airflow, 0), 0))
            processes.send((each.pid for each in census.members_of(self._task, processes.scan())), signal.SIGKILL)

    def end(self) -> None:
        self._reap_orphans()
        board.clear(self._task.pid)


def declare_cap(cap: int) -> None:
    """In the task's own process, which alone has the parsed task."""
    if task := board.task(os.getpid()):
        board.post(task.pid, task._replace(cap=cap))
        board.call_guard()
