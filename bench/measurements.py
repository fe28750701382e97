"""How each figure is obtained, in the same way for every contender."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench import figures
from bench.figures import Figure
from bench.trial import Trial

Readings = dict[Figure, float]

# The handler's last call comes before the worker's last acknowledgements.
SETTLE_SECONDS = 0.1
# A worker that has only just started is not yet idle.
WARM_UP_JOBS = 20


@dataclass(frozen=True)
class Measurement:
    name: str
    take: Callable[[Trial], Readings]
    every_round: bool = True


def drain(trial: Trial) -> Readings:
    trial.produce("quickest", trial.jobs)
    cpu_before = trial.server.cpu_seconds()
    with trial.worker() as worker:
        clocks = trial.handled_clocks(worker)
        time.sleep(SETTLE_SECONDS)
        cpu = trial.server.cpu_seconds() - cpu_before
    return {
        figures.DRAIN_RATE: (trial.jobs - 1) / (max(clocks) - min(clocks)),
        figures.REDIS_CPU: cpu / trial.jobs * 1e6,
    }


def enqueue(mode: str, rate: Figure, size: Figure, trial: Trial) -> Readings:
    # Scripts and per-command statistics take memory once, so they belong in the baseline.
    trial.produce(mode, 1)
    baseline = trial.server.used_bytes()
    start, end = trial.produce(mode, trial.jobs)
    return {
        rate: (trial.jobs - 1) / (end - start),
        size: (trial.server.used_bytes() - baseline) / trial.jobs,
    }


def latency(trial: Trial) -> Readings:
    with trial.worker() as worker, trial.producer("paced", trial.jobs) as producer:
        trial.wait_for_first_job(worker)
        sent = trial.produced_clocks(producer)
        _untimed, *started = trial.handled_clocks(worker)
    millis = [(start - send) * 1e3 for send, start in zip(sent, started, strict=True)]
    percentiles = statistics.quantiles(millis[WARM_UP_JOBS:], n=100, method="inclusive")
    return {figures.START_P50: percentiles[49], figures.START_P99: percentiles[98]}


def leftover(trial: Trial) -> Readings:
    baseline = trial.server.used_bytes()
    trial.produce("quickest", trial.jobs)
    with trial.worker() as worker:
        trial.handled_clocks(worker)
        worker.stop()
    # Redis shrinks its tables in the background, a step every 100 ms.
    time.sleep(1)
    return {figures.LEFTOVER: (trial.server.used_bytes() - baseline) / 1e6}


MEASUREMENTS = (
    Measurement("drain", drain),
    Measurement("single", partial(enqueue, "single", figures.SINGLE_RATE, figures.SINGLE_BYTES)),
    Measurement("bulk", partial(enqueue, "bulk", figures.BULK_RATE, figures.BULK_BYTES)),
    Measurement("latency", latency),
    Measurement("leftover", leftover, every_round=False),
)
