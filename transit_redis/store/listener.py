"""Wakes the callers that wait for jobs. One connection a partition serves them all."""

import contextlib
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future

from transit_redis.core.errors import TransitError
from transit_redis.store import keys
from transit_redis.store.flow import run
from transit_redis.store.links import BROKEN, Links
from transit_redis.store.topology import Topology

_CONNECT_TIMEOUT = 2.0
_TICK = 0.25
_LINGER = 30.0

Tap = Callable[[int, bytes | None], None]


class Listener:
    """What it hears is only a hint: a waiter reads the job after each one, and now and then."""

    def __init__(self, links: Links, topology: Topology, realm: str) -> None:
        self.name = secrets.token_hex(8)
        self._links = links
        self._topology = topology
        self._realm = realm
        self._lock = threading.Lock()
        self._signals: dict[int, dict[bytes, set[Future[None]]]] = {}
        self._taps: dict[int, list[Tap]] = {}
        self._last_used = 0.0

    @contextlib.contextmanager
    def expect(self, partition: int, subject: str) -> Iterator["Future[None]"]:
        """A signal that completes when there may be news of `subject`."""
        signal: Future[None] = Future()
        signal.set_running_or_notify_cancel()
        with self._lock:
            self._listen_to(partition)
            waiting = self._signals[partition]
            waiting.setdefault(subject.encode(), set()).add(signal)
        try:
            yield signal
        finally:
            with self._lock:
                signals = waiting.get(subject.encode(), set())
                signals.discard(signal)
                if not signals:
                    waiting.pop(subject.encode(), None)

    @contextlib.contextmanager
    def tap(self, partitions: Collection[int], tap: Tap) -> Iterator[None]:
        """Has `tap` called with all news, and with no subject when some may have been missed."""
        with self._lock:
            for partition in partitions:
                self._listen_to(partition)
                self._taps.setdefault(partition, []).append(tap)
        try:
            yield
        finally:
            with self._lock:
                for partition in partitions:
                    self._taps[partition].remove(tap)

    def _listen_to(self, partition: int) -> None:
        self._last_used = time.monotonic()
        if partition not in self._signals:
            self._signals[partition] = {}
            threading.Thread(
                target=self._listen, args=(partition,), name="transit-listener", daemon=True
            ).start()

    def close(self) -> None:
        self._last_used = -_LINGER

    def _fire(self, partition: int, subject: bytes | None) -> None:
        with self._lock:
            waiting = self._signals[partition]
            subjects = list(waiting) if subject is None else [subject]
            signals = [signal for each in subjects for signal in waiting.pop(each, ())]
            taps = list(self._taps.get(partition, ()))
        for signal in signals:
            signal.set_result(None)
        for tap in taps:
            tap(partition, subject)

    def _retire_if_unused(self, partition: int) -> bool:
        with self._lock:
            is_needed = self._signals[partition] or self._taps.get(partition)
            if is_needed or time.monotonic() - self._last_used < _LINGER:
                return False
            del self._signals[partition]
            return True

    def _listen(self, partition: int) -> None:
        channel = keys.key(self._realm, partition, "meta") + b":" + self.name.encode()
        connection, subscribed_at = None, None
        while not self._retire_if_unused(partition):
            try:
                node = self._topology.known(partition) or run(
                    self._topology.find(partition, _CONNECT_TIMEOUT)
                )
                if connection is None:
                    connection = self._links.pool(node).connect(_CONNECT_TIMEOUT)
                    connection.send_command("SSUBSCRIBE", channel)
                    subscribed_at = node
                if connection.can_read(_TICK):
                    kind, _, subject = connection.read_response(push_request=True)
                    # Whatever was said before the subscription began has been missed.
                    self._fire(partition, subject if kind == b"smessage" else None)
                    if kind == b"sunsubscribe":
                        subscribed_at = None
                if node != subscribed_at:
                    raise ConnectionError("the partition has moved")
            except (*BROKEN, TransitError):
                if connection is not None:
                    connection.disconnect()
                connection = None
                time.sleep(_TICK)
        if connection is not None:
            connection.disconnect()
