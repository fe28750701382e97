"""Decides when to exchange, and with which queue. It runs on the runner's loop."""

import asyncio
from time import monotonic

from transit_redis import App
from transit_redis.api.registry import worker_name
from transit_redis.core.ids import Location
from transit_redis.core.mail import describe_task
from transit_redis.store import exchange
from transit_redis.store.exchange import (
    HAND_BACK,
    MAX_BATCH,
    PARKED,
    SUSPECT,
    Demand,
    Outlook,
    Room,
)
from transit_redis.store.requests import Mutation
from transit_worker.channel import Channel
from transit_worker.config import Config
from transit_worker.ledger import REPLY_WITHIN, Page
from transit_worker.logs import Trouble, log
from transit_worker.runner.feed import Feed
from transit_worker.runner.lanes import HeldRun
from transit_worker.runner.pacing import Pacer
from transit_worker.runner.rota import Rota
from transit_worker.runner.stock import Stock, order_for, take_for_one_call
from transit_worker.runner.wear import Wear
from transit_worker.tasks import Tasks
from transit_worker.uplink import Uplink

# While a lane has more to run it does not wake the loop, which looks in this often instead.
_COLLECT_INTERVAL = 0.005
_PULSE_INTERVAL = 0.05
_BLOCKED_INTERVAL = 0.25


class Dispatcher:
    def __init__(
        self, app: App, config: Config, pages: list[Page], channel: Channel, tasks: Tasks
    ) -> None:
        self.uplink = Uplink(app.settings, config.lease)
        self.uplink.has_started = True
        self.feeds: dict[Location, Feed] = {}
        ahead = config.claims_ahead and not config.isolated
        self.pacer = Pacer(app, (config.threads, config.async_slots), ahead)
        self.stock = Stock(app, self.pacer, pages, self.nudge)
        self.stopping = False
        self.claim_until = 0.0
        """Until then the supervisor vouches that none of this worker's leases has lapsed."""
        self.has_room = True
        self.idle = asyncio.Event()
        """Set while it holds nothing and has nothing to claim."""
        self.feed_ran_dry: dict[int, asyncio.Event] = {}
        self._config = config
        self._channel = channel
        self._tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._name = worker_name()
        self._claims: dict[Page, float] = {}
        """The claims in flight, with when each was sent."""
        self.retiring: asyncio.Future[str] = self._loop.create_future()
        """Completes with the reason, once this runner is to be replaced."""
        self._wear = Wear(config)
        self._rota = Rota(config)
        self._unconfirmed = Trouble()
        self._nudged = False
        self._timer: asyncio.TimerHandle | None = None

    def nudge(self) -> None:
        if not self._nudged:
            self._nudged = True
            self._loop.call_soon(self._step)

    def stop(self) -> None:
        self.stopping = True
        self.nudge()

    def retire(self, reason: str) -> None:
        if not self.stopping:
            self.stop()
            self.retiring.set_result(reason)

    def hint(self, feed: Feed) -> None:
        """There may be something to claim."""
        feed.has_work = True
        feed.hints += 1
        self.idle.clear()
        self._step()

    def read_outlook(self, feed: Feed, outlook: Outlook) -> bool:
        """Returns whether there is something for this runner now. If later, it sets an alarm."""
        parked, suspects = (
            [
                line
                for line in outlook.lines
                if line.startswith(kind) and self.pacer.meet(line.removeprefix(kind))
            ]
            for kind in (PARKED, SUSPECT)
        )
        if self._config.isolated:
            feed.lines = suspects
            return bool(suspects)
        feed.lines = parked
        if suspects:
            self._channel.send("suspects")
        if feed.alarm:
            feed.alarm.cancel()
        feed.alarm = self._loop.call_later(outlook.wait, self.hint, feed) if outlook.wait else None
        return outlook.wait == 0 or bool(parked) or not {"high", "low"}.isdisjoint(outlook.lines)

    def _step(self) -> None:
        self._nudged = False
        now, stock = monotonic(), self.stock
        for page in self._claims:
            page.extend(REPLY_WITHIN)
        stock.hand_back_waiting(only_stale=not self.stopping)
        # Read before collecting: a lane that finishes a run after this will say so itself.
        has_waiting = stock.has_waiting()
        batch, finished = None, []
        for run in stock.collect():
            if run.batch is not batch:
                batch, finished = run.batch, self.feeds[run.batch.location].finished
            finished.append(run)
        if reason := self._wear.reason_to_retire(stock.ran):
            self.retire(reason)
        self._claim(now)
        for feed in self.feeds.values():
            passes_token = feed.has_token and (not self.has_room or self.stopping)
            if (feed.finished or passes_token) and not feed.in_flight:
                self._start(feed, exchange.NOTHING, None)
        self._plan_next_step(has_waiting)

    def _plan_next_step(self, has_waiting: bool) -> None:
        feeds = self.feeds.values()
        wanting = not self.stopping and any(feed.has_work for feed in feeds)
        if self.stock or wanting or any(feed.in_flight for feed in feeds):
            self.idle.clear()
        else:
            self.idle.set()
        if has_waiting:
            self._step_within(_COLLECT_INTERVAL)
        elif self._claims or (wanting and self.has_room):
            self._step_within(_PULSE_INTERVAL)

    def _step_within(self, seconds: float) -> None:
        when = self._loop.time() + seconds
        if self._timer is None or when < self._timer.when():
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(when, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._step()

    def _choose(self, now: float) -> tuple[Feed | None, bool]:
        """The feed to claim from, and whether one before it is waiting for a free slot."""
        feeds = self.feeds.values()
        # A partition that is away must not take up a page for each of its queues.
        away = {f.location.partition for f in feeds if 0 < f.in_flight < now - REPLY_WITHIN}
        candidates = (f for f in feeds if f.has_work and f.location.partition not in away)
        awaited, is_overtaking = None, False
        for feed in self._rota.in_order(candidates):
            progress, since = feed.blocked_at or (-1, 0.0)
            if awaited not in (None, feed.location.queue):
                break
            if feed.in_flight:
                awaited = feed.location.queue
            elif progress == self.stock.progress and now - since <= _BLOCKED_INTERVAL:
                is_overtaking = True
            else:
                return feed, is_overtaking
        return None, False

    def _claim(self, now: float) -> None:
        # One claim at a time, so that no slot is promised twice. An outage does not count.
        if self.stopping or any(now - sent < REPLY_WITHIN for sent in self._claims.values()):
            return
        feed, is_overtaking = self._choose(now)
        rooms = self.pacer.rooms(now)
        if is_overtaking:
            # Or quick jobs, claimed ahead, would never leave the slot free.
            rooms = [Room(room.free) for room in rooms]
        taken = self.stock.ran + sum(pace.held for pace in self.pacer.paces.values())
        limit = min(sum(room.free + room.ahead for room in rooms), self._wear.allowance(taken))
        if self._config.isolated:
            limit = int(not self.stock and not self._claims)
        self.has_room = limit > 0 and bool(self.stock.free_pages) and now < self.claim_until
        if not feed or not self.has_room:
            return
        self.feeds[feed.location] = self.feeds.pop(feed.location)  # Its other partitions go first.
        limit = min(limit, MAX_BATCH, self._rota.limit(feed.location.queue))
        feed.ready_first = not feed.ready_first
        in_turn = exchange.sources(feed.lines, ready_first=feed.ready_first)
        sources = feed.lines if self._config.isolated else in_turn
        demand = Demand(
            limit, rooms, self.pacer.catalog(), sources, self._config.lease_millis, self._name
        )
        self._start(feed, demand, self.stock.free_pages.pop())

    def _start(self, feed: Feed, demand: Demand, page: Page | None) -> None:
        groups = take_for_one_call(feed.finished)
        mutation = exchange.build(self.uplink.client, feed.location, map(order_for, groups), demand)
        if page:
            page.open(feed.location, mutation.identity)
            self._claims[page] = monotonic()
        # After passing a token on, it must not wait for tokens, or it would get the same one back.
        hints = feed.hints - (feed.has_token and not page)
        feed.in_flight, feed.has_token = monotonic(), False
        self._tasks.start(self._exchange(feed, mutation, groups, page, hints, self.stock.progress))

    async def _exchange(
        self,
        feed: Feed,
        mutation: Mutation,
        groups: list[list[HeldRun]],
        page: Page | None,
        hints: int,
        progress: int,
    ) -> None:
        reply = await self.uplink.exchange(mutation)
        feed.in_flight = 0.0
        claimed = []
        if page:
            self.pacer.note_round_trip(monotonic() - self._claims.pop(page))
            claimed = self.stock.receive(page, feed.location, reply.holdings if reply else [])
        if claimed:
            self._rota.charge(feed.location.queue, sum(map(len, claimed)))
        if reply is None:
            feed.finished[:0] = [run for group in groups for run in group]
        else:
            self._close(feed, groups, set(reply.refused))
            self._learn(feed, reply)
            feed.is_denied = reply.is_denied
            if reply.unconfirmed:
                self._unconfirmed.report(reply.unconfirmed)
                claimed = self.stock.hand_back_unrepeatable(claimed)
            if page:
                feed.blocked_at = (progress, monotonic()) if reply.blocked else None
            feed.has_work = self.read_outlook(feed, reply.outlook) or feed.hints != hints
            if not feed.has_work:
                self.feed_ran_dry[feed.location.partition].set()
        self._step()
        if claimed:
            # After the next exchange has been sent, so that Redis works while the handlers do.
            self._loop.call_soon(self._release, claimed)
            self._step_within(_COLLECT_INTERVAL)

    def _release(self, claimed: list[list[HeldRun]]) -> None:
        if self.stopping:  # The stop came while the claim was in flight.
            self.stock.hand_back(claimed)
            self.nudge()
        else:
            self.stock.release_to_lanes(claimed)

    def _close(self, feed: Feed, groups: list[list[HeldRun]], refused: set[bytes]) -> None:
        for group in groups:
            # The supervisor may have settled these itself, or hold them under a newer retainer.
            disputed = refused and [run for run in group if run.id in refused]
            if disputed and group[0].verdict != HAND_BACK:
                self._channel.send("refused", feed.location, order_for(disputed))
            self.stock.close(group, refused)

    def _learn(self, feed: Feed, reply: exchange.Reply) -> None:
        queue = feed.location.queue
        if reply.unmet_task is not None and not self.pacer.meet(reply.unmet_task):
            log.warning(
                "The queue %r has work that needs %s, which this worker lacks. "
                "It will wait for a worker that has it.",
                queue,
                describe_task(reply.unmet_task),
            )
        if reply.missing:
            log.error(
                "Redis has lost the data of %s in the queue %r. Is it evicting keys?",
                "a job or a process"
                if reply.missing == 1
                else f"{reply.missing:,} jobs or processes",
                queue,
            )
