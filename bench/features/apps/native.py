"""Tasks and processes that use Transit's own API. Each takes a value, and does next to nothing."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass

from transit_redis import Abort, App, Depends, Failure, Ref, Retry, Step, Turn, Writes, current_job

app = App()
_log = logging.getLogger(__name__)
_log.setLevel(logging.INFO)

if os.environ.get("BENCH_HOOK") == "middleware":

    @app.middleware
    def add_header(step: Step):
        step.headers.setdefault("tenant", "north")
        yield


if os.environ.get("BENCH_HOOK") == "tracing":
    from opentelemetry.sdk.trace import TracerProvider

    from transit_redis import otel

    # Every span is recorded, and none is exported.
    otel.instrument(app, tracer_provider=TracerProvider())


@app.task
def take(number: int, value: list[dict]) -> None: ...


@app.task
async def take_async(number: int, value: list[dict]) -> None: ...


@app.batch(size=100)
def take_batch(items: list[tuple[int, list[dict]]]) -> None: ...


def session() -> Iterator[None]:
    yield


@app.task
def take_injected(number: int, value: list[dict], _: None = Depends(session)) -> None: ...


@app.task
async def take_injected_async(
    number: int, value: list[dict], _: None = Depends(session)
) -> None: ...


@app.task
def report(failure: Failure) -> None: ...


@app.task
def echo(number: int, value: list[dict]) -> list[dict]:
    return value


@app.task
def fail(number: int, value: list[dict]) -> None:
    raise Abort("The value is refused.")


@app.task
def retry_once(number: int, value: list[dict]) -> None:
    if number % 2 and current_job().attempt == 1:
        raise Retry(delay=0)


@app.task
def report_progress(number: int, value: list[dict]) -> None:
    current_job().progress(done=number)


@app.task
def record_step(number: int, value: list[dict]) -> None:
    current_job().step(list, value)


@app.task
def emit(number: int, value: list[dict]) -> None:
    current_job().emit(value)


@app.task
def log(number: int, value: list[dict]) -> None:
    _log.info("Took job %d", number)


@app.task
def call_child(number: int, value: list[dict]) -> None:
    current_job().call(take, number, value)


@app.task
def enqueue_child(number: int, value: list[dict]) -> None:
    current_job().enqueue(take, number, value)


@app.task
def read_inputs(number: int, value: list[dict]) -> int:
    return len(current_job().inputs)


@app.process
@dataclass
class Holder:
    value: list[dict]
    turns: int = 0

    def count(self, turn: Turn, number: int) -> int:
        self.turns += 1
        return self.turns

    def take(self, turn: Turn, value: list[dict]) -> None: ...

    def forward(self, turn: Turn, other: "Ref[Holder]", value: list[dict]) -> None:
        turn.send(other, Holder.take, value)

    def call(self, turn: Turn, other: "Ref[Holder]", value: list[dict]) -> None:
        turn.call(other, Holder.take, value).then(Holder.take_outcome)

    def take_outcome(self, turn: Turn, outcome: object) -> None: ...

    def enqueue(self, turn: Turn, other: "Ref[Holder]", value: list[dict]) -> None:
        turn.enqueue(take, 0, value)

    def set_timer(self, turn: Turn, other: "Ref[Holder]", value: list[dict]) -> None:
        turn.using(delay=3600, timer="later").send(other, Holder.take, value)


@app.process(resources=[Writes("values")])
@dataclass
class Writer:
    def write(self, turn: Turn, number: int, value: list[dict]) -> None:
        turn.write("values")[str(number)] = value
