"""Deletes a queue in every partition, once no partition has anything of it that must stay."""

from collections.abc import Sequence

from transit_redis.client.client import Client
from transit_redis.client.commands import Call, always
from transit_redis.client.operations import Operation
from transit_redis.core.errors import Conflict
from transit_redis.core.ids import Location
from transit_redis.store import queues

_TASKS_PER_CALL = 2000
_OBSTACLES = {
    "unfinished_jobs": "unfinished jobs, or processes with unread messages. Let them finish, or "
    "cancel them",
    "failed_jobs": "failed or lost jobs. Retry or delete them",
    "processes": "processes. Retire them, and wait until their `keep` has passed",
    "mailbox": "a mailbox stream that is open or has entries. Let workers empty it, and close it",
    "timers": "timers that have yet to fire. Wait for them",
    "outputs": "jobs or outcomes on their way to it or from it. Let a worker deliver them",
}


def delete(client: Client, queue: str) -> Operation[bool]:
    """Deletes a queue with its finished jobs and totals, and returns whether there was one.

    After an error, some partitions may still have the queue. It is safe to call this again.
    """
    locations = [Location(number, queue) for number in range((yield from client.partitions()))]
    for location in locations:
        yield from _go_through(client, location, "free_slots", "check_processes", "check_forwards")
    # A retired process has a timer too, but the process is the cause that helps the caller.
    for location in locations:
        yield from _go_through(client, location, "check_pending")
    has_existed = False
    for location in locations:
        yield from _go_through(client, location, "forget_jobs", "drop_forwards")
        routes, _ = yield from queues.survey(
            client, location.partition, queues.Routes(), right="administer"
        )
        tasks = [task.encode() for task in routes.tasks_by_queue().get(queue, [])]
        for first in range(0, len(tasks) or 1, _TASKS_PER_CALL):
            some = tasks[first : first + _TASKS_PER_CALL]
            has_existed |= (yield from _step(client, location, "remove", rest=some)) == [b"deleted"]
    return has_existed


def _go_through(client: Client, location: Location, *stages: str) -> Operation[None]:
    for stage in stages:
        _, cursor = yield from _step(client, location, stage)
        while cursor != b"0":
            _, cursor = yield from _step(client, location, stage, cursor)


def _step(
    client: Client, location: Location, stage: str, cursor: bytes = b"0", rest: Sequence[bytes] = ()
) -> Operation[list[bytes]]:
    confirms = always if stage == "remove" else None
    call = Call("delete_queue", location, {"stage": stage, "cursor": cursor}, rest, confirms)
    reply: list[bytes] = (yield from client.execute(location.partition, [call]))[0]
    if reply[0] == b"refused":
        reason = reply[1].decode()
        raise Conflict(
            f"The queue {location.queue!r} was not deleted, because it has {_OBSTACLES[reason]}.",
            reason=reason,
            name=location.queue,
        )
    return reply
