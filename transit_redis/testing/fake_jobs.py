"""A stand-in for `current_job()`, with which a unit test can call a handler as a function."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NoReturn, ParamSpec, Self, TypeVar

from transit_redis.api.jobs.job import Job
from transit_redis.api.jobs.task import Task
from transit_redis.core.errors import TransitError
from transit_redis.core.options import DEFAULT_QUEUE
from transit_redis.core.values import codec
from transit_redis.execution.current_job import CurrentJob, stand_in

P = ParamSpec("P")
R = TypeVar("R")


class FakeJob(CurrentJob):
    """What `current_job()` returns in a block of `fake_job`. It records, and never contacts Redis.

    A step calls its function at once, and a sleep returns at once. A call that needs other jobs,
    a signal or a job's history raises `TransitError`.

    Attributes:
        reported: Each progress that the handler has reported, in order.
        emitted: Each value that the handler has emitted, in order.
        enqueued: The task's name, the positional arguments and the keyword arguments of each child
            job that the handler has enqueued.
    """

    id = f"fake.0.{DEFAULT_QUEUE}"
    task = "fake"
    queue = DEFAULT_QUEUE
    step_id = f"{id}/step"

    def __init__(self, attempt: int, inputs: Sequence[Any]) -> None:
        self.reported: list[Any] = []
        self.emitted: list[Any] = []
        self.enqueued: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = []
        self._attempt, self._inputs, self._began = attempt, list(inputs), datetime.now(UTC)
        self._checkpoint: Any = None

    def __getattr__(self, name: str) -> NoReturn:
        if name != "_execution":
            raise AttributeError(name)
        raise TransitError(
            "This call needs a real job. Enqueue the job, and call transit_redis.testing.drain."
        )

    attempt = property(lambda self: self._attempt)
    inputs = property(lambda self: self._inputs)
    scheduled_at = property(lambda self: self._began)
    last_checkpoint = property(lambda self: self._checkpoint)

    def progress(self, value: Any = None, /, **fields: Any) -> None:
        self.reported.append(self._checked_progress(value, fields)[0])

    async def aprogress(self, value: Any = None, /, **fields: Any) -> None:
        self.progress(value, **fields)

    def emit(self, value: Any) -> None:
        codec.encode(value, "The chunk")
        self.emitted.append(value)

    async def aemit(self, value: Any) -> None:
        self.emit(value)

    def enqueue(self, task: Task[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        task.encode(args, kwargs)
        self.enqueued.append((task.name, args, kwargs))
        return Job(task.runtime, f"fake{len(self.enqueued)}.0.{task.spec.queue}")

    def using(self, **options: Any) -> Self:
        return self

    def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def astep(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        value = function(*args, **kwargs)
        return await value if inspect.isawaitable(value) else value

    def undo(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        pass

    async def aundo(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        pass

    def sleep(self, until: object, /) -> None:
        pass

    async def asleep(self, until: object, /) -> None:
        pass

    def checkpoint(self, value: Any) -> None:
        self._checkpoint = value

    async def acheckpoint(self, value: Any) -> None:
        self._checkpoint = value


@contextlib.contextmanager
def fake_job(*, attempt: int = 1, inputs: Sequence[Any] = ()) -> Iterator[FakeJob]:
    """Has `current_job()` work for the length of a `with` block, with no worker and no Redis.

    Args:
        attempt: What `CurrentJob.attempt` is to be.
        inputs: What `CurrentJob.inputs` is to be.

    Yields:
        The job that handlers see, which records what they report.
    """
    job = FakeJob(attempt, inputs)
    token = stand_in.set(job)
    try:
        yield job
    finally:
        stand_in.reset(token)
