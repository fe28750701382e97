"""The option `limits`: what each kind of limit allows, and when a job counts towards it."""

import pytest

from tests.lua.driver import FAIL, HOUR, LEASE, RETRY_NOW, SUCCEED, claimed, knows
from tests.lua.lease.test_clock_correction import step_back
from tests.lua.limit_driver import Limits, apart, cap, rate
from tests.lua.step_driver import Steps
from transit_redis.store.exchange import CRASHED, Capacity, Disposition

ONE = cap("one")


def starts(here, *instants):
    """How many jobs start at each of these milliseconds from now."""
    began, counts = here.queue.now, []
    for instant in instants:
        here.queue.now = began + instant
        counts.append(len(here.claim(100, lease=10**9)))
    return counts


def test_a_cap_lets_so_many_jobs_run_and_leaves_nothing_behind(queue):
    here = Limits(queue)
    ids = here.offer_many(3, limits=[cap("two", 2)])
    assert (here.claim(), here.claim()) == (ids[:2], [])
    assert here.permits_taken() == {"ctwo\x1f": 2}
    here.finish(ids[0])
    assert here.claim() == ids[2:]
    here.finish(*ids[1:])
    assert (here.permits_taken(), here.leftovers(), here.looks_after()) == ({}, set(), [])


def test_jobs_that_end_together_free_all_their_permits(queue):
    here = Limits(queue)
    ids = here.offer_many(4, limits=[cap("two", 2)])
    queue.tell(SUCCEED, queue.claim(4))
    assert here.claim() == ids[2:]


def test_each_key_has_a_limit_of_its_own_even_in_one_enqueue(queue):
    here = Limits(queue)
    ids = here.offer_each([cap("c", key="a")], [cap("c", key="a")], [cap("c", key="b")])
    assert sorted(here.claim()) == [ids[0], ids[2]]


def test_delayed_jobs_fall_due_into_the_wait_lists_of_their_own_keys(queue):
    here = Limits(queue)
    ids = here.offer_each(*([cap("c", key=key)] for key in "aab"), start="+10")
    queue.now += 10
    assert sorted(here.claim()) == [ids[0], ids[2]]


def test_a_blocked_job_takes_from_none_of_its_limits(queue):
    here, slow = Limits(queue), rate("slow", HOUR)
    here.running(ONE)
    here.blocked(cap("other"), slow, ONE)
    here.running(cap("other"), slow)


def test_a_job_that_waits_for_its_key_has_no_permit(queue):
    here = Limits(queue)
    first, second = here.running(cap("two", 2), key="k"), here.blocked(cap("two", 2), key="k")
    here.running(cap("two", 2))
    here.finish(first)
    assert here.claim() == [second]


@pytest.mark.parametrize("ending", [SUCCEED, FAIL, Disposition("release_after", "error", HOUR)])
def test_the_end_of_an_attempt_frees_its_permits(queue, ending):
    here = Limits(queue)
    first, second = here.running(ONE), here.blocked(ONE)
    queue.took_wake_up()
    here.tell(ending, first)
    assert (queue.took_wake_up(), here.claim()) == (True, [second])


def test_a_cancelled_job_counts_until_its_handler_has_stopped(queue):
    here = Limits(queue)
    first, second = here.running(ONE), here.blocked(ONE)
    stopped = here.order(FAIL, first)
    queue.cancel(first)
    queue.sweep()
    assert here.claim() == []
    queue.exchange([stopped])
    assert here.claim() == [second]


def test_a_sweep_frees_the_permit_of_a_lapsed_lease_for_other_queues(queue):
    here = Limits(queue)
    there = here.beside("other")
    here.under(ONE)
    here.claim()
    waiting = there.blocked(ONE)
    queue.now += LEASE
    assert (queue.sweep(), there.claim()) == (False, [])
    queue.now += 1
    assert queue.sweep()
    here.carry()
    assert there.claim() == [waiting]


def test_a_sweep_frees_the_permit_of_a_job_that_redis_has_lost(queue):
    here = Limits(queue)
    lost, waiting = here.running(ONE), here.blocked(ONE)
    queue.redis("HDEL", "states", lost)
    queue.sweep()
    assert here.claim() == [waiting]


def test_permits_that_redis_has_evicted_are_not_counted(queue):
    here = Limits(queue)
    here.running(ONE)
    queue.redis("DEL", "permits")
    here.running(ONE)


def test_a_count_that_redis_has_evicted_does_not_go_below_zero(queue):
    here = Limits(queue)
    first = here.running(ONE)
    queue.redis("DEL", "limits")
    here.finish(first)
    assert here.permits_taken() == {}


def test_a_suspect_passes_its_limits_before_it_runs_alone(queue):
    here = Limits(queue)
    suspect = here.under(ONE)
    for _ in range(2):
        queue.tell(CRASHED, queue.claim())
    assert (here.claim(), here.place(suspect)) == ([], "suspect:t")
    queue.sweep()
    here.blocked(ONE)
    assert here.claim(lines=["suspect:t"]) == [suspect]
    assert here.permits_taken() == {"cone\x1f": 1}


def test_a_parked_job_passes_its_limits_when_a_worker_has_its_task(queue):
    here = Limits(queue)
    parked = here.under(ONE, task="new")
    here.claim(known_tasks=knows("new", lane=0))
    first, both = here.running(ONE), {"known_tasks": knows() + knows("new"), "lines": ["task:new"]}
    assert here.claim(**both) == []
    assert here.place(parked) == here.place(here.under(ONE))
    here.finish(first)
    assert here.claim(**both) == [parked]


def test_a_job_with_a_key_and_a_limit_begins_no_key_batch(queue):
    here = Limits(queue)
    first, _ = here.offer_many(2, key="k", limits=[cap("many", 9)])
    assert claimed(queue.claim(9, lanes=[Capacity(1, 9, 10**9)])) == [first]


def test_a_rate_spaces_the_starts(queue):
    here = Limits(queue)
    here.offer_many(5, limits=[rate("r", 100)])
    assert (starts(here, 0), here.looks_after()) == ([1], [100])
    assert starts(here, 99, 100, 199, 200) == [0, 1, 0, 1]


def test_a_late_claim_catches_up_by_no_more_than_the_slack(queue):
    here = Limits(queue)
    here.offer_many(20, limits=[rate("r", 10)])
    assert starts(here, 0, 30, 1000) == [1, 3, 6]


def test_an_unused_rate_saves_up_its_burst(queue):
    here = Limits(queue)
    here.offer_many(9, limits=[rate("r", 100, burst=3)])
    assert starts(here, 0, 99, 100, 10_000) == [3, 0, 1, 3]


def test_a_job_waits_for_its_cost_or_the_burst_and_the_next_for_the_rest(queue):
    here = Limits(queue)
    for cost in (4, 2, 10, 1):
        here.under(rate("r", 100, burst=4, cost=cost))
    assert starts(here, 0, 199, 200, 599, 600, 1299, 1300) == [1, 0, 1, 0, 1, 0, 1]


def test_a_retry_counts_as_a_start(queue):
    here = Limits(queue)
    here.tell(RETRY_NOW, here.running(rate("r", 100)))
    assert starts(here, 99, 100) == [0, 1]


def test_the_option_rate_holds_beside_limits_and_is_shared_with_other_jobs(queue):
    here = Limits(queue)
    here.offer_many(2, limits=[cap("many", 9)], interval=100_000)
    assert (starts(here, 0), here.looks_after()) == ([1], [100])
    assert starts(here, 99, 100) == [0, 1]
    here.offer(interval=100_000)
    assert starts(here, 99, 100) == [0, 1]


def test_a_suspended_job_frees_its_permit_and_resumes_under_no_rate(queue):
    here, limits = Limits(queue), [ONE, rate("slow", HOUR)]
    sleeper = here.running(*limits)
    here.blocked(*limits)
    Steps(queue).suspend(sleeper, queue.now + 10)
    other = here.running(ONE)
    queue.now += 10
    assert here.claim() == []
    here.finish(other)
    assert (here.claim(), here.permits_taken()) == ([sleeper], {"cone\x1f": 1})
    assert queue.redis("HGET", "limits", "rslow\x1f").startswith(b"1 ")


def test_a_sweep_keeps_a_rate_until_its_cost_is_made_up_for(queue):
    here = Limits(queue)
    here.finish(here.running(rate("r", 1000, cost=60)))
    queue.now += 60_000
    queue.sweep()
    assert queue.redis("HEXISTS", "limits", "rr\x1f") == 1
    queue.now += 10_000
    queue.sweep()
    assert queue.redis("HEXISTS", "limits", "rr\x1f") == 0


def test_a_rate_goes_on_after_the_clock_has_stepped_back(queue):
    queue.now += 3 * HOUR
    here = Limits(queue)
    here.running(rate("r", 100))
    step_back(queue)
    here.blocked(rate("r", 100), apart("a"))
    assert starts(here, 99, 100) == [0, 1]


def test_a_long_wait_for_a_limit_is_no_stall(queue):
    here = Limits(queue)
    here.running(rate("r", HOUR))
    here.blocked(rate("r", HOUR))
    assert queue.call("find_stalls")[4] == []
    queue.redis("DEL", "throttled")
    assert len(queue.call("find_stalls")[4]) == 1
