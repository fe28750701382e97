"""The pools that run handlers: threads for sync handlers, and the event loop for async ones."""

import abc
import asyncio
import contextlib
import contextvars
import itertools
import os
import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from transit_redis.api import hosted_contexts
from transit_redis.client import operations
from transit_redis.client.clock import monotonic
from transit_redis.core.job_records import UNSTARTED
from transit_redis.execution.timeouts import Watchdog
from transit_redis.store.exchange import HAND_BACK
from transit_worker.ipc.activity import LOOP_ROW, NO_JOB, Activity
from transit_worker.runner import event_loop, threads
from transit_worker.runner.event_loop import AttributedCoroutine
from transit_worker.runner.held_execution import HeldExecution
from transit_worker.runner.isolation.cleanup import Cleanup
from transit_worker.runner.key_batches import KeyBatches
from transit_worker.runner.starter import Starter

_TIME_TO_WAKE = 0.00005
_TIME_FOR_A_QUICK_JOB = 0.0002
_TASK_REUSED_FOR = 0.005
"""For how many seconds an asyncio task takes further jobs. Jobs that never wait would otherwise
keep the event loop from its other work.
"""
_INTERRUPTIBLE_EVERY = 0.1

_pools: "weakref.WeakSet[HandlerPool]" = weakref.WeakSet()


def _note_fork() -> None:
    for pool in _pools:
        pool._is_a_fork = True


os.register_at_fork(after_in_child=_note_fork)


class HandlerPool(abc.ABC):
    """Runs claimed jobs, and appends each finished execution to `finished`.

    A pool calls `notify` only when it has no more jobs waiting.
    """

    def __init__(
        self,
        finished: deque[HeldExecution],
        notify: Callable[[], object],
        activity: Activity,
        cleanup: Cleanup,
        starter: Starter,
    ) -> None:
        self.finished = finished
        self.notify = notify
        self.key_batches = KeyBatches(self._give_next, self.hand_back)
        self._activity = activity
        self._cleanup = cleanup
        self._starter = starter
        self._on_stop = cleanup.begin
        self._loop = asyncio.get_running_loop()
        self._watchdog = Watchdog()
        # No job sees a context variable that another has set.
        self._context = contextvars.copy_context()
        self._is_a_fork = False
        _pools.add(self)

    @abc.abstractmethod
    def give(self, executions: list[HeldExecution]) -> None: ...

    @abc.abstractmethod
    def _give_next(self, execution: HeldExecution) -> None:
        """Gives the pool a key batch's next job, from the handler slot that ran the last one."""

    @abc.abstractmethod
    def count_waiting(self) -> int: ...

    @abc.abstractmethod
    def hand_back_waiting(self) -> None: ...

    def _begin(self, execution: HeldExecution) -> bool:
        """Marks a job as running and starts its timeout. Returns False if it was handed back."""
        execution.started_at = execution.page.start(execution.index)
        if not execution.started_at:
            self.hand_back(execution)
            return False
        execution.on_stop = self._on_stop
        if timeout := execution.plan.timeout:
            execution.limit(execution.started_at + timeout)
            self._watchdog.watch(execution)
        return True

    def _end(self, execution: HeldExecution, error: BaseException | None) -> bool:
        """Records the outcome of an execution whose handler has returned.

        Returns False, and leaves the execution to the caller, if the outcome does not fit in the
        ledger.
        """
        if self._is_a_fork:
            _exit_fork(error)
        if execution.plan.timeout:
            self._watchdog.forget(execution)
        if (stopped := self._cleanup.stopped) and execution in stopped:
            execution.page.finish_after_cleaning(
                execution.index, execution.disposition, execution.report, execution.duration
            )
            self.key_batches.stop(execution)
            self._cleanup.finish_later(execution, self._finish_cleaned)
            return True
        if not execution.page.finish(
            execution.index, execution.disposition, execution.report, execution.duration
        ):
            self.key_batches.stop(execution)
            return False
        self.finished.append(execution)
        if self.key_batches.behind:
            self.key_batches.go_on(execution)
        return True

    def _finish_cleaned(self, execution: HeldExecution) -> None:
        execution.page.finish(
            execution.index, execution.disposition, execution.report, execution.duration
        )
        self.finished.append(execution)
        with contextlib.suppress(RuntimeError):  # The runner is exiting, and its loop is closed.
            self._loop.call_soon_threadsafe(self.notify)

    def hand_back(self, execution: HeldExecution) -> None:
        """Finishes an execution without running it, so that its job returns to the queue."""
        execution.disposition, execution.report, execution.duration = HAND_BACK, b"", 0.0
        execution.page.finish(execution.index, HAND_BACK, b"")
        self.finished.append(execution)
        self.key_batches.stop(execution)
        for other in getattr(execution, "others", ()):
            self.hand_back(other)

    def begin_other(self, execution: HeldExecution) -> bool:
        """Starts a job of a batch handler's call, other than the first. Returns whether it did."""
        return self._begin(execution)

    def end_other(self, execution: HeldExecution, error: BaseException | None) -> None:
        if not self._end(execution, error):
            self.finished.append(execution)


def _result_of(future: "Future[Any]") -> Any:
    """Returns a future's result. Each wait is short, since an interrupt cannot end one."""
    done = threading.Lock()
    done.acquire()
    future.add_done_callback(lambda _: done.release())
    while not done.acquire(timeout=_INTERRUPTIBLE_EVERY):
        pass
    return future.result()


def _exit_fork(error: BaseException | None) -> None:
    """Ends a handler's forked child that has come back out of the handler, as by `sys.exit`.

    The child shares the ledger with the runner, so it must not go on as if it were the runner.
    """
    code = error.code if isinstance(error, SystemExit) else int(error is not None)
    os._exit(code if isinstance(code, int) else int(code is not None))


class SyncPool(HandlerPool):
    """Runs sync handlers in each thread that calls `serve`. The main thread is one of them."""

    def __init__(
        self,
        finished: deque[HeldExecution],
        notify: Callable[[], object],
        activity: Activity,
        cleanup: Cleanup,
        starter: Starter,
    ) -> None:
        super().__init__(finished, notify, activity, cleanup, starter)
        self._thread_numbers = itertools.count()
        self._waiting: queue.SimpleQueue[HeldExecution | None] = queue.SimpleQueue()
        self._unlogged: dict[HeldExecution, threading.Event] = {}
        self._ran_dry: queue.SimpleQueue[None] | None = None
        """While the event loop is in `let_run`, the queue through which to wake it."""

    def give(self, executions: list[HeldExecution]) -> None:
        deque(map(self._waiting.put, executions), maxlen=0)

    def _give_next(self, execution: HeldExecution) -> None:
        self._waiting.put(execution)

    def count_waiting(self) -> int:
        return self._waiting.qsize()

    def let_run(self, cost: float) -> None:
        """Blocks the event loop for a moment, or until the jobs that it has just given have ended.

        A handler thread that has been woken would otherwise wait for the GIL. `cost` is how long a
        job is expected to take. The caller must then collect the finished jobs, since the pool may
        not notify it of them.
        """
        ran_dry: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._ran_dry = ran_dry
        with contextlib.suppress(queue.Empty):
            ran_dry.get(
                timeout=_TIME_FOR_A_QUICK_JOB if cost < _TIME_FOR_A_QUICK_JOB else _TIME_TO_WAKE
            )
        self._ran_dry = None

    def hand_back_waiting(self) -> None:
        with contextlib.suppress(queue.Empty):
            while execution := self._waiting.get_nowait():
                self.hand_back(execution)
            self.stop_one_thread()  # The loop took a `None`, which a thread needs in order to stop.

    def stop_one_thread(self) -> None:
        self._waiting.put(None)

    def serve(self) -> None:
        """Runs handlers in the calling thread, until `stop_one_thread` stops it."""
        waiting, context, cells = self._waiting, self._context.copy(), self._activity.cells
        row = self._activity.take_handler_row(next(self._thread_numbers))

        def run_on_loop(coroutine: Coroutine[Any, Any, Any]) -> Any:
            job, cells[row] = cells[row], NO_JOB
            try:
                return _result_of(asyncio.run_coroutine_threadsafe(coroutine, self._loop))
            finally:
                cells[row] = job

        context.run(hosted_contexts.run_on_loop.set, run_on_loop)
        last_once: HeldExecution | None = None
        while execution := waiting.get():
            if once := execution.batch.state.once:
                previous, last_once = last_once, execution
                if once == UNSTARTED and not operations.run(
                    self._starter.mark(execution, previous, self.notify)
                ):
                    self.hand_back(execution)
                    self.notify()
                    continue
            cells[row] = execution.page.first_reference + execution.index
            if self._begin(execution) and not self._end(
                execution, context.copy().run(execution.plan.execute, execution)
            ):
                self._settle_first(execution)
            if waiting.empty():
                last_once = None
                if (ran_dry := self._ran_dry) is None:
                    self.notify()
                else:
                    ran_dry.put(None)

    def _settle_first(self, execution: HeldExecution) -> None:
        """Blocks this thread until Redis has an outcome that did not fit in the ledger.

        The supervisor cannot send such an outcome, and the next handler might hold the GIL or crash
        before the event loop has sent it.
        """
        settled = self._unlogged[execution] = threading.Event()
        self.finished.append(execution)
        self.notify()
        settled.wait()

    def note_settled(self, executions: list[HeldExecution]) -> None:
        for execution in executions if self._unlogged else ():
            if settled := self._unlogged.pop(execution, None):
                settled.set()


class AsyncPool(HandlerPool):
    """Runs async handlers in tasks on the runner's event loop, up to `slots` at a time.

    To make an asyncio task costs more than all the rest of a quick job. So a task goes on to the
    next job if no code could tell the task from a new one: the app has not seen the task, and the
    task's context variables are unchanged.
    """

    def __init__(
        self,
        finished: deque[HeldExecution],
        notify: Callable[[], object],
        activity: Activity,
        cleanup: Cleanup,
        starter: Starter,
        slots: int,
    ) -> None:
        super().__init__(finished, notify, activity, cleanup, starter)
        self._slots = slots
        self._waiting: deque[HeldExecution] = deque()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._task_numbers = itertools.count()
        self._starting = 0
        """How many of the tasks have yet to take their first step."""
        self._last_once: deque[HeldExecution] = deque(maxlen=slots)
        """The `at_most_once` jobs whose outcomes are to go with the next marks."""

    def count_waiting(self) -> int:
        return len(self._waiting)

    def give(self, executions: list[HeldExecution]) -> None:
        self._waiting += executions
        self._add_tasks(1)

    def _give_next(self, execution: HeldExecution) -> None:
        self._waiting.append(execution)

    def hand_back_waiting(self) -> None:
        while self._waiting:
            self.hand_back(self._waiting.popleft())

    def _add_tasks(self, most: int) -> None:
        wanted = min(most, len(self._waiting) - self._starting, self._slots - len(self._tasks))
        for number in itertools.islice(self._task_numbers, max(wanted, 0)):
            context = self._context.copy()
            serving = self._serve(number, context)
            coroutine = AttributedCoroutine(serving, self._activity.cells, NO_JOB)
            self._tasks[number] = asyncio.Task(coroutine, loop=self._loop, context=context)
            self._starting += 1

    async def _serve(self, number: int, context: contextvars.Context) -> None:
        try:
            self._starting -= 1
            if self._waiting:
                await self._run_jobs(self._tasks[number], context)
            del self._tasks[number]
            if self._waiting:
                self._add_tasks(1)
            else:
                self.notify()
        except BaseException:
            threads.crash()

    async def _mark(self, execution: HeldExecution) -> bool:
        previous = self._last_once.pop() if self._last_once else None
        return await operations.arun(self._starter.mark(execution, previous, self.notify))

    async def _run_jobs(self, task: asyncio.Task[None], context: contextvars.Context) -> None:
        """Runs the first waiting job in this task, and then more while the task is as new."""
        waiting, cells, attributed = self._waiting, self._activity.cells, task.get_coro()
        assert isinstance(attributed, AttributedCoroutine)
        inherited, until = list(context.items()), monotonic() + _TASK_REUSED_FOR
        size = len(inherited) + 1  # A plan sets one variable, which the next job's plan replaces.
        may_reuse = event_loop.notices_seen_tasks()
        execution = waiting.popleft()
        # If this job waits for something, the others need tasks. Their number multiplies with each
        # iteration of the loop, so few are made in vain if it does not wait.
        self._add_tasks(3)
        while True:
            plan = execution.plan
            cells[LOOP_ROW] = attributed.job = execution.page.first_reference + execution.index
            once = execution.batch.state.once
            if once == UNSTARTED and not await self._mark(execution):
                self.hand_back(execution)
                self.notify()
                return
            if self._begin(execution) and not self._end(
                execution, await plan.aexecute(execution, task)
            ):
                self.finished.append(execution)
            if once and waiting and waiting[0].batch.state.once == UNSTARTED:
                self._last_once.append(execution)
            if (
                not waiting
                or attributed.is_task_seen
                or not may_reuse
                or execution.interruption
                or len(context) != size
                or type(waiting[0].plan) is not type(plan)
                or execution.started_at + execution.duration > until
            ):
                return
            for variable, value in inherited:
                if context[variable] is not value:
                    return
            execution = waiting.popleft()
