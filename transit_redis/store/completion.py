"""Waits for many jobs, and tells which have finished."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Future

from transit_redis.core.ids import Location, PactId
from transit_redis.store.client import Client
from transit_redis.store.commands import Call
from transit_redis.store.flow import Flow, Wait

_IDS_PER_CALL = 500
_POLL_SECONDS = 2.0
# Looking at all of them takes no more than this share of the time.
_POLL_SHARE = 0.05


class Completion:
    def __init__(self, client: Client, jobs: Iterable[PactId]) -> None:
        self._client = client
        self.pending = {(job.location.partition, job.local.encode()): job for job in jobs}
        self._lock = threading.Lock()
        self._news: list[tuple[int, bytes]] = []
        self._signal: Future[None] = Future()
        self._poll_at = 0.0

    def partitions(self) -> set[int]:
        return {partition for partition, _ in self.pending}

    def hear(self, partition: int, subject: bytes | None) -> None:
        """From the listener's thread. No subject means that anything may have been missed."""
        with self._lock:
            if subject is None:
                self._poll_at = 0.0
            elif (partition, subject) in self.pending:
                self._news.append((partition, subject))
            if not self._signal.done():
                self._signal.set_result(None)

    def next_finished(self, deadline: float) -> Flow[list[PactId]]:
        """Some that have finished, or none if the deadline has passed."""
        while True:
            started = time.monotonic()
            with self._lock:
                news, self._news, self._signal = self._news, [], Future()
                self._signal.set_running_or_notify_cancel()
                is_poll = started >= min(self._poll_at, deadline)
                if is_poll:
                    self._poll_at = float("inf")
            finished = yield from self._look(list(self.pending) if is_poll else news)
            now = time.monotonic()
            with self._lock:
                if is_poll and self._poll_at:
                    self._poll_at = now + max(_POLL_SECONDS, (now - started) / _POLL_SHARE)
            if finished or started >= deadline:
                return finished
            yield Wait(self._signal, max(0, min(self._poll_at, deadline) - now))

    def _look(self, keys: list[tuple[int, bytes]]) -> Flow[list[PactId]]:
        groups: dict[Location, list[bytes]] = defaultdict(list)
        for key in dict.fromkeys(keys):
            if job := self.pending.get(key):
                groups[job.location].append(key[1])
        finished = []
        for location, ids in groups.items():
            yield from self._client.locate(location)
            for first in range(0, len(ids), _IDS_PER_CALL):
                args = {"watcher": self._client.listener.name}
                call = Call("finished", location, args, ids[first : first + _IDS_PER_CALL], bool)
                (ended,) = yield from self._client.execute(location.partition, [call])
                finished += [self.pending.pop((location.partition, local)) for local in ended]
        return finished
