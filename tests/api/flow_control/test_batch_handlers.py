"""Batch handlers under `drain`. tests/worker/test_batch_handlers.py has the waits and the kills."""

import pytest

from tests.api.flow_control.helpers import statuses
from transit_redis import Abort, Concurrency, Depends, Invalid, JobFailed, Retry, current_job
from transit_redis.testing import drain

ONLY = ["together"]


@pytest.fixture
def calls():
    return []


@pytest.fixture(params=["sync", "async"])
def batch(request, app, calls):
    """Makes a batch handler of a function, and records the handler's calls."""

    def declare(function, **options):
        def handler(items: list[int]):
            calls.append(list(items))
            return function(items)

        async def async_handler(items: list[int]):
            return handler(items)

        chosen = handler if request.param == "sync" else async_handler
        return app.batch(name="batch", **{"size": 4, "wait": 60} | options)(chosen)

    return declare


def enqueue(task, items):
    return task.enqueue_many([(item,) for item in items])


def double(items):
    return [2 * item for item in items]


@pytest.mark.parametrize("layout", ["together", "fakeredis"])
def test_each_job_gets_its_own_result(app, batch, calls):
    jobs = enqueue(batch(double), range(6))
    assert drain(app).succeeded == 6
    assert calls == [[0, 1, 2, 3], [4, 5]]
    assert [job.result() for job in jobs] == [0, 2, 4, 6, 8, 10]


def test_a_returned_exception_concerns_only_its_job(app, batch, calls):
    answers = {1: Abort("never"), 2: ValueError("not now")}
    jobs = enqueue(batch(lambda items: [answers.pop(item, item) for item in items]), range(4))
    drain(app, fast_forward=True)
    assert statuses(jobs) == ["succeeded", "failed", "succeeded", "succeeded"]
    assert calls == [[0, 1, 2, 3], [2]]


def test_a_raised_exception_is_traced_to_its_item(app, batch):
    jobs = enqueue(batch(lambda items: [1 / item for item in items], retries=0), [1, 2, 0, 4])
    drain(app)
    assert [jobs[n].result() for n in (0, 1, 3)] == [1, 0.5, 0.25]
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        jobs[2].result()


def test_retry_puts_off_the_whole_batch(app, batch, calls):
    def once_down(items):
        if len(calls) == 1:
            raise Retry(30)

    jobs = enqueue(batch(once_down), range(3))
    drain(app)
    assert statuses(jobs) == ["scheduled"] * 3
    drain(app, fast_forward=True)
    assert (statuses(jobs), len(calls)) == (["succeeded"] * 3, 2)


@pytest.mark.parametrize("returned", [[1], {0: 1, 1: 2}, "ab", 7])
def test_results_that_match_no_items_fail_the_jobs_at_once(app, batch, calls, returned):
    jobs = enqueue(batch(lambda items: returned), range(2))
    drain(app, fast_forward=True)
    assert (statuses(jobs), len(calls)) == (["failed"] * 2, 1)


def test_an_unusable_item_or_result_fails_only_its_job(app, batch, calls):
    bad = app.enqueue("batch", [7, 8])
    jobs = enqueue(batch(lambda items: [item or object() for item in items]), range(3))
    drain(app)
    assert statuses([bad, *jobs]) == ["failed", "failed", "succeeded", "succeeded"]
    assert calls == [[0, 1, 2]]


def test_an_at_most_once_batch_is_never_repeated(app, batch, calls):
    jobs = enqueue(batch(lambda items: 1 / 0, at_most_once=True), range(3))
    drain(app, fast_forward=True)
    assert (statuses(jobs), calls) == (["failed"] * 3, [[0, 1, 2]])


def test_keys_and_limits_count_each_job(app, batch, calls):
    task = batch(double, key=lambda item: item % 10, limits=Concurrency(3))
    enqueue(task, [1, 11, 2, 3, 4])
    drain(app)
    assert calls[0] == [1, 2, 3]
    assert sorted(item for call in calls[1:] for item in call) == [4, 11]


def test_a_cancelled_job_leaves_its_batch(app, batch, calls):
    enqueue(batch(double), range(3))[1].cancel()
    drain(app)
    assert calls == [[0, 2]]


def test_a_provider_is_opened_once_for_a_batch_and_there_is_no_current_job(app):
    opened = []

    @app.batch(size=4, retries=0)
    def handler(items: list[int], number: int = Depends(lambda: opened.append(1) or 5)):
        with pytest.raises(Exception, match="batch"):
            current_job()
        return [item * number for item in items]

    jobs = enqueue(handler, range(3))
    drain(app, raise_errors=True)
    assert ([job.result() for job in jobs], opened) == ([0, 5, 10], [1])


def test_a_handler_that_cannot_take_a_batch_is_refused(app):
    for options, handler in [
        ({"size": 0}, double),
        ({"size": 501}, double),
        ({"size": 2, "wait": -1}, double),
        ({"size": 2}, lambda: None),
        ({"size": 2}, lambda items, other: None),
    ]:
        with pytest.raises(Invalid, match=r"size|wait|list"):
            app.batch(name="bad", **options)(handler)
