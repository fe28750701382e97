"""A handle on one job."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from transit_redis.api.jobs.info import JobInfo, Status, describe, last_failure, status_of
from transit_redis.api.jobs.watching import Update, Watch
from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import Operation, arun, run
from transit_redis.client.requests import Mutation
from transit_redis.core import celery_calls, job_records, units
from transit_redis.core.errors import Conflict, HistoryLost, Invalid, JobFailed, NotFound
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.ids import EntryId, local_id
from transit_redis.core.options import NOT_GIVEN
from transit_redis.core.units import Duration
from transit_redis.store.jobs import job_actions, manage_jobs, notes
from transit_redis.store.jobs.receipts import Receipt
from transit_redis.store.steps import actions

if TYPE_CHECKING:
    from transit_redis.api.jobs.steps import JobSteps, StepInfo
    from transit_redis.api.jobs.streaming import Chunk, LogLine, Stream

R_co = TypeVar("R_co", covariant=True)

Success: TypeAlias = tuple[Signature, tuple[int, int, int], bytes]
"""A job that has succeeded: its task's signature, its `outcome_of`, and its report."""


def outcome_of(state: job_records.EntryState) -> tuple[int, int, int]:
    """Returns what tells one outcome of a job from another: its run, generation and end."""
    return state.run, state.generation, state.ended_at


class Job(Generic[R_co]):
    """A handle on one job in Redis. Enqueueing returns one, and `App.job` makes one from an id.

    Handles on the same job are equal. Each method raises `NotFound` once the job has been
    forgotten, because its `keep` has passed or it was deleted.

    Attributes:
        id: The job's id, which any client of the realm can use.
    """

    __slots__ = ("_outcome_seen", "_receipt", "_runtime", "_stand_in_seen", "_success", "id")

    def __init__(self, runtime: Runtime, job_id: str, receipt: Receipt | None = None) -> None:
        self.id = job_id
        self._runtime = runtime
        self._receipt = receipt
        self._outcome_seen: tuple[int, int, int] | None = None
        self._stand_in_seen: EntryId | None = None
        self._success: Success | None = None
        """What `as_completed` has read of the job, while its loop is at this handle."""

    def __repr__(self) -> str:
        return f"<Job {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def status(self) -> Status:
        """Returns the job's current status."""
        if self._take_success():
            return Status.SUCCEEDED
        return status_of(run(self._inspect(detail=False)))

    async def astatus(self) -> Status:
        """The async form of `status`."""
        if self._take_success():
            return Status.SUCCEEDED
        return status_of(await arun(self._inspect(detail=False)))

    def info(self) -> JobInfo:
        """Returns the job's status and times, and its attempts with their workers and errors."""
        return self._describe(run(self._inspect(detail=True)))

    async def ainfo(self) -> JobInfo:
        """The async form of `info`."""
        return self._describe(await arun(self._inspect(detail=True)))

    def arguments(self) -> tuple[list[Any], dict[str, Any]] | None:
        """Returns the arguments with which the job was enqueued.

        Returns:
            The positional arguments and the keyword arguments, or None if the job has succeeded,
            since success drops them. A Celery task's job gives the arguments in its message.
        """
        return run(self._arguments())

    async def aarguments(self) -> tuple[list[Any], dict[str, Any]] | None:
        """The async form of `arguments`."""
        return await arun(self._arguments())

    def result(self, timeout: Duration | None = None) -> R_co:
        """Waits for the job to finish, and returns what its function returned.

        Args:
            timeout: How long to wait. The default is no limit.

        Raises:
            JobFailed: The job failed, was cancelled or was lost.
            TimeoutError: The job was unfinished when the time ran out. It is not cancelled.
        """
        seconds = _seconds(timeout)
        if success := self._take_success():
            return self._decode(success[0], success[2])
        return run(self._result(seconds))

    async def aresult(self, timeout: Duration | None = None) -> R_co:
        """The async form of `result`."""
        seconds = _seconds(timeout)
        if success := self._take_success():
            return self._decode(success[0], success[2])
        return await arun(self._result(seconds))

    def watch(self, timeout: Duration | None = None) -> Iterator[Update]:
        """Follows the job's status and progress until the job finishes.

        Args:
            timeout: How long the whole loop may take. The default is no limit.

        Yields:
            An `Update` at once, and another after each change. Changes that come faster than they
            are read are merged.

        Raises:
            TimeoutError: The job was unfinished when the time ran out. It is not cancelled.
        """
        watch = Watch(self._runtime, self._entry_id, self._receipt, timeout)
        while not watch.is_over:
            yield run(watch.next_update())

    async def awatch(self, timeout: Duration | None = None) -> AsyncIterator[Update]:
        """The async form of `watch`."""
        watch = Watch(self._runtime, self._entry_id, self._receipt, timeout)
        while not watch.is_over:
            yield await arun(watch.next_update())

    def stream(
        self, after: int | None = None, timeout: Duration | None = None
    ) -> "Iterator[Chunk]":
        """Follows what the handler gives to `CurrentJob.emit`, until the job finishes.

        Args:
            after: The `id` of the last chunk that the caller has had. By default, the stream starts
                with the first chunk.
            timeout: How long the whole loop may take. The default is no limit.

        Yields:
            Each `Chunk`, in order.

        Raises:
            TimeoutError: The job was unfinished when the time ran out. It is not cancelled.
        """
        stream = self._stream(after, timeout)
        while not stream.is_over:
            run(stream.read_more())
            while stream.chunks:
                yield stream.chunks.popleft()

    async def astream(
        self, after: int | None = None, timeout: Duration | None = None
    ) -> "AsyncIterator[Chunk]":
        """The async form of `stream`."""
        stream = self._stream(after, timeout)
        while not stream.is_over:
            await arun(stream.read_more())
            while stream.chunks:
                yield stream.chunks.popleft()

    def logs(self) -> "list[LogLine]":
        """Returns what the handler has logged: the last 16 KiB of each of its latest attempts."""
        return run(self._logs())

    async def alogs(self) -> "list[LogLine]":
        """The async form of `logs`."""
        return await arun(self._logs())

    def steps(self) -> "list[StepInfo]":
        """Returns the durable calls that the job has recorded, oldest first."""
        return run(self._steps().describe())

    async def asteps(self) -> "list[StepInfo]":
        """The async form of `steps`."""
        return await arun(self._steps().describe())

    def signal(self, name: str, value: Any = None, idempotency_key: str | None = None) -> None:
        """Sends the job a signal, which is kept until `CurrentJob.wait_for` takes it.

        Args:
            name: The signal's name.
            value: Any value that Transit can store, of up to 1 MiB.
            idempotency_key: For 24 hours, another signal to the job with this text does nothing.

        Raises:
            Conflict: The job has finished, or the key was used for another signal.
            Full: The job has 10,000 signals, or 64 MiB of them, that it has not taken.
        """
        run(self._steps().signal(name, value, idempotency_key))

    async def asignal(
        self, name: str, value: Any = None, idempotency_key: str | None = None
    ) -> None:
        """The async form of `signal`."""
        await arun(self._steps().signal(name, value, idempotency_key))

    def cancel(self, *, running: bool = True) -> bool:
        """Ends the job at once, and interrupts its handler if that is running.

        The job's key slot passes on only when the handler has stopped, or its lease has lapsed.
        The child jobs that the job has started are cancelled too. A job with undo steps ends once
        a worker has run them.

        Args:
            running: If False, a job that a worker may have started is left alone.

        Returns:
            True if the job was cancelled, and False if it had finished or was left alone.
        """
        return run(self._cancel(running)) == "done"

    async def acancel(self, *, running: bool = True) -> bool:
        """The async form of `cancel`."""
        return await arun(self._cancel(running)) == "done"

    def retry(self, from_step: str | None = None) -> None:
        """Starts a new run of a failed, lost or cancelled job.

        The new run has all the job's retries, and does not expire. A job with steps goes on from
        the step that failed or, if its undo steps have run, starts over.

        Args:
            from_step: The `id` of one of the job's `steps`. That step runs again, and so do all
                that were recorded after it.

        Raises:
            Invalid: The job has succeeded, or has not finished. With `from_step`, the job has no
                such step, or has been undone.
            Conflict: Another unfinished job has this job's unique key.
        """
        run(self._retry(from_step))

    async def aretry(self, from_step: str | None = None) -> None:
        """The async form of `retry`."""
        await arun(self._retry(from_step))

    def resolve(self, *, result: Any = NOT_GIVEN, error: BaseException | str | None = None) -> None:
        """Records what really happened to a `lost` job, as the outcome of a new run.

        If an `at_most_once` step made the job lost, the outcome is that step's, and the job goes on
        from there.

        Args:
            result: What the job or the step returned.
            error: In place of `result`, why it failed.

        Raises:
            Invalid: The job is not lost, or the result cannot be stored.
            Conflict: Another unfinished job has this job's unique key.
        """
        self._check_rerun(run(self._steps().resolve(result, error)))

    async def aresolve(
        self, *, result: Any = NOT_GIVEN, error: BaseException | str | None = None
    ) -> None:
        """The async form of `resolve`."""
        self._check_rerun(await arun(self._steps().resolve(result, error)))

    def delete(self) -> None:
        """Forgets a finished job now, with its arguments, result and attempt history.

        Raises:
            Invalid: The job has not finished.
        """
        run(self._delete())

    async def adelete(self) -> None:
        """The async form of `delete`."""
        await arun(self._delete())

    def note(self) -> Any:
        """Returns the value that `set_note` last stored, or None."""
        return run(self._note())

    async def anote(self) -> Any:
        """The async form of `note`."""
        return await arun(self._note())

    def set_note(self, value: Any) -> None:
        """Stores a value with the job, in place of any earlier one, until the job is forgotten.

        Args:
            value: Any value that Transit can store.

        Raises:
            TooLarge: The value takes more than 1 MiB.
        """
        run(notes.write(self._runtime.client, self._entry_id, self._receipt, value))

    async def aset_note(self, value: Any) -> None:
        """The async form of `set_note`."""
        await arun(notes.write(self._runtime.client, self._entry_id, self._receipt, value))

    def set_alias(self, alias: str) -> None:
        """Gives the job a name for `App.find_job`, until the job is forgotten.

        Args:
            alias: The name. A job has one alias, and other jobs may have the same one.
        """
        run(notes.give_alias(self._runtime.client, self._entry_id, self._receipt, alias))

    async def aset_alias(self, alias: str) -> None:
        """The async form of `set_alias`."""
        await arun(notes.give_alias(self._runtime.client, self._entry_id, self._receipt, alias))

    @property
    def _entry_id(self) -> EntryId:
        return EntryId.parse(self.id)

    def _describe(self, stored: manage_jobs.Stored) -> JobInfo:
        return describe(self._runtime, stored.stand_in or self._entry_id, stored)

    def _inspect(self, *, detail: bool) -> Operation[manage_jobs.Stored]:
        return self._checked(
            manage_jobs.get_job(self._runtime.client, self._entry_id, self._receipt, detail=detail)
        )

    def _checked(self, read: Operation[manage_jobs.Stored]) -> Operation[manage_jobs.Stored]:
        """Reads the job, and raises if a rollback has undone the outcome that this handle saw."""
        seen = self._outcome_seen
        stored = yield from read
        state = stored.state
        outcome = outcome_of(state)
        # A job by name that was retried may then have moved or merged, and so count its runs anew.
        is_same_job = stored.stand_in in (None, self._stand_in_seen)
        if seen and is_same_job and state.run <= seen[0] and outcome != seen:
            raise HistoryLost(
                f"Job {self.id} had finished, but a rollback in Redis has undone that outcome, so "
                "the job may run twice. To read the job as it is now, use app.job(job.id).",
                job_id=self.id,
            )
        if state.kind == "settled":
            self._outcome_seen, self._stand_in_seen = outcome, stored.stand_in
        return stored

    def _take_success(self) -> Success | None:
        """Returns what `as_completed` has read, unless this handle has seen another outcome."""
        success = self._success
        if not success or (self._outcome_seen or success[1]) != success[1]:
            return None
        self._outcome_seen = success[1]
        return success

    def _decode(self, signature: Signature, report: bytes) -> R_co:
        result: R_co = signature.decode_result(report[job_records.TIMING.size :])
        return result

    def _arguments(self) -> Operation[tuple[list[Any], dict[str, Any]] | None]:
        call = yield from stored_arguments(self)
        if call and celery_calls.is_message(*call):
            return celery_calls.arguments_in(call[1]["celery_message"]) or call
        return call

    def _cancel(self, running: bool) -> Operation[str]:
        return job_actions.cancel(
            self._runtime.client, self._entry_id, self._receipt, spare_running=not running
        )

    # Most programs need neither of the next two modules, which would slow every import.

    def _steps(self) -> "JobSteps":
        from transit_redis.api.jobs.steps import JobSteps

        return JobSteps(self._runtime, self._entry_id, self._receipt)

    def _stream(self, after: int | None, timeout: Duration | None) -> "Stream":
        from transit_redis.api.jobs.streaming import Stream

        return Stream(self._runtime, self._entry_id, self._receipt, after, timeout)

    def _logs(self) -> "Operation[list[LogLine]]":
        from transit_redis.api.jobs.streaming import read_logs

        return read_logs(self._runtime, self._entry_id, self._receipt)

    def _retry(self, from_step: str | None) -> Operation[None]:
        if from_step is None:
            retry = job_actions.retry(self._runtime.client, self._entry_id, self._receipt)
        else:
            retry = self._steps().retry_from(from_step)
        self._check_rerun((yield from retry))

    def _check_rerun(self, found: str) -> None:
        """Raises unless a script has started a new run of the job."""
        if found == "changed":
            raise Conflict(
                f"Somebody else has just retried, resolved or deleted job {self.id}. Look again.",
                reason="changed",
                job_id=self.id,
            )
        if found == "taken":
            raise Conflict(
                f"Job {self.id} cannot run again while another has its unique key.",
                reason="unique",
                job_id=self.id,
            )
        if found == "malformed":
            raise Invalid(
                f"Job {self.id} only stands for a malformed entry of a mailbox stream, so it "
                "cannot run. Add a corrected entry, and delete this job.",
                job_id=self.id,
            )
        if found != "done":
            state = "has succeeded" if found == "succeeded" else "has not finished"
            raise Invalid(
                f"Job {self.id} {state}. Only a failed, lost or cancelled job can be retried.",
                job_id=self.id,
            )

    def _note(self) -> Operation[Any]:
        packed = yield from notes.read(self._runtime.client, self._entry_id, self._receipt)
        return self._runtime.catalog.signature_of("").decode_result(packed)

    def _delete(self) -> Operation[None]:
        self._success = None
        if (
            yield from job_actions.delete(self._runtime.client, self._entry_id, self._receipt)
        ) != "done":
            raise Invalid(
                f"Job {self.id} has not finished. Cancel it before you delete it.", job_id=self.id
            )

    def _result(self, seconds: float | None) -> Operation[R_co]:
        stored = yield from self._checked(
            manage_jobs.outcome(self._runtime.client, self._entry_id, self._receipt, seconds)
        )
        status = status_of(stored)
        if status is Status.SUCCEEDED:
            signature = self._runtime.catalog.signature_of(stored.header.task)
            return self._decode(signature, stored.state.report)
        if not status.is_final:
            raise TimeoutError(
                f"Job {self.id} is still {status} after {seconds:g} s. It has not been cancelled."
            )
        raise _failure(self._runtime, stored.stand_in or self._entry_id, stored)


def _seconds(timeout: Duration | None) -> float | None:
    return None if timeout is None else units.millis("timeout", timeout) / 1000


def _failure(runtime: Runtime, job: EntryId, stored: manage_jobs.Stored) -> JobFailed:
    info, failure = describe(runtime, job, stored), last_failure(stored)
    verb = job_records.ending(info.status)
    error = JobFailed(
        f"Job {job} of {info.task} {verb}. {info.error or ''}".rstrip(),
        info.id,
        info.status,
        failure.type if failure else None,
        info.traceback,
    )
    if info.traceback:
        where = f"On worker {info.attempts[-1].worker}" if info.attempts else "In that job"
        error.add_note(f"{where}:\n{info.traceback.rstrip()}")
    return error


def handle(runtime: Runtime, receipt: Receipt) -> Job[Any]:
    """Returns the handle for a receipt that covers exactly one new job."""
    return Job(runtime, local_id(receipt.identity, 0) + receipt.location.suffix, receipt)


def of_action(runtime: Runtime, part: Mutation, word: str) -> Job[Any]:
    """Returns the job that a frozen signal, retry or resolve is for, or raises its refusal."""
    job = Job[Any](runtime, part.args["id"] + part.location.suffix)
    if word == "missing":
        raise NotFound(f"There is no job {job.id}, so the request did nothing.", job_id=job.id)
    if name := actions.signal_name(part):
        actions.refuse_signal(word, job.id, name)
    else:
        job._check_rerun(word)
    return job


def latest_chunks(job: Job[Any], most: int) -> "Operation[list[Chunk]]":
    """Reads the end of a job's output, without waiting for more."""
    return job._stream(None, 0).read_latest(most)


def stored_arguments(job: Job[Any]) -> Operation[tuple[list[Any], dict[str, Any]] | None]:
    """Reads the arguments as the job has them, which for a Celery task is a whole message."""
    runtime = job._runtime
    stored = yield from manage_jobs.get_job(
        runtime.client, job._entry_id, job._receipt, payload=True
    )
    if status_of(stored) is Status.SUCCEEDED:
        return None
    return runtime.catalog.signature_of(stored.header.task).decode(stored.payload)


def admitted_at(job: Job[Any]) -> int | None:
    """Returns when a job that has just been enqueued was admitted, if its receipt says so."""
    return (job._receipt and job._receipt.admitted_at) or None


def handles(runtime: Runtime, receipts: list[Receipt]) -> list[Job[Any]]:
    """Returns a handle for every job that the receipts cover, in order."""
    return [Job(runtime, job_id, receipt) for receipt in receipts for job_id in receipt.job_ids()]
