"""Finds out which queues have work: by waiting for wake-ups, and by a slow poll as a fallback."""

import asyncio
import collections
import functools
import itertools
import math

from transit_redis import App, Denied
from transit_redis.api.app import runtime_of
from transit_redis.client.clock import monotonic
from transit_redis.core.ids import Location
from transit_redis.core.options import DEFAULT_QUEUE
from transit_redis.store import mailbox_streams, queues
from transit_worker.background_tasks import wait
from transit_worker.config import Config
from transit_worker.runner.dispatcher import Dispatcher
from transit_worker.runner.queue_state import QueueState

_IDLE_POLL = 4.0
"""Seconds between the polls of an idle runner. `exchange.lua` has it as `POLL_INTERVAL`."""
_BUSY_POLL = 0.1
_INACTIVE_CHECKED = 10
"""How many of the named queues that have no route are checked in each slow poll."""


def first_queues(app: App, config: Config) -> list[str]:
    """Returns the queues to serve at the start. Without `-q`, polls may find more later."""
    tasks = [task for task in runtime_of(app).catalog.definitions.values() if task.function]
    declared = {task.options.get("queue", DEFAULT_QUEUE) for task in tasks}
    return config.queues or sorted(declared) or [DEFAULT_QUEUE]


class Poller:
    """Watches the queues of one partition, and tells the dispatcher which of them have work.

    The queues that `first_queues` names are always watched. Any other is watched only while it has
    a route for one of the app's tasks. Polls ask only about the queues that have a route.
    """

    def __init__(self, app: App, config: Config, dispatcher: Dispatcher, partition: int) -> None:
        self._app = app
        self._follows_routes = not config.queues
        self._dispatcher = dispatcher
        self._partition = partition
        self._named = collections.deque(first_queues(app, config))
        self._routes = queues.Routes()
        self._active: set[str] = set()
        """The watched queues that have a route."""
        self._watched: list[str] = []
        self._polled_at = self._read_routes_at = 0.0
        self._checked_inactive_at = -math.inf
        self._has_been_away = False
        """Whether this runner has stopped waiting for wake-ups since it last read the routes."""
        self._less_busy = dispatcher.less_busy[partition] = asyncio.Event()
        self._follow_routes()
        self._likeliest = self._named[0]

    def _state(self, queue: str) -> QueueState:
        return self._dispatcher.queue_states[Location(self._partition, queue)]

    def _follow_routes(self) -> None:
        """Decides from the routes which queues to watch."""
        named, catalog = set(self._named), runtime_of(self._app).catalog
        self._active = {
            queue
            for queue, task in self._routes.pairs
            if queue in named or (self._follows_routes and task and catalog.find(task))
        }
        self._watched = [*self._named, *sorted(self._active - named)]
        for queue in self._watched:
            self._state(queue)

    def _forget_unwatched(self) -> None:
        """Drops the states of queues that have become inactive, which would slow the dispatcher."""
        watched, states = set(self._watched), self._dispatcher.queue_states
        for location, state in list(states.items()):
            is_unwatched = location.partition == self._partition and location.queue not in watched
            if is_unwatched and state.is_unused:
                if state.due_timer:
                    state.due_timer.cancel()
                del states[location]

    async def _look_at(self, names: list[str], *, pass_on: bool = False) -> bool:
        """Reads the routes, and when these queues have work due. Returns False if any is denied."""
        known = self._routes
        found = await self._dispatcher.redis.call_unless_denied(
            functools.partial(queues.survey, pass_on=pass_on),
            self._partition,
            known,
            names,
            "serve",
        )
        self._read_routes_at, self._has_been_away = monotonic(), False
        if isinstance(found, Denied):
            return False
        routes, next_dues = found
        if routes is not known:
            self._routes = routes
            self._follow_routes()
            if self._partition == mailbox_streams.PARTITION:
                event = self._dispatcher.has_mailboxes
                (event.set if routes.has_mailboxes else event.clear)()
        for queue_state, next_due in zip(map(self._state, names), next_dues, strict=True):
            queue_state.is_denied = False
            if self._dispatcher.read_next_due(queue_state, next_due):
                self._dispatcher.note_work(queue_state)
        return True

    async def _check(self, names: list[str], *, pass_on: bool = False) -> None:
        """Looks at these queues, and then at any queue that has become active."""
        seen = self._active | set(names)
        names = [queue for queue in names if not self._state(queue).has_work]
        denied = [queue for queue in names if self._state(queue).is_denied]
        allowed = [queue for queue in names if not self._state(queue).is_denied]
        for queue in denied if await self._look_at(allowed, pass_on=pass_on) else names:
            if not await self._look_at([queue]):
                self._state(queue).is_denied = True
        # New queues are looked at even if another poll found them meanwhile, because a burst ends
        # when this call has found no work.
        if self._active - seen:
            await self._check(sorted(self._active - seen))

    def _inactive_to_check(self) -> list[str]:
        """Returns a few named queues with no route, in turn. They may be denied to this worker."""
        if monotonic() - self._checked_inactive_at < _IDLE_POLL:
            return []
        self._checked_inactive_at = monotonic()
        inactive = (queue for queue in self._named if queue not in self._active)
        chosen = list(itertools.islice(inactive, _INACTIVE_CHECKED))
        if len(chosen) == _INACTIVE_CHECKED:
            self._named.rotate(-_INACTIVE_CHECKED)
        return chosen

    async def poll(self) -> None:
        """Checks each active queue that is not known to have work."""
        await self._check([*sorted(self._active), *self._inactive_to_check()])
        self._polled_at = monotonic()
        self._forget_unwatched()

    def _count_having_work(self) -> int:
        return sum(
            state.has_work
            for location, state in self._dispatcher.queue_states.items()
            if location.partition == self._partition
        )

    async def watch(self) -> None:
        while not self._dispatcher.stopping:
            if self._dispatcher.is_saturated or self._count_having_work():
                await self._watch_while_busy()
            else:
                await self._watch_while_idle()

    async def _watch_while_busy(self) -> None:
        """Polls the other queues of a busy runner, which leaves the wake-ups to idle runners."""
        self._less_busy.clear()
        self._has_been_away = True
        await wait(self._less_busy, _BUSY_POLL)
        waited, having_work = monotonic() - self._polled_at, self._count_having_work()
        has_other_queues = self._follows_routes or having_work < len(self._watched)
        # Poll even with no capacity: behind slow jobs, there is capacity only for the moment in
        # which the next claim is sent.
        if waited > (_BUSY_POLL if having_work and has_other_queues else _IDLE_POLL):
            await self.poll()

    async def _watch_while_idle(self) -> None:
        # While this runner was away, one that lacks the task may have taken a new route's wake-up.
        needs_routes = self._follows_routes and self._has_been_away
        prepared = self._dispatcher.prepare_claim(self._state(self._likeliest))
        queue = await self._dispatcher.redis.persist(
            queues.await_wake,
            self._partition,
            [queue for queue in self._watched if not self._state(queue).is_denied],
            _BUSY_POLL if needs_routes else _IDLE_POLL,
            new_routes=self._follows_routes,
            cannot_read=runtime_of(self._app).lacks.queues,
        )
        if queue:
            self._likeliest, self._has_been_away = queue, True
            await self._dispatcher.use_wakeup(self._state(queue), prepared)
        else:
            self._dispatcher.drop(prepared)
        is_stale = needs_routes and monotonic() - self._read_routes_at > _BUSY_POLL
        if queue == "" or is_stale:
            await self._check([], pass_on=queue == "")
        if (queue is None and not needs_routes) or monotonic() - self._polled_at > _IDLE_POLL:
            await self.poll()
            if self._likeliest not in self._watched:
                self._likeliest = self._named[0]
