import logging

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from bench.apps.settings import URL
from bench.apps.tally import record

logging.basicConfig(level=logging.WARNING)
dramatiq.set_broker(RedisBroker(url=URL))


@dramatiq.actor
def noop(number: int) -> None:
    record(number)


enqueue = noop.send
