"""What a run has found so far."""

import statistics
from dataclasses import dataclass, field

from bench.contenders import Contender
from bench.figures import Figure


@dataclass
class Results:
    # One value a round.
    samples: dict[Contender, dict[Figure, list[float]]] = field(default_factory=dict)
    # The error and its logs, by contender and name of measurement.
    failures: dict[tuple[Contender, str], str] = field(default_factory=dict)

    def add(self, contender: Contender, readings: dict[Figure, float]) -> None:
        for figure, value in readings.items():
            self.samples.setdefault(contender, {}).setdefault(figure, []).append(value)

    def median(self, contender: Contender, figure: Figure) -> float | None:
        values = self.samples.get(contender, {}).get(figure)
        return statistics.median(values) if values else None

    def peers(self, figure: Figure) -> dict[str, float]:
        """The median of each peer that has this figure."""
        medians = {c.name: self.median(c, figure) for c in self.samples if c.is_peer}
        return {name: median for name, median in medians.items() if median is not None}
