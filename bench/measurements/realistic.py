"""What is left of the rate when jobs do some work, or when Redis is further away."""

import statistics
import time
from functools import partial

from redis import Redis

from bench import figures
from bench.figures import Pair, Readings
from bench.measurements.jobs import drain, drain_again, rate_of
from bench.measurements.pairs import alternate
from bench.relay import running_relay
from bench.trial import Trial

ADDED_SECONDS = 0.001
PINGS = 300


def working(pair: Pair, trial: Trial) -> Readings:
    with trial.program() as bare_loop:
        bare_rate = rate_of(trial.handled_clocks(bare_loop))
    queued_rate = drain(trial.again(trial.jobs))[figures.DRAIN_RATE]
    return {pair.baseline: bare_rate, pair.subject: queued_rate}


def distant(near: Trial) -> Readings:
    with running_relay(near.server, ADDED_SECONDS, near.folder) as url:
        added = _ping_seconds(url) - _ping_seconds(near.server.url)
        rate = partial(drain_again, near.jobs)
        rates = alternate(figures.DISTANT_RATE, rate, near, near.through(url))
    return {**rates, figures.ADDED_DELAY: added * 1e3}


def _ping_seconds(url: str) -> float:
    seconds = []
    with Redis.from_url(url) as client:
        for _ in range(PINGS):
            start = time.monotonic()
            client.ping()
            seconds.append(time.monotonic() - start)
    return statistics.median(seconds)
