"""Has a runner admit the entries of open mailbox streams.

A runner does it, and not the supervisor, because only the app knows its tasks' options. One runner
at a time reads each stream. A realm with no open stream costs a runner nothing.
"""

import asyncio
import contextlib
import secrets

from transit_redis import App, Denied, TransitError
from transit_redis.api.app import runtime_of
from transit_redis.client.clock import monotonic
from transit_redis.client.operations import arun
from transit_redis.execution.mailbox_streams.reader import Reader
from transit_redis.store import mailbox_streams
from transit_worker.config import Config
from transit_worker.logs import ProblemLog
from transit_worker.runner.dispatcher import Dispatcher
from transit_worker.runner.poller import first_queues

_RENEW_EVERY = 1.0
_RESERVED_MILLIS = 3000
_TIME_TO_GIVE_UP = 0.2


class MailboxStreams:
    """Reserves the streams that this runner may read, and admits their entries as they come."""

    def __init__(self, app: App, config: Config, dispatcher: Dispatcher) -> None:
        self._redis = dispatcher.redis
        self._dispatcher = dispatcher
        self._reader = Reader(runtime_of(app))
        self._served = first_queues(app, config)
        self._takes_others = not config.queues
        self._name = secrets.token_hex(8)
        self._reserved: list[str] = []
        self._failed_at: dict[str, float] = {}
        self._problem_log = ProblemLog()

    async def serve(self) -> None:
        """Admits entries until the runner stops."""
        while await self._dispatcher.has_mailboxes.wait() and not self._dispatcher.stopping:
            await self._reserve()
            renew_at = monotonic() + _RENEW_EVERY
            while (left := renew_at - monotonic()) > 0.01 and not self._dispatcher.stopping:
                if not await self._admit_some(left):
                    await asyncio.sleep(max(renew_at - monotonic(), 0))

    async def admit_everything(self) -> bool:
        """Admits what the streams have now, for a burst. Returns whether any entry went."""
        has_found = False
        self._failed_at.clear()
        while self._dispatcher.has_mailboxes.is_set():
            await self._reserve()
            if not (queues := await self._with_entries(0)):
                break
            await self._admit_pages(queues)
            has_found |= not self._failed_at.keys() >= set(queues)
        return has_found

    async def give_up(self) -> None:
        """Lets other runners take the streams at once."""
        if self._reserved:
            with contextlib.suppress(TransitError, TimeoutError):
                async with asyncio.timeout(_TIME_TO_GIVE_UP):
                    await arun(mailbox_streams.reserve(self._redis.client, self._name, (), True, 0))

    async def _reserve(self) -> None:
        found = await self._redis.call_unless_denied(
            mailbox_streams.reserve, self._name, self._served, self._takes_others, _RESERVED_MILLIS
        )
        self._reserved = [] if isinstance(found, Denied) else found

    def _readable(self) -> list[str]:
        since = monotonic() - _RENEW_EVERY
        return [queue for queue in self._reserved if self._failed_at.get(queue, since) <= since]

    async def _with_entries(self, seconds: float) -> list[str]:
        if not (queues := self._readable()):
            return []
        if all(map(self._reader.is_behind, queues)):
            return queues
        return await self._redis.persist(mailbox_streams.await_entries, queues, seconds)

    async def _admit_some(self, seconds: float) -> bool:
        """Waits for entries, and admits a page of each stream. Returns False if there is none."""
        await self._admit_pages(await self._with_entries(seconds))
        return bool(self._readable())

    async def _admit_pages(self, queues: list[str]) -> None:
        for queue in queues:
            try:
                await arun(self._reader.admit_page(self._redis.client, queue))
            except TransitError as error:  # One stream's trouble must not hold up the others.
                self._failed_at[queue] = monotonic()
                self._problem_log.report(
                    TransitError(f"The mailbox stream of {queue!r} is held up. {error}")
                )
