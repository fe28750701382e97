"""Runs an outbox table's relay in each runner, and in `testing.drain`."""

import asyncio
import contextlib
import logging
import random
import threading
from collections.abc import AsyncIterator, Callable, Iterator

from transit_redis.api.hooks import Hook
from transit_redis.api.runtime import Runtime
from transit_redis.client.clock import monotonic
from transit_redis.client.operations import Operation, Signal, Wait, arun, run
from transit_redis.core.errors import TransitError
from transit_redis.database import refilling, relay
from transit_redis.database.table import Table

log = logging.getLogger("transit")

_POLL_SECONDS = 1.0
_SECONDS_WITHOUT_DATABASE = 3.0
_SECONDS_WITHOUT_TABLE = 30.0
_SECONDS_DENIED = 10.0
_SECONDS_TO_STOP = 1.0
# After checking the kept rows, a relay leaves them alone for this many times as long as that took.
_REST_PER_CHECK = 20

_random = random.SystemRandom()


class NotReady(Exception):
    """The database has no table to relay, or cannot say, and that need not be a fault."""

    def __init__(self, *, is_brief: bool) -> None:
        self.pause = _SECONDS_WITHOUT_DATABASE if is_brief else _SECONDS_WITHOUT_TABLE


class Poller:
    """Has an app's runners and drains relay one table.

    Args:
        source: Returns the table, or raises `NotReady`.
        is_async: Whether a runner must reach the database from its event loop, not from a thread.
        close: Closes the calling thread's connection, which the relay has no use for.
        closes_each_round: Whether to do that whenever the relay is about to wait.
    """

    def __init__(
        self,
        runtime: Runtime,
        source: Callable[[], Table],
        *,
        is_async: bool = False,
        close: Callable[[], None] = lambda: None,
        closes_each_round: bool = False,
    ) -> None:
        self._runtime = runtime
        self._source = source
        self._close = close
        self._closes_each_round = closes_each_round
        self._stop = Signal()
        self._failure = ""
        self._check_at = 0.0
        self._denied: set[str] = set()
        self._ask_again_at = 0.0
        runtime.feeders.append(self._feed)
        runtime.lifespans.append(Hook(self._in_a_task if is_async else self._in_a_thread, is_async))

    def _feed(self) -> bool:
        # A caller that asks for the rows itself needs no relay beside it. `set` would also wake
        # that relay, which is safe only from its own event loop.
        self._stop.is_set = True
        try:
            return bool(run(relay.catch_up(self._runtime, self._source())))
        except NotReady:
            return False
        except TransitError as error:  # A test may drain the app, and have no database.
            self._note_failure(error)
            return False

    @contextlib.contextmanager
    def _in_a_thread(self) -> Iterator[None]:
        stop = self._stop = Signal()

        def poll() -> None:
            run(self._poll(stop))
            self._close()

        thread = threading.Thread(target=poll, name="transit-outbox-table", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(_SECONDS_TO_STOP)

    @contextlib.asynccontextmanager
    async def _in_a_task(self) -> AsyncIterator[None]:
        stop = self._stop = Signal()
        task = asyncio.create_task(arun(self._poll(stop)))
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task], timeout=_SECONDS_TO_STOP)

    def _poll(self, stop: Signal) -> Operation[None]:
        pause = _POLL_SECONDS
        while True:
            # Runners that have started together should not all read the same rows.
            yield Wait(stop, pause * _random.uniform(0.5, 1))
            if stop.is_set:
                return
            try:
                pause = yield from self._step()
            except Exception as error:
                self._note_failure(error)
                pause = _POLL_SECONDS
            else:
                if self._failure:
                    log.info("The outbox table is being relayed again.")
                self._failure = ""
            if pause and self._closes_each_round:
                self._close()

    def _step(self) -> Operation[float]:
        """Makes one round, and returns how long to wait before the next."""
        try:
            table = self._source()
        except NotReady as reason:
            self._close()
            return reason.pause
        if (began := monotonic()) >= self._check_at:
            yield from refilling.check_kept_rows(self._runtime, table)
            self._check_at = began + _REST_PER_CHECK * (monotonic() - began)
        if began >= self._ask_again_at:
            self._denied, self._ask_again_at = set(), began + _SECONDS_DENIED
        made = yield from relay.make_round(self._runtime, table, self._denied)
        return 0 if made.has_more and not made.has_company else _POLL_SECONDS

    def _note_failure(self, error: Exception) -> None:
        """Logs a failure, unless the last round failed in the same way."""
        if type(error).__name__ != self._failure:
            self._failure = type(error).__name__
            is_expected = isinstance(error, TransitError)
            log.warning(
                "The outbox table's rows must wait. %s", error, exc_info=not is_expected and error
            )
