"""How a figure is held against its goal."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from bench.contenders import Contender
from bench.figures import Figure
from bench.results import Results


@dataclass(frozen=True)
class Verdict:
    target: str
    goal: str
    measured: str
    value: float
    met: bool


class Bound(NamedTuple):
    words: str
    holds: Callable[[float, float], bool]
    # Picks the hardest of several yardsticks.
    best: Callable[..., str]
    limit: float


at_least = partial(Bound, "at least", operator.ge, max)
at_most = partial(Bound, "at most", operator.le, min)
under = partial(Bound, "under", operator.lt, min)


@dataclass(frozen=True)
class Yardstick:
    """The best value that some contenders have for a figure, in the same run."""

    title: str
    counts: Callable[[Contender], bool]
    # If it is not the target's own.
    figure: Figure | None = None


@dataclass(frozen=True)
class Target:
    title: str
    contender: Contender
    figure: Figure
    bound: Bound
    # With one, the bound is on the ratio to it.
    yardstick: Yardstick | None = None
    # Or on the excess over it, for a figure so near to zero that a ratio would be noise.
    by_excess: bool = False

    def judge(self, results: Results) -> Verdict | None:
        value = results.median(self.contender, self.figure)
        if value is None:
            return None
        unit = self.figure.unit
        if self.yardstick is None:
            return self._verdict(value, f" {unit}", f"{self.figure.format(value)} {unit}")
        rivals = results.medians(self.yardstick.figure or self.figure, self.yardstick.counts)
        if not rivals:
            return None
        best = self.bound.best(rivals, key=rivals.get)
        if self.by_excess:
            excess = value - rivals[best]
            return self._verdict(
                excess, f" {unit} over {self.yardstick.title}", f"{excess:+.2f} {unit}"
            )
        ratio = value / rivals[best]
        whose = "" if best == self.contender.name else f" {best}"
        return self._verdict(ratio, f"x {self.yardstick.title}", f"{ratio:.2f}x{whose}")

    def _verdict(self, value: float, of_what: str, measured: str) -> Verdict:
        goal = f"{self.bound.words} {self.bound.limit:g}{of_what}"
        return Verdict(self.title, goal, measured, value, self.bound.holds(value, self.bound.limit))


def judge(targets: Iterable[Target], results: Results) -> list[Verdict]:
    """A verdict on each target that the run has figures for."""
    # The contender that failed might have been the fastest, or Transit in its worst round.
    if results.failures:
        return []
    return [verdict for target in targets if (verdict := target.judge(results))]
