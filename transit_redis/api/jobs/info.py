"""A job's status and attempt history as users see them, made from the stored records."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from transit_redis.api.runtime import Runtime
from transit_redis.core import endings, flow_control, job_records, limits, unreadable
from transit_redis.core.errors import Invalid
from transit_redis.core.ids import EntryId
from transit_redis.core.job_records import EntryState, Failure
from transit_redis.core.process_records import describe_task
from transit_redis.core.steps.formats import NEVER, SUSPENDED, Suspension
from transit_redis.core.steps.rules import Phase
from transit_redis.core.units import to_datetime
from transit_redis.store.exchange import PARKED
from transit_redis.store.jobs.manage_jobs import Stored


class Status(StrEnum):
    """Where a job is in its life. Each member equals its name in lower case, as a string.

    Attributes:
        SCHEDULED: The job is not yet due, because of a delay or a backoff.
        WAITING: The job is held back by its key, its rate, its limits, its batch or the jobs in its
            `after`, or until a worker has its task and can read its arguments; or its handler
            waits for a time, a signal or child jobs. `JobInfo.waiting_for` says which.
        QUEUED: The job is due, and no worker has claimed it yet.
        RUNNING: A worker has claimed the job.
        SUCCEEDED: The handler returned.
        FAILED: The job ended with an error, and will have no further attempt.
        CANCELLED: The job was cancelled, or expired without having failed.
        LOST: An `at_most_once` job or step was interrupted, so nobody knows how far it got.
    """

    SCHEDULED = "scheduled"
    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    LOST = "lost"

    @property
    def is_final(self) -> bool:
        """Whether a job with this status has finished. Only `Job.retry` starts it again."""
        return self in (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED, Status.LOST)


@dataclass(frozen=True)
class Attempt:
    """One start of a job by a worker, or one failed try at a process's input.

    Attributes:
        run: The run that the attempt belongs to. It is 1, plus one for each `Job.retry`.
        number: The attempt's number in its run, from 1.
        worker: The runner that made the attempt, as `<host>:<OS pid>`.
        started_at: When the attempt started.
        finished_at: When the attempt ended, or None while it is running.
        outcome: How the attempt ended, such as `succeeded`, `error`, `retry`, `timeout`,
            `interrupted`, `crashed`, `lapsed`, `cancelled` or `halted`; or `running`, also while
            the job is suspended.
        error: What went wrong, if anything did.
        traceback: The traceback of what the handler raised, as text.
        error_class: The dotted name of the class of what the handler raised, unless the handler was
            interrupted.
    """

    run: int
    number: int
    worker: str
    started_at: datetime
    finished_at: datetime | None
    outcome: str
    error: str | None
    traceback: str | None
    error_class: str | None = None


@dataclass(frozen=True)
class JobInfo:
    """What is known of a job at one moment. `Job.info` returns it.

    Attributes:
        id: The job's id.
        task: The name of the job's task.
        queue: The job's queue.
        status: The job's status.
        priority: The job's priority, from -100 to 100.
        run: The number of the current run. It is 1, plus one for each `Job.retry`.
        enqueued_at: When Redis admitted the job.
        scheduled_at: When the job was or will be due. If it waits for a retry, when that is due.
        expires_at: The latest time at which an attempt may start, if there is one.
        started_at: When the first attempt of this run that is in `attempts` started.
        finished_at: When the job finished, or None if it has not.
        started: Whether any attempt of this run started, or may have.
        error: Why the job ended without a result, or why its latest attempt did.
        traceback: The traceback of that error, as text.
        attempts: The latest 25 or so attempts, oldest first.
        earlier_outcomes: How the runs before this one ended.
        progress: What the latest attempt last reported with `CurrentJob.progress`, or why that
            cannot be decoded.
        key: The job's concurrency key, if it has one.
        waiting_for: What the job waits for, in words, if its status is `waiting`.
    """

    id: str
    task: str
    queue: str
    status: Status
    priority: int
    run: int
    enqueued_at: datetime
    scheduled_at: datetime
    expires_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    started: bool
    error: str | None
    traceback: str | None
    attempts: list[Attempt]
    earlier_outcomes: list[Status]
    progress: Any = None
    key: str | None = None
    waiting_for: str | None = None


# The index of a child job that a caller has named before its output has arrived.
_ARRIVING = "inputs:arriving"
_WAITING_FOR = {
    "key": "a slot of its key",
    "rate": "its rate",
    "batch": "the rest of its batch",
    "outbox": "the delivery of child jobs that its task has enqueued",
    "inputs": "the jobs that it comes after",
}


def status_of(stored: Stored) -> Status:
    state = stored.state
    if state.kind == "settled":
        return Status(state.status)
    if state.kind == "held":
        return Status.RUNNING
    if state.kind == "deferred" and state.instant > stored.now:
        return Status.WAITING if state.began_at else Status.SCHEDULED
    return Status.WAITING if _waiting_for(stored) else Status.QUEUED


def _waiting_for(stored: Stored) -> str | None:
    state, index = stored.state, stored.state.place
    if state.began_at and state.instant > stored.now:
        suspension = Suspension.of_cause(state.cause)
        words = suspension.describe(state.instant) if suspension else "its handler to stop"
        return f"{words}, while it is being undone" if state.phase == Phase.UNDOING else words
    if index == "ready":
        return None
    if index.startswith(PARKED):
        return f"a worker that has {describe_task(index.removeprefix(PARKED))}"
    if index == _ARRIVING and not stored.header.rules.inputs:
        return None
    if names := limits.names_in(index):
        return f"its limit{'s' * (len(names) > 1)} {', '.join(map(repr, names))}"
    return _WAITING_FOR.get(job_records.WaitList.read(index).kind)


def readable(read: Callable[[], Any]) -> Any:
    """Returns the value that `read` decodes, or else the reason why it cannot be decoded.

    Raising would hide the rest of the job's details, which may explain the bad value.
    """
    try:
        return read()
    except Invalid as error:
        return str(error)


def progress_of(runtime: Runtime, stored: Stored) -> Any:
    if not stored.progress:
        return None
    return readable(lambda: runtime.catalog.signature_of("").decode_result(stored.progress))


def attempt_of(state: EntryState) -> Attempt:
    """Describes the attempt that a job's state, or an entry of its attempt history, records."""
    started_at: float = state.claimed_at
    finished_at: float = state.ended_at
    if state.began_at:
        started_at = state.began_at
    elif state.report:
        waited, ran = job_records.TIMING.unpack_from(state.report)
        started_at += waited * 1000
        finished_at = started_at + ran * 1000
    failure, cause = job_records.read_failure(state), job_records.Cause.read(state.cause).kind
    # An unfinished attempt's cause can only be a wait.
    outcome = "" if cause in (unreadable.CAUSE, SUSPENDED) else cause or state.status
    return Attempt(
        run=state.run,
        number=state.attempts,
        worker=state.worker,
        started_at=to_datetime(started_at),
        finished_at=to_datetime(finished_at) if outcome else None,
        outcome=outcome or "running",
        error=endings.describe(state, failure),
        traceback=failure.traceback or None if failure else None,
        error_class=failure.class_path or None if failure else None,
    )


def last_failure(stored: Stored) -> Failure | None:
    """Returns the latest exception that the job's current run has stored, if there is one."""
    this_run = (state for state in reversed(stored.history) if state.run == stored.state.run)
    return next(filter(None, map(job_records.read_failure, [stored.state, *this_run])), None)


def describe(runtime: Runtime, job: EntryId, stored: Stored) -> JobInfo:
    """Makes a job's `JobInfo` from its stored records."""
    header, state, status = stored.header, stored.state, status_of(stored)
    attempts = [attempt_of(each) for each in [*stored.history, state] if each.worker]
    this_run = [attempt for attempt in attempts if attempt.run == state.run]
    last = this_run[-1] if this_run else None
    error = last.error if last else None
    failure = job_records.read_failure(state)
    if status.is_final and not state.worker:
        error = " ".join(
            filter(None, (endings.describe(state, failure), error and f"Before that: {error}"))
        )
    is_timed = state.kind == "deferred" and state.instant < NEVER
    due = job_records.resolve(header.start, stored.admitted_at)
    finished_at = last.finished_at if last and state.worker else to_datetime(state.ended_at)
    return JobInfo(
        id=str(job),
        task=header.task,
        queue=job.location.queue,
        status=status,
        priority=header.priority,
        run=state.run,
        enqueued_at=to_datetime(stored.admitted_at),
        scheduled_at=to_datetime(state.instant if is_timed else due),
        expires_at=to_datetime(job_records.resolve(header.expires, stored.admitted_at))
        if header.expires and state.run == 1
        else None,
        started_at=this_run[0].started_at if this_run else None,
        finished_at=finished_at if status.is_final else None,
        started=state.attempts > 0,
        error=error or None,
        traceback=last.traceback if last else (failure and failure.traceback) or None,
        attempts=attempts,
        earlier_outcomes=[Status(each.status) for each in stored.history if each.status],
        progress=progress_of(runtime, stored),
        key=flow_control.read_key(stored.key),
        waiting_for=_waiting_for(stored) if status is Status.WAITING else None,
    )
