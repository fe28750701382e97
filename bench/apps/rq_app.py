from redis import Redis
from rq import Queue

from bench.apps.settings import URL
from bench.apps.tally import record

queue = Queue(connection=Redis.from_url(URL))


def noop(number: int) -> None:
    record(number)


def enqueue(number: int) -> None:
    queue.enqueue(noop, number, result_ttl=0)


def enqueue_many(numbers: range) -> None:
    queue.enqueue_many([Queue.prepare_data(noop, (number,), result_ttl=0) for number in numbers])
