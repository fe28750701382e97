"""Fires timers and delivers outputs. The supervisor does this, because no handler can
hold it up.
"""

import asyncio
from collections import defaultdict
from collections.abc import Coroutine
from typing import Any

from transit_redis import TransitError
from transit_redis.core.ids import Location
from transit_redis.store import outbox_relay
from transit_worker.background_tasks import wait
from transit_worker.logs import ProblemLog
from transit_worker.retrying_client import RetryingClient

_POLL = 10.0
# The wait has a limit, because a wake-up that goes to a dead connection is lost.
_LONGEST_WAIT = 5.0


def loops(redis: RetryingClient, partition: int) -> list[Coroutine[Any, Any, None]]:
    """Returns the loops of a partition's outbox relay."""
    relay = _Relay(redis, partition)
    return [relay.listen(), relay.make_rounds(), relay.deliver_large_outputs()]


class _Relay:
    """The outbox relay of one partition."""

    def __init__(self, redis: RetryingClient, partition: int) -> None:
        self._redis = redis
        self._partition = partition
        self._woken = asyncio.Event()
        self._has_large = asyncio.Event()
        self._large: dict[bytes, None] = {}
        """The channels whose next output is large, in the order in which they were met."""
        self._problem_logs = defaultdict[Location, ProblemLog](ProblemLog)

    async def listen(self) -> None:
        while True:
            await self._redis.persist(outbox_relay.await_outbox, self._partition, _POLL)
            self._woken.set()

    async def make_rounds(self) -> None:
        while True:
            if self._woken.is_set():  # The round lasts for as long as outputs keep coming.
                self._redis.busy_outboxes.add(self._partition)
            self._woken.clear()
            result = await self._redis.persist(outbox_relay.make_round, self._partition)
            self._log_failures(result)
            if result.large:
                self._large |= dict.fromkeys(result.large)
                self._has_large.set()
            due_in = result.wait
            if due_in is not None and due_in < _LONGEST_WAIT:
                self._redis.busy_outboxes.add(self._partition)
            else:
                self._redis.busy_outboxes.discard(self._partition)
            await wait(self._woken, _LONGEST_WAIT if due_in is None else min(due_in, _LONGEST_WAIT))

    async def deliver_large_outputs(self) -> None:
        """Delivers large outputs on a connection of their own, so that no other output waits."""
        while True:
            await self._has_large.wait()
            self._has_large.clear()
            for channel in list(self._large):
                del self._large[channel]
                self._log_failures(
                    await self._redis.persist(
                        outbox_relay.deliver_channel, self._partition, channel
                    )
                )
                self._woken.set()

    def _log_failures(self, result: outbox_relay.Round) -> None:
        for location, error in result.failures.items():
            subject = f"Jobs, messages or timers for the queue {location.queue!r}"
            self._problem_logs[location].report(
                TransitError(
                    f"{subject if location.queue else 'Names or the jobs of stored schedules'} in "
                    f"partition {location.partition} cannot be delivered. {error}"
                )
            )
