"""Sort the container's processes into tasks, and measure what each task holds."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from agoranomos_airflow.memory import board, processes, shared
from agoranomos_airflow.memory.amounts import MIB
from agoranomos_airflow.memory.processes import Footprint, Process

_GROWTH_STEP = 16 * MIB
# Below this, a process outside any task is a health check or an idle shell.
_WORTH_WATCHING = 64 * MIB


class Group(NamedTuple):
    """A task with all its processes, or a tree of processes that belongs to no running task."""

    id: int
    label: str
    members: list[Process]
    task: board.Task | None = None


def members_of(task: board.Task, everyone: Mapping[int, Process]) -> list[Process]:
    roots = [
        process
        for process in everyone.values()
        if process.pid == task.pid
        or (process.parent == task.supervisor and process.of_a_task and process.started > task.started)
    ]
    return processes.descendants(roots, everyone)


def groups(tasks: list[board.Task], everyone: Mapping[int, Process]) -> Iterator[Group]:
    taken: set[int] = set()
    for task in tasks:
        members = members_of(task, everyone)
        taken.update(member.pid for member in members)
        yield Group(task.pid, task.label, members, task)
    for root in everyone.values():
        parent = everyone.get(root.parent)
        is_leftover = root.of_a_task and not (parent and parent.of_a_task)
        is_visitor = root.parent == 0 and root.pid != 1  # through `docker exec`
        if (is_leftover or is_visitor) and root.pid not in taken:
            members = processes.descendants([root], everyone)
            if sum(member.resident for member in members) >= _WORTH_WATCHING:
                label = "a process left by an earlier task" if is_leftover else "a shell in the container"
                yield Group(root.pid, f"{label} (pid {root.pid})", members)


class Census:
    def __init__(self, keep_watch: Callable[[], None]) -> None:
        """`keep_watch` is called between the slow steps of a census."""
        self._keep_watch = keep_watch
        self._fair_totals: dict[int, tuple[object, int]] = {}  # each with the state that it was measured in
        self.groups: list[Group] = []
        self.used: dict[int, int] = {}
        self.grew_at: dict[int, float] = {}
        self.ledger = shared.Ledger()
        self._marks: dict[int, int] = {}
        self._rollups: dict[int, int] = {}

    def accept_rollup(self, pid: int, descriptor: int) -> None:
        if pid in self._rollups:
            os.close(self._rollups[pid])
        self._rollups[pid] = descriptor

    def take(self, shared_total: int) -> None:
        tasks, everyone = board.tasks(), processes.scan()
        for pid in self._rollups.keys() - everyone.keys():
            os.close(self._rollups.pop(pid))
        for task in tasks:
            if task.supervisor not in everyone:
                # Airflow will run it again, and nothing else would stop this try.
                with suppress(OSError):
                    os.killpg(task.pid, signal.SIGKILL)
                board.clear(task.pid)
        self.groups = list(groups([task for task in tasks if task.supervisor in everyone], everyone))

        footprints = {group.id: self._footprint(group) for group in self.groups}
        activity = {
            group.id: shared.Activity(
                [member.pid for member in group.members],
                footprints[group.id].shared,
                sum(member.kernel_ticks for member in group.members),
            )
            for group in self.groups
        }
        self._keep_watch()
        self.ledger.update(shared.segments(shared_total), activity)
        # What it maps of another's segment is not held against it.
        self.used = {group: each.anonymous + self.ledger.held_by(group) for group, each in footprints.items()}
        self._note_growth()
        self._fair_totals = {group: kept for group, kept in self._fair_totals.items() if group in self.used}

    def _note_growth(self) -> None:
        now, marks, grew_at = time.monotonic(), {}, {}
        for group, used in self.used.items():
            mark = self._marks.get(group, 0)
            has_grown = used >= mark + _GROWTH_STEP
            marks[group] = used if has_grown else min(mark, used)
            grew_at[group] = now if has_grown else self.grew_at.get(group, 0)
        self._marks, self.grew_at = marks, grew_at

    def _footprint(self, group: Group) -> Footprint:
        """Each page once, and without the pages that the task shares with Airflow."""
        full = {member.pid: processes.footprint(member.pid) for member in group.members}
        inherited = group.task.inherited if group.task else 0
        forks = [member for member in group.members if member.is_fork and member.pid != group.id]
        mapped = sum(each.shared for each in full.values())
        if sum(full[fork.pid].anonymous for fork in forks) < _GROWTH_STEP:
            own = max(full[group.id].anonymous - inherited, 0) if group.id in full else 0
            return Footprint(own + sum(each.anonymous for pid, each in full.items() if pid != group.id), mapped)

        state = [(each.pid, each.resident, each.page_faults, each.pid in self._rollups) for each in group.members]
        if group.id not in self._fair_totals or self._fair_totals[group.id][0] != state:
            self._fair_totals[group.id] = state, self._fair_total(group, full, inherited)
        # Its fair share includes a part of Airflow's pages: at most all of them.
        return Footprint(max(self._fair_totals[group.id][1] - inherited, 0), mapped)

    def _fair_total(self, group: Group, full: Mapping[int, Footprint], inherited: int) -> int:
        total = 0
        for member in group.members:
            self._keep_watch()
            fair = processes.fair_footprint(member.pid, self._rollups.get(member.pid) if member.is_fork else None)
            if fair:
                total += fair.anonymous
            elif member.pid == group.id or not member.is_fork:
                total += full[member.pid].anonymous
            else:
                # A fork that handed over nothing holds at least what it has more than its parent.
                total += max(full[member.pid].anonymous - full.get(member.parent, Footprint(inherited, 0)).anonymous, 0)
        return total
