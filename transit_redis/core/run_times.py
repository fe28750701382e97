"""The histogram of run times: its buckets, and the form in which an order carries them."""

import functools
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

_bucket = functools.partial(bisect_left, BOUNDS)
_place = functools.cache(lambda index: str(index + 1))


def write(seconds: Sequence[float], tasks: Sequence[Hashable]) -> str:
    """The lots of `lua/run_times.lua`.

    Without `tasks`, no two runs are taken to share one, and some may be `UNTIMED`.
    """
    if not tasks:
        timed = [[index] for index, each in enumerate(seconds) if each != UNTIMED]
        return "".join([_part(seconds, indexes) for indexes in timed])
    # This is on the path of every job, so the usual orders are spared a loop, or a search in it.
    bucket = _bucket(max(seconds))
    if bucket and bucket != _bucket(min(seconds)):
        tasks = list(zip(tasks, map(_bucket, seconds), strict=True))
    elif tasks.count(tasks[0]) == len(tasks):
        return _lot(seconds, "")
    lots = defaultdict(list)
    for index, key in enumerate(tasks):
        lots[key].append(index)
    return "".join([_part(seconds, indexes) for indexes in lots.values()])


def _part(seconds: Sequence[float], indexes: list[int]) -> str:
    return _lot([seconds[index] for index in indexes], ",".join(map(_place, indexes)))


def _lot(seconds: Sequence[float], places: str) -> str:
    return f"{len(seconds)}:{_bucket(seconds[0])}:{round(sum(seconds) * 1e6)}:{places};"
