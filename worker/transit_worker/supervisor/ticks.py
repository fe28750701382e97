"""Fires the app's schedules. The supervisor does it, because no handler can hold it up."""

import asyncio
from collections.abc import Sequence

from transit_redis.core.units import to_datetime
from transit_redis.store import schedules
from transit_redis.store.schedules import Schedule
from transit_worker import tasks
from transit_worker.logs import log
from transit_worker.uplink import Uplink

# Redis takes a timing for abandoned after three of these.
_KEEP_ALIVE = 15.0


async def fire(uplink: Uplink, declared: Sequence[Schedule], *, starting: bool) -> float:
    """Returns the seconds until it should look again."""
    _, skipped, wait = await uplink.persist(schedules.make_round, declared, starting=starting)
    for schedule, tick in skipped:
        log.warning(
            "The run of %s for %s was skipped, because its last run is unfinished.",
            schedule.task,
            f"{to_datetime(tick):%Y-%m-%d %H:%M:%S} UTC",
        )
    return min(wait or _KEEP_ALIVE, _KEEP_ALIVE)


async def keep_firing(
    uplink: Uplink, declared: Sequence[Schedule], wait: float, stopping: asyncio.Event
) -> None:
    while not await tasks.wait(stopping, wait):
        wait = await fire(uplink, declared, starting=False)
