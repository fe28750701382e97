"""What is stuck, why, and what to do, judged from what `overview.py` has read."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from transit_redis.api.admin.listing import JobSummary
from transit_redis.api.admin.mailboxes import MailboxInfo
from transit_redis.api.admin.workers import Running, WorkerInfo
from transit_redis.api.jobs.info import Status
from transit_redis.api.processes.info import ProcessInfo
from transit_redis.core.ids import Location
from transit_redis.core.process_records import Requirement, Undelivered, describe_task
from transit_redis.core.wording import age, brief, count
from transit_redis.store.backpressure import describe_channel
from transit_redis.store.declared_schedules import UnfiredSchedule
from transit_redis.store.monitoring.doctor_servers import Finding
from transit_redis.store.monitoring.movement import Movement
from transit_redis.store.monitoring.replication import (
    WITHOUT_REPLICA_ADVICE,
    DurabilityInfo,
    without_replica,
)
from transit_redis.store.monitoring.running_jobs import Overdue
from transit_redis.store.queues import QueueStats

LEVELS = ("error", "warning", "note")

_LONG_WAIT = 60
# Seconds within which even a busy worker finds a queue that has become active, and lists it.
_TIME_TO_FIND = 10
_RECENT = 86400
_EXAMPLES = 3
_UNDELIVERED = {
    "denied": "its sender lacks the grant",
    "retired": "its destination has retired",
    "unknown": "there is no such process",
    "lost": "Redis has lost its destination",
    "taken": "the name is taken",
    "finished": "its destination had finished",
    "full": "its destination has too many signals that it has not taken",
}


@dataclass(frozen=True)
class Problem:
    """Something in a realm that is stuck or needs attention, with what to do about it.

    The texts may quote names and errors from users, so escape them before showing them as HTML.

    Attributes:
        level: `error` for work that will not move until someone acts, `warning` for what may need
            attention, or `note` for what only explains a count.
        kind: One word for programs, such as `unserved`. The page "When work is stuck" lists them.
        queue: The queue that has the problem, or None if the problem is not of one queue.
        text: What is wrong.
        advice: What to do.
        details: A few examples.
    """

    level: str
    kind: str
    queue: str | None
    text: str
    advice: str = ""
    details: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FailureGroup:
    """Failed or lost jobs with the same queue, task, status and type of error.

    Attributes:
        queue: The jobs' queue.
        task: The name of the jobs' task.
        status: `failed` or `lost`.
        error_type: The type of the exception that ended the jobs, or None if there was none.
        count: How many of the jobs that were read are in the group.
        latest: The job that ended last.
    """

    queue: str
    task: str
    status: Status
    error_type: str | None
    count: int
    latest: JobSummary


def _command(*words: str) -> str:
    """Returns a `transit` command that can be pasted into a shell, whatever names it has."""
    return shlex.join(["transit", *words])


def _operand(name: str) -> list[str]:
    """Keeps a name that starts with a hyphen from being taken for an option."""
    return ["--", name] if name.startswith("-") else [name]


def of_servers(findings: Iterable[Finding]) -> Iterator[Problem]:
    for level, subject, text in findings:
        if level == "error":
            yield Problem(level, "server", None, f"{subject}: {text}", "See: transit doctor")


def of_durability(durability: DurabilityInfo) -> Iterator[Problem]:
    if since := durability.replica_left_at:
        yield Problem("warning", "no_replica", None, without_replica(since), WITHOUT_REPLICA_ADVICE)


def of_mailboxes(streams: Iterable[MailboxInfo]) -> Iterator[Problem]:
    for stream in streams:
        if stream.oldest_seconds > _TIME_TO_FIND:
            yield Problem(
                "error" if stream.oldest_seconds > _LONG_WAIT else "warning",
                "mailbox",
                stream.queue,
                f"The mailbox stream of {stream.queue!r} has {stream.backlog:,} "
                f"{'entry' if stream.backlog == 1 else 'entries'} that no worker has admitted. "
                f"The oldest has waited {age(stream.oldest_seconds)}.",
                "If a worker serves the queue, read its log. Otherwise start one with: "
                f"{_command('worker', 'MODULE:APP', f'--queue={stream.queue}')}",
            )


def held_back_by_queue(moved: Mapping[Location, Movement]) -> dict[str, list[Movement]]:
    found: dict[str, list[Movement]] = {}
    for location, each in moved.items():
        if each.held_back:
            found.setdefault(location.queue, []).append(each)
    return found


def of_queue(
    queue: QueueStats,
    workers: Sequence[WorkerInfo] | None,
    running: Sequence[Running],
    overdue: Mapping[Location, Overdue],
    held_back: Mapping[str, Sequence[Movement]],
) -> Iterator[Problem]:
    name, holds = queue.name, held_back.get(queue.name, ())
    held = sum(each.held_back for each in holds)
    lapsed = sum(each.leases for location, each in overdue.items() if location.queue == name)
    gated = max(queue.waiting - queue.count_parked() - queue.suspended - held, 0)
    if queue.paused:
        yield Problem(
            "error" if queue.queued else "warning",
            "paused",
            name,
            f"The queue {name!r} is paused, with {count(queue.queued, 'job')} queued.",
            f"Resume it with: {_command('queues', 'resume', *_operand(name))}",
        )
    elif queue.queued or (gated and queue.backlog_seconds):
        yield from _not_moving(queue, workers, [each for each in running if each.queue == name])
    if lapsed:
        runners = {each.runner for each in running if each.queue == name and each.has_lapsed}
        yield Problem(
            "error",
            "lapsed",
            name,
            f"In {name!r}, a worker died or lost contact while running {count(lapsed, 'job')}.",
            "Any worker of the queue takes them over. Start one with: "
            + _command("worker", "MODULE:APP", "-q", name),
            [f"The runner was {runner}." for runner in sorted(runners)[:_EXAMPLES]],
        )
    for task, waiting in queue.missing_tasks.items():
        if Requirement.read(task):
            continue
        cancel = _command("jobs", "cancel", "-q", name, "--task", task)
        yield Problem(
            "error",
            "missing_task",
            name,
            _awaited(queue, task, count(waiting, "job")),
            f"Deploy a worker that has it. If the name is wrong: {cancel}",
        )
    yield from _of_unreadable(queue)
    if held:
        channels = sorted({channel for each in holds for channel in each.awaited_channels})
        yield Problem(
            "warning",
            "held_back",
            name,
            f"In {name!r}, held back until earlier outputs have been delivered: "
            f"{held:,} of its jobs and processes.",
            "They go on by themselves. If a mailbox is full, see why: transit processes show PID",
            [
                f"Too many outputs wait for {describe_channel(each)}."
                for each in channels[:_EXAMPLES]
            ],
        )
    if gated:
        yield Problem(
            "note",
            "gated",
            name,
            f"In {name!r}, waiting for a key, a rate or other jobs: {count(gated, 'job')}.",
            f"See which with: {_command('jobs', 'list', '-q', name, '--status', 'waiting')}",
        )


def of_waiting_processes(
    queue: QueueStats, examples: Mapping[tuple[str, str], list[ProcessInfo]]
) -> Iterator[Problem]:
    for task, waiting in queue.missing_tasks.items():
        if requirement := Requirement.read(task):
            own = examples.get((queue.name, task), [])[:_EXAMPLES]
            if requirement.method and own:
                # The command uses the pid, since the name may now be another process's.
                position = str(own[0].consumed + 1)
                discard = _command("processes", "discard", own[0].pid, "--position", position)
                advice = f"If the method's name is wrong, drop that input with: {discard}"
            else:
                advice = "See which wait with: transit processes list"
            yield Problem(
                "error",
                "missing_code",
                queue.name,
                _awaited(queue, task, count(waiting, "process")),
                f"Deploy a worker that has it. {advice}",
                [f"{requirement.kind} {each.name or each.pid}" for each in own],
            )


def _of_unreadable(queue: QueueStats) -> Iterator[Problem]:
    for task, lacks in queue.unreadable.items():
        is_process = Requirement.read(task) is not None
        listing = ["jobs", "list", "-q", queue.name, "--status", "waiting", "--task", task]
        command = _command("processes", "list") if is_process else _command(*listing)
        for lack, waiting in lacks.items():
            work = count(waiting, "process" if is_process else "job")
            yield Problem(
                "error",
                "unreadable_process" if is_process else "unreadable_job",
                queue.name,
                _awaited(queue, task, work, f", with {lack}"),
                "Deploy a worker with the sender's code. Without one, the work fails after a day, "
                f"or after five minutes if it was sent by name. See: {command}",
            )


def _awaited(queue: QueueStats, task: str, work: str, detail: str = "") -> str:
    needed = describe_task(task) + detail
    return f"In {queue.name!r}, waiting for a worker that has {needed}: {work}."


def _not_moving(
    queue: QueueStats, workers: Sequence[WorkerInfo] | None, running: Sequence[Running]
) -> Iterator[Problem]:
    """Says why a queue's due jobs are not being claimed, if there is cause for concern."""
    name, start = queue.name, _command("worker", "MODULE:APP", "-q", queue.name)
    jobs = f"{count(queue.queued, 'job')} queued" if queue.queued else "jobs are due"
    backlog = f"{jobs}, the oldest for {age(queue.backlog_seconds)}"
    serving = [worker for worker in workers or () if name in worker.queues]
    # A user's own loop over `Registry` is not listed as a worker, but its leases show it is alive.
    alive = [each for each in running if not each.has_lapsed]
    if queue.backlog_seconds < _TIME_TO_FIND and any(each.finds_queues for each in workers or ()):
        return
    # A busy worker takes some seconds to list a queue that has just become active.
    may_be_found = queue.backlog_seconds < _TIME_TO_FIND and any(w.running for w in workers or ())
    if workers is not None and not serving and not alive and not may_be_found:
        text = f"No worker serves the queue {name!r}: {backlog}."
        yield Problem("error", "unserved", name, text, f"Start one with: {start}")
    elif queue.backlog_seconds >= _LONG_WAIT:
        busy = [each for worker in serving for each in worker.running if not each.has_lapsed]
        busy = sorted(busy or alive, key=lambda each: each.started_at)
        if busy:
            yield Problem(
                "warning",
                "backlog",
                name,
                f"The workers of {name!r} are busy: {backlog}.",
                f"Cancel a job that hangs with: transit jobs cancel ID. Add a worker with: {start}",
                [
                    f"{each.task} has run for {age(each.seconds)} on {each.runner}: {each.id}"
                    for each in busy[:_EXAMPLES]
                ],
            )
        else:
            yield Problem(
                "warning",
                "unclaimed",
                name,
                f"Nothing of {name!r} is running: {backlog}.",
                "Read its workers' logs, and run on their hosts: transit health",
            )


def of_overdue(overdue: Mapping[Location, Overdue]) -> Iterator[Problem]:
    timers = sum(each.timers for each in overdue.values())
    channels = sum(
        {location.partition: each.channels for location, each in overdue.items()}.values()
    )
    late = [count(timers, "timer")] * bool(timers)
    late += [f"outputs for {count(channels, 'destination')}"] * bool(channels)
    if late:
        yield Problem(
            "error",
            "overdue",
            None,
            f"Overdue: {' and '.join(late)}.",
            "Any worker of the realm delivers them. Start one with: transit worker MODULE:APP",
        )


def of_blocked(total: int, examples: Sequence[ProcessInfo]) -> Iterator[Problem]:
    if total:
        yield Problem(
            "error",
            "blocked",
            None,
            f"{count(total, 'process')} blocked.",
            "See: transit processes list --blocked",
            [
                f"{each.kind} {each.name or each.pid}: {brief(each.error or '')}"
                for each in examples
            ],
        )


def of_failures(
    queues: Sequence[QueueStats], groups: Sequence[FailureGroup], now: datetime
) -> Iterator[Problem]:
    for queue in queues:
        if not queue.failed:
            continue
        name, own = queue.name, [group for group in groups if group.queue == queue.name]
        ended = [group.latest.finished_at or now for group in own]
        since = (now - max(ended)).total_seconds() if ended else None
        latest = "" if since is None else f", the latest {age(max(since, 0))} ago"
        read = sum(group.count for group in own)
        share = f" of the latest {read:,}" if read < queue.failed else ""
        yield Problem(
            "note" if since and since > _RECENT else "warning",
            "failed",
            name,
            f"In {name!r}, {count(queue.failed, 'job')} failed{latest}.",
            f"See them with: {_command('jobs', 'list', '-q', name, '--status', 'failed,lost')}",
            [
                f"{group.count:,}{share}: {group.task}{' was lost' * (group.status == 'lost')}: "
                + brief(group.latest.error or "")
                for group in own[:_EXAMPLES]
            ],
        )


def of_unfired_schedules(schedules: Sequence[UnfiredSchedule], now: int) -> Iterator[Problem]:
    if schedules:
        since = max(now - schedules[-1].declared_at, 0) / 1000
        yield Problem(
            "note" if since > _RECENT else "warning",
            "unfired_schedule",
            None,
            f"No worker has {count(len(schedules), 'schedule')} that another program declares, "
            f"as reported {age(since)} ago.",
            "Declare each in a module that the worker imports as it starts, and deploy the worker.",
            [f"{each.task} ({each.timing})" for each in schedules[-_EXAMPLES:]],
        )


def of_undelivered(outputs: Sequence[Undelivered], now: int) -> Iterator[Problem]:
    recent = [each for each in outputs if now - each.at <= _RECENT * 1000]
    for reason, number in Counter(each.reason for each in recent).items():
        own = [each for each in recent if each.reason == reason]
        yield Problem(
            "warning",
            "undelivered",
            None,
            f"{count(number, 'output')} not delivered in the last day, the latest "
            f"{age(max(now - own[0].at, 0) / 1000)} ago: {_UNDELIVERED.get(reason, reason)}.",
            ("Give the grant with: transit principals grant. " if reason == "denied" else "")
            + f"See: {_command('processes', 'show', own[0].source or own[0].destination)}",
            [
                f"{each.what} from {each.source or 'a client'} to {each.destination}"
                for each in own[:_EXAMPLES]
            ],
        )
