"""Operations on whole queues: finding them, waiting for work, pausing and counting."""

import itertools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from transit_redis.client import wake_lists
from transit_redis.client.client import Client
from transit_redis.client.commands import Plain, always
from transit_redis.client.operations import Operation, Pause
from transit_redis.core import job_records, unreadable
from transit_redis.core.ids import PROCESS_PREFIX, Location
from transit_redis.store import exchange, inactive_queues, script_calls
from transit_redis.store.exchange import NextDue
from transit_redis.store.inactive_queues import Detail, Inactive
from transit_redis.store.script_calls import ScriptCall

T = TypeVar("T")

# Redis serves nobody else while it works through what one client has sent.
_QUEUES_PER_TRIP = 2


class Routes(NamedTuple):
    """The active queues of a partition, and the tasks that each may have work for."""

    version: str = ""
    """Changes when a route is added or removed, or when the caller's grants may have changed."""
    pairs: Sequence[tuple[str, str]] = ()
    """Each route, as a queue and a task."""
    has_mailboxes: bool = False
    """Whether any queue of the partition has an open mailbox stream."""

    def queues(self, task: str | None = None) -> list[str]:
        return sorted({queue for queue, its_task in self.pairs if task in (None, its_task)})

    def tasks_by_queue(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for queue, task in self.pairs:
            found.setdefault(queue, []).append(task)
        return found


class NewRoutes(NamedTuple):
    """Routes that are newer than the caller's, and the instance of the realm that has them."""

    instance_id: str
    routes: Routes


def routes_call(
    partition: int, known: Routes, right: str, *, pass_on: bool = False
) -> ScriptCall[NewRoutes | None]:
    """Asks for the routes of the queues over which the caller has `right`.

    The result is None if `known` is up to date. Pass it to `latest_routes`. `pass_on` says that
    the caller has taken the wake-up for a new route, which other runners need too.
    """

    def read(reply: Any) -> NewRoutes | None:
        if reply is None:
            return None
        instance_id, version, routes, has_mailboxes = reply
        texts = (route.decode(errors="replace").partition("\t") for route in routes)
        pairs = sorted({(queue, task.removesuffix("\t")) for queue, _, task in texts})
        return NewRoutes(instance_id.decode(), Routes(version.decode(), pairs, bool(has_mailboxes)))

    args = {"known": known.version, "right": right, "pass_on": int(pass_on)}
    return ScriptCall("routes", Location(partition, ""), args, read)


def latest_routes(
    client: Client, partition: int, known: Routes, new: NewRoutes | None
) -> Operation[Routes]:
    """Returns the new routes, or else `known` itself."""
    if new is None:
        return known
    if new.instance_id != client.opened[partition].installation:
        yield from client.execute(partition, [])  # Another client has created the realm anew.
    return new.routes


def _next_due_call(location: Location) -> ScriptCall[NextDue]:
    return ScriptCall("next_due", location, {}, exchange.read_next_due)


def survey(
    client: Client,
    partition: int,
    known: Routes,
    queues: Sequence[str] = (),
    right: str = "read",
    *,
    pass_on: bool = False,
) -> Operation[tuple[Routes, list[NextDue]]]:
    """Returns a partition's routes, and when each of `queues` next has work, in one round trip."""
    for_routes = routes_call(partition, known, right, pass_on=pass_on)
    for_queues = [_next_due_call(Location(partition, queue)) for queue in queues]
    routes_reply, *replies = yield from client.execute(partition, [for_routes, *for_queues])
    routes = yield from latest_routes(client, partition, known, for_routes.read(routes_reply))
    return routes, script_calls.read_all(for_queues, replies)


def active_locations(
    client: Client, right: str = "read", task: str | None = None
) -> Operation[list[Location]]:
    """Returns the locations that may have unfinished work, of `task` or of any task.

    Only those in which the caller has `right` are listed.
    """
    found = []
    for partition in range((yield from client.partitions())):
        routes, _ = yield from survey(client, partition, Routes(), right=right)
        found += [Location(partition, queue) for queue in routes.queues(task)]
    return found


def locations(client: Client, right: str = "read") -> Operation[list[Location]]:
    """Returns every location in which the caller has `right`. There may be many inactive ones."""
    found = []
    for partition in range((yield from client.partitions())):
        routes, _ = yield from survey(client, partition, Routes(), right=right)
        active = routes.queues()
        inactive = yield from inactive_queues.names(client, partition, active, right)
        found += [Location(partition, queue) for queue in sorted(active + inactive)]
    return found


def divide(
    client: Client, queue: str | None = None, detail: Detail = "", samples: int = 0
) -> Operation[tuple[list[Location], list[Inactive]]]:
    """Returns the readable locations of `queue`, or of all queues: the active and the inactive.

    The inactive ones have been read, as by `inactive_queues.read`.
    """
    active, inactive = [], []
    for partition in range((yield from client.partitions())):
        routes, _ = yield from survey(client, partition, Routes())
        own = [name for name in routes.queues() if queue in (None, name)]
        if queue is None:
            others = yield from inactive_queues.names(client, partition, own)
        else:
            others = [] if own else [queue]
        read = yield from inactive_queues.read(client, partition, others, detail, samples)
        active += [Location(partition, name) for name in own]
        inactive += [each for each in read if queue is None or each.counters]
    return active, inactive


def locations_of(client: Client, queue: str | None) -> Operation[list[Location]]:
    """Returns the readable locations of `queue`, or of any queue, that may have a job stored."""
    active, inactive = yield from divide(client, queue)
    return active + [each.location for each in inactive if each.stored]


def await_wake(
    client: Client,
    partition: int,
    queues: Sequence[str],
    seconds: float,
    *,
    new_routes: bool,
    cannot_read: Collection[str] = (),
) -> Operation[str | None]:
    """Blocks until one of `queues` has a wake-up, takes that wake-up, and returns the queue.

    Returns None if `seconds` pass first. With `new_routes` it returns "" when a route is added,
    which happens when a queue becomes active or gets work for another task.

    Work that another runner could not read has wake-ups of its own. Those of the queues in
    `cannot_read` are left to other runners.
    """
    names = {client.key("wake", Location(partition, queue)): queue for queue in queues}
    for queue in set(queues).difference(cannot_read):
        names[client.key("wake_unreadable", Location(partition, queue))] = queue
    if new_routes:
        names[client.key("new_route", Location(partition, ""))] = ""
    if not names:
        yield Pause(seconds)
        return None
    woken = yield from wake_lists.take(client, partition, names, seconds)
    return names[woken] if woken else None


def set_paused(client: Client, queue: str, paused: bool) -> Operation[bool]:
    """Pauses or resumes a queue in every partition, and returns whether that changed anything.

    After an error, only some partitions may have changed. It is safe to call this again.
    """
    changed = False
    for partition in range((yield from client.partitions())):
        args = {"paused": int(paused)}
        changed |= bool(
            (yield from client.call("pause", Location(partition, queue), args, confirms=always))
        )
    return changed


def unfinished(client: Client, location: Location) -> Operation[list[tuple[bytes, bytes]]]:
    """Returns each unfinished job's local id and record. It reads them all, so it is for tests."""
    commands = [
        Plain(b"HGETALL", client.key(key, location)) for key in ("pacts", "states", "blobs")
    ]
    replies = yield from client.execute(location.partition, commands)
    records, states, large_payloads = (dict(script_calls.pairs(flat)) for flat in replies)
    return [
        (local, record + large_payloads.get(local, b""))
        for local, record in records.items()
        if b"*" not in local  # Such a field is a bucket of packed jobs, which have finished.
        and not job_records.is_settled(states.get(local, b""))
        and not record.startswith(PROCESS_PREFIX.encode())
    ]


def next_timer(client: Client, location: Location) -> Operation[int | None]:
    """Returns when the next timer or timeout is due. It reads every timer, so it is for tests."""
    commands = [
        Plain(b"ZRANGE", client.key("agenda", location), 0, -1, b"WITHSCORES"),
        Plain(b"HGETALL", client.key("timers", location)),
    ]
    timer_index, timers = yield from client.execute(location.partition, commands)
    outputs = dict(script_calls.pairs(timers))
    for timer_field, due in script_calls.pairs(timer_index):
        if re.match(rb"(@\d+)?(input|outcome)\t", outputs.get(timer_field, b"")):
            return int(float(due))
    return None


class LocationStats(NamedTuple):
    """The sizes of one partition's share of a queue."""

    ready: int
    """The length of the ready list, which includes tombstones."""
    due: int
    """Delayed and suspended jobs whose time has come."""
    scheduled: int
    running: int
    failed: int
    oldest_millis: int
    counters: dict[str, int]
    wait_lists: dict[str, int]
    """The length of each wait list that a claim can take from."""
    held_back: int
    """Jobs that wait for a key, a rate or a dependency."""
    backlog_millis: int
    suspended: int = 0
    """Jobs whose handlers wait for a time, a signal or child jobs."""


def stats_of_inactive(inactive: Inactive) -> LocationStats:
    tombstones = inactive.counters.get("voided", 0)  # It may have just become active again.
    return LocationStats(tombstones, 0, 0, 0, inactive.failed, 0, inactive.counters, {}, 0, 0)


def _stats_call(location: Location) -> ScriptCall[LocationStats]:
    def read(reply: list[Any]) -> LocationStats:
        stored = LocationStats(*reply)
        counters, wait_lists = map(script_calls.counts, reply[6:8])
        return stored._replace(counters=counters, wait_lists=wait_lists)

    return ScriptCall("queue_stats", location, {}, read)


@dataclass
class QueueStats:
    """The numbers of a queue's jobs, as `app.queues()` returns them.

    Attributes:
        name: The queue's name.
        queued: Jobs that a worker could start now.
        scheduled: Jobs that are not due yet.
        waiting: Jobs that wait for a key, a rate, other jobs, or a worker that can run them, and
            suspended jobs.
        running: Jobs that workers hold now.
        failed: Failed and lost jobs that are still stored.
        succeeded: Jobs that have ever succeeded.
        cancelled: Jobs that have ever been cancelled.
        admitted: Jobs that have ever been enqueued.
        oldest_seconds: How long the oldest job that is due has waited for a worker.
        backlog_seconds: The same, but without the jobs that wait for a deploy, which more workers
            would not help.
        paused: Whether the queue is paused.
        missing_tasks: For each task that a worker lacked, how many jobs wait for that task.
        unreadable: For each task whose stored values a worker could not read, what the worker
            lacked, in words, and how many jobs wait for that.
        suspended: The waiting jobs whose handlers wait for a time, a signal or child jobs.
    """

    name: str
    queued: int = 0
    scheduled: int = 0
    waiting: int = 0
    running: int = 0
    failed: int = 0
    succeeded: int = 0
    cancelled: int = 0
    admitted: int = 0
    oldest_seconds: float = 0.0
    backlog_seconds: float = 0.0
    paused: bool = False
    missing_tasks: dict[str, int] = field(default_factory=dict)
    unreadable: dict[str, dict[str, int]] = field(default_factory=dict)
    suspended: int = 0

    def count_parked(self) -> int:
        """Returns the sum of `missing_tasks` and `unreadable`: the jobs that wait for a deploy."""
        return sum(sum(each.values()) for each in (self.missing_tasks, *self.unreadable.values()))


def add_stats(total: QueueStats, share: LocationStats) -> None:
    """Adds one partition's share to a queue's numbers."""
    counters = share.counters
    # "voided" is the stored name of the count of tombstones.
    total.queued += share.ready + share.due - counters.get("voided", 0)
    total.scheduled += share.scheduled
    total.waiting += share.held_back + share.suspended
    total.suspended += share.suspended
    total.paused |= "paused" in counters
    total.running += share.running
    total.failed += share.failed
    total.succeeded += counters.get("succeeded", 0)
    total.cancelled += counters.get("cancelled", 0)
    total.admitted += counters.get("admitted", 0)
    total.oldest_seconds = max(total.oldest_seconds, share.oldest_millis / 1000)
    total.backlog_seconds = max(total.backlog_seconds, share.backlog_millis / 1000)
    for wait_list, length in share.wait_lists.items():
        if wait_list.startswith(exchange.PARKED):
            task, wait = unreadable.split(job_records.WaitList.read(wait_list).subject)
            counts = total.unreadable.setdefault(task, {}) if wait else total.missing_tasks
            needed = wait.lack if wait else task
            counts[needed] = counts.get(needed, 0) + length
            total.waiting += length
        else:
            total.queued += length


def stats(client: Client) -> Operation[list[QueueStats]]:
    """Returns the numbers of each queue that the caller may read, in order of name."""
    return (yield from stats_of(client, *(yield from divide(client))))


def stats_of(
    client: Client, active: Sequence[Location], inactive: Sequence[Inactive]
) -> Operation[list[QueueStats]]:
    """Returns the numbers of the queues that `divide` found, in order of name."""
    shares = [(each.location, stats_of_inactive(each)) for each in inactive]
    for partition, group in itertools.groupby(active, lambda location: location.partition):
        calls = list(map(_stats_call, group))
        replies = yield from script_calls.execute_all(client, partition, calls)
        shares += zip((call.location for call in calls), replies, strict=True)
    totals: dict[str, QueueStats] = {}
    for location, share in shares:
        add_stats(totals.setdefault(location.queue, QueueStats(location.queue)), share)
    return [totals[queue] for queue in sorted(totals)]


def stats_with(
    client: Client, locations: list[Location], other_call: Callable[[Location], ScriptCall[T]]
) -> Operation[list[tuple[LocationStats, T]]]:
    """Returns each location's sizes, with the result of another call in the same round trip."""
    found = []
    for partition, group in itertools.groupby(locations, lambda location: location.partition):
        while some := list(itertools.islice(group, _QUEUES_PER_TRIP)):
            calls = [(_stats_call(each), other_call(each)) for each in some]
            replies = iter((yield from client.execute(partition, list(itertools.chain(*calls)))))
            for for_stats, other in calls:
                found.append((for_stats.read(next(replies)), other.read(next(replies))))
    return found
