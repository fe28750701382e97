"""Builds a realm's Prometheus metrics, leaving out what the caller may not read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from transit_redis.client.client import Client
from transit_redis.client.operations import Operation
from transit_redis.core import run_times
from transit_redis.core.errors import NotGranted
from transit_redis.core.ids import Location
from transit_redis.store import mailbox_streams, queues, script_calls, worker_list
from transit_redis.store.monitoring.prometheus_text import Sample, family, number
from transit_redis.store.queues import LocationStats, QueueStats
from transit_redis.store.script_calls import ScriptCall

_OTHER_TASKS = "(other)"


class _Counters(NamedTuple):
    """The counters of one partition's share of a queue."""

    of_queue: dict[str, int]
    of_tasks: list[tuple[str, str, int]]
    """Each task, the name of one of its counters, and that counter's value."""
    timer_lag_millis: int


def _read_task_counts(flat: list[Any]) -> list[tuple[str, str, int]]:
    found = []
    for stored, count in script_calls.pairs(flat):
        task, tab, counter = stored.decode(errors="replace").rpartition("\t")
        if tab and counter:
            found.append((task, counter, int(count)))
    return found


def _counters_call(location: Location) -> ScriptCall[_Counters]:
    def read(reply: list[Any]) -> _Counters:
        of_queue, task_counts, timer_lag = reply
        return _Counters(script_calls.counts(of_queue), _read_task_counts(task_counts), timer_lag)

    return ScriptCall("queue_counters", location, {}, read)


class _PartitionStats(NamedTuple):
    processes: int
    outbox: int
    undelivered: int
    has_lost_data: int


def _partition_stats(client: Client, partition: int) -> Operation[_PartitionStats]:
    reply = yield from client.call("partition_stats", Location(partition, ""), {})
    return _PartitionStats(*reply)


@dataclass
class _Queue:
    """A queue's numbers, summed over its partitions."""

    stats: QueueStats
    counts: Counter[str] = field(default_factory=Counter)
    tasks: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    timer_lag: float = 0.0

    def add(self, stats: LocationStats, counters: _Counters) -> None:
        queues.add_stats(self.stats, stats)
        self.timer_lag = max(self.timer_lag, counters.timer_lag_millis / 1000)
        self.counts.update(counters.of_queue)
        for task, counter, count in counters.of_tasks:
            self.tasks[task or _OTHER_TASKS][counter] += count


def scrape(client: Client) -> Operation[str]:
    """Returns the metrics as Prometheus text.

    An unreachable partition raises, because a partial sum would look like a counter's reset.
    """
    locations, inactive = yield from queues.divide(client, detail="task_counts")
    answers = yield from queues.stats_with(client, locations, _counters_call)
    for each in inactive:
        counters = _Counters(each.counters, _read_task_counts(each.detail), each.timer_lag_millis)
        locations.append(each.location)
        answers.append((queues.stats_of_inactive(each), counters))
    found = {name: _Queue(QueueStats(name)) for name in sorted({each.queue for each in locations})}
    for location, answer in zip(locations, answers, strict=True):
        found[location.queue].add(*answer)
    try:
        whole = yield from _of_realm(client)
    except NotGranted:
        whole = []
    backlogs = yield from mailbox_streams.backlogs(client)
    samples = [Sample({"queue": queue}, backlog.entries) for queue, backlog in backlogs.items()]
    streams = family(
        "transit_mailbox_entries", "gauge", "Stream entries not yet admitted.", samples
    )
    return "".join([*_of_queues(found), *_of_tasks(found), streams, *whole])


_STATES = ("queued", "scheduled", "waiting", "running", "failed")
_STATUSES = ("succeeded", "failed", "cancelled", "lost")
# Each metric has the field of the queue's `counters` that holds it, and its help text.
_TOTALS = {
    "jobs_enqueued": ("admitted", "Jobs admitted."),
    "jobs_expired": ("expired", "Jobs that were not started before they expired."),
    "retries": ("retries", "Attempts that failed or raised Retry, and were queued again."),
    "errors": ("errors", "Attempts that raised an error."),
    "timeouts": ("timeouts", "Attempts that ran past their timeout."),
    "crashes": ("crashes", "Attempts whose runner died."),
    "lapses": ("lapses", "Attempts whose lease lapsed."),
    "messages": ("messages", "Inputs added to mailboxes."),
    "turns": ("committed", "Turns committed."),
}
_GAUGES: dict[str, tuple[Callable[[_Queue], float], str]] = {
    "oldest_job_age_seconds": (
        lambda queue: queue.stats.backlog_seconds,
        "How long the oldest job that could run has waited for a worker.",
    ),
    "paused": (lambda queue: queue.stats.paused, "1 while the queue is paused."),
    "unserved_jobs": (
        lambda queue: queue.stats.count_parked(),
        "Jobs that wait for a worker that has their task and can read their arguments.",
    ),
    "blocked_processes": (
        lambda queue: max(queue.counts["stopped"], 0),
        "Processes that are blocked or damaged.",
    ),
    "unread_messages": (
        lambda queue: max(queue.counts["messages"] - queue.counts["read"], 0),
        "Inputs in mailboxes.",
    ),
    "timer_lag_seconds": (lambda queue: queue.timer_lag, "How late the earliest timer is."),
}


def _of_queues(found: dict[str, _Queue]) -> Iterator[str]:
    depths = (
        Sample({"queue": name, "state": state}, getattr(queue.stats, state))
        for name, queue in found.items()
        for state in _STATES
    )
    yield family("transit_queue_jobs", "gauge", "Jobs in each state.", depths)
    for gauge, (read, meaning) in _GAUGES.items():
        samples = [Sample({"queue": name}, read(queue)) for name, queue in found.items()]
        yield family(f"transit_queue_{gauge}", "gauge", meaning, samples)
    endings = (
        Sample({"queue": name, "status": status}, queue.counts[status])
        for name, queue in found.items()
        for status in _STATUSES
    )
    yield family("transit_jobs_finished_total", "counter", "Jobs that have ended.", endings)
    for total, (stored, meaning) in _TOTALS.items():
        samples = [Sample({"queue": name}, queue.counts[stored]) for name, queue in found.items()]
        yield family(f"transit_{total}_total", "counter", meaning, samples)


def _of_tasks(found: dict[str, _Queue]) -> Iterator[str]:
    tasks = [
        ({"queue": name, "task": task}, queue.tasks[task])
        for name, queue in found.items()
        for task in sorted(queue.tasks)
    ]
    times = (sample for labels, counts in tasks for sample in _histogram(labels, counts))
    yield family("transit_task_run_seconds", "histogram", "How long attempts ran.", times)
    for what, meaning in (
        ("faults", "Attempts that ended in an error, a timeout, a crash or a lapse."),
        ("failures", "Jobs that ended as failed or lost."),
    ):
        samples = [Sample(labels, counts[what]) for labels, counts in tasks]
        yield family(f"transit_task_{what}_total", "counter", meaning, samples)


def _histogram(labels: dict[str, str], counts: Counter[str]) -> Iterator[Sample]:
    total = 0
    for index, bound in enumerate(run_times.BOUNDS):
        total += counts[str(index)]
        yield Sample({**labels, "le": number(bound)}, total, "_bucket")
    yield Sample(labels, counts["micros"] / 1e6, "_sum")
    yield Sample(labels, total, "_count")


def _of_realm(client: Client) -> Operation[list[str]]:
    """Returns the metrics of the whole realm, which need the right to read everything."""
    shares = []
    for partition in range((yield from client.partitions())):
        shares.append((yield from _partition_stats(client, partition)))
    total = _PartitionStats(*map(sum, zip(*shares, strict=True)))
    workers = yield from worker_list.workers(client)
    rows: list[tuple[str, Literal["counter", "gauge"], str, float]] = [
        ("workers", "gauge", "Live workers.", len(workers)),
        ("runners", "gauge", "Their runners.", sum(worker["runners"] for worker in workers)),
        ("processes", "gauge", "Processes, with the retired that are still kept.", total.processes),
        ("outbox_outputs", "gauge", "Outputs that wait to be delivered.", total.outbox),
        ("undelivered_total", "counter", "Outputs that could not be delivered.", total.undelivered),
        (
            "data_lost",
            "gauge",
            "1 from a loss of data until it is acknowledged.",
            total.has_lost_data > 0,
        ),
    ]
    return [
        family(f"transit_{name}", kind, meaning, [Sample({}, value)])
        for name, kind, meaning, value in rows
    ]
