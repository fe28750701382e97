"""`in_transaction`, which enqueues a Transit task as part of a database transaction."""

from typing import Generic, ParamSpec, TypeVar

from asgiref.sync import sync_to_async

from transit_redis import Job, Task
from transit_redis.database.outbox import check_task
from transit_redis.django.outboxes import Outbox, outbox_for

P = ParamSpec("P")
R = TypeVar("R")


class InTransaction(Generic[P, R]):
    """A task whose jobs are written to the outbox table. Get one from `in_transaction`."""

    def __init__(self, task: Task[P, R], outbox: Outbox, keep_until_ended: bool) -> None:
        self._task = task
        self._outbox = outbox
        self._keeps = keep_until_ended

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Writes a job to the outbox table, in the current transaction if there is one.

        The job is sent to Redis when the transaction commits, or else by a worker. After a rollback
        there is no job.

        Args:
            *args: The task's positional arguments.
            **kwargs: The task's keyword arguments.

        Returns:
            The job, whose `id` can be saved in the same transaction.

        Raises:
            Invalid: If the arguments do not fit the task, or cannot be stored.
            TooLarge: If the arguments are past the size limit.
        """
        return self._outbox._enqueue(self._task, args, kwargs, self._keeps)

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """The async form of `enqueue`.

        It uses the transaction of the thread in which the ORM's async methods run.
        """
        return await sync_to_async(self.enqueue)(*args, **kwargs)


def in_transaction(
    task: Task[P, R], using: str | None = None, *, keep_until_ended: bool = False
) -> InTransaction[P, R]:
    """Wraps a task so that its jobs are committed or rolled back with the database transaction.

    Write `in_transaction(welcome).enqueue(user.pk)`. The enqueue needs no Redis, and a crash or an
    outage after the commit only delays the job.

    Args:
        task: A task made with `App.task`, not a Django task. To give options, pass
            `task.using(...)`.
        using: The alias of the database. The default is `"default"`.
        keep_until_ended: Whether a row stays until its job has ended, so that the job is sent again
            if Redis loses it.

    Returns:
        An object with the methods `enqueue` and `aenqueue`.

    Raises:
        Invalid: If `task` is not a Transit task, or there is no such database.
    """
    check_task(task)
    return InTransaction(task, outbox_for(task.runtime, using), keep_until_ended)
