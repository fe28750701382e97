"""A supervisor's slow loops: the list of live workers, and the sweep of expired records."""

import asyncio
from collections.abc import Callable
from typing import Any

from transit_redis.store import presence, queues
from transit_worker.supervisor import couriers
from transit_worker.tasks import Tasks
from transit_worker.uplink import Uplink

_ANNOUNCE_INTERVAL = 5.0
_SWEEP_INTERVAL = 5.0
_PAUSE_BETWEEN_STEPS = 0.005


async def announce(uplink: Uplink, name: str, describe: Callable[[], dict[str, Any]]) -> None:
    while True:
        await uplink.persist(presence.announce, name, describe(), int(3000 * _ANNOUNCE_INTERVAL))
        await asyncio.sleep(_ANNOUNCE_INTERVAL)


async def tend_partitions(uplink: Uplink, tasks: Tasks) -> None:
    tended = 0
    while True:
        for partition in range(tended, uplink.client.known_partitions):
            tasks.start(sweep(uplink, partition))
            couriers.start(uplink, tasks, partition)
            tended += 1
        await uplink.resized.wait()
        uplink.resized.clear()


async def sweep(uplink: Uplink, partition: int) -> None:
    """Covers every queue, so that one which has lost its last worker is still cleaned."""
    routes = queues.Routes()
    while True:
        routes, _ = await uplink.persist(queues.survey, partition, routes)
        due = routes.queues()
        while due := due and await uplink.persist(queues.sweep, partition, due):
            await asyncio.sleep(_PAUSE_BETWEEN_STEPS)
        await asyncio.sleep(_SWEEP_INTERVAL)
