"""The runner's event loop, which its async handlers share with each other and with the runner."""

import asyncio
import contextlib
import functools
from collections.abc import Coroutine, Generator
from typing import Any

from transit_redis.client.clock import monotonic
from transit_redis.execution.steps import branches
from transit_worker.ipc.activity import LOOP_ROW, LOOP_STEPS, NO_JOB, Activity
from transit_worker.runner import threads
from transit_worker.runner.isolation import ownership

_all_tasks = asyncio.all_tasks
_current_task = asyncio.current_task


class AttributedCoroutine(Coroutine[Any, Any, Any]):
    """Wraps a job's coroutine, and shows the job in the activity table during each of its steps.

    One step may be inside another, since an eager task takes its first step as it is created.
    """

    __slots__ = ("_cells", "_coroutine", "is_task_seen", "job")

    def __init__(self, coroutine: Coroutine[Any, Any, Any], cells: Any, job: int) -> None:
        self._coroutine = coroutine
        self._cells = cells
        self.job = job
        self.is_task_seen = False
        """Whether the app's code has been given the asyncio task that runs this coroutine."""

    def send(self, value: Any) -> Any:
        cells = self._cells
        outer, cells[LOOP_ROW] = cells[LOOP_ROW], self.job
        cells[LOOP_STEPS] += 1
        try:
            return self._coroutine.send(value)
        finally:
            cells[LOOP_ROW] = outer

    def throw(self, *error: Any) -> Any:
        cells = self._cells
        outer, cells[LOOP_ROW] = cells[LOOP_ROW], self.job
        cells[LOOP_STEPS] += 1
        try:
            return self._coroutine.throw(*error)
        finally:
            cells[LOOP_ROW] = outer

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._coroutine.__await__()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)  # Debuggers and anyio read a task's `cr_frame`.


def run(main: Coroutine[Any, Any, None], activity: Activity) -> None:
    """Runs `main` as `asyncio.run` does, but on a loop that no handler can stop."""
    activity.take_loop_row()
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:
        loop = runner.get_loop()
        vars(loop)["time"] = monotonic  # A handler may freeze `time.monotonic`.
        _record_tasks(loop, activity)
        stack.enter_context(branches.watching(loop))
        if not isinstance(loop, asyncio.BaseEventLoop):
            _record_programs(loop)
        loop.set_exception_handler(_crash_on_own_error)
        task = loop.create_task(main)
        task.add_done_callback(lambda _: loop.stop())
        while not task.done():
            # asyncio sets these on the task that raised them, and then stops the loop as well.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
        task.result()


def _record_tasks(loop: asyncio.AbstractEventLoop, activity: Activity) -> None:
    """Records which attempt creates each asyncio task.

    It wraps `loop.create_task`, and so leaves the loop's task factory to the app.
    """
    original = loop.create_task

    def create_task(coro: Any, **options: Any) -> asyncio.Task[Any]:
        if not (owner := ownership.owner()) or not asyncio.iscoroutine(coro):
            return original(coro, **options)
        task = original(AttributedCoroutine(coro, activity.cells, owner.reference), **options)
        tasks = owner.work().tasks
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        return task

    vars(loop)["create_task"] = create_task


def _record_programs(loop: asyncio.AbstractEventLoop) -> None:
    """Records the programs started by a loop that does not use `subprocess`, such as uvloop's."""

    async def start(original: Any, /, *args: Any, **options: Any) -> Any:
        if not (owner := ownership.owner()):
            return await original(*args, **options)
        work, environment = owner.work(), ownership.labelled(owner, options.get("env"))
        transport, protocol = await original(*args, **options | {"env": environment})
        work.add_process(transport.get_pid())
        return transport, protocol

    for name in ("subprocess_exec", "subprocess_shell"):
        vars(loop)[name] = functools.partial(start, getattr(loop, name))


@functools.cache
def hide_other_jobs_tasks() -> None:
    """Keeps a handler from reaching the asyncio task of another job. Call it before the app loads.

    `asyncio.all_tasks()` gives a handler its own tasks, as if it had a loop to itself. Code that
    cancels or awaits all tasks would otherwise do so to other jobs, and to the runner. And a task
    that this function or `asyncio.current_task()` has returned is marked, so that it runs no other
    job.
    """

    def current_task(loop: asyncio.AbstractEventLoop | None = None) -> asyncio.Task[Any] | None:
        if (task := _current_task(loop)) is not None:
            _mark_as_seen(task)
        return task

    def all_tasks(loop: asyncio.AbstractEventLoop | None = None) -> set[asyncio.Task[Any]]:
        tasks, owner = _all_tasks(loop), ownership.owner()
        if owner and any(type(each.get_coro()) is AttributedCoroutine for each in tasks):
            started = owner.work(late=False).tasks | owner.work(late=True).tasks
            tasks = {each for each in tasks if each in started or _job_of(each) == owner.reference}
        for task in tasks:
            _mark_as_seen(task)
        return tasks

    asyncio.all_tasks = all_tasks
    # `asyncio.timeout` and `asyncio.TaskGroup` look the function up in `asyncio.tasks`.
    asyncio.current_task = asyncio.tasks.current_task = current_task


def notices_seen_tasks() -> bool:
    """Whether `hide_other_jobs_tasks` is in force. It is not in a program that hosts a worker."""
    return bool(hide_other_jobs_tasks.cache_info().currsize)


def _mark_as_seen(task: asyncio.Task[Any]) -> None:
    if type(coroutine := task.get_coro()) is AttributedCoroutine:
        coroutine.is_task_seen = True


def _job_of(task: asyncio.Task[Any]) -> int:
    coroutine = task.get_coro()
    return coroutine.job if isinstance(coroutine, AttributedCoroutine) else NO_JOB


def _crash_on_own_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Exits the runner if one of its own callbacks has raised. Other errors are only logged."""
    if "transit_worker" not in repr(context.get("handle")) or "exception" not in context:
        loop.default_exception_handler(context)
        return
    try:
        raise context["exception"]
    except BaseException:
        threads.crash()
