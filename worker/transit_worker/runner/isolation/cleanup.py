"""Ends what a stopped attempt has started, before the attempt's outcome goes to Redis.

Until then the job keeps its lease and its key slot, so no other attempt can overlap with it.
"""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from transit_redis.client.clock import monotonic
from transit_worker.child_programs import ProcessTable
from transit_worker.runner import threads
from transit_worker.runner.held_execution import HeldExecution
from transit_worker.runner.isolation.started_work import StartedWork
from transit_worker.runner.isolation.thread_stacks import ThreadStacks

_INTERVAL = 0.02
_TIME_TO_TIDY = 0.5
"""The seconds that a handler gets to end its own threads and programs. What it starts while it does
that gets the same time after it has returned.
"""
_TIME_TO_END = 2.0
# asyncio keeps a program's `Popen` until its loop has heard that the program has ended.
_TIME_TO_LET_GO = 0.3


@dataclass
class _Stop:
    """How far the cleanup of one stopped execution has got."""

    since: float
    returned_at: float | None = None
    """When the handler returned."""
    finish: Callable[[HeldExecution], None] | None = None
    ended_at: float | None = None
    """When nothing was left running."""
    is_given_up: bool = False


class Cleanup:
    """Ends the threads and programs of stopped executions.

    It works in a thread of its own, since a handler may be blocking any of the others.
    """

    def __init__(
        self, retire: Callable[[str], None], give_up: Callable[[HeldExecution], None]
    ) -> None:
        """Starts the cleanup thread.

        `retire` has the runner replaced. `give_up` lets it exit without waiting for an execution.
        """
        self.stopped: dict[HeldExecution, _Stop] = {}
        self._retire = retire
        self._give_up = give_up
        self._runner = psutil.Process()
        self._has_news = threading.Event()
        self._is_closed = False
        threads.start("transit-cleanup", self._serve)

    def close(self) -> None:
        """Ends this object's thread."""
        self._is_closed = True
        self._has_news.set()

    def begin(self, execution: HeldExecution) -> None:
        """Starts to track an execution whose handler is being told to stop."""
        self.stopped[execution] = _Stop(monotonic())
        self._has_news.set()

    def finish_later(
        self, execution: HeldExecution, finish: Callable[[HeldExecution], None]
    ) -> None:
        """Notes that a stopped handler has returned. `finish` is called once nothing is left."""
        stop = self.stopped[execution]
        stop.finish, stop.returned_at = finish, monotonic()
        self._has_news.set()

    def _serve(self) -> None:
        pause = _INTERVAL
        while not self._is_closed:
            self._has_news.wait(pause if self.stopped else None)
            self._has_news.clear()
            began = monotonic()
            # Each snapshot is taken at most once a round, however many executions there are.
            table = functools.cache(lambda: ProcessTable(self._runner))
            stacks = functools.cache(ThreadStacks)
            for execution, stop in list(self.stopped.items()):
                self._advance(execution, stop, began, table, stacks)
            pause = max(_INTERVAL, 2 * (monotonic() - began))

    def _advance(
        self,
        execution: HeldExecution,
        stop: _Stop,
        now: float,
        table: Callable[[], ProcessTable],
        stacks: Callable[[], ThreadStacks],
    ) -> None:
        early, late, returned_at = (
            execution.work(late=False),
            execution.work(late=True),
            stop.returned_at,
        )
        # This is also done while the handler runs, since the handler may be waiting for that work.
        if returned_at or now > stop.since + _TIME_TO_TIDY:
            early.stop(table, now)
        if returned_at is None or returned_at > now:
            return
        if now > returned_at + _TIME_TO_TIDY:
            late.stop(table, now)
        package = str(getattr(execution.plan.signature.function, "__module__", "")).partition(".")[
            0
        ]

        def is_idle(thread: threading.Thread) -> bool:
            return stacks().is_idle_library_thread(thread, package)

        left = [*early.describe(is_idle), *late.describe(is_idle)]
        if not left and stacks().is_in_a_pool(execution):
            left = ["a call in a thread pool"]
        if not left:
            self._conclude(execution, stop, [early, late], now)
        elif now > returned_at + _TIME_TO_END and not stop.is_given_up:
            stop.is_given_up = True
            self._retire(f"{execution} was stopped, and has left {' and '.join(left)} running")
            self._give_up(execution)

    def _conclude(
        self, execution: HeldExecution, stop: _Stop, works: list[StartedWork], now: float
    ) -> None:
        """Finishes an execution whose work has all ended.

        Later jobs may rely on a thread or a program that was ended. The runner is then replaced.
        """
        stop.ended_at = stop.ended_at or now
        if any(work.has_interrupted_a_thread for work in works):
            self._retire(f"a thread of {execution} was interrupted, which later jobs might rely on")
        elif any(work.is_an_ended_program_in_use() for work in works):
            if now < stop.ended_at + _TIME_TO_LET_GO:
                return
            self._retire(f"a program of {execution} was ended, which later jobs might rely on")
        del self.stopped[execution]
        assert stop.finish is not None
        stop.finish(execution)
