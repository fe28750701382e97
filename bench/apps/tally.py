"""The body of every contender's handler: no library reports its own progress."""

from time import monotonic

from bench.apps.exchange import HANDLED, STARTED, publish
from bench.apps.settings import FOLDER, JOBS

_numbers: list[int] = []
_clocks: list[float] = []


def record(number: int) -> None:
    """Note one call. Only the first and the last do any I/O."""
    _clocks.append(monotonic())
    _numbers.append(number)
    calls = len(_numbers)
    if calls == 1:
        publish(FOLDER / STARTED, None)
    if calls == JOBS:
        publish(FOLDER / HANDLED, {"numbers": _numbers, "clocks": _clocks})
