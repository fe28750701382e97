"""RQ's registries. Each is a view of the jobs of one queue that have one status."""

from datetime import datetime
from typing import TYPE_CHECKING, ClassVar

from transit_redis import Status
from transit_redis.rq import stored, unsupported
from transit_redis.rq.connections import Connection
from transit_redis.rq.exceptions import InvalidJobOperation, NoSuchJobError
from transit_redis.rq.job import Given, Job

if TYPE_CHECKING:
    from transit_redis.rq.queue import Queue


class BaseRegistry(unsupported.Partial):
    statuses: ClassVar[list[Status]]
    counter: ClassVar[str | None] = None
    """The field of `QueueStats` that counts them, if one does."""

    def __init__(
        self,
        name: str = "default",
        connection: Connection = None,
        job_class: object = None,
        queue: "Queue | None" = None,
        serializer: Given = None,
    ) -> None:
        from transit_redis.rq.queue import Queue

        unsupported.refuse(job_class=job_class)
        self._queue = queue or Queue(name, connection, serializer=serializer)
        self.name, self.connection = self._queue.name, self._queue.connection
        self.serializer = self._queue.serializer

    def get_queue(self) -> "Queue":
        return self._queue

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __len__(self) -> int:
        return self.get_job_count()

    def __contains__(self, job: Job | str) -> bool:
        return self._member(job) is not None

    def _member(self, job: Job | str) -> Job | None:
        found = self._queue.fetch_job(job.native.id if isinstance(job, Job) else job)
        wanted = stored.STATUSES[self.statuses[0]]
        return found if found and found.get_status(refresh=False) is wanted else None

    def get_job_count(self, cleanup: bool = True) -> int:
        if self.counter:
            return int(getattr(self._queue.stats(), self.counter))
        return len(self.get_job_ids())

    count = property(get_job_count)

    def get_job_ids(
        self, start: int = 0, end: int = -1, desc: bool = False, cleanup: bool = True
    ) -> list[str]:
        """Oldest or soonest first."""
        rows = stored.rows(self._queue.app, self.name, self.statuses)
        is_listed_latest_first = self.statuses[0].is_final
        ordered = rows if desc == is_listed_latest_first else reversed(list(rows))
        return stored.ids_between(ordered, start, end)

    def cleanup(self, timestamp: object = None) -> None:
        """Workers remove what has expired."""

    def remove(self, job: Job | str, pipeline: object = None, delete_job: bool = False) -> int:
        unsupported.refuse(pipeline=pipeline)
        if not delete_job:
            raise unsupported.error("delete_job=False")
        member = self._member(job)
        return int(member is not None and stored.discard(member.native))

    def requeue(self, job_or_id: Job | str, at_front: bool = False) -> Job:
        job = job_or_id
        if not isinstance(job, Job):
            job = Job.fetch(job, self.connection, self.serializer)
        if job not in self:
            raise InvalidJobOperation(f"Job {job.id} is not in the {type(self).__name__}.")
        return job.requeue(at_front)


class FailedJobRegistry(BaseRegistry):
    statuses: ClassVar = [Status.FAILED, Status.LOST]
    counter = "failed"


class StartedJobRegistry(BaseRegistry):
    statuses: ClassVar = [Status.RUNNING]
    counter = "running"


class FinishedJobRegistry(BaseRegistry):
    statuses: ClassVar = [Status.SUCCEEDED]


class DeferredJobRegistry(BaseRegistry):
    statuses: ClassVar = [Status.WAITING]


class CanceledJobRegistry(BaseRegistry):
    statuses: ClassVar = [Status.CANCELLED]


class ScheduledJobRegistry(BaseRegistry):
    statuses: ClassVar = [Status.SCHEDULED]
    counter = "scheduled"

    def get_scheduled_time(self, job_or_id: Job | str) -> datetime:
        member = self._member(job_or_id)
        if member is None:
            raise NoSuchJobError(f"Job {getattr(job_or_id, 'id', job_or_id)} is not scheduled.")
        with stored.existing(member.id):
            return member.native.info().scheduled_at

    def remove(self, job: Job | str, pipeline: object = None, delete_job: bool = False) -> int:
        """Without `delete_job`, the job is canceled."""
        unsupported.refuse(pipeline=pipeline)
        member = self._member(job)
        if member is None or not stored.withdraw(member.native, Status.SCHEDULED):
            return 0
        if delete_job:
            stored.discard(member.native)
        return 1

    def requeue(self, job_or_id: Job | str, at_front: bool = False) -> Job:
        raise unsupported.error("ScheduledJobRegistry.requeue")
