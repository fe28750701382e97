"""How each figure is obtained, in the same way for every contender."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench import figures
from bench.figures import Readings
from bench.measurements import footprint, jobs, processes, realistic, scale
from bench.trial import Trial


@dataclass(frozen=True)
class Measurement:
    name: str
    take: Callable[[Trial], Readings]
    every_round: bool = True


MEASUREMENTS = (
    Measurement("drain", jobs.drain),
    Measurement(
        "single", partial(jobs.enqueue, "single", figures.SINGLE_RATE, figures.SINGLE_BYTES)
    ),
    Measurement("bulk", partial(jobs.enqueue, "bulk", figures.BULK_RATE, figures.BULK_BYTES)),
    Measurement("concurrent", jobs.concurrent),
    Measurement("latency", jobs.latency),
    Measurement("leftover", jobs.leftover, every_round=False),
    Measurement("cpu", partial(realistic.working, figures.CPU_JOB_RATE)),
    Measurement("sleep", partial(realistic.working, figures.SLEEP_JOB_RATE)),
    Measurement("distant", realistic.distant, every_round=False),
    Measurement("backlog", scale.backlog, every_round=False),
    Measurement("delayed", scale.delayed, every_round=False),
    Measurement("due", scale.due, every_round=False),
    Measurement("stampede", scale.stampede, every_round=False),
    Measurement("cluster", scale.cluster),
    Measurement("imports", footprint.imports, every_round=False),
    Measurement("memory", footprint.memory, every_round=False),
    Measurement("many", partial(processes.turns, figures.MANY_RATE, processes.MESSAGES_EACH)),
    Measurement("one", partial(processes.turns, figures.ONE_RATE, None)),
    Measurement("sparse", partial(processes.turns, figures.SPARSE_RATE, 1)),
    Measurement("idle", processes.idle, every_round=False),
    Measurement("crowd", processes.crowd, every_round=False),
    Measurement("resource", processes.resource, every_round=False),
)
