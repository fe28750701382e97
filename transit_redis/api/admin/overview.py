"""A realm at a glance, for an operator. Its cost does not grow with the number of jobs."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from transit_redis.api.admin import listing, mailboxes, problems, stalls, workers
from transit_redis.api.admin.listing import JobSummary
from transit_redis.api.admin.mailboxes import MailboxInfo
from transit_redis.api.admin.problems import FailureGroup, Problem
from transit_redis.api.admin.workers import Running, WorkerInfo
from transit_redis.api.processes import info
from transit_redis.api.processes.info import ProcessInfo
from transit_redis.api.processes.ref import Ref, read_process
from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import Operation
from transit_redis.core.errors import HistoryLost, NotGranted, Retired
from transit_redis.core.ids import Location
from transit_redis.core.process_records import Requirement
from transit_redis.core.units import to_datetime
from transit_redis.store import declared_schedules, queues, worker_list
from transit_redis.store.monitoring import doctor_servers, movement, replication, running_jobs
from transit_redis.store.monitoring.job_listing import parked_processes
from transit_redis.store.monitoring.replication import DurabilityInfo
from transit_redis.store.processes import manage_processes
from transit_redis.store.queues import QueueStats

_FAILURES_READ = 500
_INACTIVE_READ = 10
_BLOCKED_READ = 3
_WAITING_READ = 30
# Longer than a worker takes to come back after an outage, or to notice work unaided.
_LATE = 10_000


@dataclass(frozen=True)
class Overview:
    """The state of a realm, as `transit status` shows it. `App.overview` returns it.

    Attributes:
        realm: The realm's name.
        at: When the overview was made, by Redis's clock.
        problems: What is stuck and why, the worst first.
        queues: How many jobs each queue has in each status.
        workers: The live workers, or None if the caller may not read the whole realm.
        running: Up to 2,000 running jobs and processes, the longest-running first.
        failures: The latest 500 failed and lost jobs, in groups, the largest group first. Of the
            queues with no work, only the ten with the latest failures are read.
        blocked_processes: How many processes are blocked, damaged or in a handoff.
        lost_data_at: When Redis was found to have lost data, unless that has been acknowledged.
        durability: What confirms a write now, or None if the realm does not exist.
        mailboxes: The open mailbox streams, with their backlogs.
    """

    realm: str
    at: datetime
    problems: list[Problem]
    queues: list[QueueStats]
    workers: list[WorkerInfo] | None
    running: list[Running]
    failures: list[FailureGroup]
    blocked_processes: int
    lost_data_at: datetime | None
    durability: DurabilityInfo | None = None
    mailboxes: list[MailboxInfo] = field(default_factory=list)


def survey(runtime: Runtime) -> Operation[Overview]:
    """Reads the realm's state, and works out its problems."""
    client = runtime.client
    locations, inactive = yield from queues.divide(client)
    stats = yield from queues.stats_of(client, locations, inactive)
    busy = {queue.name for queue in stats if queue.running}
    running = yield from workers.running(
        runtime, [each for each in locations if each.queue in busy]
    )
    # Each partition is asked about some queue, because the answer covers the partition's outbox.
    asked = [each.location for each in inactive if each.timer_lag_millis >= _LATE]
    asked += {each.location.partition: each.location for each in inactive}.values()
    overdue = yield from running_jobs.count_overdue(client, sorted({*locations, *asked}), _LATE)
    live, findings, unfired = None, [], []
    with contextlib.suppress(NotGranted):
        live = workers.with_work((yield from worker_list.workers(client)), running)
        findings = yield from doctor_servers.examine(client)
        # With no worker at all, nothing shows which schedules the workers' code has.
        unfired = (yield from declared_schedules.unfired(client)) if live else []
    failures = yield from _latest_failures(runtime, stats)
    blocked = yield from manage_processes.count_stopped(client)
    examples = (yield from _blocked(runtime)) if blocked else []
    lacking = {queue.name for queue in stats if any(map(Requirement.read, queue.missing_tasks))}
    waiting = yield from _waiting(runtime, [each for each in locations if each.queue in lacking])
    undelivered = yield from manage_processes.undelivered(client)
    moved = yield from movement.read(client, locations)
    held_back = problems.held_back_by_queue(moved)
    stalled = yield from stalls.find(runtime, stats, moved, live, running)
    streams = yield from mailboxes.listing(client)
    now, durability = client.now(0), replication.summarise(client)
    found = [
        *problems.of_servers(findings),
        *problems.of_durability(durability),
        *(
            each
            for queue in stats
            for each in problems.of_queue(queue, live, running, overdue, held_back)
        ),
        *(each for queue in stats for each in problems.of_waiting_processes(queue, waiting)),
        *problems.of_overdue(overdue),
        *stalled,
        *problems.of_mailboxes(streams),
        *problems.of_blocked(blocked, examples),
        *problems.of_failures(stats, failures, to_datetime(now)),
        *problems.of_unfired_schedules(unfired, now),
        *problems.of_undelivered(undelivered, now),
    ]
    return Overview(
        realm=runtime.settings.realm,
        at=to_datetime(now),
        problems=sorted(found, key=lambda each: problems.LEVELS.index(each.level)),
        queues=stats,
        workers=live,
        running=running,
        failures=failures,
        blocked_processes=blocked,
        lost_data_at=doctor_servers.loss_noticed_at(client),
        durability=durability,
        mailboxes=streams,
    )


def _latest_failures(
    runtime: Runtime, stats: Sequence[QueueStats]
) -> Operation[list[FailureGroup]]:
    if not any(queue.failed for queue in stats):
        return []
    page = yield from listing.page(
        runtime, ["failed", "lost"], math.inf, _INACTIVE_READ, limit=_FAILURES_READ
    )
    return group_failures(page.jobs)


def group_failures(jobs: Iterable[JobSummary]) -> list[FailureGroup]:
    """Groups jobs, which must come newest first, by queue, task, status and type of error."""
    groups = defaultdict(list)
    for job in jobs:
        groups[job.queue, job.task, job.status, job.error_type].append(job)
    found = [FailureGroup(*key, len(members), members[0]) for key, members in groups.items()]
    return sorted(found, key=lambda group: -group.count)


def _blocked(runtime: Runtime) -> Operation[list[ProcessInfo]]:
    """Returns the details of a few blocked processes, as examples."""
    found = []
    stopped = yield from manage_processes.list_processes(
        runtime.client, stopped=True, limit=_BLOCKED_READ
    )
    for pid in list(stopped)[:_BLOCKED_READ]:
        with contextlib.suppress(HistoryLost, Retired):
            process, stored = yield from read_process(Ref(runtime, str(pid), ""), "detail")
            found.append(info.describe(runtime, pid, process, stored))
    return found


def _waiting(
    runtime: Runtime, locations: Sequence[Location]
) -> Operation[dict[tuple[str, str], list[ProcessInfo]]]:
    """Returns a few waiting processes, by their queue and their requirement."""
    pids = yield from parked_processes(runtime.client, locations, _WAITING_READ)
    found = defaultdict(list)
    for pid, each in zip(
        pids, (yield from manage_processes.get_processes(runtime.client, pids)), strict=True
    ):
        if each.process:
            summary = info.summarise(pid, each.process, each.state, each.now)
            found[summary.queue, each.task].append(summary)
    return found
