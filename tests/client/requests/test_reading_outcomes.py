"""How many calls it takes to wait for outcomes and to read them, and what saving calls keeps."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.jobs.tasks import failing, recorder
from tests.apps.actors import Actor
from tests.support.calls import count_calls
from tests.support.sleepers import stop_polling, wait_for_sleepers
from tests.support.waiting import wait_for
from transit_redis import App, HistoryLost, JobFailed, NotFound
from transit_redis.api.app import runtime_of
from transit_redis.client.notifications.listener import Listener
from transit_redis.testing import drain


@pytest.fixture
def serving(server, realm):
    """Another app of the realm, so that its calls are not counted."""
    with App(server.url, realm) as app:
        app.process(Actor, name="Actor")
        recorder(app)
        yield app


def while_asleep(app, wait, then):
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(wait)
        wait_for_sleepers(app)
        then()
        return waiter.result(30)


@pytest.mark.parametrize("is_async", [False, True])
def test_as_completed_reads_hundreds_of_results_in_a_call(real_app, is_async):
    app, values = real_app, [None, 1, "x" * 2000] * 200
    jobs = recorder(app)[0].enqueue_many((value,) for value in values)
    drain(app)
    calls = count_calls(runtime_of(app).client)

    async def read():
        return [(await j.astatus(), await j.aresult()) async for j in app.aas_completed(jobs)]

    if is_async:
        found = asyncio.run(read())
    else:
        found = [(job.status(), job.result()) for job in app.as_completed(jobs)]

    assert found == [("succeeded", value) for value in values]
    assert calls == {"which_finished": 2}


def test_as_completed_leaves_failures_and_long_results_to_a_read(app):
    jobs = [failing(app, retries=0)[0].enqueue(), recorder(app)[0].enqueue("x" * 20_000)]
    drain(app)
    finished = app.as_completed(jobs)

    with pytest.raises(JobFailed):
        next(finished).result()
    assert next(finished).result() == "x" * 20_000


def test_as_completed_goes_on_where_a_call_ran_out_of_room(real_app):
    jobs = recorder(real_app)[0].enqueue_many([("x" * 16_000,)] * 100)
    drain(real_app)
    calls = count_calls(runtime_of(real_app).client)

    assert [len(job.result()) for job in real_app.as_completed(jobs, 0)] == [16_000] * 100
    assert calls == {"which_finished": 2}


def test_a_handle_keeps_no_result_once_it_is_deleted_or_the_loop_has_moved_on(app):
    first, second = jobs = recorder(app)[0].enqueue_many([(1,), (2,)])
    drain(app)
    finished = app.as_completed(jobs)

    assert (next(finished), next(finished)) == (first, second)
    app.job(first.id).delete()
    second.delete()

    for job in jobs:
        with pytest.raises(NotFound):
            job.result()


def test_a_result_comes_with_its_notice(real_app, serving, monkeypatch):
    stop_polling(monkeypatch)
    job = recorder(real_app)[0].enqueue("value")
    calls = count_calls(runtime_of(real_app).client)

    assert while_asleep(real_app, job.result, lambda: drain(serving)) == "value"
    assert calls["get_job"] == 1


def test_an_ask_is_one_call(real_app, serving, monkeypatch):
    stop_polling(monkeypatch)
    real_app.process(Actor, name="Actor")
    actor = real_app.spawn(Actor())
    assert while_asleep(real_app, lambda: actor.ask("add"), lambda: drain(serving)) == 1
    calls = count_calls(runtime_of(real_app).client)

    assert while_asleep(real_app, lambda: actor.ask("add"), lambda: drain(serving)) == 2
    assert calls == {"send": 1}


def test_an_ask_looks_for_a_reply_whose_notice_came_too_early(real_app, serving, monkeypatch):
    stop_polling(monkeypatch)
    real_app.process(Actor, name="Actor")
    actor, job = real_app.spawn(Actor()), recorder(real_app)[0].using(delay=3600).enqueue()
    add = Listener.add

    def add_late(listener, waiter):
        """The other waiter receives the notice, and finds nobody to tell."""
        unheard = listener.unheard
        drain(serving)
        wait_for(lambda: listener.unheard > unheard)
        add(listener, waiter)

    def ask():
        monkeypatch.setattr(Listener, "add", add_late)
        try:
            assert actor.using(timeout=3600).ask("add") == 1
        finally:
            job.cancel()

    while_asleep(real_app, lambda: list(real_app.as_completed([job])), ask)


def test_the_rollback_of_a_result_that_came_with_its_notice_is_noticed(own_server, monkeypatch):
    stop_polling(monkeypatch)
    with App(own_server.url) as app, App(own_server.url) as serving:
        recorder(serving)
        job = recorder(app)[0].enqueue("value")
        before = {key: own_server.redis.dump(key) for key in own_server.redis.scan_iter()}
        assert while_asleep(app, job.result, lambda: drain(serving)) == "value"

        own_server.redis.flushall()
        for key, value in before.items():
            own_server.redis.restore(key, 0, value)

        with pytest.raises(HistoryLost):
            job.status()
        assert own_server.redis.hexists(own_server.redis.keys("*:meta")[0], "lost_at")
