"""A handler's jobs may still be in an outbox when others come to depend on them."""

import itertools
from types import SimpleNamespace

import pytest

from tests.flow.helpers import statuses
from tests.jobs.tasks import recorder
from transit_redis import current_job
from transit_redis.core import mail
from transit_redis.store import courier
from transit_redis.testing import drain, draining

ONLY = ["together", "apart"]


def run_parents(app):
    """Runs what is in the default queue, and leaves its outputs in the outboxes."""

    def no_errands(_):
        yield from ()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(draining._Drain, "_run_errands", no_errands)
        drain(app, queues=["default"])


@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize("is_prepared", [False, True])
def test_a_caller_can_come_after_a_child_that_is_on_its_way(app, key, is_prepared):
    record, seen = recorder(app, queue="far", key=key)
    parent = app.task(name="parent")(lambda: current_job().enqueue(record, "child").id)
    for _ in range(3):
        started = parent.enqueue()
        run_parents(app)
        dependant = record.using(after=started.result(0))
        if is_prepared:
            app.submit(dependant.prepare("dependant"))
        else:
            dependant.enqueue("dependant")
        drain(app)
    assert seen == ["child", "dependant"] * 3


def test_a_child_behind_a_long_backlog_is_found_however_long_that_takes(app, monkeypatch):
    record, _ = recorder(app, queue="far")
    parent = app.task(name="parent")(
        lambda: [current_job().enqueue(record).id for _ in range(1600)][-1]
    ).enqueue()
    run_parents(app)
    seconds = iter(range(0, 10**6, 10))
    monkeypatch.setattr(courier, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    assert app.job(parent.result(0)).status() == "queued"


def test_chains_that_share_a_key_across_queues_never_wait_for_each_other(app):
    record, seen = recorder(app)

    def chain(enqueue, key, queues):
        job = None
        for queue in queues:
            job = enqueue(record.using(queue=queue, key=key, after=job), key)

    parent = app.task(name="parent")(lambda *args: chain(current_job().enqueue, *args))
    routes = list(itertools.product(["default", "far"], repeat=3))
    for key, (handlers, callers) in enumerate(itertools.product(routes, routes[2:6])):
        for _ in range(2):
            parent.enqueue(key, handlers)
        run_parents(app)
        chain(lambda step, key: step.enqueue(key), key, callers)
        drain(app)
        assert seen.count(key) == 9, (handlers, callers)


def test_a_courier_makes_another_call_only_to_keep_a_job_behind_its_inputs():
    def calls(*jobs):
        outputs = [
            b"%016d" % n + mail.output("job", f"a.0.{job[0]}", job[1:], "", "", b"")
            for n, job in enumerate(jobs)
        ]
        batches = courier._batches(outputs)
        return [(at.queue, [int(each[:16]) for each in batch]) for at, batch in batches]

    assert calls("p", "qafter", "p", "qafter") == [("p", [0, 2]), ("q", [1, 3])]
    assert calls("p", "qafter", "pafter", "q") == [("p", [0]), ("q", [1, 3]), ("p", [2])]


@pytest.mark.parametrize("key", [None, "k"])
def test_a_child_is_not_admitted_before_its_input_so_a_bulk_retry_takes_them_in_order(
    app, clock, key
):
    work, record = recorder(app, "work", queue="far", key=key)[0], recorder(app)[0]

    @app.task
    def parent():
        source = current_job().enqueue(work, "a")
        return [source.id, current_job().enqueue(record.using(after=source)).id]

    parents = [parent.enqueue() for _ in range(3)]
    run_parents(app)
    clock.advance(1)
    drain(app)
    for each in parents:
        source, dependant = (app.job(id).info() for id in each.result(0))
        assert source.enqueued_at <= dependant.enqueued_at


@pytest.mark.parametrize("in_bulk", [False, True])
def test_an_inputs_old_outcome_does_not_fail_a_dependant_that_was_retried(app, clock, in_bulk):
    record, _ = recorder(app)
    source = record.enqueue()
    clock.advance(1)
    dependant = record.using(after=source).enqueue()
    assert source.cancel() and dependant.cancel()
    if in_bulk:
        assert app.bulk("retry", "cancelled").done == 2
    else:
        source.retry()
        dependant.retry()
    drain(app)
    assert statuses([source, dependant]) == ["succeeded"] * 2
