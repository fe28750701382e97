"""Retrying, cancelling or deleting every job that a filter matches, a bounded step at a time."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Unpack

from transit_redis.api.admin import listing
from transit_redis.api.admin.listing import Filter, JobPage, Statuses
from transit_redis.api.jobs.info import Status
from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import Operation
from transit_redis.core import options
from transit_redis.core.errors import Invalid
from transit_redis.core.ids import EntryId
from transit_redis.core.values.sizes import short_repr
from transit_redis.store.jobs import job_actions

JOBS_PER_STEP = 500
# Redis serves nobody else while it works through a call.
_JOBS_PER_CALL = 25

# In the order that jobs pass through them, so that none slips behind the walk: cancelling the
# first job of a key makes the second one queued.
APPLIES_TO = {
    "retry": (Status.FAILED, Status.LOST, Status.CANCELLED),
    "cancel": (Status.WAITING, Status.SCHEDULED, Status.QUEUED, Status.RUNNING),
    "delete": (Status.FAILED, Status.LOST, Status.CANCELLED, Status.SUCCEEDED),
}
# A lost job may have had its effect, and a running one would be interrupted: those must be named.
BY_DEFAULT = {
    "retry": (Status.FAILED,),
    "cancel": (Status.WAITING, Status.SCHEDULED, Status.QUEUED),
    "delete": (Status.FAILED,),
}
_REASONS = {
    b"missing": "no longer there",
    b"spared": "started meanwhile",
    b"finished": "already finished",
    b"unfinished": "not finished",
    b"succeeded": "succeeded",
    b"malformed": "it stands for a malformed entry of a mailbox stream",
    b"taken": "another job has its unique key",
}


@dataclass(frozen=True)
class BulkResult:
    """What `App.bulk` did.

    Attributes:
        done: How many jobs were retried, cancelled or deleted.
        skipped: How many matching jobs were left alone, for each reason.
    """

    done: int = 0
    skipped: dict[str, int] = field(default_factory=dict)

    def __add__(self, other: "BulkResult") -> "BulkResult":
        skipped = Counter(self.skipped) + Counter(other.skipped)
        return BulkResult(self.done + other.done, dict(skipped))


class Bulk:
    """A bulk action that can be carried out one step at a time.

    A cursor holds all the progress, so another `Bulk` with the same arguments can continue from it.
    """

    def __init__(
        self, runtime: Runtime, action: str, status: Statuses = None, **chosen: Unpack[Filter]
    ) -> None:
        if action not in APPLIES_TO:
            raise Invalid(
                f"action must be one of {', '.join(APPLIES_TO)}, not {short_repr(action)}."
            )
        options.refuse_unknown(chosen, ["status", *Filter.__annotations__])
        wanted = listing.statuses_of(BY_DEFAULT[action] if status is None else status)
        for other in wanted.difference(APPLIES_TO[action]):
            raise Invalid(
                f"You cannot {action} a job that is {other}, only one that is "
                f"{' or '.join(APPLIES_TO[action])}."
            )
        self.action = action
        self.statuses = [each for each in APPLIES_TO[action] if each in wanted]
        # Finished jobs are walked together, so that they are retried in the order that they ended.
        self._stages = [[each] for each in self.statuses] if action == "cancel" else [self.statuses]
        self._runtime = runtime
        self._filter = chosen

    def start(self) -> Operation[str]:
        """Returns the first cursor, which leaves out jobs that are enqueued or finish later."""
        client = self._runtime.client
        partitions = range((yield from client.partitions()))
        for partition in partitions:
            yield from client.execute(partition, [])
        return f"{max(map(client.now, partitions))}.0."

    def find(self, cursor: str) -> Operation[JobPage]:
        """Returns the jobs that the step at this cursor would act on, and changes nothing."""
        started, stage, inner = self._read(cursor)
        if not self._stages:
            return JobPage([], None)
        page = yield from listing.page(
            self._runtime,
            self._stages[stage],
            started,
            limit=JOBS_PER_STEP,
            cursor=inner or None,
            oldest_first=True,
            **self._filter,
        )
        stage += page.cursor is None
        following = f"{started}.{stage}.{page.cursor or ''}" if stage < len(self._stages) else None
        return JobPage(page.jobs, following)

    def _read(self, cursor: str) -> tuple[int, int, str]:
        """Splits a cursor into the action's start time, its stage, and the listing's cursor."""
        try:
            started, stage, inner = cursor.split(".")
            if int(started) >= 0 and int(stage) in range(max(len(self._stages), 1)):
                return int(started), int(stage), inner
        except ValueError:
            pass
        raise Invalid(f"{short_repr(cursor)} is not a cursor of this action.")

    def step(self, cursor: str) -> Operation[tuple[BulkResult, str | None]]:
        """Acts on the jobs of one step. Returns the next cursor too, or None at the end."""
        page = yield from self.find(cursor)
        # Jobs of one key that are retried in this order run in it again.
        in_order = sorted(page.jobs, key=lambda job: job.enqueued_at)
        job_ids, replies = [EntryId.parse(job.id) for job in in_order], Counter[bytes]()
        for first in range(0, len(job_ids), _JOBS_PER_CALL):
            some = job_ids[first : first + _JOBS_PER_CALL]
            replies.update((yield from self._act_on(some)))
        done = replies.pop(b"done", 0)
        return BulkResult(done, {_REASONS[word]: n for word, n in replies.items()}), page.cursor

    def _act_on(self, jobs: list[EntryId]) -> Operation[list[bytes]]:
        client = self._runtime.client
        if self.action == "cancel":
            spare_running = Status.RUNNING not in self.statuses
            return job_actions.cancel_each(client, jobs, spare_running=spare_running)
        if self.action == "retry":
            return job_actions.retry_each(client, jobs)
        return job_actions.delete_each(client, jobs)

    def whole(self) -> Operation[BulkResult]:
        """Takes all the steps, and returns their total."""
        total = BulkResult()
        cursor: str | None = yield from self.start()
        while cursor:
            result, cursor = yield from self.step(cursor)
            total += result
        return total
