"""Unique and debounced jobs: which job has the unique key."""

import pytest

from tests.lua.driver import FAIL, RETRY_NOW, SUCCEED
from tests.lua.flow_driver import Flows
from transit_redis.store.exchange import FORGET


def debounce(flows, payload, wait=10):
    return flows.offer(payload, key="k", token="d", debounced=True, start=f"+{wait}")


def payloads(reply):
    return [record.split(b"\n", 2)[2] for each in reply.claimed_batches for record in each.records]


@pytest.mark.parametrize("disposition", [SUCCEED, FAIL, FORGET])
def test_a_unique_job_stands_in_until_it_ends(queue, disposition):
    flows = Flows(queue)
    first, again = flows.offer_many(2, b"first", token="u")
    assert again == flows.offer(b"later", token="u") == first
    queue.tell(RETRY_NOW, queue.claim())
    held = queue.claim(5)
    assert payloads(held) == [b"first"]
    assert flows.beside("other").offer(token="u") == flows.whole(first)
    queue.tell(disposition, held)
    assert flows.leftovers() == set()
    assert flows.offer(token="u") != first


def test_a_unique_job_is_run_again_only_if_its_token_is_free(queue):
    flows = Flows(queue)
    first = flows.offer(token="u")
    queue.cancel(first)
    second = flows.offer(token="u")
    assert queue.retry(first) == "taken"
    queue.cancel(second)
    assert (queue.retry(first), flows.offer(token="u")) == ("done", first)


def test_a_debounced_job_takes_the_latest_arguments_and_waits_anew(queue):
    flows = Flows(queue)
    first = debounce(flows, b"x" * 3000)
    queue.now += 9
    assert debounce(flows, b"latest") == first
    queue.now += 9
    assert (flows.claim(), queue.redis("EXISTS", "blobs")) == ([], 0)
    queue.now += 1
    assert payloads(queue.claim(5)) == [b"latest"]


def test_updates_put_a_job_off_no_longer_than_its_latest_start(queue):
    flows = Flows(queue)
    for pause in (9, 6, 5, 4):
        flows.offer(
            b"%d" % pause, key="k", token="d", debounced=True, start="+10", latest_start="+25"
        )
        queue.now += pause
        assert flows.claim() == []
    queue.now += 1
    assert payloads(queue.claim()) == [b"4"]


def test_an_update_that_brings_the_start_forward_wakes_a_runner(queue):
    flows = Flows(queue)
    debounce(flows, b"first", 10_000)
    queue.took_wake_up()
    debounce(flows, b"sooner", 1)
    assert queue.took_wake_up()


def test_updates_during_a_run_go_to_one_successor(queue):
    flows = Flows(queue)
    first = debounce(flows, b"first", 0)
    held = queue.claim()
    second = debounce(flows, b"second", 0)
    assert debounce(flows, b"third", 0) == second != first
    assert flows.claim() == []
    queue.tell(FORGET, held)
    assert debounce(flows, b"fourth", 0) == second
    held = queue.claim(5)
    assert payloads(held) == [b"fourth"]
    queue.tell(FORGET, held)
    assert flows.leftovers() == set()


def test_a_debounced_job_that_is_run_again_takes_no_updates(queue):
    flows = Flows(queue)
    first = debounce(flows, b"first", 0)
    queue.tell(FAIL, queue.claim())
    assert queue.retry(first) == "done"
    assert debounce(flows, b"second", 0) != first
    assert payloads(queue.claim(5)) == [b"first"]


def test_an_update_is_not_given_to_a_job_that_was_evicted(queue):
    flows = Flows(queue)
    first = debounce(flows, b"first")
    queue.redis("DEL", "pacts")
    assert debounce(flows, b"second") != first


@pytest.mark.parametrize(
    ("wait", "is_claimed", "stands_in"), [(60, False, True), (61, False, False), (61, True, True)]
)
def test_a_job_that_is_too_late_to_start_stands_in_for_no_other(queue, wait, is_claimed, stands_in):
    flows = Flows(queue)
    first = flows.offer(token="u", expires="+60")
    if is_claimed:
        flows.claim()
    queue.now += wait
    second = flows.offer(token="u")
    assert (second == first, flows.offer(token="u")) == (stands_in, second)
    assert flows.claim() == [second] * (not is_claimed)
