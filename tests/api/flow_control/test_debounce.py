"""The latest arguments win, and no update is dropped."""

import pytest

from tests.api.flow_control.helpers import claim_all, ids
from tests.api.jobs.tasks import recorder
from transit_redis import Invalid
from transit_redis.testing import drain


def test_each_update_replaces_the_arguments_and_restarts_the_wait(app, clock):
    record, seen = recorder(app, debounce=10)
    job = record.enqueue("small")
    # Long arguments are stored apart from short ones.
    for value in ("x" * 5000, "y" * 5000, "latest"):
        clock.advance(9)
        drain(app)
        assert record.enqueue(value) == job
    (queue,) = app.queues()
    assert (seen, queue.scheduled, queue.admitted) == ([], 1, 1)
    clock.advance(10)
    drain(app)
    assert seen == ["latest"]


def test_it_is_per_key_and_per_task(app):
    one, seen = recorder(app, "one", debounce=10, key=lambda value: value[0])
    other, seen_by_other = recorder(app, "other", debounce=10, key="a")
    one.enqueue_many([("a1",), ("b1",), ("a2",)])
    other.enqueue("a3")
    drain(app, fast_forward=True)
    assert (sorted(seen), seen_by_other) == (["a2", "b1"], ["a3"])


def test_a_job_that_is_due_but_unclaimed_still_takes_an_update(app, clock):
    record, seen = recorder(app, debounce=10)
    job = record.enqueue(1)
    clock.advance(20)
    assert record.enqueue(2) == job
    drain(app, fast_forward=True)
    assert seen == [2]


@pytest.mark.parametrize("ending", ["fulfill", "breach"])
def test_a_running_job_gets_one_successor_which_waits_for_it(app, clock, registry, ending):
    record, seen = recorder(app, debounce=10)
    running = record.enqueue(1)
    clock.advance(10)
    retainer = claim_all(registry)[running.id]
    successor = record.enqueue(2)
    assert running != successor == record.enqueue(3)
    clock.advance(60)
    assert claim_all(registry) == {}
    getattr(registry, ending)(retainer)
    assert record.enqueue(4) == successor
    drain(app, fast_forward=True)
    assert seen == [4]


def test_an_update_between_retries_runs_after_them(app):
    seen = []

    @app.task(debounce=1, backoff=60)
    def index(value):
        seen.append(value)
        if len(seen) == 1:
            index.enqueue("new")
            raise ValueError

    index.enqueue("old")
    drain(app, fast_forward=True)
    assert seen == ["old", "old", "new"]


def test_an_update_after_a_cancel_is_a_new_job(app, clock, registry):
    record = recorder(app, debounce=10)[0]
    cancelled = record.enqueue(1)
    cancelled.cancel()
    job = record.enqueue(2)
    clock.advance(10)
    assert job != cancelled
    assert claim_all(registry).keys() == ids(job)


def test_a_steady_stream_cannot_put_the_job_off_past_debounce_max(app, clock):
    record, seen = recorder(app, debounce=10, debounce_max=25)
    for second in range(0, 60, 5):
        record.enqueue(second)
        clock.advance(5)
        drain(app)
    assert seen == [20, 45]


def test_debounce_max_needs_a_debounce(app):
    with pytest.raises(Invalid, match="debounce_max"):
        recorder(app, debounce_max=25)[0].enqueue()
