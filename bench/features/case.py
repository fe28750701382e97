"""What a row of the table is, and the tools with which a row is timed."""

import asyncio
import functools
import os
import resource
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bench.processes import Child
from bench.server import Server
from transit_redis.client import keys
from transit_redis.client.settings import DEFAULT_REALM

TRANSIT = (sys.executable, "-m", "transit_worker")
NATIVE = "bench.features.apps.native:app"
WORKER = (*TRANSIT, "worker", NATIVE, "--runners", "1")
# A repeated call stops after this long, so that a slow feature does not make a slow run.
SECONDS_FOR_CALLS = 0.25
WARM_UP_CALLS = 3

ENQUEUE, ASYNC_ENQUEUE, BULK = "Enqueue", "Async enqueue", "In bulk"
DRAIN, ASYNC_DRAIN = "Drain", "Async drain"
SYNC, ASYNC = "Sync", "Async"


class Size(NamedTuple):
    """How many records a value has, and how many jobs make a drain or a bulk call."""

    records: int
    jobs: int


SIZES = {"small": Size(1, 20_000), "large": Size(300, 1000)}


class Timing(NamedTuple):
    """Microseconds for one call or one job. The CPU time is that of every process involved."""

    wall: float
    cpu: float


@dataclass
class Rig:
    """A new Redis server, and the value that the row's jobs carry."""

    server: Server
    folder: Path
    size: Size
    children: list[Child] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.value = [
            {"id": 7919 * n, "email": f"user{n}@example.com", "tags": ["new", "eu"], "score": n / 7}
            for n in range(self.size.records)
        ]

    def rows(self, count: int | None = None) -> list[tuple[int, list[dict]]]:
        """The arguments of that many jobs, or of as many as make a drain."""
        return [(number, self.value) for number in range(count or self.size.jobs)]

    @contextmanager
    def running(self, command: Sequence[str] = WORKER) -> Iterator[Child]:
        with Child(command, self.folder / f"child-{len(self.children)}.log", os.environ) as child:
            self.children.append(child)
            yield child
            self.children.remove(child)

    def once(self, run: Callable[[], object], count: int) -> Timing:
        """Times one call that handles `count` items."""
        before = self._clocks()
        run()
        return self._since(before, count)

    def calls(self, call: Callable[[int], object], most: int = 100_000) -> Timing:
        """Times calls, one after another. Each gets its own number, which is below `most`."""
        for number in range(WARM_UP_CALLS):
            call(number)
        before = self._clocks()
        for number in _numbers(most):
            call(number)
        return self._since(before, number + 1 - WARM_UP_CALLS)

    def async_calls(self, call: Callable[[int], Awaitable[object]], most: int = 100_000) -> Timing:
        """Like `calls`, from one coroutine."""

        async def run() -> Timing:
            for number in range(WARM_UP_CALLS):
                await call(number)
            before = self._clocks()
            for number in _numbers(most):
                await call(number)
            return self._since(before, number + 1 - WARM_UP_CALLS)

        return asyncio.run(run())

    def total(self, *names: str, queue: str = "default") -> int:
        """Returns the sum of a queue's counters of these names."""
        counters = keys.key(DEFAULT_REALM, 0, "counters", queue)
        return sum(int(count or 0) for count in self.server.client.hmget(counters, names))

    def drain(
        self, command: Sequence[str] = WORKER, *, queue: str = "default", each: int = 1
    ) -> Timing:
        """Starts a worker, and times the jobs in the queue. Each turns into `each` ended jobs."""
        total = functools.partial(self.total, queue=queue)
        jobs = (total("admitted") - total("succeeded", "failed")) * each
        goal = total("succeeded", "failed") + jobs
        return self.countdown(lambda: (goal - total("succeeded", "failed")) / each, command)

    def countdown(self, left: Callable[[], float], command: Sequence[str] = WORKER) -> Timing:
        """Starts a worker, and times it from when `left` first changes until `left` gives 0."""
        at_first = left()
        with self.running(command) as worker:
            worker.wait_until(lambda: left() != at_first, "start", timeout=30, poll=0.002)
            count, before = left(), self._clocks()
            worker.wait_until(lambda: not left(), "finish", poll=0.002)
            return self._since(before, max(count, 1))

    def _clocks(self) -> tuple[float, float]:
        others = self.server.cpu_seconds() + sum(child.cpu_seconds() for child in self.children)
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), others + ended.ru_utime + ended.ru_stime + time.process_time()

    def _since(self, before: tuple[float, float], count: float) -> Timing:
        wall = time.perf_counter() - before[0]
        return Timing(wall * 1e6 / count, (self._clocks()[1] - before[1]) * 1e6 / count)


def _numbers(most: int) -> Iterator[int]:
    deadline = time.perf_counter() + SECONDS_FOR_CALLS
    for number in range(WARM_UP_CALLS, most):
        yield number
        if time.perf_counter() > deadline:
            return


class Case(NamedTuple):
    """One row. `run` returns a timing for each column that applies."""

    name: str
    run: Callable[[Rig], dict[str, Timing]]
    hook: str = ""
    """`middleware` or `tracing`, for the app to add."""


class Table(NamedTuple):
    """Rows that are compared, column by column, with the first of them."""

    title: str
    cases: Sequence[Case]
