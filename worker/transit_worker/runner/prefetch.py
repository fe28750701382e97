"""Decides how many jobs to claim: one for each free handler slot, and more that can start soon."""

import math
import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from transit_redis import App
from transit_redis.api.app import runtime_of
from transit_redis.api.definitions.definition import Definition
from transit_redis.core.options import DEFAULT_QUEUE
from transit_redis.execution import declarations
from transit_redis.store import exchange
from transit_redis.store.exchange import MAX_BATCH, Capacity

SYNC, ASYNC = 0, 1
"""The indexes of the two handler pools."""

_SHORTEST_WINDOW = 0.010
_LONGEST_NEARBY_WINDOW = 0.040
# This leaves a margin for the last job of a claim to start within `ledger.START_WITHIN`.
_LONGEST_WINDOW = 0.070
_SLOW = 0.080
"""The cost of any task that is too slow to prefetch."""
_LONGEST_ROUND_TRIP = 1.0
_MOST_AHEAD = 2 * MAX_BATCH
_UNKNOWN_TASKS_REMEMBERED = 1000
MOST_SLOTS_THAT_MARK = 4
"""A claim starts an `at_most_once` job in every free handler slot at once. With more slots than
this, that costs less than a start mark for each job.
"""


@dataclass(slots=True, eq=False)
class TaskStats:
    """What a runner knows about one task: its pool, and how long its jobs take here."""

    pool: int
    once: bool
    definition: Definition | None
    cost: float = _SLOW
    """The estimated seconds for one job. A task that has never run is taken to be slow."""
    held: int = 0
    """How many of the task's jobs are waiting or running in this runner."""
    ran: int = 0
    """How many of the task's jobs have run since `update_cost`. They took `spent` seconds."""
    spent: float = 0.0

    def update_cost(self) -> None:
        """Updates `cost`. A slowdown counts at once, and each faster job halves the difference."""
        mean = min(self.spent / self.ran, _SLOW)
        self.cost = max(mean, mean + (self.cost - mean) / 2 ** min(self.ran, 16))
        self.ran, self.spent = 0, 0.0


@dataclass(slots=True)
class WaitingLimit:
    """The most unstarted jobs that a pool may hold, as learnt from jobs that it handed back.

    A free handler slot does not always mean that a job can start. A handler may be blocking the
    event loop, or holding the GIL.
    """

    in_time: float = math.inf
    """How many jobs started in time, in the last claim of which some did not."""
    trial: float = 0.0
    """How many more to try. It begins small, and doubles with each claim."""

    def lower(self, in_time: int) -> None:
        self.in_time = max(in_time, 1)
        self.trial = self.in_time / 8

    def note_claim(self) -> None:
        self.trial = min(2 * self.trial, sys.maxsize)

    def room(self, waiting: int) -> int:
        return max(int(min(self.in_time + self.trial, sys.maxsize)) - waiting, 0)


@dataclass
class Prefetcher:
    """Measures how fast tasks run, and from that works out the capacity of each pool."""

    app: App
    slots: tuple[int, int]
    claims_ahead: bool = True
    waits_for_batches: bool = True
    """Whether a batch handler's jobs wait for others. A burst worker would exit meanwhile."""
    window: float = _SHORTEST_WINDOW
    """How many seconds of work to have in hand: enough to last through the next exchange."""
    stats_by_task: dict[str, TaskStats] = field(default_factory=dict)
    waiting_limits: list[WaitingLimit] = field(
        default_factory=lambda: [WaitingLimit(), WaitingLimit()]
    )
    _unknown_tasks: set[str] = field(default_factory=set)
    _pools_in_use: set[int] = field(default_factory=set)
    _recently_run: list[float] = field(default_factory=lambda: [0.0, 0.0])
    _measured_at: float = 0.0
    _round_trips: deque[float] = field(default_factory=lambda: deque(maxlen=4))
    _round_trip: float = 0.0

    def __post_init__(self) -> None:
        tasks = runtime_of(self.app).catalog.definitions.values()
        self._pools_in_use = {int(task.is_async) for task in tasks if task.function} or {SYNC}

    def can_wait(self, seconds: float, waiting: int) -> bool:
        """Returns whether `waiting` sync jobs would outlast `seconds` and then an exchange."""
        costs = [
            stats.cost for stats in self.stats_by_task.values() if stats.held and stats.pool == SYNC
        ]
        in_hand = waiting * min(costs, default=0) / self.slots[SYNC]
        return max(costs, default=0) <= self.window and in_hand > seconds + 2 * self._round_trip

    def note_round_trip(self, seconds: float) -> None:
        """Records a claim's duration. The shortest of the last few counts, to ignore an outage."""
        self._round_trips.append(min(seconds, _LONGEST_ROUND_TRIP))
        self._round_trip = trip = min(self._round_trips)
        with_margin = min(_SHORTEST_WINDOW + 3 * trip, _LONGEST_NEARBY_WINDOW)
        self.window = min(max(with_margin, trip), _LONGEST_WINDOW)

    def recognize(self, task: str) -> bool:
        """Adds a task to the known tasks, and returns whether this runner has its code."""
        if task not in self.stats_by_task and (
            definition := runtime_of(self.app).catalog.find(task)
        ):
            once = definition.options.get("at_most_once", False)
            self.stats_by_task[task] = TaskStats(int(definition.is_async), once, definition)
            self._pools_in_use.add(self.stats_by_task[task].pool)
            self._unknown_tasks.discard(task)
        if task not in self.stats_by_task:
            if len(self._unknown_tasks) >= _UNKNOWN_TASKS_REMEMBERED:
                self._unknown_tasks.clear()
            self._unknown_tasks.add(task)
        return task in self.stats_by_task

    def known_tasks(self, queue: str = DEFAULT_QUEUE) -> str:
        """Returns the known tasks with their costs, as a claim from `queue` carries them."""
        window = self.window
        lines = [
            exchange.known_task_line(
                task,
                stats.pool + 1,
                _micros(min(stats.cost, window)),
                stats.cost > window,
                stats.once,
                stats.definition.inputs_wanted if stats.definition else 1,
                self._batch_terms(stats.definition),
            )
            for task, stats in self.stats_by_task.items()
        ]
        lines += [exchange.known_task_line(task, 0, 0, True, False) for task in self._unknown_tasks]
        lines += [
            declarations.known_task_line(runtime_of(self.app), task, stats.definition, queue)
            for task, stats in self.stats_by_task.items()
            if stats.definition and stats.definition.level
        ]
        return "".join(lines)

    def _batch_terms(self, definition: Definition | None) -> exchange.BatchTerms | None:
        terms = definition.batch_terms if definition else None
        return terms.without_wait() if terms and not self.waits_for_batches else terms

    def count_held(self) -> int:
        return sum(stats.held for stats in self.stats_by_task.values())

    def count_slots(self) -> int:
        """Returns how many of this app's jobs can run at once."""
        return sum(self.slots[pool] for pool in self._pools_in_use)

    def is_full(self) -> bool:
        """Returns whether the runner holds a job for every handler slot that the app can use."""
        held = [0, 0]
        for stats in self.stats_by_task.values():
            held[stats.pool] += stats.held
        return all(held[pool] >= self.slots[pool] for pool in self._pools_in_use)

    def capacities_when_idle(self, now: float) -> list[Capacity]:
        """Returns the capacity that each pool would have if all of its handler slots were free."""
        capacities = self.capacities(now)
        for pool in self._pools_in_use:
            room = self.waiting_limits[pool].room(0)
            free = min(self.slots[pool], room)
            ahead = min(capacities[pool].ahead, room - free)
            capacities[pool] = capacities[pool]._replace(free=free, ahead=ahead)
        return capacities

    def capacities(self, now: float, waiting: Sequence[int] = (0, 0)) -> list[Capacity]:
        """Returns each pool's capacity: its free handler slots, and how much it may prefetch.

        `waiting` is how many of each pool's jobs have not started.
        """
        window = self.window
        # A pool prefetches no more jobs than it has just run, so a stalled pool prefetches none.
        # "Just" must span a round trip, in which a pool may have had nothing to run.
        recently = 2 * (window + self._round_trip)
        fading = math.exp((self._measured_at - now) / recently)
        self._measured_at = now
        self._recently_run = recent = [count * fading for count in self._recently_run]
        held, backlog = [0, 0], [0.0, 0.0]
        for stats in self.stats_by_task.values():
            if stats.ran:
                recent[stats.pool] += stats.ran
                stats.update_cost()
            held[stats.pool] += stats.held
            backlog[stats.pool] += stats.held * min(stats.cost, window)
        capacities = [Capacity(0), Capacity(0)]
        for pool in self._pools_in_use:
            slots, most = self.slots[pool], min(int(recent[pool]), _MOST_AHEAD)
            prefetched = max(held[pool] - slots, 0)
            # The claim is for when its reply comes, and these jobs will have run by then.
            by_cost = slots * held[pool] / backlog[pool] if backlog[pool] else math.inf
            gone = min(int(min(by_cost, most / window) * self._round_trip), prefetched)
            left = backlog[pool] * (1 - gone / held[pool]) if gone else backlog[pool]
            budget = _micros(max(window * slots - left, 0))
            ahead = max(most - prefetched + gone, 0) if budget and self.claims_ahead else 0
            room = self.waiting_limits[pool].room(max(waiting[pool] - gone, 0))
            free = min(max(slots - held[pool], 0), room)
            capacities[pool] = Capacity(
                free, min(ahead, room - free), budget, slots <= MOST_SLOTS_THAT_MARK
            )
        return capacities


def _micros(seconds: float) -> int:
    return int(seconds * 1_000_000)
