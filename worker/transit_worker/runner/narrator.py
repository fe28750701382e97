"""Logs successes: each one while they are few, and a count when they are many."""

import asyncio
import logging
import time
from collections.abc import Sequence

from transit_redis.api.executor import Run
from transit_worker.logs import count, log

_INTERVAL = 5.0
_LINES_PER_INTERVAL = 20


class Narrator:
    def __init__(self) -> None:
        self._lines_left = 0
        self._unmentioned = 0
        self._since: float | None = None

    def succeeded(self, runs: Sequence[Run]) -> None:
        if self._since is None:
            self._since, self._lines_left = time.monotonic(), _LINES_PER_INTERVAL
            asyncio.get_running_loop().call_later(_INTERVAL, self.sum_up)
        mentioned = runs if log.isEnabledFor(logging.DEBUG) else runs[: max(self._lines_left, 0)]
        for run in mentioned:
            log.info("%s succeeded in %s", run, _duration(run.duration))
        self._lines_left -= len(mentioned)
        self._unmentioned += len(runs) - len(mentioned)

    def sum_up(self) -> None:
        if self._since is not None and self._unmentioned:
            elapsed = _duration(time.monotonic() - self._since)
            log.info("%s succeeded in the last %s", count(self._unmentioned, "more job"), elapsed)
        self._since, self._unmentioned = None, 0


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"
