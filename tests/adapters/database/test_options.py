"""A task's options mean the same for a row as for any job, however long the row has waited."""

import asyncio
from datetime import timedelta

import pytest

from tests.adapters.database.conftest import on_sqlite
from transit_redis import JobFailed, NotFound, Status, testing

pytestmark = on_sqlite


@pytest.mark.parametrize("by_name", [False, True])
def test_delay_and_expires_count_from_the_enqueue(open_shop, by_name):
    shop = open_shop()
    shop.app.task(name="late", queue="other", delay=0)(lambda text: text)
    writer = open_shop() if by_name else shop
    task = writer.app.named("late") if by_name else shop.note
    clock, _ = testing.clock(shop.app), testing.clock(writer.app)
    (soon,) = writer.commit_unsent("soon", task=task, delay=100)
    (expired,) = writer.commit_unsent("expired", task=task, expires=50)
    (in_time,) = writer.commit_unsent("in-time", task=task, expires=70)
    soon, expired, in_time = (shop.app.job(job.id) for job in (soon, expired, in_time))
    clock.advance(60)
    testing.drain(shop.app)
    assert (soon.status(), in_time.status()) == (Status.SCHEDULED, Status.SUCCEEDED)
    with pytest.raises(JobFailed, match="deadline"):
        expired.result(0)
    clock.advance(38)
    assert testing.drain(shop.app).attempts == 0
    clock.advance(4)
    assert testing.drain(shop.app).succeeded == 1


def test_the_id_of_a_merged_job_leads_to_the_job_that_stands_in(shop):
    first = shop.note.using(unique=True).enqueue("u")
    merged = shop.commit("u", "u", unique=True)
    testing.clock(shop.app)
    debounced = shop.commit_unsent("old", "new", debounce=timedelta(seconds=10))
    testing.drain(shop.app, fast_forward=True)
    assert shop.runs() == ["u", "new"]
    assert [shop.app.job(job.id).result(0) for job in merged + debounced] == [
        "U",
        "U",
        "NEW",
        "NEW",
    ]
    assert merged[0].info().id == first.id


def test_idempotency_keys_are_shared_with_plain_enqueues_in_every_partition(open_shop, server):
    shop = open_shop(partitions=4)
    earlier = [shop.note.using(idempotency_key=f"k{n}").enqueue(f"a{n}") for n in range(8)]
    assert len({job.id.split(".")[1] for job in earlier}) > 1
    repeats = [shop.commit(f"a{n}", idempotency_key=f"k{n}")[0] for n in range(8)]
    for n in range(8):
        (job,) = shop.commit(f"b{n}", idempotency_key=f"later{n}")
        assert shop.note.using(idempotency_key=f"later{n}").enqueue(f"b{n}") == job
    assert testing.drain(shop.app).succeeded == 16
    assert [job.result(0) for job in repeats] == [f"A{n}" for n in range(8)]
    testing.clock(shop.app).advance(timedelta(hours=2))
    testing.drain(shop.app)
    realm = shop.app.realm.name
    assert server.redis.keys(f"transit:{realm}:*:workflows:*") == []
    assert server.redis.keys(f"transit:{realm}:*:pins") == []


def test_a_job_can_come_after_a_row_that_is_unsent(shop):
    (first,) = shop.commit_unsent("first", queue="other")
    (second,) = shop.commit("second", after=first)
    assert shop.states() == []
    testing.drain(shop.app)
    assert (shop.runs(), second.result(0)) == (["first", "second"], "SECOND")


def test_a_job_fails_if_its_dependency_is_forgotten_before_it_is_sent(shop):
    first = shop.note.using(keep=0).enqueue("first")
    testing.drain(shop.app)
    (second,) = shop.commit("second", after=first)
    testing.drain(shop.app)
    with pytest.raises(JobFailed, match="forgotten"):
        second.result(0)


def test_jobs_by_name_keep_the_order_of_the_key_that_the_worker_declares(open_shop):
    shop, caller, runs = open_shop(), open_shop(), []
    shop.app.task(name="ordered", key="k")(lambda text: runs.append(text))
    caller.commit_unsent("first", task=caller.app.named("ordered"))
    caller.commit("second", task=caller.app.named("ordered"))
    testing.drain(shop.app)
    assert runs == ["first", "second"]


def test_middleware_runs_at_the_enqueue_and_its_headers_reach_the_job(open_shop):
    caller, worker, seen = open_shop(), open_shop(), []

    @caller.app.middleware
    def send(step):
        step.headers["trace"] = "t1"
        yield
        seen.extend(step.job_ids)

    @worker.app.middleware
    def receive(step):
        seen.append((step.kind, step.headers))
        yield

    (job,) = caller.commit_unsent("a")
    testing.drain(worker.app)
    assert seen == [job.id, ("run", {"trace": "t1"})]


def test_any_method_of_a_handle_sends_its_row_first(shop):
    jobs = shop.commit_unsent(*"abcde", delay=3600)
    with pytest.raises(NotFound):
        shop.app.job(jobs[0].id).status()

    async def first_update():
        return await anext(jobs[3].awatch())

    assert jobs[0].cancel()
    assert shop.outbox.job(jobs[1].id).arguments() == (["b"], {})
    assert next(jobs[2].watch()).status is asyncio.run(first_update()).status is Status.SCHEDULED
    with pytest.raises(TimeoutError):
        jobs[4].result(0)
    assert shop.states() == []
