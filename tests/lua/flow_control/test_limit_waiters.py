"""Which job gets a limit next, and how a job that waits comes to be looked at again."""

import pytest

from tests.lua.driver import HOUR
from tests.lua.limit_driver import Limits, apart, cap, rate

ONE = cap("one")
SELDOM = 300_000
GRACE = 1000


def run_singly(here, local):
    """Finishes a job, and then each that starts. Returns those in order."""
    here.finish(local)
    ids = here.claim()
    assert len(ids) <= 1
    return ids and ids + run_singly(here, *ids)


def test_wait_lists_take_turns(queue):
    here = Limits(queue)
    first = here.running(ONE)
    many = [here.blocked(ONE, apart("b")) for _ in range(3)]
    few = here.blocked(ONE, apart("a"))
    assert here.looks_after() == [1000, SELDOM]
    assert run_singly(here, first) == [many[0], few, *many[1:]]
    assert here.leftovers() == set()


def test_waiters_go_by_priority(queue):
    here = Limits(queue)
    first = here.running(ONE)
    low, usual, high = (here.blocked(ONE, apart(n), priority=n) for n in (-1, 0, 1))
    assert run_singly(here, first) == [high, usual, low]


def test_a_job_is_not_left_to_wait_for_a_waiter_of_lower_priority(queue):
    here = Limits(queue)
    here.running(rate("r", 100))
    here.blocked(rate("r", 100), apart("a"), priority=-1)
    usual = here.blocked(rate("r", 100), apart("b"))
    queue.now += 100
    assert here.claim() == [usual]


def test_an_urgent_job_does_not_wait_for_the_turn_of_its_wait_list(queue):
    here = Limits(queue)
    first = here.running(ONE)
    other, usual = here.blocked(ONE, apart("a")), here.blocked(ONE, apart("b"))
    urgent = here.blocked(ONE, apart("b"), priority=1)
    assert run_singly(here, first) == [urgent, other, usual]


def test_a_job_at_the_back_of_a_wait_list_does_not_make_it_due(queue):
    here = Limits(queue)
    here.running(ONE)
    here.blocked(ONE)
    here.under(ONE)
    assert here.looks_after() == [1000]


@pytest.mark.parametrize("wait_list", ["same", "other"])
def test_nobody_waits_for_a_costly_job_that_was_cancelled(queue, wait_list):
    here, costly = Limits(queue), rate("r", 1000, burst=60, cost=59)
    here.running(costly)
    cancelled = here.blocked(costly, apart("same"))
    cheap = here.blocked(rate("r", 1000, burst=60), apart(wait_list))
    queue.took_wake_up()
    queue.cancel(cancelled)
    assert (queue.took_wake_up(), here.claim()) == (True, [cheap])


def test_waiters_keep_their_turns_when_a_sweep_has_removed_their_unused_rate(queue):
    here = Limits(queue)
    here.running(rate("r", 100))
    ids = [here.blocked(rate("r", 100), apart(key)) for key in "ba"]
    queue.now += 60_000
    queue.sweep()
    assert here.claim() == ids[:1]
    queue.now += 100
    assert here.claim() == ids[1:]


def test_a_sweep_ends_the_wait_of_a_list_that_has_lost_its_jobs(queue):
    here = Limits(queue)
    first, waiting = here.running(ONE), here.blocked(ONE)
    assert not queue.sweep()
    queue.cancel(waiting)
    assert queue.sweep()
    here.finish(first)
    assert (here.leftovers(), here.looks_after(), here.permits_taken()) == (set(), [], {})


def test_one_claim_serves_each_waiter_that_a_freed_permit_is_for(queue):
    here, three = Limits(queue), cap("three", 3)
    running = [here.running(three) for _ in range(3)]
    waiting = [here.blocked(three, apart(key)) for key in "dcba"]
    here.finish(*running)
    assert here.claim() == waiting[:3]


def test_a_claim_that_is_full_leaves_the_rest_due(queue):
    here = Limits(queue)
    ids = [here.under(apart(key)) for key in "aab"]
    assert (here.claim(1), here.looks_after()) == (ids[:1], [0, 0])


def test_queues_take_turns(queue):
    here = Limits(queue)
    there = here.beside("other")
    first, theirs, ours = here.running(ONE), there.blocked(ONE), here.blocked(ONE)
    here.finish(first)
    assert here.claim() == []
    here.carry()
    assert there.claim() == [theirs]
    there.finish(theirs)
    here.carry()
    assert here.claim() == [ours]


def test_only_a_queue_that_has_a_waiter_and_is_not_due_is_called(queue):
    here, four = Limits(queue), cap("four", 4)
    there = here.beside("other")
    ids = [here.running(four) for _ in range(3)]
    here.beside("third").running(four)
    there.blocked(four)
    for local in ids:
        here.finish(local)
        assert queue.redis("ZCARD", "outbox") == 1


def test_a_queue_that_nobody_serves_is_passed_over(queue):
    here = Limits(queue)
    here.running(rate("r", 100))
    here.beside("other").blocked(rate("r", 100))
    ours = here.blocked(rate("r", 100))
    assert here.looks_after() == [100 + GRACE]
    queue.now += 100 + GRACE - 1
    here.set("r")
    here.carry()
    assert here.claim() == []
    queue.now += GRACE
    assert here.claim() == [ours]


def test_a_queue_is_waited_for_until_its_grace_has_ended(queue):
    here = Limits(queue)
    here.running(rate("r", 100))
    here.beside("other").blocked(rate("r", 100))
    queue.now += 100 + GRACE - 1
    ours = here.blocked(rate("r", 100))
    queue.now += 1
    assert here.claim() == [ours]


def test_a_job_waits_for_the_limit_with_the_longest_wait(queue):
    here, limits = Limits(queue), [rate("a", 100), rate("b", 300), rate("c", 300), rate("d", 200)]
    here.running(*limits)
    here.blocked(*limits)
    assert (here.looks_after(), here.awaited()) == ([300], ["b"])


def test_a_waiter_stays_with_a_limit_that_still_blocks_it(queue):
    here = Limits(queue)
    here.running(ONE)
    here.blocked(rate("r", HOUR), ONE)
    here.running(rate("r", HOUR))
    queue.now += 1000
    assert (here.claim(), here.awaited()) == ([], ["one"])


def test_a_permit_is_kept_for_a_job_that_two_busy_limits_pass_back_and_forth(queue):
    here, limits = Limits(queue), [cap("a"), cap("b")]
    running, both = here.running(limits[0]), here.blocked(*limits)
    for move in (1, 2, 3):
        previous, running = running, here.running(limits[move % 2])
        here.finish(previous)
        assert here.claim() == []
    assert here.awaited() == ["b", "a"]
    here.blocked(limits[0])
    here.finish(running)
    assert here.claim() == [both]


def test_a_kept_permit_leaves_the_other_permits_to_later_waiters(queue):
    here, two = Limits(queue), cap("two", 2)
    running = [here.running(two), here.running(two)]
    here.blocked(two, ONE)
    ((wait_list, waiter),) = queue.dump()["blocked_lists"].items()
    queue.redis("HSET", "blocked_lists", wait_list, waiter.replace(b" 0\t", b" 3\t"))
    later = here.blocked(two)
    here.running(ONE)
    here.finish(*running)
    assert here.claim() == [later]


@pytest.mark.parametrize(("wait", "awaited"), [(100, ["b", "a"]), (101, ["b"])])
def test_a_turn_at_a_rate_is_kept_only_for_a_wait_that_is_short_for_it(queue, wait, awaited):
    here, limits = Limits(queue), [rate("a", 100), rate("b", wait)]
    here.running(limits[0])
    here.blocked(*limits)
    queue.now += 99
    here.running(limits[1])
    queue.now += 1
    here.set("b", f"r{(wait + 1) * 1000}")
    assert (here.claim(), here.awaited()) == ([], awaited)


def test_a_turn_at_a_rate_is_not_kept_while_a_cap_or_a_hold_blocks_the_job(queue):
    here = Limits(queue)
    here.running(rate("r", 100))
    here.blocked(rate("r", 100), ONE)
    here.running(ONE)
    queue.now += 100
    assert (here.claim(), here.awaited()) == ([], ["one"])
    here.hold("r", 5000)
    queue.now += 1000
    assert (here.claim(), here.awaited()) == ([], ["r"])
