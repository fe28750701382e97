"""Random histories of jobs with flow control through the real scripts, beside their model."""

import itertools
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.lua.base.test_audit import unplaced
from tests.lua.driver import FAIL, HEARTBEAT, HOUR, LEASE, RETRY_NOW, SUCCEED, Queue
from tests.lua.flow_driver import Flows
from tests.model.flow_model import INTERVAL, LIMITS, FlowModel, Job
from transit_redis import App
from transit_redis.api.app import runtime_of
from transit_redis.store.exchange import FORGET, INTERRUPTED, LeaseUpdate

EVERYTHING = 100
LASTING = {"meta", "counters", "routes", "new_route", "guards", "guard_expiries", "wake", "errand"}
LASTING |= {"task_counts", "samples"}
picks = st.integers(0, 20)
drafts = st.fixed_dictionaries(
    {
        "key": st.sampled_from(["one", "two", "", "two", "one", "uno"]),
        "token": st.sampled_from(["", "debounce", "", "unique", "", ""]),
        "is_rated": st.sampled_from([False, False, True]),
        "after": st.just([]) | st.lists(picks, min_size=1, max_size=3),
        "allow_failed": st.booleans(),
        "is_kept": st.sampled_from([True, True, False]),
        "delay": st.sampled_from([0, 0, 0, INTERVAL]),
        "priority": st.sampled_from([0, 0, 1]),
    }
)


def pick(jobs, number):
    return jobs[-1 - number % len(jobs)]


def some(*statuses):
    return precondition(lambda self: self.model.having(*statuses))


class Machine(RuleBasedStateMachine):
    def __init__(self, queue):
        super().__init__()
        self.queue, self.flows, self.model = queue, Flows(queue), FlowModel()
        self.payloads = (b"%d" % number for number in itertools.count())
        self.is_paused = False

    @initialize(backlog=st.lists(drafts, min_size=4, max_size=8))
    def start_with_work_under_way(self, backlog):
        for draft in backlog:
            self.offer(draft)
        self.claim(EVERYTHING)

    @rule(draft=drafts)
    def offer(self, draft):
        draft, known = dict(draft), list(self.model.jobs.values())
        delay, priority = draft.pop("delay"), draft.pop("priority")
        draft["after"] = [pick(known, number) for number in draft["after"] if known]
        if draft["token"] == "debounce":
            draft = {"token": "debounce", "key": "uno"}
        job = Job(b"", next(self.payloads), self.queue.now + delay, **draft)
        job.id = self.flows.offer(
            job.payload,
            key=job.key,
            limit=LIMITS[job.key],
            token=job.token,
            debounced=job.token == "debounce",
            interval=job.is_rated * INTERVAL * 1000,
            after=[source.id for source in job.after],
            allow_failed=job.allow_failed,
            keep="" if job.is_kept else 0,
            priority=priority,
            start=f"+{delay}" if delay else "",
        )
        earlier = self.model.jobs.get(job.id)
        assert self.model.offer(job) is earlier

    @precondition(lambda self: any(job.token == "debounce" for job in self.model.having("held")))
    @rule()
    def update_during_a_run(self):
        self.offer({"token": "debounce", "after": [], "delay": 0, "priority": 0})

    @rule(limit=st.sampled_from([EVERYTHING, EVERYTHING, 1]))
    def claim(self, limit):
        model, now = self.model, self.queue.now
        reply = self.queue.claim(limit, lines=["suspect:t"])
        if self.is_paused:
            assert reply.claimed_batches == []
            return
        model.reap(now)
        taken = [pair for each in reply.claimed_batches for pair in zip(*each[1:], strict=True)]
        for local, record in taken:
            model.start(model.jobs[local], now)
            assert record.split(b"\n", 2)[2] == model.jobs[local].payload
        assert reply.missing == 0
        for job in model.jobs.values() if len(taken) < limit else []:
            if model.may_start(job, now):
                assert self.flows.place(job.id) == f"key:{job.key}", "it could have started"

    @some("held")
    @rule(number=picks, disposition=st.sampled_from([SUCCEED, FAIL, FORGET]), goes_on=st.booleans())
    def settle(self, number, disposition, goes_on):
        job = pick(self.model.having("held"), number)
        self.flows.tell(disposition, job.id)
        self.model.settle(job, disposition.verb, disposition != FORGET)
        if goes_on:
            self.carry()
            self.claim(EVERYTHING)

    @some("held")
    @rule(number=picks, delay=st.sampled_from([0, INTERVAL]))
    def release(self, number, delay):
        job = pick(self.model.having("held"), number)
        self.flows.tell(RETRY_NOW._replace(number=delay), job.id)
        job.status, job.due, job.crashes = "waiting", self.queue.now + delay, 0

    @some("waiting", "held")
    @rule(number=picks)
    def cancel(self, number):
        self.cancel_job(pick(self.model.having("waiting", "held"), number))

    @some("held")
    @rule(number=picks, retries=st.booleans())
    def cancel_a_running_job(self, number, retries):
        job = pick(self.model.having("held"), number)
        self.cancel_job(job)
        if retries and job.is_kept:
            assert self.queue.retry(job.id) == self.model.retry(job)

    def cancel_job(self, job):
        self.model.cancel(job, self.queue.pact(job.id).token)
        assert self.queue.cancel(job.id) == "done"

    @precondition(lambda self: self.model.stopping)
    @rule(number=picks, disposition=st.sampled_from([INTERRUPTED, SUCCEED, HEARTBEAT]))
    def hear_from_a_cancelled_handler(self, number, disposition):
        handler = pick(self.model.stopping, number)
        update = LeaseUpdate(disposition, handler.lease_token, [handler.job.id])
        assert self.queue.exchange([update]).refused == update.ids
        if disposition == HEARTBEAT:
            handler.expiry = self.queue.now + LEASE
        else:
            self.model.stopping.remove(handler)

    @some("failed", "cancelled")
    @rule(number=picks)
    def retry(self, number):
        job = pick(self.model.having("failed", "cancelled"), number)
        assert self.queue.retry(job.id) == self.model.retry(job)

    @rule(paused=st.sampled_from([False, False, True]))
    def pause(self, paused):
        assert self.flows.pause(paused) == (paused != self.is_paused)
        self.is_paused = paused

    @rule()
    def carry(self):
        self.flows.carry()
        self.model.carry()

    @rule(step=st.sampled_from([INTERVAL, INTERVAL - 1, 1, LEASE + 1]), claims=st.booleans())
    def move_the_clock(self, step, claims):
        # A failure that is older than its job's retry, and is delivered at a later instant, would
        # resume its dependant. tests/model/test_workflow_histories.py covers that.
        if any(job.run > 1 for job in self.model.jobs.values()):
            self.carry()
        self.queue.now += step
        if claims:
            self.claim(EVERYTHING)

    def hash(self, name):
        flat = [word.decode() for word in self.queue.redis("HGETALL", name)]
        return dict(zip(flat[::2], flat[1::2], strict=True))

    @invariant()
    def jobs_and_tokens_are_the_models(self):
        stored, model = self.queue.stored(), self.model
        pacts = {local: stored.pact(local) for local in stored.pacts}
        assert {
            local: pact.status or ("held" if pact.kind == "held" else "waiting")
            for local, pact in pacts.items()
        } == {job.id: job.status for job in model.jobs.values() if job.status != "unknown"}
        owners = {token: self.flows.whole(job.id) for token, job in model.owners.items()}
        assert self.hash("uniques") == owners
        lacking = [b"inputs\1" + local for local, pact in pacts.items() if pact.place == "inputs"]
        assert self.queue.redis("ZRANGEBYLEX", "gated", "[inputs", "(j") == sorted(lacking)
        assert float(self.queue.redis("ZSCORE", "rates", "r") or 0) == model.next_start * 1000
        self.check_slots(pacts)
        assert unplaced(self.queue) == 0

    @invariant()
    def no_jobs_wait_for_each_other(self):
        model = self.model
        if (jobs := model.having("waiting", "held")) and not model.outbox:
            assert any(job.has_inputs and model.is_next(job) for job in jobs)

    def check_slots(self, pacts):
        holds = {local.encode(): text.split("\t")[0] for local, text in self.hash("holds").items()}
        taken = Counter(filter(None, holds.values()))
        slots = self.hash("slots")
        assert int(slots.pop("\r", 0)) == sum(field.startswith("\r") for field in slots)
        for key in taken:
            for prefix in "\t\n\r":
                slots.pop(prefix + key, None)
        assert slots == {key: str(count) for key, count in taken.items()}
        assert all(count <= LIMITS[key] for key, count in taken.items())
        for handler in self.model.stopping:
            lease = handler.job.id + b" " + handler.lease_token.encode()
            assert holds.pop(lease) == handler.job.key
        assert all(self.model.jobs[local].is_unfinished for local in holds)
        for job in self.model.having("waiting", "held"):
            place = pacts[job.id].place
            if holds.get(job.id):
                assert self.model.is_next(job)
            elif place.startswith("key:"):
                assert taken[job.key] == LIMITS[job.key], "it waits though a slot is free"
            elif job.key:
                assert place in ("inputs", "delayed"), "it is offered without a slot"

    def teardown(self):
        """Once every job is forgotten, nothing of any of them is left."""
        queue = self.queue
        for local in self.model.jobs:
            queue.cancel(local)
        for local in queue.stored().failed:
            assert (queue.retry(local), queue.cancel(local)) == ("done", "done")
        self.flows.carry()
        self.flows.pause(False)
        self.flows.lapse()
        self.flows.processes.fire(25 * HOUR)
        queue.sweep()
        assert self.flows.claim() == []
        assert queue.dump().keys() <= LASTING


def test_the_scripts_follow_the_rules(app):
    # Tokens, rates and the outbox are a partition's, so each history has a realm of its own.
    realms = (f"{runtime_of(app).settings.realm}-{number}" for number in itertools.count())

    class InOwnRealm(Machine):
        def __init__(self):
            super().__init__(Queue(App(runtime_of(app).settings.url, next(realms))))

        def teardown(self):
            with self.queue.app:
                super().teardown()

    examples = 8 if runtime_of(app).settings.in_memory else 200
    run_state_machine_as_test(
        InOwnRealm, settings=settings(max_examples=examples, stateful_step_count=40)
    )
