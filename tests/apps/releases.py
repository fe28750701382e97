"""Three releases of one process class, for workers that overlap in a deploy."""

import os
from dataclasses import dataclass

from transit_redis import App, Turn


@dataclass
class First:
    euros: int = 0

    def add(self, turn: Turn, euros: int) -> int:
        self.euros += euros
        return os.getpid()


@dataclass
class Extended(First):
    """A new field and a new method, which need no revision."""

    label: str = ""

    def rename(self, turn: Turn, label: str) -> int:
        self.label = label
        return os.getpid()


@dataclass
class Revised:
    cents: int = 0

    def add(self, turn: Turn, euros: int) -> int:
        self.cents += 100 * euros
        return os.getpid()


def _release(settings, cls, **options):
    app = App(*settings)
    app.process(cls, name="Purse", **options)
    return app


def first(*settings):
    return _release(settings, First)


def extended(*settings):
    return _release(settings, Extended)


def revised(*settings):
    return _release(
        settings, Revised, revision=2, upgrade=lambda _, old: {"cents": 100 * old["euros"]}
    )
