"""Rows that are kept until their jobs end refill a Redis that has lost its data."""

import pytest

from tests.adapters.database.conftest import on_sqlite
from tests.adapters.database.test_relaying import let_days_pass, run_without_relaying
from tests.support.waiting import wait_for
from transit_redis import HistoryLost, Status, testing


@pytest.fixture
def redis(start_server):
    return start_server()


@pytest.fixture
def shop(open_shop, redis):
    return open_shop(redis, keep_until_ended=True)


def test_a_flush_loses_no_unfinished_job_and_repeats_no_ended_one(shop, redis):
    shop.commit("ended")
    testing.drain(shop.app)
    shop.commit("a", "b", key="k")
    merged = shop.commit("u", "u", unique=True)
    shop.outbox.relay()
    assert shop.states() == ["kept"] * 4
    redis.redis.flushall()
    testing.drain(shop.app)
    assert sorted(shop.runs()) == ["a", "b", "ended", "u"]
    assert [job.result(0) for job in merged] == ["U", "U"]
    assert (shop.states(), let_days_pass(shop, redis)) == ([], 0)


@on_sqlite
def test_a_forgotten_job_is_not_taken_for_lost_but_a_rolled_back_one_is(shop, redis):
    shop.commit("forgotten", keep=0)
    run_without_relaying(shop)
    shop.commit("saved")
    redis.redis.save()
    shop.commit_unsent("undone")[0].status()
    assert shop.states()[0] == shop.states()[2] == "kept"
    redis.kill()
    redis.start()
    let_days_pass(shop, redis)
    testing.drain(shop.app)
    assert (shop.runs(), shop.states()) == (["forgotten", "saved", "undone"], [])


def test_a_new_job_does_not_overtake_the_lost_jobs_of_its_key(shop, open_shop, redis):
    shop.commit("first", "second", key="k")
    assert shop.states() == ["kept", "kept"]
    redis.redis.flushall()
    (job,) = open_shop(redis, keep_until_ended=True).commit("third", key="k")
    assert testing.enqueued(shop.app) == []
    job.status()
    run_without_relaying(shop)
    assert shop.runs() == ["first", "second", "third"]


@on_sqlite
def test_a_handle_refills_its_job_unless_it_has_seen_it_end(shop, redis):
    (ended,) = shop.commit("ended")
    run_without_relaying(shop)
    assert ended.result(0) == "ENDED"
    (waiting,) = shop.commit("waiting")
    redis.redis.flushall()
    with pytest.raises(LookupError):
        ended.result(0)
    assert waiting.status() is Status.QUEUED
    assert [each.args for each in testing.enqueued(shop.app)] == [("waiting",)]


@on_sqlite
def test_a_lost_at_most_once_job_waits_for_a_person(shop, redis):
    (job,) = shop.commit("once", at_most_once=True)
    redis.redis.flushall()
    assert testing.drain(shop.app).attempts == 0
    with pytest.raises(HistoryLost, match="may have run"):
        job.result()
    shop.outbox.retry(job.id)
    testing.drain(shop.app)
    assert (job.result(0), shop.states()) == ("ONCE", [])


@on_sqlite
def test_a_job_that_may_have_been_evicted_waits_for_a_person(shop, redis):
    (job,) = shop.commit("evicted")
    redis.redis.delete(*redis.redis.keys("*:pacts:*"), *redis.redis.keys("*:ready:*"))
    shop.outbox.relay()
    assert "evicted the job or forgotten it" in shop.outbox.refused()[0].error
    shop.outbox.retry(job.id)
    testing.drain(shop.app)
    assert (shop.runs(), shop.states()) == (["evicted"], [])


@on_sqlite
def test_a_worker_refills_redis_by_itself(shop, redis, serve):
    (job,) = shop.commit("a", queue="unserved")
    serve(shop, "-q", "default")
    redis.redis.flushall()
    wait_for(lambda: redis.redis.keys("*:ready:unserved"))
    assert job.cancel()
    wait_for(lambda: not shop.states())
