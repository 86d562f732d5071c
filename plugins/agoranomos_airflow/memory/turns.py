"""Whose turn it is: a task starts when its room is free, small ones go ahead, and no large one starves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agoranomos_airflow.memory.amounts import MIB
from agoranomos_airflow.memory.history import Try

# A task's process costs this on top of its peak, in pages of Airflow's that it copies.
OVERHEAD = 40 * MIB
RECENT_RUNS = 5

# A task waits under its DAG's id and its own: the scheduler shows us one instance for all.
Name = tuple[str, str]


def learned_need(recent: Sequence[Try], run_id: str, map_index: int, room: int) -> int:
    """The room to reserve for a task that declares none. `recent` holds its last runs, oldest try first."""
    own = [each for each in recent if (each.run_id, each.map_index) == (run_id, map_index)]
    # Of a try that was stopped we know only that it needed more.
    if any(tries and tries[-1].cause in ("limit", "kernel") for tries in (own, recent)):
        return room
    return min(max((each.peak for each in recent), default=0) * 11 // 10, room)


@dataclass
class Wait:
    need: int
    seniors: frozenset[str]  # those that ran when it began to wait


class Queue:
    def __init__(self) -> None:
        self.waiting: dict[Name, Wait] = {}  # the oldest first

    def admit(self, name: Name, need: int, running: Mapping[str, int], room: int) -> bool:
        """Decide on one task, given the room that each running task takes."""
        need = min(need + OVERHEAD, room)
        if not running and self._first() in (None, name):
            fits = True
        else:
            fits = sum(running.values()) + need + self._set_aside(name, running, room) <= room
        if fits:
            self.waiting.pop(name, None)
        else:
            self.waiting.setdefault(name, Wait(need, frozenset(running))).need = need
        return fits

    def _first(self) -> Name | None:
        return next(iter(self.waiting), None)

    def _set_aside(self, name: Name, running: Mapping[str, int], room: int) -> int:
        """The oldest waiter's room is kept for it once only those that overtook it are in its way.

        Until then others may pass, since it could not start anyway.
        """
        oldest = self._first()
        if oldest is None or oldest == name:
            return 0
        first = self.waiting[oldest]
        in_its_way = sum(size for key, size in running.items() if key in first.seniors)
        return first.need if in_its_way + first.need <= room else 0

    def keep_only(self, names: set[Name]) -> None:
        self.waiting = {name: wait for name, wait in self.waiting.items() if name in names}
