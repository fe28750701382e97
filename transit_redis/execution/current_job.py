"""`current_job()`, through which a handler reads its job, reports progress and enqueues jobs."""

import hashlib
import threading
from contextvars import ContextVar
from datetime import datetime
from typing import Any, ParamSpec, TypeVar

from transit_redis.api.jobs.child_jobs import ChildJobs
from transit_redis.api.jobs.info import JobInfo, describe
from transit_redis.api.jobs.job import Job
from transit_redis.api.jobs.task import Task
from transit_redis.client import operations
from transit_redis.core import job_records, units
from transit_redis.core.errors import Invalid, TooLarge, TransitError
from transit_redis.core.ids import EntryId
from transit_redis.core.values import codec
from transit_redis.execution import retries
from transit_redis.execution.durable_calls import DurableCalls
from transit_redis.execution.state import running
from transit_redis.store.jobs import manage_jobs

P = ParamSpec("P")
R = TypeVar("R")

MAX_CHILDREN = 25_000
MAX_CHILDREN_BYTES = 64 * 1024 * 1024
MAX_PROGRESS_BYTES = 64 * 1024

# A handler may enqueue from threads of its own.
_child_jobs_lock = threading.RLock()


class CurrentJob(DurableCalls):
    """The job that a handler is running. Get it from `current_job`."""

    @property
    def id(self) -> str:
        """The job's id."""
        return self._execution.job_id

    @property
    def task(self) -> str:
        """The name of the job's task."""
        return self._execution.plan.header.task

    @property
    def queue(self) -> str:
        """The name of the job's queue."""
        return self._execution.batch.location.queue

    @property
    def attempt(self) -> int:
        """The attempt's number: 1 for the first start, and one more for each start after it."""
        return self._execution.batch.state.attempts

    @property
    def scheduled_at(self) -> datetime:
        """When the job was first due. It is the same for every attempt."""
        start = self._execution.plan.header.start
        return units.to_datetime(
            job_records.resolve(start, job_records.admitted_at_of(self._execution.admitted_at))
        )

    @property
    def inputs(self) -> list[Any]:
        """The results of the jobs in the `after` option, in that order.

        With `allow_failed`, a job that did not succeed has its `JobFailed` in place of a result.
        """
        return getattr(self._execution, "inputs", [])

    def info(self) -> JobInfo:
        """Describes the job as it was when this attempt started.

        Redis is contacted only if there were earlier attempts.

        Returns:
            The job's status, times and earlier attempts.

        Raises:
            Unavailable: If the earlier attempts had to be read, and Redis could not be reached.
        """
        return operations.run(self._info())

    async def ainfo(self) -> JobInfo:
        """The async form of `info`."""
        return await operations.arun(self._info())

    def _info(self) -> operations.Operation[JobInfo]:
        execution, job = self._execution, EntryId.parse(self.id)
        state, history = execution.batch.state, []
        if (state.run, state.attempts) != (1, 1):
            stored = yield from manage_jobs.get_job(
                execution.plan.runtime.client, job, None, detail=True
            )
            this = (state.run, state.attempts)
            history = [each for each in stored.history if (each.run, each.attempts) < this]
        admitted_at = job_records.admitted_at_of(execution.admitted_at)
        key = job_records.key_of(execution.admitted_at)
        found = manage_jobs.Stored(
            execution.plan.header, admitted_at, state, history, state.claimed_at, key=key
        )
        return describe(execution.plan.runtime, job, found)

    def is_ended_by(self, error: BaseException) -> bool:
        """Says whether raising an exception now would end the job.

        Args:
            error: The exception that the handler might raise.

        Returns:
            True if the job would have no further attempt.
        """
        return retries.is_last(self._execution, error)

    def progress(self, value: Any = None, /, **fields: Any) -> None:
        """Stores the job's progress, for `Job.info` and `Job.watch` to show.

        Args:
            value: Any value that a job could return. It replaces the earlier progress.
            **fields: Named values, which are stored as a dict. If `value` is given too, the dict
                has it under the key `"value"`.

        Raises:
            Invalid: If a value is of a type that cannot be stored.
            TooLarge: If the progress takes more than 64 KiB.
        """
        operations.run(self._progress(value, fields))

    async def aprogress(self, value: Any = None, /, **fields: Any) -> None:
        """The async form of `progress`."""
        await operations.arun(self._progress(value, fields))

    def _progress(self, value: Any, fields: dict[str, Any]) -> operations.Operation[None]:
        execution, (_, packed) = self._execution, self._checked_progress(value, fields)
        return manage_jobs.report_progress(
            execution.plan.runtime.client, EntryId.parse(self.id), execution.batch.state, packed
        )

    def _checked_progress(self, value: Any, fields: dict[str, Any]) -> tuple[Any, bytes]:
        """Returns the progress that these arguments stand for, and its encoded form."""
        if fields and value is not None:
            fields = {"value": value, **fields}
        packed = codec.encode(fields or value, "The progress")
        if len(packed) > MAX_PROGRESS_BYTES:
            raise TooLarge(
                f"The progress takes more than {MAX_PROGRESS_BYTES // 1024} KiB. "
                "Report a shorter summary.",
                job_id=self.id,
            )
        return fields or value, packed

    def enqueue(self, task: Task[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Enqueues a child job, which is stored if and only if this attempt succeeds.

        The child jobs are stored in the same step as this job's success, so a retry cannot enqueue
        them twice. This method does no I/O, and async handlers call it too.

        Args:
            task: The child job's task. Give it options with `Task.using`.
            *args: The task's positional arguments.
            **kwargs: The task's keyword arguments.

        Returns:
            The child job's handle. Its id is known now, but the job exists only after this one
            succeeds.

        Raises:
            Invalid: If the arguments do not fit the task, or the handler has already ended.
            TooLarge: If this attempt would have more than 25,000 child jobs, or more than 64 MiB of
                their arguments.
        """
        execution = self._execution
        if execution.target is None:
            raise Invalid(
                "This run is over, so it can enqueue no child job. Use task.enqueue.",
                job_id=self.id,
            )
        if execution.journal:
            execution.journal.refuse_in_step("This call of job.enqueue")
        with _child_jobs_lock:
            if (child_jobs := execution.child_jobs) is None:
                location, state = execution.batch[:2]
                stem = hashlib.blake2b(b"%b %d" % (execution.id, state.run), digest_size=10)
                child_jobs = execution.child_jobs = ChildJobs(location.partition, stem.hexdigest())
            count = len(child_jobs.children)
            child = child_jobs.draft(task, f"{child_jobs.stem}{count:04x}", args, kwargs)
            after = task.spec.after
            if after and not execution.plan.keeps_result and EntryId.parse(self.id) in after:
                raise Invalid(
                    "With keep=0 this job is forgotten before its child jobs are stored. They come "
                    "after it anyway: drop it from after, and pass what they need as arguments.",
                    job_id=self.id,
                )
            child_jobs.size += len(child.payload)
            if count >= MAX_CHILDREN or child_jobs.size > MAX_CHILDREN_BYTES:
                raise TooLarge(
                    f"An attempt may enqueue at most {MAX_CHILDREN:,} jobs of "
                    f"{MAX_CHILDREN_BYTES // 2**20} MiB in all. "
                    "Have some of them enqueue the rest.",
                    job_id=self.id,
                )
            child_jobs.add(child, task.spec)
        return Job(execution.plan.runtime, child.id)


stand_in: ContextVar[CurrentJob] = ContextVar("transit_stand_in")
"""What `current_job` returns outside any job, in a block of `testing.fake_job`."""


def current_job() -> CurrentJob:
    """Returns the job that the calling handler is running.

    Returns:
        The job, as its current attempt sees it.

    Raises:
        TransitError: If the caller is not in a job's handler. A process's turn has no current job,
            and nor has a batch handler.
    """
    execution = running.get(None)
    if execution is None:
        if job := stand_in.get(None):
            return job
        raise TransitError(
            "current_job() works only in a task that a worker is running, and not in a turn. "
            "In a test, enqueue the job and call transit_redis.testing.drain, or call the handler "
            "in a block of transit_redis.testing.fake_job."
        )
    if execution.plan.is_batch:
        raise TransitError(
            f"{execution.plan.name} is a batch handler, which has many jobs at once, so it has no "
            "current_job(). Put what it needs to know in each item."
        )
    return CurrentJob(execution)
