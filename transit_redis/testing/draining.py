"""Runs due jobs in the calling process, through the real scripts and the real executor."""

import asyncio
import contextvars
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from transit_redis.api import executor, interrupts
from transit_redis.api.app import App
from transit_redis.api.executor import Batch, Plan, Run
from transit_redis.api.registry import worker_name
from transit_redis.api.watchdog import Watchdog
from transit_redis.core.errors import TransitError
from transit_redis.core.ids import Location
from transit_redis.core.records import Header
from transit_redis.store import exchange, queues, requests
from transit_redis.store.exchange import PARKED, SUSPECT, Demand, Order, Reply, Room, Verdict
from transit_redis.store.flow import Flow, arun, run
from transit_redis.testing.clocks import clock

# Nothing renews a lease here, and a test may stop in a debugger.
_LEASE_MILLIS = 24 * 3600 * 1000


@dataclass
class Drained:
    succeeded: int = 0
    retried: int = 0
    failed: int = 0
    errors: list[BaseException] = field(default_factory=list)
    """What the handlers raised, in order."""

    @property
    def attempts(self) -> int:
        return self.succeeded + self.retried + self.failed


class _Execute(NamedTuple):
    run: Run
    loop: asyncio.Runner | None

    def perform(self) -> BaseException | None:
        if self.run.plan.is_async and self.loop:
            return self.loop.run(executor.aexecute(self.run), context=contextvars.copy_context())
        return contextvars.copy_context().run(executor.execute, self.run)

    async def aperform(self) -> BaseException | None:
        if self.run.plan.is_async:
            return await asyncio.create_task(executor.aexecute(self.run))
        return await asyncio.to_thread(executor.execute, self.run)


@dataclass
class _Drain:
    app: App
    only: Sequence[str] | None
    fast_forward: bool
    limit: int
    loop: asyncio.Runner | None = None
    tally: Drained = field(default_factory=Drained)
    watchdog: Watchdog = field(default_factory=Watchdog)
    tasks_met: set[str] = field(default_factory=set)

    def everything(self) -> Flow[Drained]:
        client = self.app.client
        while True:
            attempts, waits = self.tally.attempts, []
            for location in (yield from queues.locations(client)):
                if self.only is None or location.queue in self.only:
                    waits.append((yield from self._empty(location)))
                    while (yield from queues.sweep(client, location.partition, [location.queue])):
                        pass
            if self.tally.attempts == attempts:
                wait = min(filter(None, waits), default=None)
                if not (self.fast_forward and wait):
                    return self.tally
                clock(self.app).advance(wait)

    def _exchange(self, location: Location, orders: list[Order], demand: Demand) -> Flow[Reply]:
        part = exchange.build(self.app.client, location, orders, demand)
        return exchange.read((yield from requests.send_new(self.app.client, [part]))[0])

    def _catalog_line(self, task: str) -> str:
        definition = self.app.find(task)
        once = bool(definition and definition.options.get("at_most_once"))
        return exchange.catalog_line(task, int(definition is not None), 0, True, once)

    def _empty(self, location: Location) -> Flow[float | None]:
        """Runs all that is due there, and returns the seconds until more will be."""
        lines: list[str] = []
        while True:
            catalog = "".join(map(self._catalog_line, self.tasks_met))
            sources = exchange.sources(lines)
            demand = Demand(1, [Room(1)], catalog, sources, _LEASE_MILLIS, worker_name())
            reply = yield from self._exchange(location, [], demand)
            if reply.unmet_task is not None:
                self.tasks_met.add(reply.unmet_task)
            for pact, (local,), (record,) in reply.holdings:
                yield from self._run(Batch(location, pact, monotonic()), local, record)
            lines = [line for line in reply.outlook.lines if self._can_serve(line)]
            if not (reply.holdings or lines or reply.outlook.wait == 0):
                return reply.outlook.wait

    def _can_serve(self, line: str) -> bool:
        if line.startswith((PARKED, SUSPECT)):
            return self.app.find(line.partition(":")[2]) is not None
        return True

    def _run(self, batch: Batch, local: bytes, record: bytes) -> Flow[None]:
        try:
            text, admitted_at, payload = record.split(b"\n", 2)
            header = Header.read(text)
        except (ValueError, TypeError) as damage:
            yield from self._conclude(batch, local, *executor.unreadable(damage))
            self.tally.failed += 1
            return
        definition = self.app.find(header.task)
        assert definition is not None, "a claim takes only the tasks in the catalog"
        if definition.is_async and self.loop and _in_coroutine():
            yield from self._conclude(batch, local, exchange.HAND_BACK, b"")
            raise TransitError(
                f"drain cannot run the async task {header.task} from a coroutine. "
                "Use `await adrain(app)`."
            )
        attempt = Run(batch, local, Plan(definition, header), admitted_at, payload)
        attempt.started_at = monotonic()
        if attempt.plan.timeout:
            self.watchdog.watch(attempt)
        try:
            error = yield _Execute(attempt, self.loop)
        finally:
            self.watchdog.forget(attempt)
        yield from self._conclude(batch, local, attempt.verdict, attempt.report)
        self._count(attempt, error)

    def _conclude(self, batch: Batch, local: bytes, verdict: Verdict, report: bytes) -> Flow[Reply]:
        order = Order(verdict, batch.pact.token, [local], [report])
        return self._exchange(batch.location, [order], exchange.NOTHING)

    def _count(self, attempt: Run, error: BaseException | None) -> None:
        tally = self.tally
        if error is None:
            tally.succeeded += 1
        elif not isinstance(error, Exception) and not attempt.interruption:
            raise error  # Ctrl-C, or the test framework's own exception.
        else:
            tally.errors.append(error)
            tally.retried += attempt.verdict.verb == "release_after"
            tally.failed += attempt.verdict.verb != "release_after"
        if tally.attempts > self.limit:
            raise TransitError(
                f"drain has run more than {self.limit:,} attempts, the last of {attempt}. "
                "Does a job retry or enqueue itself for ever? If not, raise limit."
            )


def drain(
    app: App,
    queues: Sequence[str] | None = None,
    *,
    fast_forward: bool = False,
    limit: int = 10_000,
) -> Drained:
    """Runs due jobs, one at a time, until there is none; also those that the jobs enqueue.

    With `fast_forward`, it moves the app's test clock past every delay and backoff too. In a
    coroutine, use `adrain` to run async handlers.
    """
    loop = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    try:
        with interrupts.by_signal():
            return run(_Drain(app, _names(queues), fast_forward, limit, loop).everything())
    finally:
        loop.close()


async def adrain(
    app: App,
    queues: Sequence[str] | None = None,
    *,
    fast_forward: bool = False,
    limit: int = 10_000,
) -> Drained:
    """As `drain`. Async handlers run on the caller's loop, and sync ones in a thread."""
    return await arun(_Drain(app, _names(queues), fast_forward, limit).everything())


def _in_coroutine() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _names(queues: Sequence[str] | None) -> Sequence[str] | None:
    return [queues] if isinstance(queues, str) else queues
