"""Takes a figure and its baseline by turns, so that drift touches both alike."""

import statistics
from collections.abc import Callable

from bench.figures import Pair, Readings
from bench.trial import Trial

REPEATS = 3


def alternate(
    pair: Pair, rate: Callable[[Trial], float], baseline: Trial, subject: Trial
) -> Readings:
    rates = [(rate(baseline), rate(subject)) for _ in range(REPEATS)]
    return dict(zip(pair, map(statistics.median, zip(*rates, strict=True)), strict=True))
