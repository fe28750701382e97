"""A step's outcome is recorded once, and every replay sees what the first run saw."""

import asyncio
import functools
import threading
import time as real_time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.api.steps.helpers import Receipt, finish, timeline
from transit_redis import (
    Abort,
    Invalid,
    JobFailed,
    Retry,
    Status,
    StepFailed,
    Suspended,
    current_job,
)
from transit_redis.core.steps import events
from transit_redis.testing import drain


def test_a_recorded_step_does_not_run_again_in_a_later_attempt(app, calls):
    charge, ship = (
        calls.function("charge", lambda order: order * 10),
        calls.function("ship", fails=1),
    )

    @app.task
    def fulfil(order):
        paid = current_job().step(charge, order)
        ship(paid)
        return paid

    job = fulfil.enqueue(7)
    assert finish(app, job) == 70
    assert calls.log == [("charge", 7), ("ship", 70), ("ship", 70)]
    (step,) = job.steps()
    assert (step.id, step.kind, step.status, step.value) == ("charge", "step", "succeeded", 70)
    assert (step.run, step.attempt, step.tries) == (1, 1, 1)
    assert step.started_at <= step.finished_at


def annotated() -> Receipt:
    return Receipt(1, 2)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (annotated, Receipt(1, 2)),
        (lambda: Receipt(1, 2), Receipt(1, 2)),
        (lambda: [Receipt(1, 2)], [Receipt(1, 2)]),
        (lambda: {"receipt": Receipt(1, 2)}, {"receipt": {"order": 1, "total": 2}}),
        (lambda: (1, {2}), (1, {2})),
        (lambda: None, None),
        (functools.partial(asyncio.sleep, 0, "awaited"), "awaited"),
    ],
)
def test_the_first_run_and_a_replay_get_the_same_value(app, function, expected):
    seen = []

    @app.task
    def task():
        seen.append(current_job().step(function))
        current_job().sleep(60)

    finish(app, task.enqueue())
    assert seen == [expected, expected]


def test_changing_a_steps_value_does_not_change_what_a_replay_gets(app):
    shared, seen = [1], []

    @app.task
    def task():
        value = current_job().step(shared.copy)
        seen.append(list(value))
        value.append(2)
        current_job().sleep(60)

    finish(app, task.enqueue())
    assert seen == [[1], [1]]


def test_a_step_is_tried_again_after_its_backoff_without_a_new_attempt(app, calls, time):
    flaky = calls.function("flaky", "up", fails=2)
    task = app.task(lambda: current_job().using(backoff=10).step(flaky), name="task")
    job = task.enqueue()
    drain(app)
    (step,) = job.steps()
    assert (step.status, step.error, step.due_at) == (
        "retrying",
        "ValueError: flaky is down",
        time.now + timedelta(seconds=10),
    )
    assert job.info().waiting_for.startswith("the next try of a step at ")
    assert finish(app, job) == "up"
    assert (job.steps()[0].tries, len(job.info().attempts)) == (3, 1)


def test_a_failure_is_recorded_and_a_replay_raises_the_same(app, calls):
    broken, errors = calls.function("broken", fails=99), []

    @app.task
    def task():
        try:
            current_job().using(retries=1).step(broken)
        except StepFailed as error:
            errors.append((str(error), error.name, error.error_type, error.traceback))
        current_job().sleep(60)

    finish(app, task.enqueue())
    assert calls.counts["broken"] == 2
    assert errors[0] == errors[1]
    assert errors[0][:3] == (
        "The step 'broken' failed. ValueError: broken is down",
        "broken",
        "ValueError",
    )
    assert "in function" in errors[0][3]


@pytest.mark.parametrize(
    ("options", "error", "tries"),
    [
        ({}, ValueError, 3),
        ({"retries": 0}, ValueError, 1),
        ({"retry_on": KeyError}, ValueError, 1),
        ({"retry_on": (KeyError, ValueError)}, ValueError, 3),
        ({"retry_on": lambda error: "down" not in str(error)}, ValueError, 1),
        ({"at_most_once": True}, ValueError, 1),
        ({}, Abort, 1),
        ({"retries": 0}, Retry, 6),
    ],
)
def test_what_is_tried_again(app, calls, options, error, tries):
    flaky = calls.function("flaky", fails=5, error=error)
    task = app.task(lambda: current_job().using(**options).step(flaky), name="task", retries=2)
    job = task.enqueue()
    drain(app, fast_forward=True)
    assert calls.counts["flaky"] == tries
    assert (job.status(), len(job.info().attempts)) == (
        Status.SUCCEEDED if error is Retry else Status.FAILED,
        1,
    )


@pytest.mark.parametrize("kind", ["sync", "async", "sync in async"])
def test_a_step_that_runs_past_its_timeout_is_stopped_and_tried_again(real_app, kind):
    tries = []

    def slow():
        tries.append(1)
        until = real_time.monotonic() + (0.3 if kind == "sync in async" else 30)
        while len(tries) == 1 and real_time.monotonic() < until:
            real_time.sleep(0.005)
        return "done"

    async def aslow():
        tries.append(1)
        await asyncio.sleep(30 if len(tries) == 1 else 0)
        return "done"

    def task():
        return current_job().using(timeout=0.1, retries=9).step(slow)

    async def atask():
        function = aslow if kind == "async" else slow
        return await current_job().using(timeout=0.1, retries=9).astep(function)

    job = real_app.task(task if kind == "sync" else atask, retries=0).enqueue()
    assert finish(real_app, job) == "done"
    assert job.steps()[0].tries == len(tries) >= 2


@pytest.mark.parametrize(
    ("value", "error"),
    [(defaultdict(lambda: 0), "Invalid: Its result"), (b"x" * 2**24, "TooLarge: Its result")],
    ids=["type", "size"],
)
def test_a_value_that_cannot_be_stored_names_the_step_and_is_not_paid_for_again(
    real_app, calls, value, error
):
    paid = calls.function("paid", value)
    job = real_app.task(lambda: current_job().step(paid), name="task").enqueue()
    with pytest.raises(JobFailed, match=f"The step 'paid' failed. {error}"):
        finish(real_app, job)
    assert calls.counts["paid"] == 1


@pytest.mark.parametrize(("limit", "ran"), [("MOST_CALLS", 3), ("MOST_BYTES", 2)])
def test_past_a_limit_of_the_journal_the_error_names_the_step(app, calls, monkeypatch, limit, ran):
    monkeypatch.setattr(events, limit, {"MOST_CALLS": 3, "MOST_BYTES": 2000}[limit])
    paid = calls.function("paid", "x" * 1000)

    @app.task
    def task():
        for number in range(10):
            current_job().step(paid, number)

    with pytest.raises(JobFailed, match=r"no room for the step 'paid#\d'"):
        finish(app, task.enqueue())
    assert calls.log == [("paid", number) for number in range(ran)]


def test_a_step_has_one_id_for_all_its_tries_and_each_step_has_its_own(app):
    ids = []

    def note():
        ids.append(current_job().step_id)
        if len(ids) == 1:
            raise ValueError

    @app.task
    def task():
        current_job().step(note)
        current_job().step(note)
        with pytest.raises(Invalid, match="only inside a step"):
            current_job().step_id  # noqa: B018

    finish(app, task.enqueue())
    finish(app, task.enqueue())
    assert ids[0] == ids[1]
    assert len(set(ids)) == 4


@pytest.mark.parametrize(
    "inner",
    [
        lambda job, task: job.step(print),
        lambda job, task: job.sleep(1),
        lambda job, task: job.checkpoint(1),
        lambda job, task: job.enqueue(task),
        lambda job, task: job.start(task),
    ],
)
def test_a_call_that_a_replay_would_skip_is_refused_inside_a_step(app, inner):
    @app.task
    def task():
        current_job().using(name="outer", retries=0).step(inner, current_job(), task)

    with pytest.raises(JobFailed, match="is inside the step 'outer'"):
        finish(app, task.enqueue())


def test_except_exception_cannot_swallow_a_suspension_and_finally_records_nothing(app, calls):
    clean_up, seen = calls.function("clean_up"), []

    @app.task
    def task():
        try:
            current_job().sleep(60)
        except Exception:
            seen.append("swallowed")
        except Suspended:
            seen.append("suspended")
            return "too early"
        finally:
            current_job().step(clean_up)
        return "slept"

    assert finish(app, task.enqueue()) == "slept"
    assert (seen, calls.names) == (["suspended"], ["clean_up"])


def test_steps_in_a_handlers_threads_are_told_apart_by_their_arguments(app, calls):
    double, order = calls.function("double", lambda number: 2 * number), [1, 2, 3]

    @app.task
    def task():
        job = current_job()
        order.reverse()
        with ThreadPoolExecutor(2) as pool:
            results = dict(zip(order, pool.map(lambda n: job.step(double, n), order), strict=True))
        job.sleep(60)
        return results

    assert finish(app, task.enqueue()) == {1: 2, 2: 4, 3: 6}
    assert calls.counts["double"] == 3


def test_only_the_handlers_own_thread_may_wait(app):
    @app.task(retries=0)
    def task():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(current_job().sleep, 60).result()

    with pytest.raises(JobFailed, match="only in the handler's own thread"):
        finish(app, task.enqueue())


def test_an_async_handler_is_told_to_await_and_runs_a_sync_step_in_a_thread(app):
    @app.task
    async def task():
        with pytest.raises(Invalid, match=r"Use `await job.astep"):
            current_job().step(print)
        return await current_job().astep(threading.get_ident) != threading.get_ident()

    assert finish(app, task.enqueue()) is True


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"retrys": 1}, "Did you mean 'retries'"),
        ({"retry_on": "ValueError"}, "must be exception classes"),
        ({"name": ""}, "A step's name must be"),
        ({"at_most_once": True, "retries": 1}, "never retried"),
    ],
)
def test_bad_options_are_refused(app, options, message):
    job = app.task(lambda: current_job().using(**options), name="task", retries=0).enqueue()
    with pytest.raises(JobFailed, match=message):
        finish(app, job)


def test_an_at_most_once_job_may_take_steps_but_not_wait(app, calls):
    @app.task(at_most_once=True)
    def task():
        current_job().step(calls.function("paid"))
        current_job().sleep(60)

    job = task.enqueue()
    with pytest.raises(JobFailed, match="An at_most_once job cannot use sleep"):
        finish(app, job)
    assert timeline(job) == [("paid", "succeeded")]


def test_middleware_sees_a_suspension_as_such_in_a_concurrent_handler(app):
    seen = []

    @app.middleware
    def note(step):
        try:
            yield
        except BaseException as error:
            seen.append(type(error))
            raise

    @app.task
    async def task():
        await asyncio.gather(current_job().asleep(60), current_job().asleep(60))

    finish(app, task.enqueue())
    assert seen == [Suspended]


def test_a_job_without_steps_leaves_no_journal_and_a_forgotten_job_takes_its_own(
    real_app, server, realm
):
    real_app.task(lambda: None, name="plain").enqueue()
    drain(real_app)
    assert server.redis.keys(f"transit:{realm}:*:journal*") == []

    @real_app.task
    def task():
        job = current_job()
        for number in range(100):
            job.step(str, number)
            job.emit(number)
        job.wait_for("go")

    job = task.enqueue()
    job.signal("go")
    job.signal("unread")
    finish(real_app, job)
    assert len(server.redis.keys(f"transit:{realm}:*:journal*")) == 2
    job.delete()
    assert server.redis.keys(f"transit:{realm}:*:journal*") == []


@pytest.mark.parametrize("key", ["journals", "journal_parts"])
def test_a_gap_in_a_journal_is_history_lost_and_no_step_runs_again(
    real_app, server, realm, calls, key
):
    paid = calls.function("paid", "x" * 600)

    @real_app.task
    def task():
        current_job().undo(paid, "undo")
        for number in range(4):
            current_job().step(paid, number)
        current_job().sleep(60)

    job = task.enqueue()
    drain(real_app)
    assert server.redis.delete(*server.redis.keys(f"transit:{realm}:*:{key}:*")) == 1
    with pytest.raises(JobFailed, match="HistoryLost: Redis has lost part of the journal"):
        finish(real_app, job)
    assert calls.counts["paid"] == 4


def test_after_a_retry_a_step_that_dealt_with_the_failure_gives_way(app, calls):
    flaky, ids = calls.function("flaky", fails=1), []
    notify = calls.function("notify", lambda _: ids.append(current_job().step_id))

    @app.task(retries=0)
    def task():
        job = current_job()
        try:
            job.step(flaky)
        except StepFailed:
            job.step(notify, "alert")
            raise
        job.step(notify, "done")
        job.sleep(60)

    job = task.enqueue()
    drain(app)
    job.retry()
    finish(app, job)
    assert calls.log == [("flaky",), ("notify", "alert"), ("flaky",), ("notify", "done")]
    assert len(set(ids)) == 2
