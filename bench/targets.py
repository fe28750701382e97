"""What Transit is meant to reach, and whether a run shows that it does."""

import statistics
from dataclasses import dataclass

from bench import figures
from bench.contenders import (
    CELERY_ON_TRANSIT,
    EARLY_ACKS_ON_TRANSIT,
    TRANSIT_ASYNC,
    TRANSIT_DEFAULT,
    TRANSIT_KEYED,
    TRANSIT_PROCESSES,
    TRANSIT_SYNC,
    Contender,
)
from bench.figures import Figure, Pair
from bench.results import Results


@dataclass(frozen=True)
class Verdict:
    target: str
    goal: str
    measured: str
    value: float
    met: bool


@dataclass(frozen=True)
class TimesFastestPeer:
    """A rate that is at least a multiple of the best that any peer reached in the same run."""

    title: str
    contender: Contender
    figure: Figure
    times: float
    # The peers' figure, if it is another.
    against: Figure | None = None
    # The one library whose rows count, if not all do.
    library: str | None = None

    def judge(self, value: float, results: Results) -> Verdict | None:
        peers = results.peers(self.against or self.figure)
        if self.library:
            peers = {name: rate for name, rate in peers.items() if name.split()[0] == self.library}
        if not peers:
            return None
        fastest = max(peers, key=peers.__getitem__)
        ratio = value / peers[fastest]
        goal = f"at least {self.times:g}x {self.library or 'the fastest peer'}"
        return Verdict(self.title, goal, f"{ratio:.2f}x {fastest}", ratio, ratio >= self.times)


@dataclass(frozen=True)
class AtMost:
    title: str
    contender: Contender
    figure: Figure
    limit: float

    def judge(self, value: float, results: Results) -> Verdict:
        goal = f"at most {self.limit:g} {self.figure.unit}"
        measured = f"{self.figure.format(value)} {self.figure.unit}"
        return Verdict(self.title, goal, measured, value, value <= self.limit)


@dataclass(frozen=True)
class AgainstEmptyRealm:
    title: str
    contender: Contender
    pair: Pair
    bound: float
    yardstick: str = "an empty realm"

    @property
    def figure(self) -> Figure:
        return self.pair.crowded

    def baseline(self, results: Results) -> float:
        return statistics.median(results.samples[self.contender][self.pair.empty])


class KeepsRate(AgainstEmptyRealm):
    def judge(self, value: float, results: Results) -> Verdict:
        ratio = value / self.baseline(results)
        goal = f"at least {self.bound:g}x {self.yardstick}"
        return Verdict(self.title, goal, f"{ratio:.2f}x", ratio, ratio >= self.bound)


class AddsAtMost(AgainstEmptyRealm):
    """For a figure so near to zero that a ratio would be noise."""

    def judge(self, value: float, results: Results) -> Verdict:
        extra, unit = value - self.baseline(results), self.figure.unit
        goal = f"at most {self.bound:g} {unit} over {self.yardstick}"
        return Verdict(self.title, goal, f"{extra:+.2f} {unit}", extra, extra <= self.bound)


def _turns(title: str, figure: Figure, times: float) -> TimesFastestPeer:
    return TimesFastestPeer(title, TRANSIT_PROCESSES, figure, times, against=figures.DRAIN_RATE)


TARGETS = (
    TimesFastestPeer("Drain, keep=0", TRANSIT_SYNC, figures.DRAIN_RATE, 6),
    TimesFastestPeer("Drain, async handler", TRANSIT_ASYNC, figures.DRAIN_RATE, 4),
    TimesFastestPeer("Drain, default options", TRANSIT_DEFAULT, figures.DRAIN_RATE, 4),
    TimesFastestPeer("Drain, 1,000 keys", TRANSIT_KEYED, figures.DRAIN_RATE, 2),
    TimesFastestPeer(
        "Drain, Celery, late acks", CELERY_ON_TRANSIT, figures.DRAIN_RATE, 2, library="celery"
    ),
    TimesFastestPeer(
        "Drain, Celery, early acks", EARLY_ACKS_ON_TRANSIT, figures.DRAIN_RATE, 2, library="celery"
    ),
    TimesFastestPeer("enqueue_many", TRANSIT_SYNC, figures.BULK_RATE, 4),
    TimesFastestPeer("enqueue", TRANSIT_SYNC, figures.SINGLE_RATE, 1),
    AtMost("A queued job, by enqueue", TRANSIT_SYNC, figures.SINGLE_BYTES, 250),
    AtMost("A queued job, by enqueue_many", TRANSIT_SYNC, figures.BULK_BYTES, 250),
    AtMost("Left after a million jobs", TRANSIT_SYNC, figures.LEFTOVER, 5),
    _turns("Turns, 1,000 processes x 50", figures.MANY_RATE, 3),
    _turns("Turns, 1 process x 50,000", figures.ONE_RATE, 3),
    _turns("Turns, 20,000 processes x 1", figures.SPARSE_RATE, 1),
    AtMost("An idle named process", TRANSIT_PROCESSES, figures.IDLE_BYTES, 500),
    AddsAtMost("A million idle: Redis CPU", TRANSIT_PROCESSES, figures.IDLE_REDIS_CPU, 1),
    AddsAtMost("A million idle: worker CPU", TRANSIT_PROCESSES, figures.IDLE_WORKER_CPU, 1),
    KeepsRate("A million idle: drain", TRANSIT_PROCESSES, figures.CROWD_DRAIN_RATE, 0.8),
    KeepsRate("A million idle: turns", TRANSIT_PROCESSES, figures.CROWD_TURN_RATE, 0.8),
    KeepsRate(
        "A million keys: turns", TRANSIT_PROCESSES, figures.RESOURCE_TURN_RATE, 0.8, "1,000 keys"
    ),
)


def judge_targets(results: Results) -> list[Verdict]:
    """A verdict on each target that the run has figures for."""
    # The contender that failed might have been the fastest, or Transit in its worst round.
    if results.failures:
        return []
    verdicts = []
    for target in TARGETS:
        value = results.median(target.contender, target.figure)
        if value is not None and (verdict := target.judge(value, results)):
            verdicts.append(verdict)
    return verdicts
