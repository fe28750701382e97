"""Where handlers run: sync ones in threads, the main thread first, and async ones on the loop."""

import abc
import asyncio
import contextlib
import contextvars
import queue
import threading
import time
from collections import deque
from collections.abc import Callable

from transit_redis.api.executor import Run
from transit_redis.api.watchdog import Watchdog
from transit_redis.store.exchange import HAND_BACK
from transit_worker.ledger import Page
from transit_worker.runner.pacing import Pace

KILL_AFTER = 2.0
"""How long past its timeout a handler has to stop, before its runner is killed."""
_TIME_TO_WAKE = 0.00005


class HeldRun(Run):
    __slots__ = ("index", "pace", "page")

    page: Page
    index: int
    pace: Pace

    def lift_timeout(self) -> None:
        self.page.lift_limit(self.index)


class Lane(abc.ABC):
    """Finished runs go to `finished`. The loop is told only when the lane runs dry."""

    def __init__(self, finished: deque[HeldRun], notify: Callable[[], object]) -> None:
        self.finished = finished
        self.notify = notify
        self._watchdog = Watchdog()
        # No job sees a context variable that another has set.
        self._context = contextvars.copy_context()

    @abc.abstractmethod
    def give(self, runs: list[HeldRun]) -> None: ...

    @abc.abstractmethod
    def has_waiting(self) -> bool: ...

    @abc.abstractmethod
    def hand_back_waiting(self) -> None: ...

    def _begin(self, run: HeldRun) -> bool:
        run.started_at = run.page.start(run.index)
        if not run.started_at:
            self.hand_back(run)
            return False
        if timeout := run.plan.timeout:
            verdict = run.plan.verdict_if_killed(run)
            run.page.limit(run.index, run.started_at + timeout + KILL_AFTER, verdict)
            self._watchdog.watch(run)
        return True

    def _end(self, run: HeldRun) -> bool:
        if run.plan.timeout:
            self._watchdog.forget(run)
        return run.page.finish(run.index, run.verdict, run.report, run.duration)

    def hand_back(self, run: HeldRun) -> None:
        run.verdict, run.report = HAND_BACK, b""
        run.page.finish(run.index, HAND_BACK, b"")
        self.finished.append(run)


class SyncLane(Lane):
    def __init__(self, finished: deque[HeldRun], notify: Callable[[], object]) -> None:
        super().__init__(finished, notify)
        self._waiting: queue.SimpleQueue[HeldRun | None] = queue.SimpleQueue()
        self._unlogged: dict[HeldRun, threading.Event] = {}

    def has_waiting(self) -> bool:
        return not self._waiting.empty()

    def give(self, runs: list[HeldRun]) -> None:
        for run in runs:
            self._waiting.put(run)

    def count_waiting(self) -> int:
        return self._waiting.qsize()

    def give_way(self) -> None:
        """Lets a thread that has just been woken have the GIL before the loop goes on."""
        if self.has_waiting():
            time.sleep(_TIME_TO_WAKE)

    def hand_back_waiting(self) -> None:
        with contextlib.suppress(queue.Empty):
            while run := self._waiting.get_nowait():
                self.hand_back(run)
            self.dismiss_thread()  # It took a dismissal, for which a thread is waiting.

    def dismiss_thread(self) -> None:
        self._waiting.put(None)

    def serve(self) -> None:
        waiting, context = self._waiting, self._context
        while run := waiting.get():
            if self._begin(run):
                context.copy().run(run.plan.execute, run)
                if self._end(run):
                    self.finished.append(run)
                else:
                    self._settle_first(run)
            if waiting.empty():
                self.notify()

    def _settle_first(self, run: HeldRun) -> None:
        """The supervisor cannot settle this one, and the next handler might never let us."""
        settled = self._unlogged[run] = threading.Event()
        self.finished.append(run)
        self.notify()
        settled.wait()

    def note_settled(self, runs: list[HeldRun]) -> None:
        for run in runs if self._unlogged else ():
            if settled := self._unlogged.pop(run, None):
                settled.set()


class AsyncLane(Lane):
    def __init__(self, finished: deque[HeldRun], notify: Callable[[], object], slots: int) -> None:
        super().__init__(finished, notify)
        self._slots = slots
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[HeldRun] = deque()
        self._tasks: dict[HeldRun, asyncio.Task[None]] = {}

    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def give(self, runs: list[HeldRun]) -> None:
        self._waiting += runs
        while self._waiting and len(self._tasks) < self._slots:
            self._start_next()

    def hand_back_waiting(self) -> None:
        while self._waiting:
            self.hand_back(self._waiting.popleft())

    def _start_next(self) -> None:
        run = self._waiting.popleft()
        context = self._context.copy()
        self._tasks[run] = asyncio.Task(self._serve(run), loop=self._loop, context=context)

    async def _serve(self, run: HeldRun) -> None:
        if self._begin(run):
            await run.plan.aexecute(run)
            self._end(run)
            self.finished.append(run)
        del self._tasks[run]
        if self._waiting:
            self._start_next()
        else:
            self.notify()
