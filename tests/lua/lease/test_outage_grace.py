"""Leases that lapse while no worker can reach a partition are spared for a moment."""

import pytest

from tests.lua.driver import HOUR, LEASE, RECLAIM, SUCCEED, claimed, demand, orders

SILENCE = 2000
GRACE = 3000

# Silence goes by Redis's own clock, which only a script can set.
_PROBE = """
require('base/partition').clock = tonumber(args.clock)
local outage_grace = require('lease/outage_grace')
outage_grace.note_worker()
return outage_grace.next_check() or false
"""


def next_check(queue, clock, silence=SILENCE):
    return queue.evaluate(_PROBE, clock=clock, silence=silence)


def after_an_outage(queue):
    """Returns the claim of a job whose lease lapsed in it."""
    queue.client.silence_millis = SILENCE
    queue.offer()
    held = queue.claim()
    queue.now += LEASE + 1
    queue.redis("HINCRBY", "meta", "active_at", -HOUR)
    return held


@pytest.mark.parametrize(("gap", "expected"), [(SILENCE, None), (SILENCE + 1, SILENCE // 4)])
def test_only_a_gap_above_the_threshold_is_an_outage(queue, gap, expected):
    assert [next_check(queue, clock) for clock in (HOUR, HOUR + gap)] == [None, expected]


def test_the_grace_period_ends_on_time_while_workers_keep_calling(queue):
    next_check(queue, 1)
    times = [0, GRACE // 2, GRACE - 1, GRACE, GRACE + 1]
    assert [next_check(queue, HOUR + time) for time in times] == [500, 500, 1, None, None]


def test_a_caller_that_is_no_worker_neither_ends_a_silence_nor_heeds_it(queue):
    next_check(queue, 1)
    assert (next_check(queue, HOUR, silence=""), next_check(queue, HOUR)) == (None, 500)


def test_a_holder_that_comes_back_after_an_outage_keeps_its_job(queue):
    held = after_an_outage(queue)
    fresh = queue.offer()
    assert claimed(queue.claim(9)) == fresh
    queue.tell(SUCCEED, held)
    assert queue.pact(*claimed(held)).crashes == 0


def test_a_runner_waits_out_the_grace_period_in_steps_and_then_ends_the_lease(queue):
    held = after_an_outage(queue)
    _, batches, (wait, _), *_ = queue.send(queue.prepare([], demand()))
    assert (batches, wait) == ([], SILENCE // 4)
    queue.redis("HINCRBY", "meta", "spared_until", -GRACE)
    assert claimed(queue.claim()) == claimed(held)
    assert queue.exchange(orders(RECLAIM, held)).refused == claimed(held)


def test_a_worker_that_only_sweeps_shows_that_there_is_no_outage(queue):
    held = after_an_outage(queue)
    queue.redis("HDEL", "meta", "active_at")
    queue.call("routes", known="", right="serve", pass_on=0)
    assert queue.redis("HEXISTS", "meta", "active_at") == 1
    assert claimed(queue.claim()) == claimed(held)
