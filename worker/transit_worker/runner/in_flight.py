"""Tracks the jobs that a runner holds, from a claim's reply until Redis has their outcomes."""

import asyncio
import bisect
import contextlib
import functools
import itertools
import math
from collections import deque
from collections.abc import Callable, Collection
from typing import TypeVar

from transit_redis import App, Interrupted
from transit_redis.api.app import runtime_of
from transit_redis.client.clock import monotonic
from transit_redis.core.ids import Location
from transit_redis.execution import interrupts, retries
from transit_redis.execution.planning import no_plan, plan_for
from transit_redis.execution.state import Batch, Plan
from transit_redis.store.exchange import (
    COMMIT,
    HAND_BACK,
    MAX_BATCH,
    UNREADABLE,
    LeaseUpdate,
    Reply,
    group_updates,
)
from transit_worker.ipc.activity import Activity
from transit_worker.ipc.ledger import CLOSED, Page
from transit_worker.runner.held_execution import HeldExecution
from transit_worker.runner.isolation.cleanup import Cleanup
from transit_worker.runner.pools import AsyncPool, SyncPool
from transit_worker.runner.prefetch import ASYNC, SYNC, Prefetcher, TaskStats
from transit_worker.runner.starter import Starter
from transit_worker.runner.success_log import SuccessLog

T = TypeVar("T")

_REPORT_BYTES_PER_CALL = 1024 * 1024
_TIME_FOR_A_BATCH = 2.0
"""The seconds that a batch handler gets to finish for its other jobs, once one has been cancelled.
The supervisor would replace the runner soon after that.
"""


class InFlightJobs:
    """The jobs that a runner holds, with their ledger pages and the pools that run them."""

    def __init__(
        self,
        app: App,
        prefetcher: Prefetcher,
        starter: Starter,
        pages: list[Page],
        activity: Activity,
        notify: Callable[[], None],
        retire: Callable[[str], None],
    ) -> None:
        self.free_pages = pages[::-1]
        self.progress = 0
        """How many executions have left the pools, whether they ran or were handed back."""
        self.ran = 0
        """How many jobs and turns have run."""
        self.success_log = SuccessLog()
        self._app = app
        self._prefetcher = prefetcher
        self._loop = asyncio.get_running_loop()
        self._finished: deque[HeldExecution] = deque()
        self._executions: dict[Page, list[HeldExecution]] = {}
        self._unclosed: dict[Page, int] = {}
        self._start_by = 0.0
        self._arriving = [0, 0]
        """For each pool, how many jobs have been received and not yet given to it."""
        self._plan = functools.lru_cache(maxsize=1024)(self._make_plan)
        self._notify = notify
        self.given_up: set[HeldExecution] = set()
        """Stopped executions that left something running which only this runner's exit will end."""
        self.cleanup = cleanup = Cleanup(self._on_loop(retire), self._on_loop(self._give_up))
        wake = functools.partial(self._loop.call_soon_threadsafe, notify)
        self.sync_pool = SyncPool(self._finished, wake, activity, cleanup, starter)
        async_pool = AsyncPool(
            self._finished, notify, activity, cleanup, starter, prefetcher.slots[ASYNC]
        )
        self._pools = (self.sync_pool, async_pool)

    def __bool__(self) -> bool:
        """Whether the runner holds a job that it must finish before it exits."""
        if self.given_up:
            return sum(self._unclosed.values()) > len(self.given_up)
        return bool(self._executions)

    def _on_loop(self, function: Callable[[T], None]) -> Callable[[T], None]:
        """Wraps `function` so that a call from any thread runs it on the event loop."""

        def call(argument: T) -> None:
            with contextlib.suppress(RuntimeError):  # The runner is exiting.
                self._loop.call_soon_threadsafe(function, argument)

        return call

    def _give_up(self, execution: HeldExecution) -> None:
        self.given_up.add(execution)
        self._notify()

    def _make_plan(self, text: bytes) -> tuple[Plan, TaskStats]:
        plan = plan_for(runtime_of(self._app), text)
        return plan, self._prefetcher.stats_by_task[plan.header.task]

    def receive(
        self, page: Page, location: Location, reply: Reply | None
    ) -> list[list[HeldExecution]]:
        """Records the jobs that a claim brought, and returns their executions, grouped by pool.

        Of each key batch, and of the jobs for one call of a batch handler, only the first is
        returned.
        """
        if not reply or not (claimed_batches := reply.claimed_batches):
            self._free(page)
            return []
        self._start_by = page.fill(claimed_batches)
        executions = self._executions[page] = []
        by_pool: list[list[HeldExecution]] = [[], []]
        now, planned = monotonic(), None
        for state, ids, records in claimed_batches:
            batch = Batch(location, state, now)
            for local, record in zip(ids, records, strict=True):
                try:
                    header, admitted_at, payload = record.split(b"\n", 2)
                    if header != planned:
                        (plan, stats), planned = self._plan(header), header
                except (ValueError, TypeError, AttributeError) as error:
                    execution = HeldExecution(
                        batch, local, no_plan(runtime_of(self._app)), b"", b""
                    )
                    execution.disposition, execution.report = retries.unreadable(error)
                    execution.duration, stats, planned = 0.0, TaskStats(0, False, None), None
                    self._finished.append(execution)
                else:
                    payload = payload or reply.payloads.get(local, b"")
                    execution = HeldExecution(batch, local, plan, admitted_at, payload)
                    by_pool[stats.pool].append(execution)
                execution.page, execution.index, execution.stats = page, len(executions), stats
                stats.held += 1
                executions.append(execution)
        self._unclosed[page] = len(executions)
        if reply.key_batches:
            by_pool = [
                pool.key_batches.add(arrived, reply.key_batches)
                for pool, arrived in zip(self._pools, by_pool, strict=True)
            ]
        if reply.handler_call:
            self._join_handler_call(by_pool, set(reply.handler_call))
        for pool, arrived in enumerate(by_pool):
            if arrived:
                self._arriving[pool] += len(arrived)
                self._prefetcher.waiting_limits[pool].note_claim()
        return by_pool

    def _join_handler_call(self, by_pool: list[list[HeldExecution]], ids: set[bytes]) -> None:
        """Has the first job of a batch handler's call stand for the others, in one handler slot."""
        for pool, arrived in zip(self._pools, by_pool, strict=True):
            if members := [each for each in arrived if each.id in ids]:
                first, *others = members
                first.others, first.pool = [*others], pool
                first.stats.held -= len(others)
                uncounted = TaskStats(first.stats.pool, False, None)
                for other in others:
                    other.stats = uncounted
                arrived[:] = [each for each in arrived if each is first or each.id not in ids]

    def hand_back(self, by_pool: list[list[HeldExecution]]) -> None:
        """Has these unstarted jobs returned to their queue."""
        for pool, executions in enumerate(by_pool):
            self._arriving[pool] -= len(executions)
            for execution in executions:
                self._pools[pool].hand_back(execution)

    def hand_back_at_most_once(
        self, by_pool: list[list[HeldExecution]]
    ) -> list[list[HeldExecution]]:
        """Hands back the `at_most_once` jobs, and returns the others."""
        self.hand_back([[each for each in pool if each.batch.state.once] for pool in by_pool])
        return [
            [execution for execution in executions if not execution.batch.state.once]
            for executions in by_pool
        ]

    def give_to_pools(self, by_pool: list[list[HeldExecution]]) -> None:
        for pool, executions in enumerate(by_pool):
            if executions:
                self._arriving[pool] -= len(executions)
                self._pools[pool].give(executions)

    def count_waiting(self) -> tuple[int, int]:
        """Returns how many of each pool's jobs have not started."""
        (sync_pool, async_pool), arriving = self._pools, self._arriving
        return (
            sync_pool.count_waiting() + arriving[SYNC],
            async_pool.count_waiting() + arriving[ASYNC],
        )

    def count_finished(self) -> int:
        """Returns how many executions `collect` would return."""
        return len(self._finished)

    def has_waiting(self) -> bool:
        return any(self.count_waiting()) or any(
            pool.key_batches.has_waiting() for pool in self._pools
        )

    def hand_back_waiting(self, *, only_stale: bool) -> None:
        """Hands back the unstarted jobs. With `only_stale`, only if it is too late to
        start them.
        """
        before = monotonic() if only_stale else math.inf
        for pool in self._pools:
            if pool.key_batches.behind:
                pool.key_batches.hand_back_waiting(before)
            if self._start_by < before:
                pool.hand_back_waiting()

    def collect(self) -> list[list[HeldExecution]]:
        """Returns the executions that have left the pools since the last call.

        They are in groups, each of which shares a batch and a disposition.
        """
        take, count = self._finished.popleft, len(self._finished)
        groups: list[list[HeldExecution]] = []
        batch = disposition = None
        for _ in range(count):
            execution = take()
            if execution.batch is not batch or execution.disposition is not disposition:
                batch, disposition = execution.batch, execution.disposition
                has_run = disposition is not HAND_BACK and disposition is not UNREADABLE
                groups.append(group := [])
                if disposition is HAND_BACK:
                    self._note_hand_back(execution)
            group.append(execution)
            stats = execution.stats
            stats.held -= 1
            if has_run:
                stats.ran += 1
                stats.spent += execution.duration
        self.progress += count
        self.ran += sum(map(_count_jobs_and_turns, groups))
        return groups

    def _note_hand_back(self, execution: HeldExecution) -> None:
        """Has fewer jobs claimed, if this one and those behind it were too late to start."""
        if monotonic() > execution.page.start_by:
            limit = self._prefetcher.waiting_limits[execution.stats.pool]
            limit.lower(min(execution.index, limit.room(0)))

    def close(self, executions: list[HeldExecution], refused: Collection[bytes]) -> None:
        """Forgets the executions of one lease update, which Redis has answered."""
        accepted = (
            [execution for execution in executions if execution.id not in refused]
            if refused
            else executions
        )
        verb, cause, _ = executions[0].disposition
        if verb.startswith("succeeded") and not cause:  # With a cause, only undo steps have.
            self.success_log.succeeded(accepted)
        elif executions[0].disposition == COMMIT:
            self.success_log.committed(accepted)
        page = executions[0].page
        self.sync_pool.note_settled(executions)
        if self.given_up:
            self.given_up.difference_update(executions)
        self._unclosed[page] -= len(executions)
        if not self._unclosed[page]:
            del self._unclosed[page], self._executions[page]
            self._free(page)
            return
        for execution in executions:
            page.marks[execution.index] = CLOSED
            execution.payload = execution.report = b""

    def _free(self, page: Page) -> None:
        page.free()
        self.free_pages.append(page)

    def interrupt(self, jobs: Collection[tuple[str, bytes]] | None) -> None:
        """Interrupts the handlers of `jobs`, given as lease tokens and ids, or all for None."""
        for executions in self._executions.values():
            for execution in executions:
                others = getattr(execution, "others", ())
                is_named = [
                    jobs is None or (each.batch.state.token, each.id) in jobs
                    for each in (execution, *others)
                ]
                if all(is_named):
                    interrupts.interrupt(execution, Interrupted)
                elif any(is_named):
                    self._loop.call_later(
                        _TIME_FOR_A_BATCH, interrupts.interrupt, execution, Interrupted
                    )


def _count_jobs_and_turns(group: list[HeldExecution]) -> int:
    disposition = group[0].disposition
    if disposition is COMMIT:
        # Each new runner tries unreadable work once, which must not get it replaced.
        return sum(execution.turns or not execution.is_parked for execution in group)
    return 0 if disposition is HAND_BACK or disposition is UNREADABLE else len(group)


def take_for_one_call(finished: deque[list[HeldExecution]]) -> list[list[HeldExecution]]:
    """Removes as many executions as fit in one exchange, and groups them by lease update."""
    parts = []
    room, bytes_left = MAX_BATCH, _REPORT_BYTES_PER_CALL
    while finished and room and bytes_left >= 0:
        group = finished.popleft()
        sizes = [len(execution.report) for execution in group[:room]]
        if (size := sum(sizes)) > bytes_left:
            del sizes[bisect.bisect(list(itertools.accumulate(sizes)), bytes_left) + 1 :]
        if len(sizes) < len(group):
            finished.appendleft(group[len(sizes) :])
            del group[len(sizes) :]
        parts.append((group[0].disposition, group[0].batch.state.token, group))
        room, bytes_left = room - len(group), bytes_left - size
    return [executions for _, _, executions in group_updates(parts)]


def lease_update_for(executions: list[HeldExecution]) -> LeaseUpdate:
    """Builds the lease update for executions that share a lease token and a disposition."""
    first = executions[0]
    ids, reports = (
        [execution.id for execution in executions],
        [execution.report for execution in executions],
    )
    fields = first.disposition, first.batch.state.token, ids, reports if any(reports) else ()
    if first.disposition is HAND_BACK or first.disposition is UNREADABLE:
        return LeaseUpdate(*fields)
    return LeaseUpdate(
        *fields,
        [execution.duration for execution in executions],
        [execution.plan.name for execution in executions],
    )
