"""What Transit is meant to reach, and whether a run shows that it does."""

from dataclasses import dataclass

from bench import figures
from bench.contenders import TRANSIT_ASYNC, TRANSIT_DEFAULT, TRANSIT_SYNC, Contender
from bench.figures import Figure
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

    def judge(self, value: float, results: Results) -> Verdict | None:
        peers = results.peers(self.figure)
        if not peers:
            return None
        fastest = max(peers, key=peers.__getitem__)
        ratio = value / peers[fastest]
        goal = f"at least {self.times:g}x the fastest peer"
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


TARGETS = (
    TimesFastestPeer("Drain, keep=0", TRANSIT_SYNC, figures.DRAIN_RATE, 6),
    TimesFastestPeer("Drain, async handler", TRANSIT_ASYNC, figures.DRAIN_RATE, 4),
    TimesFastestPeer("Drain, default options", TRANSIT_DEFAULT, figures.DRAIN_RATE, 4),
    TimesFastestPeer("enqueue_many", TRANSIT_SYNC, figures.BULK_RATE, 4),
    TimesFastestPeer("enqueue", TRANSIT_SYNC, figures.SINGLE_RATE, 1),
    AtMost("A queued job, by enqueue", TRANSIT_SYNC, figures.SINGLE_BYTES, 250),
    AtMost("A queued job, by enqueue_many", TRANSIT_SYNC, figures.BULK_BYTES, 250),
    AtMost("Left after a million jobs", TRANSIT_SYNC, figures.LEFTOVER, 5),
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
