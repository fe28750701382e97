"""Calls Transit as its manual says to, however long Redis is away."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from chaos.history import History
from transit_redis import App, Ref, Unavailable, Uncertain

T = TypeVar("T")


class Caller:
    def __init__(self, app: App, history: History) -> None:
        self.app, self.history = app, history
        self.is_closed = False

    def close(self) -> None:
        """Ends each thread at its next call."""
        self.is_closed = True

    def write(self, call: Callable[[], list[Any]]) -> list[Any]:
        """Once a call is uncertain, only its own request is sent again."""
        request = None
        while not self.is_closed:
            try:
                return self.app.submit_many([request]) if request else call()
            except (Uncertain, Unavailable) as error:
                self.history.write("doubt", type(error).__name__)
                request = error.request if isinstance(error, Uncertain) else request
            time.sleep(0.05)
        raise SystemExit

    def read(self, call: Callable[[], T]) -> T:
        while not self.is_closed:
            try:
                return call()
            except (Uncertain, Unavailable, TimeoutError):
                time.sleep(0.05)
        raise SystemExit

    def note_status(self, name: str, process: Ref[Any]) -> None:
        began, status = time.time(), self.read(process.info).status
        self.history.write("status", f"{name} {status} {began:.4f} {time.time():.4f}")
