"""The processes of most worker tests. A test makes the same app, to spawn and read them.

`act` does whatever its arguments say, as the tasks of `tests.apps.jobs` do.
"""

import os
import time
from dataclasses import dataclass, field

from tests.apps import jobs
from tests.apps.stage import Stage
from transit_redis import App, Outcome, Turn


def _gates(name):
    """A test may release a turn in every runner, or in one."""
    return name, f"{name}-in-{os.getpid()}"


@dataclass
class Actor:
    notes: list = field(default_factory=list)
    count: int = 0
    witness: str | None = None
    """The pid of a process that is told of each `act`, to show which outputs were published."""

    def _begin(self, turn, name):
        self.notes.append(name)
        if self.witness:
            turn.send(self.witness, "note", [name, os.getpid()])

    def act(self, turn: Turn, name, *actions):
        stage = Stage.current()
        self._begin(turn, name)
        with stage.running(name):
            for action in actions:
                jobs.act(stage, name, action, _gates)
        return os.getpid()

    def note(self, turn: Turn, note):
        self.notes.append(note)

    def add(self, turn: Turn):
        self.count += 1
        return self.count

    def weigh(self, turn: Turn, load):
        self.count += len(load)

    def spin(self, turn: Turn):
        self.count += 1
        turn.send(turn.ref, "spin")

    def grow(self, turn: Turn, name, size):
        self.act(turn, name, "hold")
        self.notes.append(name.ljust(size, "."))
        return name.ljust(size, "!")

    def remind(self, turn: Turn, delay, timer):
        turn.using(delay=delay, timer=timer).send(turn.ref, "ring", turn.now.timestamp() + delay)

    def ring(self, turn: Turn, due):
        self.notes.append("early" if time.time() < due else "rang")

    def relay(self, turn: Turn, note, route):
        self.notes.append(note)
        if route:
            turn.send(route[0], "relay", note, route[1:])

    def consult(self, turn: Turn, other):
        turn.call(other, "add").then("hear")

    def hire(self, turn: Turn, arguments, options):
        turn.using(**options).enqueue(jobs.sync_job, *arguments).then("hear")

    def hear(self, turn: Turn, outcome: Outcome):
        self.notes.append(str(outcome.status))


@dataclass
class AsyncActor(Actor):
    async def act(self, turn: Turn, name, *actions):
        stage = Stage.current()
        self._begin(turn, name)
        with stage.running(name):
            for action in actions:
                await jobs.aact(stage, name, action, _gates)
        return os.getpid()


@dataclass
class Remote(Actor):
    """It lives on another queue."""


@dataclass
class Hasty(Actor):
    """It has a short timeout."""


@dataclass
class AsyncHasty(AsyncActor):
    pass


def make(*settings, **tuning):
    app = App(*settings, **tuning)
    for task in (jobs.sync_job, jobs.async_job, jobs.echo):
        app.task(name=task.name)(task.__wrapped__)
    app.process(Actor, name="Actor", retries=0)
    app.process(AsyncActor, name="AsyncActor", retries=0)
    app.process(Remote, name="Remote", retries=0, queue="remote")
    for cls in (Hasty, AsyncHasty):
        app.process(cls, name=cls.__name__, timeout=0.5, retries=1, backoff=0)
    return app
