"""BullMQ has no worker command, so running this module is its worker."""

import uvloop
from bullmq import Job, Queue, Worker

from bench.apps.coroutines import PEER_CONNECTIONS
from bench.apps.settings import URL
from bench.apps.tally import record

JOB_OPTIONS = {"removeOnComplete": True}

# Each has one connection, which takes one call at a time.
queues = [Queue("default", {"connection": URL}) for _ in range(PEER_CONNECTIONS)]
queue = queues[0]


async def noop(job: Job, token: str) -> None:
    record(job.data)


async def enqueue(number: int) -> None:
    await queue.add("noop", number, JOB_OPTIONS)


async def aenqueue(number: int) -> None:
    await queues[number % PEER_CONNECTIONS].add("noop", number, JOB_OPTIONS)


async def enqueue_many(numbers: range) -> None:
    await queue.addBulk([{"name": "noop", "data": n, "opts": JOB_OPTIONS} for n in numbers])


async def work() -> None:
    await Worker(queue.name, noop, {"connection": URL, "concurrency": 8, "autorun": False}).run()


if __name__ == "__main__":
    uvloop.run(work())
