"""Tasks and a process that use NumPy, attrs, msgspec, the standard types and a codec."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import time
from pathlib import Path
from typing import NamedTuple

import attrs
import msgspec
import numpy as np
from numpy.typing import NDArray

from transit_redis import App, Turn, Writes, current_job


class Unit:
    def __init__(self, symbol):
        self.symbol = symbol


class Span(NamedTuple):
    start: time
    end: time


@attrs.define
class Sensor:
    device: Path
    unit: Unit


class Report(msgspec.Struct):
    sensor: Sensor
    span: Span
    scaled: np.ndarray


def mean(samples):
    return samples.mean()


def report(sensor: Sensor, span: Span, samples: NDArray[np.float32]) -> Report:
    samples *= 2
    return Report(sensor, span, samples)


def calibrate(samples):
    job = current_job()
    doubled = job.step(np.multiply, samples, 2)
    sensor = job.wait_for("sensor", 60, of=Sensor)
    offsets = job.wait_for("offsets", 60, of=NDArray[np.float32])
    return {sensor.device: doubled + offsets, "units": Counter([sensor.unit.symbol])}


@dataclass
class Log:
    total: np.ndarray = field(default_factory=lambda: np.zeros(2, "f4"))
    sensors: defaultdict[str, list[Sensor]] = field(default_factory=lambda: defaultdict(list))

    def add(self, turn: Turn, sensor: Sensor, samples: np.ndarray) -> np.ndarray:
        self.total += samples
        self.sensors[sensor.unit.symbol].append(sensor)
        turn.write("latest", Report)["report"] = Report(sensor, Span(time(1), time(2)), samples)
        return self.total


def equip(app):
    app.codec(Unit, encode=lambda unit: unit.symbol, decode=Unit)
    app.process(name="log", resources=[Writes("latest")])(Log)
    return [app.task(name=each.__name__, retries=0)(each) for each in (mean, report, calibrate)]


app = App()
equip(app)
