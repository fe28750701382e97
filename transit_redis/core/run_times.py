"""The histogram of run times: its buckets, and the form in which an order carries them."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence

BOUNDS = (
    *(0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0),
    *(30.0, 60.0, 300.0, 900.0, 3600.0, math.inf),
)
"""In seconds. Redis stores a bucket by its index, so these are part of the storage format."""

UNTIMED = -1.0
"""In place of the seconds of an attempt that did not end by itself."""


def write(seconds: Sequence[float], tasks: Sequence[Hashable]) -> str:
    """The lots of `lua/run_times.lua`. Without `tasks`, no two runs are taken to share one."""
    if not seconds:
        return ""
    tasks = tasks or range(len(seconds))
    if tasks.count(tasks[0]) == len(tasks) and (least := min(seconds)) != UNTIMED:
        bucket = bisect_left(BOUNDS, least)
        if max(seconds) <= BOUNDS[bucket]:
            return _lot(bucket, seconds, "")
    lots = defaultdict(list)
    for place, (task, each) in enumerate(zip(tasks, seconds, strict=True), 1):
        if each != UNTIMED:
            lots[task, bisect_left(BOUNDS, each)].append(place)
    return "".join(
        _lot(bucket, [seconds[place - 1] for place in places], ",".join(map(str, places)))
        for (_, bucket), places in lots.items()
    )


def _lot(bucket: int, seconds: Sequence[float], places: str) -> str:
    return f"{len(seconds)}:{bucket}:{round(sum(seconds) * 1e6)}:{places};"
