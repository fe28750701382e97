"""Runs due jobs and turns in the calling process, through the real scripts and executor."""

import asyncio
import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from transit_redis.api.app import App, runtime_of
from transit_redis.api.event_loops import is_on_a_loop
from transit_redis.api.injection import serving
from transit_redis.api.registry import worker_name
from transit_redis.client import requests
from transit_redis.client.clock import monotonic
from transit_redis.client.operations import Operation, arun, run
from transit_redis.core import exception_reports
from transit_redis.core.errors import Full, TransitError
from transit_redis.core.handler_exceptions import Retry
from transit_redis.core.ids import Location
from transit_redis.core.job_records import Record, WaitList
from transit_redis.core.run_times import UNTIMED
from transit_redis.core.steps.events import FINAL, Event
from transit_redis.core.unreadable import Lacks
from transit_redis.execution import (
    attempt_logs,
    declarations,
    interrupts,
    retries,
    unreadable,
)
from transit_redis.execution.mailbox_streams.reader import Reader
from transit_redis.execution.planning import plan_for
from transit_redis.execution.state import Batch, Execution
from transit_redis.execution.steps.journal import DrainSettings, drain_settings
from transit_redis.execution.timeouts import Watchdog
from transit_redis.store import (
    backpressure,
    exchange,
    mailbox_streams,
    migration,
    outbox_relay,
    queues,
    schedules,
    sweeping,
)
from transit_redis.store.exchange import (
    PARKED,
    SUSPECT,
    Capacity,
    ClaimRequest,
    Disposition,
    LeaseUpdate,
    Reply,
)
from transit_redis.testing.clocks import clock
from transit_redis.testing.executing import Execute, lifespans_entered, names_of

# Nothing renews a lease here, and a test may stop in a debugger.
_LEASE_MILLIS = 24 * 3600 * 1000


@dataclass
class Drained:
    """What a call of `drain` ran.

    Attributes:
        succeeded: How many jobs succeeded.
        retried: How many attempts and turns failed and will be tried again.
        failed: How many jobs failed for good, and how many processes were blocked.
        turns: How many turns were committed. They are not counted in `succeeded`.
        errors: The exceptions that the handlers raised, in order.
        crashed: 1 if `crash_after` has crashed a job, and otherwise 0.
    """

    succeeded: int = 0
    retried: int = 0
    failed: int = 0
    turns: int = 0
    errors: list[BaseException] = field(default_factory=list)
    crashed: int = 0

    @property
    def attempts(self) -> int:
        """The sum of `succeeded`, `retried` and `failed`."""
        return self.succeeded + self.retried + self.failed


class _Feed(NamedTuple):
    """The effect that calls an app's feeders, which block, until they have nothing more."""

    feeders: Sequence[Callable[[], bool]]

    def perform(self) -> None:
        for feeder in self.feeders:
            while feeder():
                pass

    async def aperform(self) -> None:
        if self.feeders:
            await asyncio.to_thread(self.perform)


@dataclass
class _Drain:
    """One call of `drain` or `adrain`, which claims and runs queue entries one at a time."""

    app: App
    only: Sequence[str] | None
    fast_forward: bool
    limit: int
    loop: asyncio.Runner | None = None
    lease_millis: int = _LEASE_MILLIS
    crash_after: int | str | None = None
    raises: bool = False
    events_stored: int = 0
    drained: Drained = field(default_factory=Drained)
    watchdog: Watchdog = field(default_factory=Watchdog)
    claims: int = 0
    tasks_met: set[str] = field(default_factory=set)

    @functools.cached_property
    def _declarations(self) -> declarations.Declarations:
        return declarations.Declarations(runtime_of(self.app), self.only)

    def everything(self) -> Operation[Drained]:
        runtime_of(self.app).lacks = Lacks()  # A test may have changed the app's code.
        settings = drain_settings.set(DrainSettings(self.fast_forward, self._crashes_after))
        try:
            with runtime_of(self.app).schedules.closed():
                return (yield from self._until_nothing_is_due())
        finally:
            drain_settings.reset(settings)

    def _crashes_after(self, event: Event) -> bool:
        self.events_stored += 1
        names = (str(event.key), event.key.name) if event.status in FINAL else ()
        if self.drained.crashed or self.crash_after not in (self.events_stored, *names):
            return False
        self.drained.crashed = 1
        return True

    def _until_nothing_is_due(self) -> Operation[Drained]:
        client = runtime_of(self.app).client
        yield from migration.migrate_realm(client)
        while True:
            yield from self._fire_schedules()
            yield _Feed(runtime_of(self.app).feeders)
            yield from self._read_mailboxes()
            yield from self._run_errands()
            claims, waits = self.claims, []
            for location in (yield from queues.active_locations(client, "serve")):
                if self.only is None or location.queue in self.only:
                    waits.append((yield from self._drain_location(location)))
            yield from self._sweep()
            # A claim that brought nothing may still have ended a job or a process.
            if self.claims > claims or (yield from self._run_errands()):
                continue
            if (yield from backpressure.break_deadlocks(client, 0)):
                continue
            if not self.fast_forward:
                return self.drained
            for location in (yield from queues.locations(client, "serve")):
                if due := (yield from queues.next_timer(client, location)):
                    waits.append(max(due - client.now(location.partition), 1) / 1000)
            if not (wait := min(filter(None, waits), default=None)):
                return self.drained
            clock(self.app).advance(wait)

    def _read_mailboxes(self) -> Operation[None]:
        client = runtime_of(self.app).client
        yield from client.partitions()
        routes, _ = yield from queues.survey(
            client, mailbox_streams.PARTITION, queues.Routes(), right="serve"
        )
        if routes.has_mailboxes:
            reader = Reader(runtime_of(self.app))
            for queue in (yield from mailbox_streams.backlogs(client)):
                with contextlib.suppress(Full):  # The turns that follow may make room.
                    while (self.only is None or queue in self.only) and (
                        yield from reader.admit_page(client, queue)
                    ):
                        pass

    def _sweep(self) -> Operation[None]:
        client = runtime_of(self.app).client
        for partition in range((yield from client.partitions())):
            routes, _ = yield from queues.survey(client, partition, queues.Routes(), right="serve")
            while (yield from sweeping.sweep_partition(client, partition, routes)):
                pass

    def _fire_schedules(self) -> Operation[None]:
        """Fires the due schedules, counting from the test clock's start or from the first drain."""
        client, declared = runtime_of(self.app).client, list(runtime_of(self.app).schedules)
        if declared:
            since = getattr(client.clock, "started_at", None)
            yield from client.partitions()
            yield from schedules.make_round(client, declared, starting=True, since=since)

    def _run_errands(self) -> Operation[bool]:
        """Fires timers, delivers outputs and applies declarations. Returns whether it did any."""
        client, progressed = runtime_of(self.app).client, False
        for partition in range((yield from client.partitions())):
            result = yield from outbox_relay.make_round(client, partition, everything=True)
            for error in result.failures.values():
                raise error
            progressed |= result.progressed
            progressed |= yield from self._declarations.apply_everywhere(client, partition)
        return progressed

    def _exchange(
        self, location: Location, updates: list[LeaseUpdate], request: ClaimRequest
    ) -> Operation[Reply]:
        part = exchange.build(
            runtime_of(self.app).client, location, updates, request, fetches=False
        )
        return exchange.read((yield from requests.send_new(runtime_of(self.app).client, [part]))[0])

    def _known_task_line(self, task: str, queue: str) -> str:
        definition = runtime_of(self.app).catalog.find(task)
        once = bool(definition and definition.options.get("at_most_once"))
        inputs = definition.inputs_wanted if definition else 1
        # Nothing else enqueues meanwhile, so a batch does not wait for more jobs.
        terms = definition and definition.batch_terms
        batch = terms.without_wait() if terms else None
        line = exchange.known_task_line(task, int(bool(definition)), 0, True, once, inputs, batch)
        if definition:
            line += declarations.known_task_line(runtime_of(self.app), task, definition, queue)
        return line

    def _drain_location(self, location: Location) -> Operation[float | None]:
        """Runs all that is due in one partition of a queue.

        Returns the seconds until more is due there, or None if nothing is scheduled.
        """
        wait_lists: list[str] = []
        while True:
            known_tasks = "".join(
                self._known_task_line(task, location.queue) for task in self.tasks_met
            )
            sources = exchange.sources(wait_lists)
            request = ClaimRequest(
                1, [Capacity(1)], known_tasks, sources, self.lease_millis, worker_name()
            )
            reply = yield from self._exchange(location, [], request)
            if reply.unmet_task is not None:
                self.tasks_met.add(reply.unmet_task)
            if reply.blocked and not reply.claimed_batches:  # The next job is one by name.
                yield from self._run_errands()
                self.claims += 1
            yield from self._run_claimed(location, reply)
            wait_lists = [
                wait_list for wait_list in reply.next_due.lines if self._can_serve(wait_list)
            ]
            if not (reply.claimed_batches or wait_lists or reply.next_due.wait == 0):
                return reply.next_due.wait

    def _can_serve(self, wait_list: str) -> bool:
        """Whether the app can run the entries of a wait list, which may be for one task only."""
        if wait_list.startswith((PARKED, SUSPECT)):
            runtime, subject = runtime_of(self.app), WaitList.read(wait_list).subject
            return unreadable.may_claim(runtime, subject, runtime.catalog.find)
        return True

    def _run_claimed(self, location: Location, reply: Reply) -> Operation[None]:
        """Runs what a claim has brought: one entry, or the jobs for one call of a batch handler."""
        executions = []
        for state, ids, records in reply.claimed_batches:
            batch = Batch(location, state, monotonic())
            for local, record in zip(ids, records, strict=True):
                try:
                    text, admitted_at, payload = Record.read(record)
                    plan = plan_for(runtime_of(self.app), text)
                except (ValueError, TypeError) as damage:
                    yield from self._update_lease(batch, local, *retries.unreadable(damage))
                    self.drained.failed += 1
                    self.claims += 1
                else:
                    executions.append(Execution(batch, local, plan, admitted_at, payload))
        if executions:
            yield from self._run(executions)

    def _run(self, executions: list[Execution]) -> Operation[None]:
        first, *first.others = executions
        if first.plan.is_async and self.loop and is_on_a_loop():
            for each in executions:
                yield from self._update_lease(each.batch, each.id, exchange.HAND_BACK, b"")
            raise TransitError(
                f"drain cannot run the async task {first.plan.name} from a coroutine. "
                "Use `await adrain(app)`."
            )
        first.started_at = monotonic()
        if first.plan.timeout:
            self.watchdog.watch(first)
        try:
            errors = [(yield Execute(first, self.loop)), *(each.error for each in first.others)]
        finally:
            self.watchdog.forget(first)
        for execution in executions:
            yield from self._settle(execution)
        for execution, error in zip(executions, errors, strict=True):
            self._count(execution, error)

    def _settle(self, execution: Execution) -> Operation[None]:
        batch, local = execution.batch, execution.id
        logs = attempt_logs.updates_for([execution])
        attempt_logs.close([execution])
        reply = yield from self._update_lease(
            batch, local, execution.disposition, execution.report, execution.duration, logs
        )
        if execution.disposition == exchange.COMMIT:
            self.drained.turns += 0 if reply.refused else execution.turns
            if reply.refused:
                yield from self._update_lease(batch, local, exchange.YIELD, b"")

    def _update_lease(
        self,
        batch: Batch,
        local: bytes,
        disposition: Disposition,
        report: bytes,
        seconds: float = UNTIMED,
        logs: Sequence[LeaseUpdate] = (),
    ) -> Operation[Reply]:
        update = LeaseUpdate(disposition, batch.state.token, [local], [report], [seconds])
        return self._exchange(batch.location, [*logs, update], exchange.NOTHING)

    def _count(self, execution: Execution, error: BaseException | None) -> None:
        drained = self.drained
        if execution.disposition is exchange.UNREADABLE:
            return
        self.claims += 1
        if error is None:
            verb, cause, _ = execution.disposition
            drained.succeeded += verb.startswith("succeeded") and not cause
        elif not (exception_reports.is_a(error, (Exception, SystemExit)) or execution.interruption):
            raise error  # Ctrl-C, or the test framework's own exception.
        else:
            drained.errors.append(error)
            drained.retried += not execution.is_final
            drained.failed += execution.is_final
            if self.raises and not exception_reports.consists_of(error, Retry):
                raise error
        if self.claims > self.limit:
            raise TransitError(
                f"drain has run more than {self.limit:,} attempts, the last of {execution}. "
                "Does it retry, or make more work, for ever? If not, raise limit."
            )


def drain(
    app: App,
    queues: Sequence[str] | None = None,
    *,
    fast_forward: bool = False,
    limit: int = 10_000,
    crash_after: int | str | None = None,
    raise_errors: bool = False,
) -> Drained:
    """Runs due jobs, turns, timers and schedules in this interpreter, until none is due.

    They run one at a time through the code that a worker uses, and so does the work that they
    cause. The app's lifespans are entered before and left afterwards. In a coroutine, use
    `adrain`.

    Args:
        app: The app whose work is run.
        queues: The names of the queues to serve. By default, all are served.
        fast_forward: Whether to move the app's test clock past each delay, backoff, sleep and
            timer, so that later work runs too.
        limit: The most attempts and activations to run, in case the work never ends.
        crash_after: The name or the id of a step, after which its job is treated as if its worker
            had died, once. The job then runs again. A number crashes a job after that many writes
            to journals, so a loop from 1 on tries every point, until `Drained.crashed` is 0.
        raise_errors: Whether to stop at the first exception of a handler, other than `Retry`, and
            raise it. Its attempt is recorded first. By default, it is only listed in the result.

    Returns:
        The counts of what ran, and the exceptions that handlers raised.

    Raises:
        TransitError: If `limit` is passed, or if `drain` is called from a coroutine and meets an
            async handler.
    """
    with lifespans_entered(app) as loop, interrupts.by_signal():
        work = _Drain(app, names_of(queues), fast_forward, limit, loop)
        work.crash_after, work.raises = crash_after, raise_errors
        return run(work.everything())


async def adrain(
    app: App,
    queues: Sequence[str] | None = None,
    *,
    fast_forward: bool = False,
    limit: int = 10_000,
    crash_after: int | str | None = None,
    raise_errors: bool = False,
) -> Drained:
    """The async form of `drain`.

    Async handlers run on the caller's event loop, and sync handlers in a thread.
    """
    with serving.sync_part(runtime_of(app)) as shared:
        async with serving.async_part(runtime_of(app), shared):
            work = _Drain(app, names_of(queues), fast_forward, limit)
            work.crash_after, work.raises = crash_after, raise_errors
            return await arun(work.everything())


def run_due(app: App, queues: Sequence[str], lease_millis: int) -> Drained:
    """Runs the due jobs of sync tasks in any thread, without lifespans or a limit."""
    return run(_Drain(app, queues, False, sys.maxsize, None, lease_millis).everything())
