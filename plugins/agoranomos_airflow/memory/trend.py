"""Tell growth from noise in a task's peaks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import sqrt
from statistics import median

from agoranomos_airflow.memory.amounts import MIB

WINDOW = 30
FEWEST_RUNS = 6
# Noise passes this about once in two hundred, in each direction.
_SIGNIFICANT = 2.58
_WORTH_TELLING = 16 * MIB


@dataclass(frozen=True)
class Trend:
    per_run: int
    level: int  # where the line stands at the last run

    def runs_until(self, ceiling: int) -> int | None:
        return max((ceiling - self.level) // self.per_run, 0) if self.per_run > 0 else None


def _is_monotonic(peaks: Sequence[int], threshold: float) -> bool:
    """The Mann-Kendall test: do later runs beat earlier ones more often than chance allows?"""
    count = len(peaks)
    score = sum((later > earlier) - (later < earlier) for earlier, later in combinations(peaks, 2))
    return abs(score) - 1 >= threshold * sqrt(count * (count - 1) * (2 * count + 5) / 18)


def _slope(peaks: Sequence[int]) -> float:
    """The median of all pairs' slopes (Theil-Sen), which one odd run does not move."""
    return median((b - a) / (j - i) for (i, a), (j, b) in combinations(enumerate(peaks), 2))


def find(peaks: Sequence[int]) -> Trend | None:
    peaks = peaks[-WINDOW:]
    if len(peaks) < FEWEST_RUNS or max(peaks) - min(peaks) < _WORTH_TELLING:
        return None
    if not _is_monotonic(peaks, _SIGNIFICANT):
        return None
    slope = _slope(peaks)
    if abs(slope) * (len(peaks) - 1) < max(_WORTH_TELLING, median(peaks) / 20):
        return None
    # A step that has since levelled off is no trend.
    if _slope(peaks[-max(len(peaks) // 3, 4) :]) / slope < 0.25 and len(peaks) >= 2 * FEWEST_RUNS:
        return None
    last = len(peaks) - 1
    return Trend(round(slope), round(median(peak + slope * (last - index) for index, peak in enumerate(peaks))))
