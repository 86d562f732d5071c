"""Which task to stop when the container is full."""

from collections.abc import Sequence
from typing import NamedTuple

# Growth this close in time counts as simultaneous.
_SAME_MOMENT = 1.0
_USUAL_SLOTS = 4


class Suspect(NamedTuple):
    id: int
    used: int
    entitled: int  # what it declared or had reserved
    grew_at: float


def responsible(suspects: Sequence[Suspect], room: int) -> Suspect | None:
    """Of those that hold more than their due, the one that grew last.

    The largest is often innocent: it fitted, and stayed as it was, while another ran away. The
    last to grow is often innocent too: a small task that happened to start at the brink.
    """
    if not suspects:
        return None
    share = room // max(len(suspects), _USUAL_SLOTS)
    largest = max(suspect.used for suspect in suspects)
    greedy = [suspect for suspect in suspects if suspect.used > max(suspect.entitled, share)]
    # Where all are within their due, stopping one that holds next to nothing would not help.
    greedy = greedy or [suspect for suspect in suspects if suspect.used * 4 >= largest]
    latest = max(suspect.grew_at for suspect in greedy)
    return max((each for each in greedy if each.grew_at >= latest - _SAME_MOMENT), key=lambda each: each.used)
