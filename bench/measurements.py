"""How each figure is obtained, in the same way for every contender."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench import figures
from bench.figures import Figure, Pair
from bench.processes import BenchError
from bench.trial import Trial, fresh_trial

Readings = dict[Figure, float]

# The handler's last call comes before the worker's last acknowledgements.
SETTLE_SECONDS = 0.1
# A worker that has only just started is not yet idle.
WARM_UP_JOBS = 20
# The most by which the clock runs on after the last commit.
COMMIT_POLL_SECONDS = 0.002
MESSAGES_EACH = 50

CROWD_TIMEOUT_SECONDS = 600
CROWD_REPEATS = 3
CROWD_JOBS = 100_000
CROWD_TURNS = 50_000
# Several periods of a worker's slowest loop, and enough for CPU times that come in 10 ms ticks.
IDLE_SECONDS = 30

SMALL_RESOURCE = 1000
RESOURCE_TURNS = 3000


@dataclass(frozen=True)
class Measurement:
    name: str
    take: Callable[[Trial], Readings]
    every_round: bool = True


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
    return {figures.LEFTOVER: (_bytes_at_rest(trial) - baseline) / 1e6}


def _bytes_at_rest(trial: Trial) -> int:
    # Redis shrinks its tables in the background, a step every 100 ms.
    time.sleep(1)
    return trial.server.used_bytes()


def _turn_rate(trial: Trial, messages: int, naming: str = "unnamed") -> float:
    trial.run_app(f"send {naming} {messages}")
    rate = _commit_rate(trial)
    trial.run_app(f"verify {messages}")
    return rate


def _commit_rate(trial: Trial) -> float:
    """An input leaves its mailbox only in the script call that commits its turn."""
    unread = partial(trial.server.entries, "mailboxes")
    if unread() != trial.jobs:
        raise BenchError(f"the mailboxes hold {unread():,} messages, not {trial.jobs:,}")
    with trial.worker() as worker:
        trial.wait_for_first_job(worker)
        worker.wait_until(lambda: not unread(), "commit every turn", poll=COMMIT_POLL_SECONDS)
        end = time.monotonic()
    return trial.jobs / (end - trial.first_turn_clock())


def turns(rate: Figure, messages: int | None, trial: Trial) -> Readings:
    """Each process gets `messages`. With None, one process gets them all."""
    return {rate: _turn_rate(trial, messages or trial.jobs)}


def idle(trial: Trial) -> Readings:
    # One process first, so that the scripts are in the baseline.
    _turn_rate(trial.again(1), 1)
    baseline = _bytes_at_rest(trial)
    _turn_rate(trial.again(trial.jobs), 1, "named")
    return {figures.IDLE_BYTES: (_bytes_at_rest(trial) - baseline) / trial.jobs}


def crowd(crowded: Trial) -> Readings:
    _breed(crowded)
    with fresh_trial(crowded.contender, crowded.jobs) as empty:
        return {
            **_idle_cpu(empty, crowded),
            **_alternate(figures.CROWD_DRAIN_RATE, _job_rate_again, empty, crowded),
            **_alternate(figures.CROWD_TURN_RATE, _turn_rate_again, empty, crowded),
        }


def _breed(trial: Trial) -> None:
    trial.run_app("breed")
    with trial.worker() as worker:
        worker.wait_until(
            lambda: trial.server.entries("processes") > trial.jobs,
            f"spawn {trial.jobs:,} processes",
            timeout=CROWD_TIMEOUT_SECONDS,
        )


def _idle_cpu(empty: Trial, crowded: Trial) -> Readings:
    """Over the same seconds for both. One job shows that each worker has started."""
    empty, crowded = empty.again(1), crowded.again(1)
    with empty.worker() as empty_worker, crowded.worker() as crowded_worker:
        for trial, worker in ((empty, empty_worker), (crowded, crowded_worker)):
            trial.produce("single", 1)
            trial.wait_for_first_job(worker)
        time.sleep(1)
        meters = {
            figures.IDLE_REDIS_CPU.empty: empty.server.cpu_seconds,
            figures.IDLE_REDIS_CPU.crowded: crowded.server.cpu_seconds,
            figures.IDLE_WORKER_CPU.empty: empty_worker.cpu_seconds,
            figures.IDLE_WORKER_CPU.crowded: crowded_worker.cpu_seconds,
        }
        before = {figure: read() for figure, read in meters.items()}
        time.sleep(IDLE_SECONDS)
        return {f: (read() - before[f]) / IDLE_SECONDS * 1e3 for f, read in meters.items()}


def _job_rate_again(trial: Trial) -> float:
    # A job that a killed worker had not yet acknowledged would turn up in the next drain.
    return drain(trial.again(CROWD_JOBS), stop_cleanly=True)[figures.DRAIN_RATE]


def _turn_rate_again(trial: Trial) -> float:
    return _turn_rate(trial.again(CROWD_TURNS), MESSAGES_EACH)


def resource(large: Trial) -> Readings:
    with fresh_trial(large.contender, SMALL_RESOURCE) as small:
        for trial in (small, large):
            _fill(trial)
        return _alternate(figures.RESOURCE_TURN_RATE, _touch_rate, small, large)


def _fill(trial: Trial) -> None:
    trial.run_app("fill")
    with trial.worker() as worker:
        worker.wait_until(
            lambda: not trial.server.entries("mailboxes"),
            f"write {trial.jobs:,} keys",
            timeout=CROWD_TIMEOUT_SECONDS,
        )


def _touch_rate(trial: Trial) -> float:
    turns = trial.again(RESOURCE_TURNS)
    turns.run_app(f"touch {trial.jobs}")
    return _commit_rate(turns)


def _alternate(
    pair: Pair, rate: Callable[[Trial], float], empty: Trial, crowded: Trial
) -> Readings:
    rates = [(rate(empty), rate(crowded)) for _ in range(CROWD_REPEATS)]
    return dict(zip(pair, map(statistics.median, zip(*rates, strict=True)), strict=True))


MEASUREMENTS = (
    Measurement("drain", drain),
    Measurement("single", partial(enqueue, "single", figures.SINGLE_RATE, figures.SINGLE_BYTES)),
    Measurement("bulk", partial(enqueue, "bulk", figures.BULK_RATE, figures.BULK_BYTES)),
    Measurement("latency", latency),
    Measurement("leftover", leftover, every_round=False),
    Measurement("many", partial(turns, figures.MANY_RATE, MESSAGES_EACH)),
    Measurement("one", partial(turns, figures.ONE_RATE, None)),
    Measurement("sparse", partial(turns, figures.SPARSE_RATE, 1)),
    Measurement("idle", idle, every_round=False),
    Measurement("crowd", crowd, every_round=False),
    Measurement("resource", resource, every_round=False),
)
