"""Stores, reads and fires the schedules that callers make at run time.

`lua/jobs/stored_schedules.lua` describes what is stored. Any number of workers may fire them.
"""

import functools
import logging
import random
from collections.abc import Sequence
from typing import Any, NamedTuple
from zoneinfo import ZoneInfoNotFoundError

from transit_redis.client.client import Client
from transit_redis.client.commands import Call, always
from transit_redis.client.operations import Operation
from transit_redis.core.flow_control import CONTROL_PARTITION
from transit_redis.core.ids import EntryId, Location
from transit_redis.core.schedule_timing import Timing

HOME = Location(CONTROL_PARTITION, "")
_AFTER_ANY_TEXT = b"\xff"
_MILLIS_TO_PUT_OFF = 5000

log = logging.getLogger("transit")


class Stored(NamedTuple):
    """A stored schedule. `header` and `payload` are those of its jobs, if they were read."""

    name: str
    queue: str
    timing: Timing
    counts_from: int
    last_tick: int
    skipped: int
    is_paused: bool
    overlap: bool
    last_job: EntryId | None
    header: bytes
    payload: bytes

    @classmethod
    def read(cls, name: bytes, record: bytes, job: bytes = b"") -> "Stored":
        numbers, queue, cron, tz, every = record.decode().split("\t")
        counts_from, _owed, last_tick, skipped, paused, overlap, local = numbers.split(" ")
        header, _, payload = job.partition(b"\n")
        return cls(
            name.decode(),
            queue,
            Timing(cron, tz, int(every)),
            int(counts_from),
            int(last_tick),
            int(skipped),
            paused == "1",
            overlap == "1",
            EntryId(local, Location(CONTROL_PARTITION, queue)) if local else None,
            header,
            payload,
        )


class Page(NamedTuple):
    now: int
    """Redis's clock."""
    schedules: list[Stored]
    last_name: str | None
    """The name after which to go on, if there may be more."""


def put(
    client: Client, name: str, queue: str, timing: Timing, overlap: bool, job: Sequence[bytes]
) -> Operation[str]:
    """Stores a schedule with the header and the payload in `job`, or else with those that it has.

    Returns the script's word.
    """
    yield from client.partitions()
    args = {
        "name": name,
        "timing": f"{timing.cron}\t{timing.tz}\t{timing.every}",
        "overlap": int(overlap),
    }
    call = Call("put_schedule", Location(CONTROL_PARTITION, queue), args, job, always)
    (word,) = yield from client.execute(CONTROL_PARTITION, [call])
    return str(word, "ascii")


def change(client: Client, name: str, action: str) -> Operation[str]:
    """Pauses, resumes or deletes a schedule. Returns the script's word."""
    yield from client.partitions()
    word = yield from client.call(
        "change_schedule", HOME, {"name": name, "action": action}, confirms=always
    )
    return str(word, "ascii")


def _read(client: Client, first: bytes, last: bytes, count: int) -> Operation[Page]:
    yield from client.partitions()
    args = {"from": first, "to": last, "count": count}
    now, last_name, found = yield from client.call("read_schedules", HOME, args)
    return Page(now, [Stored.read(*each) for each in found], last_name and last_name.decode())


def get(client: Client, name: str) -> Operation[Page]:
    return _read(client, b"[" + name.encode(), b"[" + name.encode(), 1)


def page(client: Client, prefix: str, after: str, count: int) -> Operation[Page]:
    """Looks at up to `count` schedules whose names start with `prefix` and come after `after`."""
    start, passed = prefix.encode(), after.encode()
    first = b"(" + passed if passed >= start else b"[" + start
    return _read(client, first, b"(" + start + _AFTER_ANY_TEXT, count)


# Many schedules share a timing and a last tick, and a cron line is slow to work through.
@functools.lru_cache(maxsize=4096)
def _next_tick(timing: Timing, after: int) -> int | None:
    return timing.next_after(after)


@functools.lru_cache(maxsize=4096)
def _latest_tick(timing: Timing, first: int, now: int) -> int:
    return timing.latest(first, now) or first


def _ticks(schedule: Stored, now: int) -> tuple[int, int | None]:
    """Returns a schedule's latest tick that is due or else 0, and the tick after that."""
    timing, since = schedule.timing, schedule.counts_from
    first = _next_tick(timing, since // 1000 * 1000 if timing.cron else since)
    if first is None or first > now:
        return 0, first
    latest = _latest_tick(timing, first, now)
    return latest, _next_tick(timing, latest)


@functools.lru_cache(maxsize=64)
def _log_once(timing: Timing, problem: str) -> None:
    log.error("This host cannot fire the stored schedules with the timing %s: %s", timing, problem)


def fire_some(client: Client) -> Operation[list[tuple[str, int]]]:
    """Fires some schedules that are due. Returns the name and the tick of each skipped one."""
    now, due = yield from client.call(
        "list_due_schedules", HOME, {"spread": random.randrange(720720)}
    )
    by_queue: dict[str, list[Any]] = {}
    for name, record in due:
        schedule = Stored.read(name, record)
        try:
            tick, next_tick = _ticks(schedule, now)
        except ZoneInfoNotFoundError as error:  # Another worker may have the time zone.
            _log_once(schedule.timing, f"{error.args[0]}. Upgrade the package tzdata.")
            tick, next_tick = 0, now + _MILLIS_TO_PUT_OFF
        by_queue.setdefault(schedule.queue, []).extend([name, record, tick, next_tick or "+inf"])
    calls = [
        Call("fire_stored_schedules", Location(CONTROL_PARTITION, queue), {}, rest)
        for queue, rest in by_queue.items()
    ]
    replies = (yield from client.execute(CONTROL_PARTITION, calls)) if calls else []
    return [(name.decode(), tick) for skipped in replies for name, tick in skipped]
