"""Random histories of jobs that have several limits each, in two queues."""

import random
from collections import Counter
from typing import NamedTuple

import pytest

from tests.lua.base.test_audit import unplaced
from tests.lua.driver import FAIL, LEASE, RETRY_NOW, SUCCEED, claimed, knows
from tests.lua.limit_driver import Limits, cap, rate
from transit_redis.store.exchange import BatchTerms, Disposition, LeaseUpdate

CAPS = {"small": 1, "large": 3, "keyed": 1}
# The milliseconds for each unit of cost, and the burst. Only "changing" is ever set, never faster.
RATES = {"even": (40, 1), "bursty": (20, 5), "changing": (30, 2)}
MOST_COST = 8
SLACK = 50
LONGEST_HOLD = 500
# With no job running, this is time enough for a hold to end and any cost to be made up for, and for
# another queue to be passed over. A waiter that nobody calls would take five minutes.
LONGEST_LULL = 3000
TASKS = knows() + knows("batch", batch=BatchTerms(size=2, wait_millis=30, retries=3))
ENDINGS = [SUCCEED] * 4 + [FAIL, RETRY_NOW, Disposition("release_after", "error", 70)]
ENDINGS += [Disposition("release_after", "crashed"), Disposition("release_after", "released")]


class Job(NamedTuple):
    home: Limits
    caps: list[tuple[str, str]]
    """The name and the limiter of each concurrency limit."""
    costs: dict[str, int]
    is_batched: bool


class Attempt(NamedTuple):
    local: bytes
    token: str
    expiry: int


class History:
    def __init__(self, queue, seed):
        self.queue, self.random = queue, random.Random(seed)
        self.homes = [here := Limits(queue), here.beside("other")]
        self.jobs, self.attempts, self.starts = {}, [], {name: [] for name in RATES}
        self.caps, self.held_until, self.started = dict(CAPS), {}, 0

    def offer(self):
        pick = self.random.choice
        limits, caps, costs = [], [], {}
        for name in sorted(self.random.sample([*CAPS, *RATES], pick([1, 2, 2, 3]))):
            if name in CAPS:
                limits.append(cap(name, CAPS[name], pick("ab") if name == "keyed" else ""))
                caps.append((name, limits[-1][0]))
            else:
                costs[name] = pick([1, 1, 1, 3, MOST_COST])
                limits.append(rate(name, RATES[name][0], burst=RATES[name][1], cost=costs[name]))
        options = pick([{}] * 5 + [{"priority": 1}, {"priority": -1}, {"start": "+60"}])
        options = options | pick([{}] * 6 + [{"key": "k"}, {"interval": 25_000}])
        # A job of a batch takes from its rates when it joins the batch, which no reply shows.
        is_batched = not costs and self.random.random() < 0.3
        home, task = pick(self.homes), "batch" if is_batched else "t"
        for local in home.offer_many(pick([1, 1, 3]), limits=limits, task=task, **options):
            self.jobs[local] = Job(home, caps, costs, is_batched)

    def claim(self, home=None):
        queue, now = (home or self.random.choice(self.homes)).queue, self.queue.now
        lines = ["suspect:t", "suspect:batch"]
        # These have had their permits since an earlier claim.
        passed = set(queue.redis("HKEYS", "permits"))
        reply = queue.claim(self.random.choice([1, 2, 10]), known_tasks=TASKS, lines=lines)
        self.attempts = [each for each in self.attempts if each.expiry >= now]
        for holding in reply.claimed_batches:
            for local in holding.ids:
                self.attempts.append(Attempt(local, holding.state.token, now + LEASE))
                self.check_start(self.jobs[local], local in passed or holding.state.crashes > 1)
        self.started += len(claimed(reply))
        return claimed(reply)

    def check_start(self, job, has_passed):
        running = Counter(each for one in self.attempts for each in self.jobs[one.local].caps)
        for name, limiter in job.caps:
            most = max(CAPS[name] + 1, self.caps[name]) if has_passed else self.caps[name]
            assert running[name, limiter] <= most, name
        if has_passed:
            return
        for name in [*dict(job.caps), *job.costs]:
            assert self.held_until.get(name, 0) <= self.queue.now, name
        for name, cost in job.costs.items():
            self.starts[name].append((self.queue.now, cost))
            (millis, burst), total = RATES[name], 0
            for instant, earlier_cost in reversed(self.starts[name]):
                total += earlier_cost
                assert total <= (self.queue.now - instant + SLACK) / millis + max(burst, cost), name

    def end(self, ending=None):
        if self.attempts:
            local, token, _ = self.attempts.pop(self.random.randrange(len(self.attempts)))
            update = LeaseUpdate(ending or self.random.choice(ENDINGS), token, [local], [b""])
            self.jobs[local].home.queue.exchange([update])

    def operate(self):
        local = self.random.choice(list(self.jobs)[-12:])
        queue = self.jobs[local].home.queue
        script = self.random.choice(["cancel", "cancel", "retry", "delete"])
        queue.send(queue.frozen(script, {"id": local}))

    def change(self):
        name = self.random.choice([*CAPS, "changing"])
        if name == "changing":
            self.homes[0].set(name, self.random.choice(["", "r60000"]))
        else:
            permits = self.random.randint(1, CAPS[name] + 1)
            self.homes[0].set(name, f"c{permits}", declared=f"c {CAPS[name]} 1")
            self.caps[name] = permits

    def hold(self):
        name, millis = (
            self.random.choice([*CAPS, *RATES]),
            self.random.choice([0, 90, LONGEST_HOLD]),
        )
        if self.homes[0].hold(name, millis) == "done":
            self.held_until[name] = millis and max(
                self.held_until.get(name, 0), self.queue.now + millis
            )

    def wait(self):
        self.queue.now += self.random.choice([1, 20, 45, 200])

    def lapse(self):
        """No worker claims for a while, though sweeps go on."""
        self.queue.now += self.random.choice([LEASE + 1, 20_000])
        self.sweep()

    def sweep(self):
        for home in self.homes:
            home.queue.sweep()

    def carry(self):
        self.homes[0].carry()

    def check_permits(self):
        """A job has all of its permits or none, and the limiters count exactly those."""
        taken, holders = Counter(), set()
        for home in self.homes:
            flat = home.queue.redis("HGETALL", "permits")
            for holder, names in zip(flat[::2], flat[1::2], strict=True):
                holders.add(local := holder.split()[0])
                limiters = names.decode().split("\t")[:-1]
                assert limiters == [limiter for _, limiter in self.jobs[local].caps]
                taken.update(limiters)
        assert +Counter(self.homes[0].permits_taken()) == taken
        for local, _, expiry in self.attempts:
            assert local in holders or not self.jobs[local].caps or expiry < self.queue.now

    def drain(self):
        """Runs every job, as workers would that sleep until they are told that work is due."""
        progress = self.started, self.queue.now
        while True:
            while self.attempts:
                self.end(SUCCEED)
            self.carry()
            if [local for home in self.homes for local in self.claim(home)]:
                progress = self.started, self.queue.now
                continue
            self.carry()
            due = [home.queue.call("next_due") for home in self.homes]
            waits = [0 if wait_lists else wait for wait, wait_lists in due]
            if max(waits) < 0:
                return
            self.queue.now += max(min(wait for wait in waits if wait >= 0), 1)
            assert self.queue.now - progress[1] <= LONGEST_LULL or not self.unfinished()

    def unfinished(self):
        keys = ["gated", "lines", "delayed", "leases"]
        return [key for home in self.homes for key in keys if home.queue.redis("EXISTS", key)]


@pytest.mark.parametrize("seed", range(6))
def test_limits_are_never_exceeded_and_every_job_gets_its_turn(queue, seed):
    history = History(queue, seed)
    weights = {"offer": 6, "claim": 10, "end": 8, "wait": 5, "carry": 2, "operate": 2}
    weights |= {"change": 1, "hold": 1, "sweep": 1, "lapse": 0.5}
    for _ in range(3):
        history.offer()
        for step in history.random.choices(list(weights), weights.values(), k=50):
            getattr(history, step)()
            history.check_permits()
        history.drain()
        assert history.unfinished() == []

    assert history.started > 10
    history.sweep()
    history.carry()
    assert history.homes[0].permits_taken() == {}
    for home in history.homes:
        assert (home.leftovers(), unplaced(home.queue)) == (set(), 0)


@pytest.mark.parametrize("seed", range(2))
def test_a_costly_job_starts_though_cheap_ones_keep_coming(queue, seed):
    draw, homes = random.Random(seed), [here := Limits(queue), here.beside("other")]
    here.running(rate("tokens", 10, burst=10, cost=10))
    costly = here.blocked(cap("slots", 2), rate("tokens", 10, burst=10, cost=10))
    for _ in range(30):
        home = draw.choice(homes)
        home.under(cap("slots", 2), cap("own", 9, draw.choice("abc")), rate("tokens", 10, burst=10))
        queue.now += draw.randint(5, 15)
        for each in draw.sample(homes, 2):
            each.finish(*each.claim())
        here.carry()
    assert queue.pact(costly).kind == "settled"
