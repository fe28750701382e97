"""The option `limits`, and `App.limits`."""

from datetime import timedelta

import pytest

from tests.api.flow_control.helpers import claim_all, ids, statuses, stored_keys
from tests.api.flow_control.test_rates import timed
from tests.api.jobs.tasks import failing, recorder
from transit_redis import Concurrency, Invalid, NotFound, Rate, current_job
from transit_redis.testing import drain

ONLY = ["apart"]


@pytest.mark.parametrize("layout", ["apart", "fakeredis"])
def test_each_tenant_keeps_its_order_under_a_cap_for_all(app, registry):
    record, _ = recorder(app, key=lambda value: value[0], limits=Concurrency(2))
    jobs = {name: record.enqueue(name) for name in ("a1", "a2", "b1", "c1", "b2")}
    running = claim_all(registry)
    assert running.keys() == ids(jobs["a1"], jobs["b1"])
    assert "record:concurrency" in jobs["c1"].info().waiting_for

    order = []
    while running:
        registry.fulfill(running.pop(next(iter(running))))
        started = claim_all(registry)
        order += [name for name, job in jobs.items() if job.id in started]
        running |= started
        assert len(running) <= 2
    assert order == ["c1", "a2", "b2"]


def test_a_blocked_job_takes_nothing_from_its_other_limits(app, registry):
    limits = [Concurrency(2), Rate("1/h", key=lambda value: value)]
    record, _ = recorder(app, limits=limits)
    slow = record.enqueue_many([("slow",)] * 5)
    other = record.enqueue("other")
    assert claim_all(registry).keys() == ids(slow[0], other)
    assert statuses(slow[1:]) == ["waiting"] * 4
    assert [each.running for each in app.limits.list()] == [2, 0]


@pytest.mark.parametrize("layout", ["apart", "fakeredis"])
def test_requests_and_tokens_are_both_counted(app, clock):
    starts = []
    limits = [Rate("1/s"), Rate("600/m", cost=lambda value: value, burst=100)]
    timed(app, clock, "ask", starts, limits=limits).enqueue_many([(1,), (1,), (100,), (50,)])
    drain(app, fast_forward=True)
    # The requests space the first three. The last waits until 50 tokens have come, at 10 a second.
    assert [value for _, value in starts] == [1, 1, 100, 50]
    assert [instant for instant, _ in starts] == pytest.approx([0, 1000, 2000, 7000], abs=51)


def test_a_stream_of_cheap_jobs_does_not_starve_a_costly_one(app, clock):
    starts, tokens = [], Rate("10/s", cost=lambda value: value, burst=20, name="tokens")
    cheap = timed(app, clock, "cheap", starts, limits=tokens)
    costly = timed(app, clock, "costly", starts, queue="other", limits=tokens)
    cheap.enqueue_many([(1,)] * 40)
    drain(app)
    costly.enqueue(20)
    drain(app, fast_forward=True)
    assert len(starts) == 41
    assert [value for _, value in starts].index(20) <= 22


def test_a_name_spans_tasks_and_queues(app, registry):
    shared = Concurrency(1, name="gpu")
    near, far = (recorder(app, q, queue=q, limits=shared)[0].enqueue() for q in ("near", "far"))
    (first,) = claim_all(registry, ["near"]).values()
    assert claim_all(registry, ["far"]) == {}
    registry.fulfill(first)
    drain(app)
    assert statuses([near, far]) == ["succeeded"] * 2


def test_a_job_that_waits_for_a_retry_or_a_sleep_does_not_count(app):
    one = Concurrency(1, name="one")
    fail, _ = failing(app, limits=one, backoff=60)

    @app.task(limits=one)
    def nap():
        current_job().sleep(60)

    record, seen = recorder(app, limits=one)
    jobs = [fail.enqueue(), nap.enqueue(), record.enqueue(1)]
    drain(app)
    assert statuses(jobs) == ["scheduled", "waiting", "succeeded"]
    assert (seen, app.limits.list()[0].running) == ([1], 0)


def test_a_new_value_holds_for_the_jobs_that_wait(app, registry, call):
    record, _ = recorder(app, limits=Concurrency(1, name="cap"))
    jobs = record.enqueue_many([()] * 6)
    running = claim_all(registry)
    call(app.limits.set, "cap", 3)
    drain(app, queues=["none"])
    running |= claim_all(registry)
    assert running.keys() == ids(*jobs[:3])
    (cap,) = call(app.limits.list)
    assert (cap.kind, cap.value, cap.declared, cap.running) == ("concurrency", 3, 1, 3)

    call(app.limits.set, "cap", None)
    for retainer in list(running.values())[:2]:
        registry.fulfill(retainer)
    assert claim_all(registry) == {}
    assert statuses(jobs[2:4]) == ["running", "waiting"]


def test_a_faster_rate_frees_jobs_that_waited_for_the_slower(app, clock):
    starts = []
    timed(app, clock, "note", starts, limits=Rate("1/d", name="api")).enqueue_many([()] * 3)
    drain(app)
    app.limits.set("api", "1/s")
    drain(app, fast_forward=True)
    assert [instant for instant, _ in starts] == pytest.approx([0, 1000, 2000], abs=51)


def test_a_hold_stops_one_key_or_all_and_is_never_shortened(app, clock, call):
    record, seen = recorder(app, limits=Rate("100/s", key=lambda value: value, name="hosts"))
    call(app.limits.hold, "hosts", 60, key="a")
    call(app.limits.hold, "hosts", 1, key="a")
    record.enqueue_many([("a",), ("b",)])
    clock.advance(59)
    drain(app)
    assert seen == ["b"]
    assert app.limits.list()[0].held_keys == {"a": clock.now + timedelta(seconds=1)}

    app.limits.hold("hosts", 3600)
    record.enqueue("c")
    clock.advance(2)
    drain(app)
    assert seen == ["b"]
    app.limits.hold("hosts", 0)
    drain(app, fast_forward=True)
    assert sorted(seen) == ["a", "b", "c"]


def test_a_job_by_name_gets_the_limits_of_its_task(app, open_app):
    sender = open_app()
    _, seen = recorder(app, limits=Rate("1/h", key=lambda value: value))
    for value in "aab":
        sender.enqueue("record", [value])
    drain(app)
    assert sorted(seen) == ["a", "b"]


def test_nothing_is_left_once_the_jobs_have_gone(app, registry):
    record, _ = recorder(app, keep=0, limits=Concurrency(1, key=lambda value: value))
    jobs = record.enqueue_many([(n % 3,) for n in range(9)])
    running = claim_all(registry)
    assert {"permits", "limit_waiters"} <= stored_keys(app)
    jobs[4].cancel()
    for retainer in running.values():
        registry.fulfill(retainer)
    drain(app)
    assert not stored_keys(app) & {"permits", "limit_waiters", "blocked_lists"}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Concurrency(0), "A Concurrency"),
        (lambda: Concurrency(True), "A Concurrency"),
        (lambda: Rate(20), "like '100/s'"),
        (lambda: Rate("1/s", burst=0.5), "burst"),
        (lambda: Rate("1/s", cost=-1), "cost"),
        (lambda: Rate("1/d", cost=400), "over a year"),
        (lambda: [Concurrency(1, name="a"), Rate("1/s", name="a")], "named 'a'"),
        (lambda: [Concurrency(1)] * 11, "at most 10"),
        (lambda: ["20/s"], "Concurrency and Rate"),
        (lambda: Rate("1/s", cost=lambda one, other: 1), "other"),
    ],
)
def test_a_bad_limit_is_refused_where_it_is_declared(app, make, words):
    with pytest.raises(Invalid, match=words):
        recorder(app, limits=make())


@pytest.mark.parametrize("cost", [-1, float("nan"), "3", None])
def test_a_bad_cost_refuses_the_enqueue(app, cost):
    record, _ = recorder(app, limits=Rate("1/s", cost=lambda value: value))
    with pytest.raises(Invalid, match="cost"):
        record.enqueue(cost)
    assert app.queues() == []


def test_a_change_must_fit_its_limit(app):
    recorder(app, limits=[Concurrency(1, name="cap"), Rate("1/s", name="api")])
    with pytest.raises(NotFound, match="transit limits list"):
        app.limits.set("typo", 1)
    with pytest.raises(Invalid, match="whole number"):
        app.limits.set("cap", "1/s")
    with pytest.raises(Invalid, match="like '20/s'"):
        app.limits.set("api", 5)
    with pytest.raises(Invalid, match="no keys"):
        app.limits.hold("api", 5, key="a")
    assert [each.value for each in app.limits.list()] == ["1/s", 1]
