"""Waiting for something in Redis: woken by the listener, with a slow poll behind it."""

import time
from collections.abc import Callable
from typing import TypeVar

from transit_redis.store.client import Client
from transit_redis.store.flow import Flow, Wait

T = TypeVar("T")

_POLL_SECONDS = 2.0
_LEAST_PATIENCE = 1.0


def until(
    client: Client,
    partition: int,
    subject: str,
    look: Callable[[str, float], Flow[tuple[bool, T]]],
    timeout: float | None,
) -> Flow[T]:
    """Returns what `look(watcher, patience)` last saw, once that is final or the time is up."""
    deadline = float("inf") if timeout is None else time.monotonic() + timeout

    def patience() -> float:
        return min(max(deadline - time.monotonic(), _LEAST_PATIENCE), client.settings.deadline)

    is_final, seen = yield from look("", patience())
    while not is_final and time.monotonic() < deadline:
        listener = client.listener
        with listener.expect(partition, subject) as signal:
            is_final, seen = yield from look(listener.name, patience())
            if not is_final:
                yield Wait(signal, max(0, min(deadline - time.monotonic(), _POLL_SECONDS)))
                if signal.done() or time.monotonic() >= deadline:
                    is_final, seen = yield from look("", patience())
    return seen
