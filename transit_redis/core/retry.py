"""How long a failed job waits before its next attempt."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from transit_redis.core import units

Backoff: TypeAlias = int | Sequence[int] | Callable[[int], units.Duration] | None
"""Milliseconds; milliseconds for each attempt; the user's function; or the default."""

_FIRST_WAIT = 1000
_LONGEST_WAIT = 3600 * 1000
_TABLE_LENGTH = 100


def wait_millis(backoff: Backoff, attempt: int, jitter: float) -> int:
    """The wait after the failure numbered `attempt`, from 1. `jitter` is random, from 0 to 1."""
    if backoff is None:
        wait = min(_FIRST_WAIT << min(attempt - 1, 32), _LONGEST_WAIT)
        return int(wait * (1 + jitter / 4))
    if isinstance(backoff, int):
        return backoff
    if callable(backoff):
        return units.millis("The value of the backoff function", backoff(attempt))
    return backoff[min(attempt, len(backoff)) - 1]


def tabulate(backoff: Callable[[int], units.Duration], retries: int) -> list[int]:
    """A function cannot travel with a job, but its values can. The last one repeats."""
    attempts = range(1, min(max(retries, 1), _TABLE_LENGTH) + 1)
    return [wait_millis(backoff, attempt, 0) for attempt in attempts]
