"""Transit with jobs that take time. Running this module calls the same handler with no queue."""

import asyncio
import os
from time import thread_time

from bench.apps.coroutines import share_out
from bench.apps.settings import JOBS, URL
from bench.apps.tally import record
from transit_redis import App

CPU_SECONDS = 0.001
SLEEP_SECONDS = 0.010


def compute(number: int) -> None:
    record(number)
    # The wall clock would count the time that other threads take as this job's work.
    end = thread_time() + CPU_SECONDS
    while thread_time() < end:
        sum(range(100))


async def sleep(number: int) -> None:
    record(number)
    await asyncio.sleep(SLEEP_SECONDS)


handler = {"cpu": compute, "sleep": sleep}[os.environ["BENCH_VARIANT"]]
app = App(url=URL)
task = app.task(name="work", keep=0)(handler)


def enqueue_many(numbers: range) -> None:
    task.enqueue_many((number,) for number in numbers)


if __name__ == "__main__":
    if handler is sleep:
        # As a runner starts its loop.
        asyncio.run(share_out(sleep, range(JOBS)))
    else:
        for number in range(JOBS):
            compute(number)
