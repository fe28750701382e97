import os

from bench.apps.settings import URL
from bench.apps.tally import record
from transit_redis import App

KEYS = 1000

app = App(url=URL)


def noop(number: int) -> None:
    record(number)


async def async_noop(number: int) -> None:
    record(number)


# Only one is registered, so that the worker serves just the kind of handler being measured.
VARIANTS = {
    "sync": lambda: app.task(keep=0)(noop),
    "async": lambda: app.task(keep=0)(async_noop),
    "default": lambda: app.task(noop),
    "keyed": lambda: app.task(keep=0, key=lambda number: number % KEYS)(noop),
}
task = VARIANTS[os.environ["BENCH_VARIANT"]]()

enqueue = task.enqueue
aenqueue = task.aenqueue


def enqueue_many(numbers: range) -> None:
    task.enqueue_many((number,) for number in numbers)
