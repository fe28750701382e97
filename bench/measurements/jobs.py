"""Jobs that do nothing, so that the queue's own cost is all there is to measure."""

import statistics
import time
from collections.abc import Collection

from bench import figures
from bench.apps.coroutines import CONCURRENCY
from bench.figures import Figure, Readings
from bench.trial import Trial

# The handler's last call comes before the worker's last acknowledgements.
SETTLE_SECONDS = 0.1
# A worker that has only just started is not yet idle.
WARM_UP_JOBS = 20


def rate_of(clocks: Collection[float]) -> float:
    return (len(clocks) - 1) / (max(clocks) - min(clocks))


def drain(trial: Trial, *, stop_cleanly: bool = False) -> Readings:
    trial.produce("quickest", trial.jobs)
    cpu_before = trial.server.cpu_seconds()
    with trial.worker() as worker:
        clocks = trial.handled_clocks(worker)
        time.sleep(SETTLE_SECONDS)
        cpu = trial.server.cpu_seconds() - cpu_before
        if stop_cleanly:
            worker.stop()
    return {
        figures.DRAIN_RATE: rate_of(clocks),
        figures.REDIS_CPU: cpu / trial.jobs * 1e6,
    }


def drain_again(jobs: int, trial: Trial) -> float:
    # A job that a killed worker had not yet acknowledged would turn up in the next drain.
    return drain(trial.again(jobs), stop_cleanly=True)[figures.DRAIN_RATE]


def enqueue(mode: str, rate: Figure, size: Figure, trial: Trial) -> Readings:
    # Scripts and per-command statistics take memory once, so they belong in the baseline.
    trial.produce(mode, 1)
    baseline = trial.server.used_bytes()
    start, end = trial.produce(mode, trial.jobs)
    return {
        rate: (trial.jobs - 1) / (end - start),
        size: (trial.server.used_bytes() - baseline) / trial.jobs,
    }


def concurrent(trial: Trial) -> Readings:
    start, end = trial.produce("concurrent", trial.jobs)
    # Only running them shows that every job was stored, whole and once.
    with trial.worker() as worker:
        trial.handled_clocks(worker)
    return {figures.CONCURRENT_RATE: (trial.jobs - CONCURRENCY) / (end - start)}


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
    return {figures.LEFTOVER: (trial.server.bytes_at_rest() - baseline) / 1e6}
