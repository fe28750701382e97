"""Setting, holding and listing limits by their names."""

import pytest

from tests.lua.driver import HOUR
from tests.lua.limit_driver import Limits, cap, rate
from transit_redis.client.operations import run
from transit_redis.store import limits
from transit_redis.store.limits import StoredLimit

ONE = cap("one")


def listed(queue):
    return run(limits.read_all(queue.client))


def test_a_value_that_is_set_holds_for_waiting_jobs_until_it_is_taken_back(queue):
    here = Limits(queue)
    first, second = here.running(ONE), here.blocked(ONE)
    assert here.set("one", "c2") == "done"
    here.carry()
    assert here.claim() == [second]
    here.blocked(ONE)
    assert listed(queue) == {"one": StoredLimit("c", 1, 1, replacement=2, permits=2)}
    here.set("one")
    here.finish(first)
    assert here.claim() == []


def test_a_faster_rate_shortens_the_wait(queue):
    here = Limits(queue)
    here.running(rate("r", HOUR))
    here.blocked(rate("r", HOUR))
    here.set("r", "r100000")
    here.carry()
    assert (here.claim(), here.looks_after()) == ([], [100])


def test_a_change_reaches_the_waiters_of_very_many_keys(queue):
    here = Limits(queue)
    here.hold("c", HOUR, declared="c 1 1")
    here.offer_each(*([cap("c", key=key)] for key in range(201)))
    assert [here.claim() for _ in range(3)] == [[]] * 3
    here.hold("c", 0)
    here.carry()
    assert here.looks_after() == [0] * 201


def test_only_a_known_limit_is_changed_and_only_to_its_own_kind(queue):
    here = Limits(queue)
    assert (here.set("one", "c2"), here.hold("one", 1)) == ("unknown", "unknown")
    assert (here.set("one", "r2", declared="c 1 1"), listed(queue)) == ("c", {})
    assert here.set("one", "c2", declared="c 1 1") == "done"


def test_a_value_of_another_kind_is_dropped_when_the_code_changes(queue):
    here = Limits(queue)
    here.set("one", "r1000", declared="r 5 1")
    here.running(ONE, interval=1)
    assert listed(queue) == {"one": StoredLimit("c", 1, 1, permits=1)}


def test_an_unused_limit_is_forgotten_unless_its_value_was_set(queue):
    here = Limits(queue)
    here.finish(here.running(ONE, cap("set")))
    here.set("set", "c2")
    queue.now += 31 * 24 * HOUR
    queue.sweep()
    assert list(listed(queue)) == ["set"]


@pytest.mark.parametrize("limit", [cap("held"), rate("held", 10)])
def test_a_hold_lasts_until_its_instant_and_is_never_shortened(queue, limit):
    here = Limits(queue)
    local = here.under(limit)
    here.hold("held", 5000)
    here.hold("held", 10)
    assert (here.claim(), here.looks_after()) == ([], [5000])
    queue.now += 5000
    assert here.claim() == [local]


def test_a_hold_of_one_key_leaves_the_others_and_can_be_ended(queue):
    here = Limits(queue)
    held, free = (here.under(cap("c", key=key)) for key in "ab")
    here.hold("c", HOUR, key="a")
    assert here.claim() == [free]
    here.hold("c", 0, key="a")
    here.carry()
    assert here.claim() == [held]


def test_setting_a_value_leaves_a_hold_in_force(queue):
    here = Limits(queue)
    here.hold("one", HOUR, declared="c 1 1")
    here.set("one", "c2")
    here.blocked(ONE)
