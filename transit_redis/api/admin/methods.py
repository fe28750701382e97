"""The methods of `App` by which an operator inspects and controls the realm.

Most programs never call them, so each method imports what it needs when it is called.
"""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Unpack

from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import arun, run
from transit_redis.core.ids import checked_name
from transit_redis.store import queues
from transit_redis.store.queues import QueueStats

if TYPE_CHECKING:
    from transit_redis.api.admin.bulk import BulkResult
    from transit_redis.api.admin.handoff import Handoff
    from transit_redis.api.admin.limits import Limits
    from transit_redis.api.admin.listing import Filter, JobPage, Selection, Statuses
    from transit_redis.api.admin.mailboxes import MailboxInfo
    from transit_redis.api.admin.overview import Overview
    from transit_redis.api.admin.principals import Principals
    from transit_redis.api.admin.realm import Realm
    from transit_redis.api.admin.workers import WorkerInfo
    from transit_redis.api.processes.info import ProcessInfo
    from transit_redis.store.monitoring.throughput import Rates


class AdminMethods:
    """The methods of `App` by which an operator inspects and controls the realm."""

    _runtime: Runtime

    @cached_property
    def realm(self) -> Realm:
        """The methods that create, secure and configure the app's realm."""
        from transit_redis.api.admin.realm import Realm

        return Realm(self._runtime)

    @cached_property
    def principals(self) -> Principals:
        """The methods that manage a secured realm's principals, access tokens and grants."""
        from transit_redis.api.admin.principals import Principals

        return Principals(self._runtime)

    @cached_property
    def limits(self) -> Limits:
        """The methods that change, hold and list the limits of the option `limits`."""
        from transit_redis.api.admin.limits import Limits

        return Limits(self._runtime)

    def jobs(self, status: Statuses = None, **selection: Unpack[Selection]) -> JobPage:
        """Returns a page of the realm's jobs.

        A listing is not a snapshot. A job that changes its status between pages may be missed, or
        listed twice.

        Args:
            status: One status or several. The default is all.

        Keyword Args:
            queue: Only jobs of this queue.
            task: Only jobs of the task with this name.
            key: Only jobs with this concurrency key.
            error: Only jobs that ended with this text in their error's type or message, in upper or
                lower case.
            error_type: Only jobs that ended with exactly this type of exception, or with no
                exception if this is `"none"`.
            since: Only jobs that finished at this instant or later. An unfinished job counts by
                when it was enqueued.
            before: Only jobs that finished at this instant or earlier, counted in the same way.
            oldest_first: If True, finished jobs come oldest first, not newest first.
            limit: The most jobs in the page, up to 1,000. The default is 100.
            cursor: The `cursor` of the previous page. Give the same filters with it.

        Raises:
            Invalid: A status, a filter or the cursor cannot be used.
        """
        from transit_redis.api.admin import listing

        return run(listing.page(self._runtime, status, **selection))

    async def ajobs(self, status: Statuses = None, **selection: Unpack[Selection]) -> JobPage:
        """The async form of `jobs`."""
        from transit_redis.api.admin import listing

        return await arun(listing.page(self._runtime, status, **selection))

    def bulk(self, action: str, status: Statuses = None, **chosen: Unpack[Filter]) -> BulkResult:
        """Retries, cancels or deletes every job that matches.

        Jobs that are enqueued, or that finish, after the call has begun are left alone.

        Args:
            action: `"retry"`, `"cancel"` or `"delete"`.
            status: One status or several. The default is `failed` for a retry or a delete, and
                `waiting`, `scheduled` and `queued` for a cancel.
            **chosen: The filters `queue`, `task`, `key`, `error`, `error_type`, `since` and
                `before` of `App.jobs`.

        Returns:
            How many jobs were acted on, and how many were skipped for each reason.

        Raises:
            Invalid: The action is unknown or does not apply to a status, or a filter cannot be
                used.
        """
        from transit_redis.api.admin.bulk import Bulk

        return run(Bulk(self._runtime, action, status, **chosen).whole())

    async def abulk(
        self, action: str, status: Statuses = None, **chosen: Unpack[Filter]
    ) -> BulkResult:
        """The async form of `bulk`."""
        from transit_redis.api.admin.bulk import Bulk

        return await arun(Bulk(self._runtime, action, status, **chosen).whole())

    def handoff(self, record: str | os.PathLike[str]) -> Handoff:
        """Returns a manager that hands a process to another principal, without contacting Redis.

        Args:
            record: The file in which the manager records its next step, so that an interrupted
                handoff can be resumed.
        """
        from transit_redis.api.admin.handoff import Handoff

        return Handoff(self._runtime, record)

    def processes(self, *, blocked: bool = False, limit: int = 100) -> list[ProcessInfo]:
        """Lists the realm's processes, with blocked and damaged ones first, and waiting ones next.

        Args:
            blocked: If True, only processes that are blocked, damaged or in a handoff are listed.
            limit: The most processes to list.

        Returns:
            A `ProcessInfo` for each, without the errors, unread inputs, failures and discards that
            `Ref.info` adds.
        """
        from transit_redis.api.processes import info

        return run(info.listing(self._runtime, blocked, limit))

    async def aprocesses(self, *, blocked: bool = False, limit: int = 100) -> list[ProcessInfo]:
        """The async form of `processes`."""
        from transit_redis.api.processes import info

        return await arun(info.listing(self._runtime, blocked, limit))

    def pause(self, queue: str) -> bool:
        """Stops workers from claiming a queue's jobs and turns, until `resume`.

        The queue still admits work, and work that is already claimed goes on.

        Args:
            queue: The queue's name.

        Returns:
            False if the queue was paused already, and otherwise True.
        """
        return run(queues.set_paused(self._runtime.client, checked_name("queue", queue), True))

    async def apause(self, queue: str) -> bool:
        """The async form of `pause`."""
        return await arun(
            queues.set_paused(self._runtime.client, checked_name("queue", queue), True)
        )

    def resume(self, queue: str) -> bool:
        """Lets workers claim from a paused queue again.

        Args:
            queue: The queue's name.

        Returns:
            False if the queue was not paused, and otherwise True.
        """
        return run(queues.set_paused(self._runtime.client, checked_name("queue", queue), False))

    async def aresume(self, queue: str) -> bool:
        """The async form of `resume`."""
        return await arun(
            queues.set_paused(self._runtime.client, checked_name("queue", queue), False)
        )

    def delete_queue(self, queue: str) -> bool:
        """Deletes a queue, with its totals, its pause, and the finished jobs that it still keeps.

        The next job that is enqueued on that name makes a new queue.

        Args:
            queue: The queue's name.

        Returns:
            False if there was no such queue, and otherwise True.

        Raises:
            Conflict: The queue has unfinished or failed jobs, processes, timers or an open mailbox
                stream, or outputs are on their way to it. The error's `reason` says which.
        """
        from transit_redis.store import queue_deletion

        return run(queue_deletion.delete(self._runtime.client, checked_name("queue", queue)))

    async def adelete_queue(self, queue: str) -> bool:
        """The async form of `delete_queue`."""
        from transit_redis.store import queue_deletion

        return await arun(queue_deletion.delete(self._runtime.client, checked_name("queue", queue)))

    def open_mailbox(self, queue: str = "default") -> str:
        """Opens a queue's mailbox stream, to which a program in any language adds jobs by `XADD`.

        The queue's workers admit each entry once, in order. Opening an open stream changes nothing.

        Args:
            queue: The queue's name.

        Returns:
            The key of the Redis Stream.

        Raises:
            TooLarge: The realm has 1,000 open mailbox streams already.
        """
        from transit_redis.api.admin import mailboxes

        return run(mailboxes.open_one(self._runtime.client, queue))

    async def aopen_mailbox(self, queue: str = "default") -> str:
        """The async form of `open_mailbox`."""
        from transit_redis.api.admin import mailboxes

        return await arun(mailboxes.open_one(self._runtime.client, queue))

    def close_mailbox(self, queue: str = "default") -> bool:
        """Closes a queue's mailbox stream. Entries that are added later wait until it is opened.

        Args:
            queue: The queue's name.

        Returns:
            False if the stream was not open, and otherwise True.

        Raises:
            Conflict: The stream has entries that no worker has admitted.
        """
        from transit_redis.api.admin import mailboxes

        return run(mailboxes.close_one(self._runtime.client, queue))

    async def aclose_mailbox(self, queue: str = "default") -> bool:
        """The async form of `close_mailbox`."""
        from transit_redis.api.admin import mailboxes

        return await arun(mailboxes.close_one(self._runtime.client, queue))

    def mailboxes(self) -> list[MailboxInfo]:
        """Returns the open mailbox streams, with their backlogs."""
        from transit_redis.api.admin import mailboxes

        return run(mailboxes.listing(self._runtime.client))

    async def amailboxes(self) -> list[MailboxInfo]:
        """The async form of `mailboxes`."""
        from transit_redis.api.admin import mailboxes

        return await arun(mailboxes.listing(self._runtime.client))

    def queues(self) -> list[QueueStats]:
        """Returns how many jobs each queue has in each status."""
        return run(queues.stats(self._runtime.client))

    async def aqueues(self) -> list[QueueStats]:
        """The async form of `queues`."""
        return await arun(queues.stats(self._runtime.client))

    def workers(self) -> list[WorkerInfo]:
        """Returns the live workers, and what each is running.

        A worker that was killed stays listed for up to 30 s.
        """
        from transit_redis.api.admin import workers

        return run(workers.listing(self._runtime))

    async def aworkers(self) -> list[WorkerInfo]:
        """The async form of `workers`."""
        from transit_redis.api.admin import workers

        return await arun(workers.listing(self._runtime))

    def overview(self) -> Overview:
        """Returns what is stuck and why, with the queues, the workers and the latest failures."""
        from transit_redis.api.admin import overview

        return run(overview.survey(self._runtime))

    async def aoverview(self) -> Overview:
        """The async form of `overview`."""
        from transit_redis.api.admin import overview

        return await arun(overview.survey(self._runtime))

    def metrics(self) -> str:
        """Returns the realm's metrics, in the text format that Prometheus scrapes."""
        from transit_redis.store.monitoring import prometheus

        return run(prometheus.scrape(self._runtime.client))

    async def ametrics(self) -> str:
        """The async form of `metrics`."""
        from transit_redis.store.monitoring import prometheus

        return await arun(prometheus.scrape(self._runtime.client))

    def rates(self, queue: str | None = None, seconds: float = 3600) -> list[Rates]:
        """Returns each queue's recent throughput, in steps of 10 s.

        Args:
            queue: The one queue to report. The default is all.
            seconds: How far back to go, up to an hour.
        """
        from transit_redis.store.monitoring import throughput

        return run(throughput.history(self._runtime.client, queue, seconds))

    async def arates(self, queue: str | None = None, seconds: float = 3600) -> list[Rates]:
        """The async form of `rates`."""
        from transit_redis.store.monitoring import throughput

        return await arun(throughput.history(self._runtime.client, queue, seconds))
