"""How a claim gathers the jobs of a batch handler, and hands them over for one call."""

from tests.lua.driver import RETRY_NOW, SUCCEED, claimed, demand, knows
from tests.lua.limit_driver import Limits, cap, rate
from transit_redis.store import exchange
from transit_redis.store.exchange import CRASHED, BatchTerms, Capacity

WAIT = 100


def batched(task="t", size=3, wait=WAIT, retries=2):
    return knows(task, batch=BatchTerms(size, wait, retries))


def claim(queue, limit=1, known_tasks=None, **details):
    return queue.claim(limit, known_tasks=known_tasks or batched(), **details)


def call(queue, *arguments, **details):
    """The ids that a claim brings, all of which must be for one call."""
    reply = claim(queue, *arguments, **details)
    assert reply.handler_call == claimed(reply)
    return claimed(reply)


def test_a_full_batch_runs_at_once_in_one_slot(queue):
    ids = queue.offer(7)
    assert (call(queue), call(queue), call(queue)) == (ids[:3], ids[3:6], [])
    assert queue.pact(ids[6]).place == "batch:t"


def test_a_repeated_claim_has_the_same_jobs_for_one_call(queue):
    alone, batch = queue.offer(task="other"), queue.offer(3)
    request = queue.prepare([], demand(5, known_tasks=batched() + knows("other")))
    for _ in range(2):
        reply = exchange.read(queue.send(request))
        assert (claimed(reply), reply.handler_call) == (alone + batch, batch)


def test_a_batch_runs_when_its_oldest_job_has_waited_long_enough(queue):
    ids = queue.offer()
    queue.now += 30
    ids += queue.offer()
    assert claim(queue).next_due.wait == (WAIT - 30) / 1000
    queue.now += WAIT - 31
    assert call(queue) == []
    queue.now += 1
    assert call(queue) == ids
    assert Limits(queue).looks_after() == []


def test_a_job_that_has_waited_in_the_queue_runs_at_once(queue):
    ids = queue.offer()
    queue.now += WAIT
    assert call(queue) == ids


def test_a_delayed_job_waits_from_when_it_is_due(queue):
    queue.offer(start="+500")
    queue.now += 510
    assert (call(queue), Limits(queue).looks_after()) == ([], [WAIT - 10])


def test_a_backlog_of_mixed_jobs_does_not_make_small_batches(queue):
    queue.offer()
    others = queue.offer(2, task="u")
    queue.now += 10 * WAIT
    assert claimed(claim(queue, known_tasks=batched() + knows("u"))) == others[:1]
    assert Limits(queue).looks_after() == [WAIT]


def test_a_batch_that_fills_in_a_full_claim_is_due_for_the_next(queue):
    ids, other = queue.offer(3), queue.offer(task="u")
    tasks = batched() + knows("u")
    assert claimed(claim(queue, known_tasks=tasks, lanes=[Capacity(2)])) == other
    assert (Limits(queue).looks_after(), call(queue, known_tasks=tasks)) == ([0], ids)


def test_looking_for_more_of_a_batch_claims_no_more_other_jobs_than_were_asked_for(queue):
    queue.offer()
    others = queue.offer(5, task="u")
    assert claimed(claim(queue, 2, batched() + knows("u"), lanes=[Capacity(9)])) == others[:2]


def test_a_batch_needs_a_free_slot(queue):
    ids = queue.offer(3)
    reply = claim(queue, lanes=[Capacity(0, 5, 10**9)])
    assert (claimed(reply), reply.blocked, call(queue)) == ([], True, ids)


def test_each_task_has_its_own_batch_and_a_claim_brings_one(queue):
    tasks, ids = batched(size=2) + batched("u", size=2), [queue.offer(1, each) for each in "tutu"]
    calls = [call(queue, 9, tasks) for _ in range(2)]
    assert calls == [ids[0] + ids[2], ids[1] + ids[3]]


def test_a_batch_is_in_order_of_priority_and_then_of_arrival(queue):
    low = queue.offer(priority=-1)
    call(queue)
    usual = queue.offer()
    call(queue)
    high = queue.offer(priority=1)
    assert call(queue) == high + usual + low


def test_jobs_keep_their_order_though_their_ids_descend(queue):
    late = queue.prepare_offer([b"late"])
    first = queue.offer()
    queue.send(late)
    queue.offer()
    assert call(queue)[:1] == first


def test_neighbours_join_a_batch_with_one_sequence_number(queue):
    ids = queue.offer(2)
    call(queue)
    assert queue.pact(ids[0]).ticket == queue.pact(ids[1]).ticket


def test_a_job_makes_its_last_attempt_alone(queue):
    ids = queue.offer(3)
    for _ in range(2):
        reply = claim(queue)
        assert reply.handler_call == ids
        queue.tell(RETRY_NOW, reply)
    reply = claim(queue)
    assert (claimed(reply), reply.handler_call) == (ids[:1], [])


def test_a_job_with_no_retries_still_joins_a_batch(queue):
    ids = queue.offer(3)
    assert call(queue, known_tasks=batched(retries=0)) == ids


def test_a_job_that_has_crashed_runs_alone(queue):
    ids = queue.offer(3)
    queue.tell(CRASHED, claim(queue))
    reply = claim(queue)
    assert (claimed(reply), reply.handler_call) == (ids[:1], [])


def test_a_worker_with_other_code_runs_gathered_jobs_singly(queue):
    ids = queue.offer(2)
    call(queue)
    queue.now += WAIT
    reply = queue.claim()
    assert (claimed(reply), reply.handler_call, claimed(queue.claim())) == (ids[:1], [], ids[1:])


def test_gathered_jobs_have_their_permits_and_are_counted_once(queue):
    here = Limits(queue)
    ids = here.offer_many(3, limits=[cap("two", 2), rate("r", 10**6, burst=3)])
    assert (call(queue), here.permits_taken()) == ([], {"ctwo\x1f": 2})
    queue.sweep()
    queue.now += WAIT
    reply = claim(queue)
    assert (reply.handler_call, here.permits_taken()) == (ids[:2], {"ctwo\x1f": 2})
    queue.tell(SUCCEED, reply)
    assert call(queue) == ids[2:]


def test_a_job_spends_its_rate_when_it_joins_a_batch(queue):
    ids = Limits(queue).offer_many(3, interval=60_000)
    for pause in (60, 40):
        assert call(queue) == []
        queue.now += pause
    assert call(queue) == ids[:2]


def test_a_batch_has_a_bounded_number_of_bytes(queue):
    ids = queue.offer(5, payload=bytes(3000))
    for local in ids[:4]:
        queue.redis("HSET", "blobs", local, bytes(2**24))
    assert call(queue, known_tasks=batched(size=5)) == ids[:4]


def test_a_claim_has_no_more_jobs_than_a_runner_has_room_for(queue):
    tasks = batched(size=500) + knows("u")
    ids = queue.offer(499)
    for _ in range(2):
        call(queue, known_tasks=tasks)
    queue.now += WAIT
    queue.offer(2, task="u", priority=1)
    assert claim(queue, 3, tasks).handler_call == ids[:498]
