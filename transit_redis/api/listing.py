"""Many jobs at a glance, a page at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, TypedDict, Unpack

from transit_redis.api.info import Status, describe, status_of
from transit_redis.core import options, records, units
from transit_redis.core.errors import Invalid
from transit_redis.core.ids import PactId, checked_name
from transit_redis.store import listing
from transit_redis.store.flow import Flow
from transit_redis.store.jobs import Stored

if TYPE_CHECKING:
    from transit_redis.api.app import App

MAX_LIMIT = 1000

Statuses = str | Iterable[str] | None


class Selection(TypedDict, total=False):
    queue: str | None
    task: str | None
    limit: int
    cursor: str | None


@dataclass(frozen=True)
class JobSummary:
    """What a job's present state says. `app.job(id).info()` adds its earlier attempts."""

    id: str
    task: str
    queue: str
    status: Status
    priority: int
    attempts: int
    """How many have started in this run."""
    worker: str | None
    """The one that runs it, or that ended it."""
    enqueued_at: datetime
    scheduled_at: datetime
    started_at: datetime | None
    """Of the attempt that is running, or that ended it."""
    finished_at: datetime | None
    error_type: str | None
    error: str | None
    key: str | None
    waiting_for: str | None
    alias: str | None


@dataclass(frozen=True)
class JobPage:
    jobs: list[JobSummary]
    cursor: str | None
    """Gives the next page. Only None means the end: a page may be short, or even empty."""


def _statuses(status: Statuses) -> set[Status]:
    if status is None:
        return set(Status)
    try:
        return {Status(each) for each in ([status] if isinstance(status, str) else status)}
    except (ValueError, TypeError):
        raise Invalid(
            f"status must be one or more of {', '.join(Status)}, not {status!r:.80}."
        ) from None


def page(app: "App", status: Statuses, **selection: Unpack[Selection]) -> Flow[JobPage]:
    for name in selection.keys() - Selection.__annotations__:
        raise options.unknown_option(name, ["status", *Selection.__annotations__])
    wanted, queue, task = _statuses(status), selection.get("queue"), selection.get("task")
    rows, cursor = yield from listing.page(
        app.client,
        wanted,
        None if queue is None else checked_name("queue", queue),
        None if task is None else checked_name("task", task),
        units.whole_number("limit", selection.get("limit", 100), 1, MAX_LIMIT),
        selection.get("cursor"),
        lambda stored: status_of(stored) in wanted,
    )
    return JobPage([_summary(app, job, stored) for job, stored in rows], cursor)


def _summary(app: "App", job: PactId, stored: Stored) -> JobSummary:
    info, pact = describe(app, job, stored), stored.pact
    failure = records.read_failure(pact)
    return JobSummary(
        id=info.id,
        task=info.task,
        queue=info.queue,
        status=info.status,
        priority=info.priority,
        attempts=pact.attempts,
        worker=pact.worker or None,
        enqueued_at=info.enqueued_at,
        scheduled_at=info.scheduled_at,
        started_at=info.started_at,
        finished_at=info.finished_at if pact.ended_at else None,
        error_type=failure.type if failure else None,
        error=info.error,
        key=info.key,
        waiting_for=info.waiting_for,
        alias=stored.alias or None,
    )
