"""`on_commit`, which enqueues a Transit task when a database transaction commits."""

from typing import Any, Generic, ParamSpec, TypeVar

from asgiref.sync import sync_to_async
from django.db import transaction

from transit_redis import Invalid, Job, Task, TransitError
from transit_redis.api import frozen_requests
from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import run
from transit_redis.core.values.sizes import short_repr

P = ParamSpec("P")
R = TypeVar("R")


class _PendingJob(Job[R]):
    """The handle of a job that will be enqueued at the commit.

    If the enqueue might return an earlier job, the handle has no `id` until then.
    """

    __slots__ = ()

    def __init__(self, runtime: Runtime, job_id: str | None) -> None:
        super().__init__(runtime, job_id or "")
        if job_id is None:
            del self.id

    def __repr__(self) -> str:
        try:
            return super().__repr__()
        except Invalid:
            return "<Job awaiting a commit>"

    def __getattr__(self, name: str) -> Any:
        if name != "id":
            raise AttributeError(name)
        raise Invalid(
            "With idempotency_key, unique or debounce, the enqueue may return an earlier job. "
            "So this job has no id until the transaction has committed."
        )

    def become(self, job: Job[R]) -> None:
        self.id, self._receipt = job.id, job._receipt


class OnCommit(Generic[P, R]):
    """A task whose jobs are enqueued when the transaction commits. Get one from `on_commit`."""

    def __init__(self, task: Task[P, R], using: str | None, robust: bool) -> None:
        self._task = task
        self._using = using
        self._robust = robust

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Enqueues a job when the current transaction commits, or at once if there is none.

        The arguments are checked and copied now. If the transaction rolls back, no job is stored.

        Args:
            *args: The task's positional arguments.
            **kwargs: The task's keyword arguments.

        Returns:
            The job's handle, whose `id` can be saved in the transaction. With `idempotency_key`,
            `unique` or `debounce`, reading the `id` before the commit raises `Invalid`.

        Raises:
            Invalid: If the arguments do not fit the task, or cannot be stored.
            TooLarge: If the arguments are past the size limit.
        """
        task = self._task
        request = task.prepare(*args, **kwargs)
        job: _PendingJob[R] = _PendingJob(
            task.runtime, None if task.may_get_earlier_job else request.id
        )

        def enqueue_on_commit() -> None:
            try:
                job.become(run(frozen_requests.submit(task.runtime, [request]))[0])
            except TransitError as error:
                error.add_note(f"The transaction that enqueued {task.name} has committed.")
                raise

        transaction.on_commit(enqueue_on_commit, self._using, self._robust)
        return job

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """The async form of `enqueue`.

        It uses the transaction of the thread in which the ORM's async methods run.
        """
        return await sync_to_async(self.enqueue)(*args, **kwargs)


def on_commit(task: Task[P, R], using: str | None = None, robust: bool = False) -> OnCommit[P, R]:
    """Wraps a task so that its jobs are enqueued when the database transaction commits.

    Write `on_commit(welcome).enqueue(user.pk)`. The database and Redis do not commit together, so a
    crash or an outage between the two loses the job. `in_transaction` does not.

    Args:
        task: A task made with `App.task`, not a Django task.
        using: The alias of the database, as for `transaction.on_commit`.
        robust: Whether an error in the enqueue is only logged, so that later callbacks still run.

    Returns:
        An object with the methods `enqueue` and `aenqueue`.

    Raises:
        Invalid: If `task` is not a Transit task.
    """
    if not isinstance(task, Task):
        raise Invalid(
            f"on_commit takes a task made with @app.task, not {short_repr(task)}. For a Django "
            "task, use transaction.on_commit(functools.partial(task.enqueue, ...))."
        )
    return OnCommit(task, using, robust)
