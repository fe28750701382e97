"""Transit's client inside the harness, for what a producer cannot do or tell."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench.trial import Trial
from transit_redis import App, Task


@dataclass(frozen=True)
class Caller:
    app: App
    noop: Task

    def enqueue_many(self, jobs: int, **options: object) -> None:
        self.noop.using(**options).enqueue_many((number,) for number in range(jobs))

    def count(self, status: str) -> int:
        return sum(getattr(queue, status) for queue in self.app.queues())


@contextmanager
def calling(trial: Trial) -> Iterator[Caller]:
    with App(trial.server.url) as app:
        yield Caller(app, app.named(f"{trial.contender.app}.noop").using(keep=0))
