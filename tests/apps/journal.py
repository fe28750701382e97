"""A process that writes a resource, and notes which OS process took each turn."""

import os
from dataclasses import dataclass

from tests.apps import actors
from tests.apps.stage import Stage
from transit_redis import Turn, current_job


@dataclass
class Journal:
    entries: int = 0

    def note(self, turn: Turn, text, hold=False):
        turn.write("journal")[f"{self.entries:05}"] = [text, os.getpid()]
        self.entries += 1
        if hold:
            with Stage.current().running(text):
                Stage.current().hold(text)
        return os.getpid()

    def look(self, turn: Turn):
        return turn.view("journal").exists()

    def ask_remote(self, turn: Turn, pid):
        turn.call(pid, "add").then(Journal.told)

    def told(self, turn: Turn, outcome):
        self.note(turn, str(outcome.status))


def make(*settings, **tuning):
    app = actors.make(*settings, **tuning)
    app.process(Journal, name="Journal", retries=0)

    @app.task(name="branch_out")
    def branch_out():
        current_job().enqueue(app.named("echo").using(queue="remote"))

    return app


def make_scheduled():
    app = make()
    for queue in ("forbidden", "default"):
        app.named("echo").using(queue=queue).schedule(every=1)(queue)
    return app
