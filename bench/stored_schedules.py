"""Measures what 100,000 stored schedules cost: `python -m bench.stored_schedules`."""

import asyncio
import os
import tempfile
import time
from pathlib import Path

from bench.features.apps import native
from bench.features.case import SIZES, Rig
from bench.server import running_server
from transit_redis.client import keys
from transit_redis.client.settings import DEFAULT_REALM

SCHEDULES, CALLERS, IDLE_SECONDS = 100_000, 50, 10


async def put_all(rig: Rig, **when: object) -> None:
    async def put_some(first: int) -> None:
        for number in range(first, SCHEDULES, CALLERS):
            await native.app.schedules.aput(f"s:{number}", native.take, [number, rig.value], **when)

    await asyncio.gather(*map(put_some, range(CALLERS)))


def measure(rig: Rig) -> None:
    redis, ticks = rig.server.client, keys.key(DEFAULT_REALM, 0, "schedule_ticks", "")

    def show_idle(label: str) -> None:
        cpu = rig.once(lambda: time.sleep(IDLE_SECONDS), IDLE_SECONDS).cpu
        print(f"Idle, with {label}: {cpu / 1000:.1f} ms of CPU a second, for Redis and a worker")

    with rig.running() as worker:
        native.take.enqueue(0, rig.value).result(30)
        show_idle("no schedule")
        empty = redis.info("memory")["used_memory"]
        timing = rig.once(lambda: asyncio.run(put_all(rig, cron="0 0 29 2 *")), SCHEDULES)
        print(f"put, from {CALLERS} coroutines: {1e6 / timing.wall:,.0f} a second")
        worker.wait_until(lambda: not redis.zcount(ticks, 0, 0), "work out the first ticks")
        used = redis.info("memory")["used_memory"] - empty
        print(f"Memory: {used / SCHEDULES:.0f} bytes a schedule")
        show_idle(f"{SCHEDULES:,} schedules")

    asyncio.run(put_all(rig, every=1))
    time.sleep(1)
    goal = rig.total("succeeded") + SCHEDULES
    timing = rig.countdown(lambda: max(goal - rig.total("succeeded"), 0))
    print(f"Ticks fired and their jobs run, when all are due: {1e6 / timing.wall:,.0f} a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running_server(Path(folder)) as server:
        os.environ["TRANSIT_URL"] = server.url
        native.app.configure(server.url)
        measure(Rig(server, Path(folder), SIZES["small"]))
