"""Tell a service that is stuck from one that is busy, was frozen, or waits for another."""

import os

# The exit code of an inquiry that found the service's dependencies in order. Any other excuses it.
NO_EXCUSE = 3
# A longer gap between two looks means that the keeper was frozen too, as in a laptop's sleep.
_LONGEST_GAP = 5
_BUSY_SHARE = 0.25
_PATIENCE_WHEN_BUSY = 10
_STRIKES = 3


def patience(service: str) -> float:
    # The dag-processor has no heartbeat while it fetches a bundle.
    return float(os.environ.get("AGORANOMOS_STUCK_SECONDS") or (120 if service == "dag-processor" else 45))


class Watchdog:
    def __init__(self, patience: float) -> None:
        self.patience = patience
        self._silence = 0.0  # since the last heartbeat or inquiry
        self._strikes = 0  # inquiries in a row that found no excuse
        self._last: tuple[float, int, float] | None = None

    def look(self, now: float, heartbeat: int, effort: float) -> None:
        then, earlier_heartbeat, earlier_effort = self._last or (now, heartbeat, effort)
        self._last = now, heartbeat, effort
        gap = now - then
        if heartbeat != earlier_heartbeat or gap > _LONGEST_GAP:
            self._silence, self._strikes = 0, 0
        else:
            self._silence += gap / _PATIENCE_WHEN_BUSY if effort - earlier_effort > _BUSY_SHARE * gap else gap

    def hear_inquiry(self, is_excused: bool) -> None:
        if self.wants_inquiry:  # else a heartbeat came meanwhile
            # After an outage it gets a third longer: Celery waits up to 30 s between attempts to reconnect.
            self._silence, self._strikes = 0, -1 if is_excused else self._strikes + 1

    @property
    def wants_inquiry(self) -> bool:
        return self._silence >= self.patience / _STRIKES

    @property
    def is_stuck(self) -> bool:
        return self._strikes >= _STRIKES
