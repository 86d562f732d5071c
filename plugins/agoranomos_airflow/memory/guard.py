"""The guard: a small process beside the tasks, which stops the one responsible before the kernel acts."""

import resource
import select
import signal
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agoranomos_airflow.memory import amounts, blame, board, processes, shared
from agoranomos_airflow.memory.amounts import GIB, MIB
from agoranomos_airflow.memory.census import Census, Group, members_of
from agoranomos_airflow.memory.cgroup import Cgroup

FASTEST_GROWTH = 6 * GIB  # in a second
CHANGE_WORTH_A_CENSUS = 8 * MIB
# The longest that tasks stay paused while memory is on its way back.
RELEASE_TIMEOUT = 10


def pause_before_next_look(room_left: int, tasks_run: bool, is_moving: bool) -> float:
    longest = 0.01 if is_moving and tasks_run else 0.05 if tasks_run else 0.25
    return min(max(room_left / FASTEST_GROWTH, 0.005), longest)


class Guard:
    def __init__(self, cgroup: Cgroup) -> None:
        self._cgroup = cgroup
        self._census = Census(keep_watch=self._pause_if_in_danger)
        self._paused: set[int] = set()
        self._kernel_kills = cgroup.kernel_kills()
        self._danger_line = self._held_at_census = 0
        self._earliest_census = self._latest_census = 0.0
        self._line = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        Path(board.GUARD_SOCKET).unlink(missing_ok=True)
        self._line.bind(board.GUARD_SOCKET)

    def run(self) -> None:
        # An earlier guard may have died while tasks were paused.
        processes.send((each.pid for each in processes.scan().values() if each.of_a_task), signal.SIGCONT)
        self._take_census()
        previous, was_called = 0, False
        while True:
            held, now = self._cgroup.held().total, time.monotonic()
            has_changed = was_called or abs(held - self._held_at_census) >= CHANGE_WORTH_A_CENSUS
            kernel_has_acted = has_changed and self._cgroup.kernel_kills() != self._kernel_kills
            if held >= self._danger_line or self._paused or kernel_has_acted:
                if not self._relieve():
                    self._wait(0.1)  # Airflow itself holds the memory: there is nobody to stop
            elif now >= (self._earliest_census if has_changed else self._latest_census):
                was_called = False
                self._take_census()
                self._enforce_caps()
            tasks_run, is_moving = bool(self._census.groups) or was_called, abs(held - previous) > MIB
            was_called |= self._wait(pause_before_next_look(self._danger_line - held, tasks_run, is_moving))
            previous = held

    def _pause(self, pids: Iterable[int]) -> bool:
        """Returns whether any of them was still running."""
        running = set(pids) - self._paused
        processes.send(running, signal.SIGSTOP)
        self._paused |= running
        return bool(running)

    def _pause_if_in_danger(self) -> None:
        """A census of many forks can take longer than a task needs to fill the margin."""
        if self._cgroup.held().total >= self._danger_line:
            self._pause(member.pid for group in self._census.groups for member in group.members)

    def _wait(self, seconds: float) -> bool:
        """Returns whether a process of a task has called."""
        if not select.select([self._line], [], [], seconds)[0]:
            return False
        message, descriptors, _, _ = socket.recv_fds(self._line, 16, 1)
        for descriptor in descriptors:
            self._census.accept_rollup(int(message), descriptor)
        return True

    def _take_census(self) -> None:
        began = time.process_time()
        # Read each time, since `docker update` can change it.
        self._danger_line = amounts.danger_line(self._cgroup.limit() or 1 << 60)
        held = self._cgroup.held()
        self._held_at_census = held.total
        self._census.take(held.shared)
        for group in self._census.groups:
            if group.task and group.members:
                used, posted = self._census.used[group.id], board.usage(group.id)
                if abs(used - posted.now) >= MIB:
                    board.post(group.id, board.Usage(used, max(used, posted.peak)))
            elif not group.task:
                processes.rank_as_helper(member.pid for member in group.members if not member.of_a_task)
        # However many processes there are, the census takes at most a fifth of a core, and next to
        # nothing while the memory stands still.
        cost, now = time.process_time() - began, time.monotonic()
        self._earliest_census = now + 4 * cost
        self._latest_census = now + max(1 if self._census.groups else 5, 300 * cost)

    def _enforce_caps(self) -> None:
        def over_cap() -> list[Group]:
            used = self._census.used
            return [each for each in self._census.groups if each.task and 0 < each.task.cap < used[each.id]]

        for group in over_cap():
            # A census of running forks can count a page twice, so confirm it on a task that stands still.
            pids = [member.pid for member in group.members]
            processes.send(pids, signal.SIGSTOP)
            try:
                self._take_census()
                for confirmed in over_cap():
                    if confirmed.id == group.id:
                        self._stop(confirmed, "cap", self._census.used[group.id])
            finally:
                processes.send(set(pids) - self._paused, signal.SIGCONT)

    def _relieve(self) -> bool:
        """Pause every task, so that there is time to find the right one. Returns whether the danger is over."""
        before, used_before = self._census.groups, self._census.used
        self._pause(member.pid for group in before for member in group.members)
        try:
            while self._pause(pid for pid, each in processes.scan().items() if each.of_a_task):
                pass  # one may have forked meanwhile
            while True:
                # A dying process's memory is no longer anybody's, and not yet free.
                self._await_the_dying()
                self._take_census()
                if victim := self._kernels_victim(before):
                    self._stop(victim, "kernel", max(used_before[victim.id], self._census.used.get(victim.id, 0)))
                    continue
                if self._cgroup.held().total < self._danger_line:
                    return True
                victim = self._responsible()
                if victim is None:
                    return False
                self._stop(victim, "limit", self._census.used[victim.id])
        finally:
            processes.send(self._paused, signal.SIGCONT)
            self._paused = set()

    def _await_the_dying(self) -> None:
        deadline = time.monotonic() + RELEASE_TIMEOUT
        while any(each.is_dying for each in processes.scan().values()) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _kernels_victim(self, before: list[Group]) -> Group | None:
        """If the kernel was quicker: the group that has lost its largest process, which is the kernel's choice."""
        counted, self._kernel_kills = self._kernel_kills, self._cgroup.kernel_kills()
        if counted == self._kernel_kills:
            return None
        alive = processes.scan()
        members = [(member, group) for group in before for member in group.members]
        lost = [(member.resident, group) for member, group in members if member.pid not in alive]
        survivors = [alive[member.pid].resident for member, _ in members if member.pid in alive]
        size, group = max(lost, key=lambda pair: pair[0], default=(0, None))
        if group is None or size < max(survivors, default=0):
            return None
        if not board.claim_kernel_kill(counted, self._kernel_kills):
            # Its supervisor has explained it. The shared memory is still to be released.
            for segment in self._census.ledger.owned_by(group.id):
                shared.release(segment)
            return None
        return group

    def _responsible(self) -> Group | None:
        census = self._census
        living = {group.id: group for group in census.groups if group.members and not board.verdict(group.id)}
        suspects = [
            blame.Suspect(
                group.id,
                census.used[group.id],
                (group.task.cap or group.task.reserved) if group.task else 0,
                census.grew_at[group.id],
            )
            for group in living.values()
        ]
        chosen = blame.responsible(suspects, self._danger_line - amounts.AIRFLOW_ITSELF)
        return living[chosen.id] if chosen else None

    def _stop(self, victim: Group, cause: str, used: int) -> None:
        census = self._census
        if victim.task and board.task(victim.id):
            others = {each.label: census.used[each.id] for each in census.groups if each.id != victim.id}
            left = census.ledger.left_behind()
            airflow = max(self._held_at_census - sum(census.used.values()) - left, 0)
            board.post(victim.id, board.Verdict(cause, used, others, airflow, left))
        members, deadline = victim.members, time.monotonic() + RELEASE_TIMEOUT
        while members and time.monotonic() < deadline:
            processes.send((member.pid for member in members), signal.SIGKILL)
            time.sleep(0.005)
            everyone = processes.scan()
            members = [everyone[each.pid] for each in members if each.pid in everyone]
            # Its supervisor starts no other task before the board is cleared.
            if victim.task and board.task(victim.id):
                members = members_of(victim.task, everyone)
        for segment in census.ledger.owned_by(victim.id):
            shared.release(segment)
        print(f"Memory guard: stopped {victim.label}, which held {amounts.for_people(used)} ({cause}).", flush=True)


def main() -> None:
    # One descriptor for each forked process of each task.
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    board.FOLDER.mkdir(exist_ok=True)
    cgroup = Cgroup()
    if cgroup.limit() is None:
        print("Memory guard: this container has no memory limit, so there is nothing to guard.", flush=True)
        signal.pause()
    Guard(cgroup).run()


if __name__ == "__main__":
    main()
