"""A runner's main loop. It sends the exchanges that settle finished jobs and claim new ones."""

import asyncio
import contextvars
import itertools
from collections.abc import Coroutine
from typing import Any, NamedTuple

from transit_redis import App
from transit_redis.api.app import runtime_of
from transit_redis.client.clock import monotonic
from transit_redis.client.requests import Mutation
from transit_redis.core.process_records import describe_task
from transit_redis.execution import attempt_logs, unreadable
from transit_redis.store import exchange
from transit_redis.store.exchange import (
    HAND_BACK,
    PARKED,
    SUSPECT,
    ClaimRequest,
    NextDue,
)
from transit_worker.background_tasks import BackgroundTasks
from transit_worker.config import Config
from transit_worker.ipc.activity import Activity
from transit_worker.ipc.channel import Channel
from transit_worker.ipc.ledger import REPLY_WITHIN, Page
from transit_worker.logs import ProblemLog, log
from transit_worker.retrying_client import RetryingClient
from transit_worker.runner.claim_planner import ClaimPlanner
from transit_worker.runner.held_execution import HeldExecution
from transit_worker.runner.in_flight import InFlightJobs, lease_update_for, take_for_one_call
from transit_worker.runner.prefetch import SYNC, Prefetcher
from transit_worker.runner.queue_state import QueueState, QueueStates
from transit_worker.runner.starter import Starter

# A pool that has more jobs to run does not wake the event loop. The loop collects its finished jobs
# at this interval instead.
_COLLECT_INTERVAL = 0.005
_STEP_INTERVAL = 0.05
_MANY_OUTCOMES = 50
_HOPS_TO_SETTLE = 2
"""The iterations of the event loop in which a quick async job runs, and its outcome is sent."""


class PreparedClaim(NamedTuple):
    """A claim request that was built while the runner was idle, to send as soon as it is woken."""

    queue_state: QueueState
    mutation: Mutation
    limit: int
    good_until: float


class Dispatcher:
    """Decides when to send an exchange and to which queue, and acts on the reply.

    It runs on the runner's event loop. Anything that changes what should be done calls
    `schedule_step`, and `_step` then decides. Each queue has at most one exchange in flight in each
    partition.
    """

    def __init__(
        self,
        app: App,
        config: Config,
        pages: list[Page],
        activity: Activity,
        channel: Channel,
        background_tasks: BackgroundTasks,
    ) -> None:
        self.redis = RetryingClient(runtime_of(app).settings, config.lease)
        self.redis.has_started = True
        self.queue_states = QueueStates()
        ahead = config.claims_ahead and not config.suspects
        self.prefetcher = Prefetcher(
            app, (config.threads, config.async_slots), ahead, not config.burst
        )
        self._starter = Starter(self.redis.client, config.lease)
        self.in_flight = InFlightJobs(
            app, self.prefetcher, self._starter, pages, activity, self.schedule_step, self.retire
        )
        self.stopping = False
        self.claim_until = 0.0
        """The time until which the supervisor permits claims, as none of its leases can lapse."""
        self.has_capacity = True
        self.is_saturated = False
        """Whether the runner holds a job for every handler slot, and knows of no other work."""
        self.idle = asyncio.Event()
        """An event that is set while the runner holds no job and has nothing to claim."""
        self.has_mailboxes = asyncio.Event()
        """An event that is set while the realm has an open mailbox stream."""
        self.less_busy: dict[int, asyncio.Event] = {}
        """For each partition, an event that is set when one of its queues runs empty, or when the
        runner stops being saturated.
        """
        self._runtime = runtime_of(app)
        self._config = config
        self._channel = channel
        self._background_tasks = background_tasks
        self._loop = asyncio.get_running_loop()
        self._claims: dict[Page, float] = {}
        """The claims in flight, with when each was sent."""
        self.retiring: asyncio.Future[str] = self._loop.create_future()
        """A future that gets the reason once this runner is to be replaced."""
        self._planner = ClaimPlanner(config, self.prefetcher, self.in_flight)
        self._unconfirmed = ProblemLog()
        self._activity = activity
        # A handler's task can schedule a step too, and the step must not run in that job's context.
        self._context = contextvars.copy_context()
        self._is_step_scheduled = False
        self._is_abandoned = False
        self._timer: asyncio.TimerHandle | None = None

    def schedule_step(self) -> None:
        """Has `_step` run soon. Several calls before it runs count as one."""
        if not self._is_step_scheduled:
            self._is_step_scheduled = True
            self._loop.call_soon(self._step, context=self._context)

    def stop(self) -> None:
        self.stopping = self._starter.is_stopping = self._runtime.is_stopping = True
        self.schedule_step()

    def abandon(self) -> None:
        """Has no further exchange sent. The supervisor accounts for the jobs still held."""
        self.stopping = self._is_abandoned = True
        self.in_flight.hand_back_waiting(only_stale=False)

    def retire(self, reason: str) -> None:
        """Stops claiming, and asks for this runner to be replaced."""
        if not self.stopping:
            self.stop()
            self.retiring.set_result(reason)

    def note_work(self, queue_state: QueueState) -> None:
        """Records a sign that a queue may have something to claim, and acts on it at once."""
        queue_state.has_work = True
        queue_state.signs_of_work += 1
        self.idle.clear()
        self._step()

    def prepare_claim(self, queue_state: QueueState) -> PreparedClaim:
        """Builds the claim request of an idle runner. To do that at a wake-up would delay a job."""
        client, now = self.redis.client, monotonic()
        capacities = self.prefetcher.capacities_when_idle(now)
        claim_request = self._planner.claim_request(
            queue_state, capacities, self._planner.limit(capacities)
        )
        mutation = exchange.build(client, queue_state.location, (), claim_request)
        mutation.pack_ahead(client)
        return PreparedClaim(
            queue_state, mutation, claim_request.limit, now + client.settings.retry_horizon / 2
        )

    def drop(self, prepared: PreparedClaim) -> None:
        """Discards a prepared claim that was not sent."""
        self.redis.client.senders.give_back(prepared.mutation.identity)

    async def use_wakeup(self, queue_state: QueueState, prepared: PreparedClaim) -> None:
        """Claims from a queue whose wake-up has arrived, with the prepared claim if it is valid."""
        now = monotonic()
        if (
            queue_state is prepared.queue_state
            and now < prepared.good_until
            and self.idle.is_set()
            and not self.stopping
            and self._may_claim(now)
            and 0 < prepared.limit <= self._planner.recycling.allowance(self.in_flight.ran)
        ):
            queue_state.has_work = True
            self.idle.clear()
            self._step_within(_STEP_INTERVAL)
            await self._begin(queue_state, prepared.mutation, [], self._page_for(queue_state))
            # The caller's next wait must not delay an async job's start, or a quick job's settle.
            for _ in range(_HOPS_TO_SETTLE):
                await asyncio.sleep(0)
        else:
            self.drop(prepared)
            queue_state.has_wakeup = True
            self.note_work(queue_state)

    def read_next_due(self, queue_state: QueueState, next_due: NextDue) -> bool:
        """Returns whether a queue has work for this runner now, and sets a timer for later work."""
        parked, suspects = (
            [
                wait_list
                for wait_list in next_due.lines
                if wait_list.startswith(kind)
                and unreadable.may_claim(
                    self._runtime, wait_list.removeprefix(kind), self.prefetcher.recognize
                )
            ]
            for kind in (PARKED, SUSPECT)
        )
        if self._config.suspects:
            queue_state.wait_lists = suspects
            return bool(suspects)
        queue_state.wait_lists = parked
        if suspects:
            self._channel.send("suspects")
        if queue_state.due_timer:
            queue_state.due_timer.cancel()
        queue_state.due_timer = (
            self._loop.call_later(next_due.wait, self.note_work, queue_state)
            if next_due.wait
            else None
        )
        return next_due.wait == 0 or bool(parked) or not {"high", "low"}.isdisjoint(next_due.lines)

    def _step(self) -> None:
        """Collects finished jobs, claims if there is capacity, and sends the outcomes."""
        self._is_step_scheduled = False
        if self._is_abandoned:
            return
        now, in_flight = monotonic(), self.in_flight
        for page in self._claims:
            page.extend(REPLY_WITHIN)
        in_flight.hand_back_waiting(only_stale=not self.stopping)
        # This is read before collecting. A pool that finishes a job later will notify the loop.
        has_waiting = in_flight.has_waiting()
        for group in in_flight.collect():
            self.queue_states[group[0].batch.location].finished.append(group)
        for queue_state in self.queue_states.values():
            if queue_state.is_refilled and queue_state.finished:
                queue_state.has_work = True
        if reason := self._planner.recycling.reason_to_retire(in_flight.ran):
            self.retire(reason)
        self._claim(now)
        was_saturated = self.is_saturated
        self.is_saturated = self.prefetcher.is_full() and not any(
            f.has_work for f in self.queue_states.values()
        )
        if was_saturated and not self.is_saturated:
            for event in self.less_busy.values():
                event.set()
        for queue_state in self.queue_states.values():
            passes_wakeup = queue_state.has_wakeup and (not self.has_capacity or self.stopping)
            if (queue_state.finished or passes_wakeup) and not queue_state.exchange_sent_at:
                self._start(queue_state, exchange.NOTHING, None)
        self._plan_next_step(has_waiting)

    def _plan_next_step(self, has_waiting: bool) -> None:
        queue_states = self.queue_states.values()
        wanting = not self.stopping and any(queue_state.has_work for queue_state in queue_states)
        if (
            self.in_flight
            or wanting
            or any(queue_state.exchange_sent_at for queue_state in queue_states)
        ):
            self.idle.clear()
        else:
            self.idle.set()
        if has_waiting:
            self._step_within(_COLLECT_INTERVAL)
        elif self._claims or (wanting and self.has_capacity):
            self._step_within(_STEP_INTERVAL)

    def _step_within(self, seconds: float) -> None:
        when = self._loop.time() + seconds
        if self._timer is None or when < self._timer.when():
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(when, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._step()

    def _claim(self, now: float) -> None:
        # Only one claim is in flight, so that no handler slot is promised twice. A claim that an
        # outage has delayed does not count.
        if self.stopping or any(now - sent < REPLY_WITHIN for sent in self._claims.values()):
            return
        queue_state, capacities = self._planner.choose(self.queue_states.values(), now)
        limit = self._planner.limit(capacities)
        if self._config.suspects:
            limit = self._limit_for_suspects(limit, has_more=queue_state is not None)
        self.has_capacity = limit > 0 and self._may_claim(now)
        if queue_state and self.has_capacity:
            self._start(
                queue_state,
                self._planner.claim_request(queue_state, capacities, limit),
                self._page_for(queue_state),
            )

    def _limit_for_suspects(self, limit: int, *, has_more: bool) -> int:
        """Limits a runner for suspects to one batch. The supervisor starts another for the next."""
        # A suspect that was handed back has not been cleared, so only those that ran count.
        left = self._config.suspects - self.in_flight.ran - self.prefetcher.count_held()
        if left <= 0 and not self.in_flight and has_more:
            self._channel.send("suspects")
            self.stop()
        return 0 if self._claims else max(min(limit, left), 0)

    def _may_claim(self, now: float) -> bool:
        return bool(self.in_flight.free_pages) and now < self.claim_until

    def _page_for(self, queue_state: QueueState) -> Page:
        """Takes a free ledger page for a claim, and rotates what the next claim will try first."""
        # Moving it to the end of the dictionary lets the queue's other partitions go first.
        self.queue_states[queue_state.location] = self.queue_states.pop(queue_state.location)
        queue_state.ready_first = not queue_state.ready_first
        return self.in_flight.free_pages.pop()

    def _start(
        self, queue_state: QueueState, claim_request: ClaimRequest, page: Page | None
    ) -> None:
        groups = take_for_one_call(queue_state.finished)
        updates = list(map(lease_update_for, groups))
        if attempt_logs.open_logs:
            updates[:0] = attempt_logs.updates_for(itertools.chain(*groups))
        mutation = exchange.build(self.redis.client, queue_state.location, updates, claim_request)
        self._background_tasks.start_now(self._begin(queue_state, mutation, groups, page))

    def _begin(
        self,
        queue_state: QueueState,
        mutation: Mutation,
        groups: list[list[HeldExecution]],
        page: Page | None,
    ) -> Coroutine[Any, Any, None]:
        """Records that an exchange is in flight, and returns the coroutine that sends it."""
        if page:
            page.open(queue_state.location, mutation.identity)
            self._claims[page] = monotonic()
        # After passing a wake-up on, the runner must not wait for wake-ups, or it would get the
        # same one back. Lowering the count keeps the queue marked as having work.
        signs_of_work = queue_state.signs_of_work - (queue_state.has_wakeup and not page)
        queue_state.exchange_sent_at, queue_state.has_wakeup = monotonic(), False
        return self._exchange(
            queue_state, mutation, groups, page, signs_of_work, self.in_flight.progress
        )

    async def _exchange(
        self,
        queue_state: QueueState,
        mutation: Mutation,
        groups: list[list[HeldExecution]],
        page: Page | None,
        signs_of_work: int,
        progress: int,
    ) -> None:
        reply = await self.redis.exchange(mutation)
        queue_state.exchange_sent_at = 0.0
        claimed = []
        if page:
            self.prefetcher.note_round_trip(monotonic() - self._claims.pop(page))
            claimed = self.in_flight.receive(page, queue_state.location, reply)
        if claimed:
            if not self._activity.has_several_slots and self.prefetcher.count_slots() > 1:
                self._activity.note_several_slots()
            self._planner.queue_order.charge(queue_state.location.queue, sum(map(len, claimed)))
        if reply is None:
            queue_state.finished.extendleft(reversed(groups))
        else:
            self._close(queue_state, groups, set(reply.refused))
            self._log_problems(queue_state, reply)
            queue_state.is_denied = reply.is_denied
            if reply.unconfirmed:
                self._unconfirmed.report(reply.unconfirmed)
                claimed = self.in_flight.hand_back_at_most_once(claimed)
            if page:
                queue_state.blocked_at = (progress, monotonic()) if reply.blocked else None
            queue_state.has_work = (
                self.read_next_due(queue_state, reply.next_due)
                or queue_state.signs_of_work != signs_of_work
            )
            if groups and not self._config.suspects:
                queue_state.is_refilled = queue_state.has_work or bool(claimed)
            if not queue_state.has_work:
                self.less_busy[queue_state.location.partition].set()
        # Redis needs time for many outcomes too, and they may free key slots for further jobs.
        outcomes = sum(map(len, queue_state.finished)) + self.in_flight.count_finished()
        self._after_exchange(claimed, queue_state.has_work or outcomes >= _MANY_OUTCOMES)

    def _after_exchange(self, claimed: list[list[HeldExecution]], has_more: bool) -> None:
        """Gives the claimed jobs to the pools, either before or after the next exchange is sent."""
        if not claimed:
            self._step()
            return
        if not has_more:
            self._give_to_pools(claimed)
            if claimed[SYNC]:
                self.in_flight.sync_pool.let_run(claimed[SYNC][0].stats.cost)
                self._step()
            else:
                self.schedule_step()  # This comes after the first step of the first async job.
        elif self.prefetcher.can_wait(_COLLECT_INTERVAL, self.in_flight.count_waiting()[SYNC]):
            # An exchange takes the GIL from the handlers, so fewer and larger ones are better.
            self._give_to_pools(claimed)
        else:
            self._step()
            # The jobs start once the next exchange is sent, so that Redis works while they run.
            self._loop.call_soon(self._give_to_pools, claimed)
        self._step_within(_COLLECT_INTERVAL)

    def _give_to_pools(self, claimed: list[list[HeldExecution]]) -> None:
        if self.stopping:  # The stop came while the claim was in flight.
            self.in_flight.hand_back(claimed)
            self.schedule_step()
        else:
            self.in_flight.give_to_pools(claimed)

    def _close(
        self, queue_state: QueueState, groups: list[list[HeldExecution]], refused: set[bytes]
    ) -> None:
        """Closes the executions whose lease updates Redis has answered, and passes on refusals."""
        for group in groups:
            # The supervisor may have settled these itself, or may hold a newer lease token.
            disputed = refused and [execution for execution in group if execution.id in refused]
            if disputed and group[0].disposition != HAND_BACK:
                self._channel.send("refused", queue_state.location, lease_update_for(disputed))
            if attempt_logs.open_logs:
                attempt_logs.close(group)
            self.in_flight.close(group, refused)

    def _log_problems(self, queue_state: QueueState, reply: exchange.Reply) -> None:
        queue = queue_state.location.queue
        if reply.unmet_task is not None and not self.prefetcher.recognize(reply.unmet_task):
            log.warning(
                "The queue %r has work that needs %s, which this worker lacks. "
                "That work stays queued until a worker with the missing code serves the queue.",
                queue,
                describe_task(reply.unmet_task),
            )
        if reply.missing:
            log.error(
                "Redis has lost the data of %s in the queue %r. Is it evicting keys? "
                "Check with: transit doctor",
                "a job or a process"
                if reply.missing == 1
                else f"{reply.missing:,} jobs or processes",
                queue,
            )
