"""RQ's `Job`, over a Transit job."""

import contextlib
import functools
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Self

from transit_redis import Invalid, JobFailed, JobInfo, NotFound, Status
from transit_redis.rq import connections, stored, unsupported
from transit_redis.rq.connections import Connection
from transit_redis.rq.envelope import Envelope
from transit_redis.rq.exceptions import InvalidJobOperation, NoSuchJobError
from transit_redis.rq.options import Callback, Dependency, Retry
from transit_redis.rq.results import Result, results_of
from transit_redis.rq.serializers import Serializer, resolve_serializer
from transit_redis.rq.snapshot import Snapshot
from transit_redis.rq.stored import STATUSES, JobStatus, Native

__all__ = ["Callback", "Dependency", "Job", "JobStatus", "Retry", "get_current_job"]

Given = Serializer | str | None

current: "ContextVar[Job | None]" = ContextVar("transit_rq_job", default=None)


def _has_status(status: JobStatus) -> Any:
    return property(lambda job: job.get_status() is status)


class Job(Snapshot):
    """Its attributes are as of the last `refresh`. Only `meta` can be changed."""

    is_queued = _has_status(JobStatus.QUEUED)
    is_scheduled = _has_status(JobStatus.SCHEDULED)
    is_deferred = _has_status(JobStatus.DEFERRED)
    is_started = _has_status(JobStatus.STARTED)
    is_finished = _has_status(JobStatus.FINISHED)
    is_failed = _has_status(JobStatus.FAILED)
    is_canceled = _has_status(JobStatus.CANCELED)
    is_stopped = _has_status(JobStatus.STOPPED)

    def __init__(self, id: str, connection: Connection = None, serializer: Given = None) -> None:
        self._bind(stored.locate(connections.app_for(connection), id), connection, serializer)
        self.refresh()

    def _bind(self, native: Native, connection: Connection, serializer: Given) -> None:
        self.native = native
        self.serializer = resolve_serializer(serializer)
        self._connection = connection
        self._info = None
        self._latest: Result | None = None
        self._note: bytes | str | None = None
        """Empty if no meta has been saved, and None until it is read."""
        self._meta: dict[str, Any] | None = None

    @classmethod
    def _known(
        cls,
        native: Native,
        connection: Connection,
        serializer: Given,
        envelope: Envelope,
        state: JobStatus | JobInfo,
    ) -> Self:
        """A job that was just enqueued, with its status, or claimed. It asks Redis nothing."""
        job = cls.__new__(cls)
        job._bind(native, connection, serializer)
        job._envelope = envelope
        if isinstance(state, JobInfo):
            job._take(state)
        else:
            job._status, job._enqueued_at, job._note = state, datetime.now(UTC), b""
        return job

    @classmethod
    def fetch(cls, id: str, connection: Connection = None, serializer: Given = None) -> Self:
        return cls(id, connection, serializer)

    @classmethod
    def fetch_many(
        cls, job_ids: Iterable[str], connection: Connection, serializer: Given = None
    ) -> list[Self | None]:
        jobs: list[Self | None] = []
        for job_id in job_ids:
            try:
                jobs.append(cls(job_id, connection, serializer))
            except NoSuchJobError:
                jobs.append(None)
        return jobs

    @classmethod
    def exists(cls, job_id: str, connection: Connection) -> bool:
        return cls.fetch_many([job_id], connection) != [None]

    def refresh(self) -> None:
        with stored.existing(self.native.id):
            self._envelope = stored.read_envelope(self.native)
        self._look()
        self._read_note()

    def _look(self) -> JobInfo:
        with stored.existing(self.id):
            return self._take(stored.read_info(self.native, self._envelope))

    def _take(self, info: JobInfo) -> JobInfo:
        self._info, self._status, self._enqueued_at = info, STATUSES[info.status], info.enqueued_at
        return info

    def _read_note(self) -> None:
        with stored.existing(self.id):
            self._note, self._meta = self.native.note() or b"", None

    def fetch_dependencies(self) -> list[Self]:
        jobs = self.fetch_many(self.dependency_ids, self._connection, self.serializer)
        return [job for job in jobs if job]

    @property
    def dependency(self) -> Self | None:
        ids = self.dependency_ids
        return self.fetch(ids[0], self._connection, self.serializer) if ids else None

    def get_status(self, refresh: bool = True) -> JobStatus:
        if refresh:
            try:
                self._look()
            except NoSuchJobError as error:
                raise InvalidJobOperation(str(error)) from None
        return self._status

    @property
    def meta(self) -> dict[str, Any]:
        if self._meta is None:
            if self._note is None:
                self._read_note()
            data = self._note or self._envelope.meta
            self._meta = self._envelope.load(self.serializer, data) if data else {}
        return self._meta

    @meta.setter
    def meta(self, value: dict[str, Any]) -> None:
        self._meta = value

    def get_meta(self, refresh: bool = True) -> dict[str, Any]:
        if refresh:
            self._read_note()
        return self.meta

    def save_meta(self) -> None:
        with stored.existing(self.id):
            self.native.set_note(self._envelope.serializer(self.serializer).dumps(self.meta))

    save = save_meta

    def results(self) -> list[Result]:
        """Latest first."""
        try:
            info = self._look()
            if info.status is Status.SUCCEEDED:
                with stored.existing(self.id):
                    self._envelope = stored.read_envelope(self.native, has_succeeded=True)
        except NoSuchJobError:
            return []
        return results_of(
            self.id, info, functools.partial(self._envelope.load_value, self.serializer)
        )

    def latest_result(self, timeout: float = 0) -> Result | None:
        """With a timeout, it waits for the job to end."""
        if timeout:
            with contextlib.suppress(JobFailed, TimeoutError, NotFound):
                self.native.result(timeout)
        return next(iter(self.results()), None)

    def return_value(self, refresh: bool = False) -> Any:
        if refresh or not (self._latest and self._latest.type is Result.Type.SUCCESSFUL):
            self._latest = self.latest_result()
        return self._latest.return_value if self._latest else None

    result = property(return_value)

    @property
    def exc_info(self) -> str | None:
        result = self.latest_result()
        return result.exc_string if result else None

    def cancel(
        self,
        pipeline: object = None,
        enqueue_dependents: bool = False,
        remove_from_dependencies: bool = False,
    ) -> None:
        """It interrupts a job that is running, and leaves one that has ended as it is."""
        unsupported.refuse(pipeline=pipeline, enqueue_dependents=enqueue_dependents)
        with stored.existing(self.id):
            if self.native.cancel():
                self._status = JobStatus.CANCELED
            elif self.is_canceled:
                raise InvalidJobOperation(f"Job {self.id} has been canceled already.")

    def requeue(self, at_front: bool = False) -> Self:
        """Starts a failed or canceled job again, with all its retries."""
        unsupported.refuse(at_front=at_front)
        try:
            with stored.existing(self.id):
                self.native.retry()
        except Invalid as error:
            raise InvalidJobOperation(str(error)) from None
        self._status, self._info = JobStatus.QUEUED, None
        return self

    def delete(
        self,
        pipeline: object = None,
        remove_from_queue: bool = True,
        delete_dependents: bool = False,
    ) -> None:
        unsupported.refuse(pipeline=pipeline, delete_dependents=delete_dependents)
        stored.discard(self.native)


def get_current_job(connection: object = None, job_class: object = None) -> Job | None:
    """As in RQ, the arguments are ignored."""
    return current.get()


def cancel_job(
    job_id: str, connection: Connection, serializer: Given = None, enqueue_dependents: bool = False
) -> None:
    Job.fetch(job_id, connection, serializer).cancel(enqueue_dependents=enqueue_dependents)


def requeue_job(job_id: str, connection: Connection, serializer: Given = None) -> Job:
    return Job.fetch(job_id, connection, serializer).requeue()
